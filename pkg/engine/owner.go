package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/kube"
)

// owner is a pod, or a workload above it.
type owner struct {
	kube.Reference
	Workload
}

// builtInKind returns the kind that rules match.
func (o *owner) builtInKind() string {
	if kind := kube.KindNamed(o.Kind); kind != nil && kind.Custom {
		return kind.Makes
	}
	return o.Kind
}

// hasWorkloadAbove follows only the links that controllers make, so that a
// forged chain of owners ends within two steps.
func (o *owner) hasWorkloadAbove() bool {
	above := kube.KindOf(o.Controller.APIVersion, o.Controller.Kind)
	return above != nil && above.Makes != "" && (above.Makes == o.Kind || o.Kind == kube.KindPod && !above.Custom)
}

// findTop climbs to the topmost workload. Settings are read there alone: a
// ReplicaSet keeps the annotations that its Deployment has lost.
func findTop(ctx context.Context, facts Facts, object *kube.Object, podLabels kube.Labels) (owner, error) {
	top := owner{
		kube.Reference{APIVersion: object.APIVersion, Kind: object.Kind, Name: object.Name, UID: object.UID},
		Workload{Settings: object.Annotations, Controller: object.Controller, SelectorKeys: object.SelectorKeys},
	}
	for top.hasWorkloadAbove() {
		ref := top.Controller
		found, err := facts.Workload(ctx, object.Namespace, ref)
		if err != nil {
			return owner{}, fmt.Errorf("reading the owner, a %s: %w", ref.Kind, err)
		}
		if found == nil {
			found = &Workload{Controller: guessController(ref, podLabels)}
		}
		below := top.SelectorKeys
		if top = (owner{ref, *found}); len(top.SelectorKeys) == 0 {
			top.SelectorKeys = below
		}
	}
	return top, nil
}

// guessController names the controller of a workload that cannot be read, from
// the marks that controllers leave.
func guessController(ref kube.Reference, podLabels kube.Labels) kube.Reference {
	cut := strings.LastIndexByte(ref.Name, '-')
	name, suffix := ref.Name[:max(cut, 0)], ref.Name[cut+1:]
	// Backward, so that a Rollout's label counts before a Deployment's.
	for i := range slices.Backward(kube.Kinds) {
		kind := &kube.Kinds[i]
		if kind.Makes == ref.Kind && (podLabels.Has(kind.RevisionLabel) || kind.Name == kube.KindCronJob && name != "" && isScheduledTime(suffix)) {
			return kube.Reference{APIVersion: kind.APIVersion(), Kind: kind.Name, Name: name}
		}
	}
	return kube.Reference{}
}

// isScheduledTime recognises what a CronJob adds to its name: the minutes since
// 1970. The lower bound, in 2022, keeps dates such as 20261225 out.
func isScheduledTime(suffix string) bool {
	return len(suffix) == 8 && suffix >= "27400000" && strings.Trim(suffix, "0123456789") == ""
}
