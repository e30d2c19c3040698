package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

var errWrongPatch = errors.New("wrong patch")

// verify checks that a target answers a case's first request with the right
// patch and no warning. A fast wrong answer would be no result. Another
// build need only patch the same requests, since releases place differently.
func (t *target) verify(c *benchCase, body []byte) error {
	answer, err := t.ask("POST /mutate", body)
	if err == nil {
		err = c.check(body, answer)
	}
	if t.name == otherName && errors.Is(err, errWrongPatch) {
		log.Printf("The %s places the pod of %s otherwise, so it does other work there", t.name, c.review)
	} else if err != nil {
		return fmt.Errorf("%s, on %s: %w", t.name, c.review, err)
	}
	return nil
}

func (c *benchCase) check(body, answer []byte) error {
	var review admissionv1.AdmissionReview
	for _, data := range [][]byte{body, answer} {
		if err := json.Unmarshal(data, &review); err != nil {
			return err
		}
	}
	response := review.Response
	if response == nil || response.UID != review.Request.UID || !response.Allowed || response.Warnings != nil || (response.Patch == nil) != (c.want == "") {
		return fmt.Errorf("unexpected answer %s", answer)
	}
	if c.want == "" {
		return nil
	}
	patch, err := jsonpatch.DecodePatch(response.Patch)
	if err != nil {
		return err
	}
	patched, err := patch.Apply(review.Request.Object.Raw)
	if err != nil {
		return err
	}
	var got struct{ Spec scheduling.Typed }
	if err := json.Unmarshal(patched, &got); err != nil {
		return err
	}
	var want scheduling.Typed
	if err := yaml.UnmarshalStrict([]byte(c.want), &want); err != nil {
		return err
	}
	all := len(got.Spec.Tolerations)
	got.Spec.Tolerations = slices.DeleteFunc(got.Spec.Tolerations, func(t corev1.Toleration) bool { return t.TolerationSeconds != nil })
	if all-len(got.Spec.Tolerations) != 2 || !equality.Semantic.DeepEqual(want, got.Spec) {
		return fmt.Errorf("%w %s", errWrongPatch, response.Patch)
	}
	return nil
}
