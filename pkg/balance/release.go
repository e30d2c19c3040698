package balance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/pkg/cluster"
	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
)

// Outcome is what became of a gated pod.
type Outcome struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Released  bool   `json:"released"`
	// Pool is empty if it got no share.
	Pool string `json:"pool,omitempty"`
	// Problem says why it is still gated, or else why it went without its share.
	Problem string `json:"problem,omitempty"`
}

// decide takes a nil slot for the first share.
func decide(ctx context.Context, policy *engine.Policy, facts engine.Facts, pod *corev1.Pod, slot *int) (*engine.Decision, error) {
	if policy == nil {
		return nil, errors.New("the rules could not be read")
	}
	object, err := kube.ObjectOf(pod)
	if err != nil {
		return nil, err
	}
	return policy.Decide(ctx, &engine.Input{Purpose: engine.Ungate, Object: object, Facts: facts, Slot: slot})
}

// release takes a pod's gate off, with one write if all goes well. If there is no
// decision, or the API server refuses it, the pod goes as it is: admission has
// given it all but its pool.
func release(ctx context.Context, c *cluster.Client, pod *corev1.Pod, decision *engine.Decision, problem error) (Outcome, error) {
	outcome := Outcome{Namespace: pod.Namespace, Name: pod.Name, Released: true}
	ungated := pod.DeepCopy()
	ungated.Spec.SchedulingGates = slices.DeleteFunc(ungated.Spec.SchedulingGates, isOurGate)
	var attempts []*corev1.Pod
	if problem == nil {
		attempts, problem = withShare(ungated, decision)
	}
	for _, attempt := range attempts {
		if problem = write(ctx, c, pod, attempt); isRefusal(problem) {
			// An API server that is starting refuses every write. A refusal is of the share only if it stands when the pod could go without.
			if err := write(ctx, c, pod, ungated, metav1.DryRunAll); err != nil {
				return outcome, err
			}
			problem = write(ctx, c, pod, attempt)
		}
		if !isRefusal(problem) {
			if decision.Split != nil {
				outcome.Pool = decision.Split.Pool
			}
			return outcome, problem
		}
	}
	if problem != nil {
		outcome.Problem = problem.Error()
	}
	return outcome, write(ctx, c, pod, ungated)
}

// withShare returns the pod with its pool's fields: first with the annotations that go with them, then without.
func withShare(ungated *corev1.Pod, decision *engine.Decision) ([]*corev1.Pod, error) {
	_, after, err := decision.Fields()
	if err != nil {
		return nil, err
	}
	fields, err := after.Decode()
	if err != nil {
		return nil, err
	}
	placed := ungated.DeepCopy()
	placed.Spec.NodeSelector, placed.Spec.Tolerations = fields.NodeSelector, fields.Tolerations
	if fields.Affinity != nil && fields.Affinity.NodeAffinity != nil {
		if placed.Spec.Affinity == nil {
			placed.Spec.Affinity = &corev1.Affinity{}
		}
		placed.Spec.Affinity.NodeAffinity = fields.Affinity.NodeAffinity
	}
	annotated := placed.DeepCopy()
	for _, annotation := range decision.Annotations() {
		if delete(annotated.Annotations, annotation.Key); annotation.Value != "" {
			metav1.SetMetaDataAnnotation(&annotated.ObjectMeta, annotation.Key, annotation.Value)
		}
	}
	if split := decision.Split; split != nil && split.Slot != nil && mayWriteCost(annotated) {
		annotated.Annotations[corev1.PodDeletionCost] = strconv.Itoa(-*split.Slot)
	}
	return []*corev1.Pod{annotated, placed}, nil
}

// isRefusal reports whether the same write would fail again.
func isRefusal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err)
}

// isStale reports whether the pod has changed, or gone, since it was read.
func isStale(err error) bool { return apierrors.IsConflict(err) || apierrors.IsNotFound(err) }

// write fails with a conflict unless the pod is still as it was read.
func write(ctx context.Context, c *cluster.Client, from, to *corev1.Pod, dryRun ...string) error {
	patch, err := client.MergeFromWithOptions(from, client.MergeFromWithOptimisticLock{}).Data(to)
	if err == nil {
		err = c.PatchPod(ctx, from.Namespace, from.Name, patch, metav1.PatchOptions{FieldManager: fieldManager, DryRun: dryRun})
	}
	if err != nil {
		return fmt.Errorf("patching pod %s/%s: %w", from.Namespace, from.Name, err)
	}
	return nil
}
