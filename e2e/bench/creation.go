package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/process"
)

// registration sends the pods labelled webhook=NAME to one target.
const registration = `
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
  - name: %[1]s.berth.dev
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    reinvocationPolicy: IfNeeded
    objectSelector: {matchLabels: {webhook: %[1]s}}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
    clientConfig: {url: "https://%[2]s", caBundle: %[3]s}
---
`

const serviceAccount = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: postgres-pod}}"

// creationCost is the median time for the API server to create a pod.
type creationCost struct {
	floor, berth time.Duration
}

// measureCreation creates the reference pods one at a time, through each webhook in turn.
func (w *world) measureCreation(ctx context.Context, floor, berth *target) (creationCost, error) {
	encode := base64.StdEncoding.EncodeToString
	manifests := fmt.Sprintf(registration, "floor", floor.address+"/allow", encode(floor.caBundle)) +
		fmt.Sprintf(registration, "berth", berth.address+"/mutate", encode(berth.caBundle)) + serviceAccount
	if err := w.Apply(ctx, "shop", manifests); err != nil {
		return creationCost{}, err
	}
	// The floor was registered first, so it is in force once Berth is.
	err := process.Eventually(ctx, func(ctx context.Context) error {
		_, err := w.createPod(ctx, 0, "berth")
		return err
	})
	times := map[string][]time.Duration{}
	for i := 0; i < 2*len(w.requests[reference]) && err == nil; i++ {
		webhook := []string{"floor", "berth"}[i%2]
		var took time.Duration
		took, err = w.createPod(ctx, i/2, webhook)
		times[webhook] = append(times[webhook], took)
	}
	if err != nil {
		return creationCost{}, err
	}
	return creationCost{floor: median(times["floor"]), berth: median(times["berth"])}, nil
}

func (w *world) createPod(ctx context.Context, instance int, webhook string) (time.Duration, error) {
	var review struct{ Request struct{ Object corev1.Pod } }
	if err := json.Unmarshal(w.requests[reference][instance], &review); err != nil {
		return 0, err
	}
	pod := &review.Request.Object
	pod.Name, pod.ManagedFields, pod.Labels["webhook"] = fmt.Sprint(pod.Name, "-", time.Now().UnixNano()), nil, webhook

	start := time.Now()
	created, err := w.Client.CoreV1().Pods("shop").Create(ctx, pod, metav1.CreateOptions{})
	took := time.Since(start)
	if err == nil && webhook == "berth" && created.Spec.NodeSelector == nil {
		err = errors.New("a pod was not placed")
	}
	return took, err
}
