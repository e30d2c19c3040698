package admission

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// maxScheduling bounds the JSON of a pod's scheduling fields, which a patch may
// repeat. It is all that one request to the API server can hold.
const maxScheduling = 3 << 20

var errSchedulingTooLong = fmt.Errorf("its scheduling fields are over the limit of %d MiB", maxScheduling>>20)

// isOverLimit tells the errors that an object's author can cause at will.
func isOverLimit(err error) bool {
	return errors.Is(err, errTooLarge) || errors.Is(err, errSchedulingTooLong) || errors.Is(err, rawjson.ErrTooManyEntries)
}

// identify reads only what a review is about. An API server writes the objects
// last, so a body's beginning is enough.
func (x *exchange) identify() {
	x.review = review{}
	_ = x.review.read(x.body, "object", "oldObject")
	x.resource = x.review.resource()
}

// writesTemplate reports whether the review is of a workload whose template Berth writes.
func (x *exchange) writesTemplate() bool {
	return x.resource == Workload && x.review.kind != kube.KindJob
}

// mustBeDecided reports whether an object that Berth failed on has to be refused.
// An error would admit it under failurePolicy Ignore, and its author would so get
// past an enforced rule, or store a record that Berth did not write.
func (x *exchange) mustBeDecided(cause error) bool {
	switch {
	case x.review.uid == "":
		return false
	case x.resource == Pod, x.resource == Workload && x.review.kind == kube.KindDaemonSet:
		// The pods of any other workload come here themselves.
		return x.policy.Enforces()
	case !x.writesTemplate():
		return false
	case errors.Is(cause, errTooLarge):
		return true // Its template is out of sight.
	}
	record := append(x.templatePath(), "metadata", "annotations", engine.RecordAnnotation)
	return x.valueIn("object", record) != nil && (x.changes(record) || x.changes(ownersPath))
}

// reviewOverLimit fills in a verdict, or returns an error.
func (h *Handler) reviewOverLimit(ctx context.Context, x *exchange, cause error) error {
	x.identify()
	refuse := x.mustBeDecided(cause)
	if x.writesTemplate() && x.review.operation == admissionv1.Update && !errors.Is(cause, errTooLarge) {
		// What is stored must not block the removal of a finalizer, nor its own replacement.
		if !x.changes(x.templatePath()) && (!refuse || x.review.kind == kube.KindDaemonSet) {
			return nil
		}
		if err := h.review(ctx, x, "oldObject"); !isOverLimit(err) {
			return err
		}
	}
	if !refuse {
		return cause
	}
	x.verdict = verdict{refusal: fmt.Sprintf("the %s is too large to place: %v", x.review.kind, cause)}
	return nil
}

// ownersPath matters since Berth leaves a managed workload's record unchecked.
var ownersPath = []string{"metadata", "ownerReferences"}

func (x *exchange) templatePath() []string { return kube.KindNamed(x.review.kind).TemplatePath() }

func (x *exchange) valueIn(object string, path []string) []byte {
	return valueAt(valueAt(x.body, "request", object), path...)
}

func (x *exchange) changes(path []string) bool {
	return !bytes.Equal(x.valueIn("object", path), x.valueIn("oldObject", path))
}
