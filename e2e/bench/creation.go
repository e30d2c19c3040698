package main

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/diff"

	"github.com/berth-k8s/berth/e2e/internal/process"
)

// The ways in which a pod gets its patch. Its label "via" chooses one.
const viaBerth, viaSamePatch, viaPolicy = "berth", "same-patch", "policy"

// podsPerRound is how many pods each way creates in a round.
const podsPerRound = 100

var policyGate = []string{"--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true"}

const webhookManifest = `
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
  - name: %[1]s.berth.dev
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    reinvocationPolicy: IfNeeded
    objectSelector: {matchLabels: {via: %[1]s}}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
    clientConfig: {url: "https://%[2]s", caBundle: %[3]s}
---
`

const policyManifest = `
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: policy}
spec:
  # A second pass would append the toleration again.
  reinvocationPolicy: Never
  matchConstraints:
    objectSelector: {matchLabels: {via: policy}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  mutations: [{patchType: JSONPatch, jsonPatch: {expression: %q}}]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: policy}
spec: {policyName: policy}
---
`

const serviceAccount = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: postgres-pod}}"

// measureCreation creates the reference pod one at a time, in each way in turn.
// It returns each way's median time.
func (w *world) measureCreation(ctx context.Context, floor, berth *target, rounds int) (map[string]time.Duration, error) {
	if err := w.registerWays(ctx, floor, berth); err != nil {
		return nil, err
	}
	ways := []string{viaBerth, viaSamePatch, viaPolicy}
	registering, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	err := process.Eventually(registering, func(ctx context.Context) error {
		var first *corev1.Pod
		for _, way := range ways {
			pod, _, err := w.createPod(ctx, way)
			if err != nil {
				return err
			}
			first = cmp.Or(first, pod)
			if pod.Spec.NodeSelector == nil || !equality.Semantic.DeepEqual(first.Spec, pod.Spec) || !maps.Equal(first.Annotations, pod.Annotations) {
				return fmt.Errorf("the pod via %s is not placed as Berth places it:\n%s", way, diff.Diff(first, pod))
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	times := map[string][]time.Duration{}
	for i := range rounds * podsPerRound {
		// No way always follows the same other.
		for _, way := range slices.Concat(ways[i%len(ways):], ways[:i%len(ways)]) {
			_, took, err := w.createPod(ctx, way)
			if err != nil {
				return nil, err
			}
			times[way] = append(times[way], took)
		}
	}
	medians := map[string]time.Duration{}
	for way, all := range times {
		medians[way] = median(all)
	}
	return medians, nil
}

// registerWays gives Berth's patch for the reference pod to the floor and to a policy.
func (w *world) registerWays(ctx context.Context, floor, berth *target) error {
	answer, err := berth.ask("POST /mutate", w.requests[reference][0])
	if err != nil {
		return err
	}
	var review admissionv1.AdmissionReview
	if err := json.Unmarshal(answer, &review); err != nil {
		return err
	}
	expression, err := patchInCEL(review.Response.Patch)
	if err != nil {
		return err
	}
	if _, err := floor.ask("PUT /patch", review.Response.Patch); err != nil {
		return err
	}
	encode := base64.StdEncoding.EncodeToString
	return w.Apply(ctx, "shop", fmt.Sprintf(webhookManifest, viaSamePatch, floor.address+"/patch", encode(floor.caBundle))+
		fmt.Sprintf(webhookManifest, viaBerth, berth.address+"/mutate", encode(berth.caBundle))+
		fmt.Sprintf(policyManifest, expression)+serviceAccount)
}

func patchInCEL(patch []byte) (string, error) {
	var operations []struct {
		Op, Path string
		Value    any
	}
	err := json.Unmarshal(patch, &operations)
	var list []string
	for _, o := range operations {
		list = append(list, fmt.Sprintf("JSONPatch{op: %q, path: %q, value: %s}", o.Op, o.Path, valueInCEL(o.Value)))
	}
	return "[" + strings.Join(list, ", ") + "]", err
}

// valueInCEL wraps members in dyn, since a literal's must all have one type.
func valueInCEL(value any) string {
	var parts []string
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			parts = append(parts, fmt.Sprintf("%q: dyn(%s)", name, valueInCEL(member)))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case []any:
		for _, element := range value {
			parts = append(parts, valueInCEL(element))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case string:
		return strconv.Quote(value)
	default:
		return fmt.Sprint(value)
	}
}

func (w *world) createPod(ctx context.Context, way string) (*corev1.Pod, time.Duration, error) {
	var review struct{ Request struct{ Object corev1.Pod } }
	if err := json.Unmarshal(w.requests[reference][0], &review); err != nil {
		return nil, 0, err
	}
	pod := &review.Request.Object
	pod.Name, pod.ManagedFields, pod.Labels["via"] = fmt.Sprint(pod.Name, "-", time.Now().UnixNano()), nil, way

	start := time.Now()
	created, err := w.Client.CoreV1().Pods("shop").Create(ctx, pod, metav1.CreateOptions{})
	return created, time.Since(start), err
}
