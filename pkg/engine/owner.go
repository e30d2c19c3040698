package engine

import (
	"context"
	"fmt"
	"strings"

	"github.com/berth-k8s/berth/pkg/kube"
)

const (
	kindPod                   = "Pod"
	kindDeployment            = "Deployment"
	kindReplicaSet            = "ReplicaSet"
	kindReplicationController = "ReplicationController"
	kindStatefulSet           = "StatefulSet"
	kindDaemonSet             = "DaemonSet"
	kindJob                   = "Job"
	kindCronJob               = "CronJob"
	kindRollout               = "Rollout"

	rolloutAPIVersion = "argoproj.io/v1alpha1"

	deploymentRevisionLabel = "pod-template-hash"
	rolloutRevisionLabel    = "rollouts-pod-template-hash"
)

// owner is a pod, or a workload above it.
type owner struct {
	kube.Reference
	Workload
}

// builtInKind returns the kind that rules match. A Rollout is not built in.
func (o *owner) builtInKind() string {
	if o.Kind == kindRollout {
		return kindReplicaSet
	}
	return o.Kind
}

// revisionLabel returns the label that tells its revisions' pods apart, if it
// runs two revisions at once.
func (o *owner) revisionLabel() string {
	switch o.Kind {
	case kindDeployment:
		return deploymentRevisionLabel
	case kindRollout:
		return rolloutRevisionLabel
	default:
		return ""
	}
}

// isBuiltIn looks at the group too: other projects have a StatefulSet of their own.
func isBuiltIn(ref kube.Reference) bool {
	switch ref.Kind {
	case kindDeployment, kindReplicaSet, kindStatefulSet, kindDaemonSet:
		return strings.HasPrefix(ref.APIVersion, "apps/")
	case kindJob, kindCronJob:
		return strings.HasPrefix(ref.APIVersion, "batch/")
	default:
		return ref.Kind == kindReplicationController && ref.APIVersion == "v1"
	}
}

// hasWorkloadAbove follows only the links that controllers make, so that a
// forged chain of owners ends within two steps.
func (o *owner) hasWorkloadAbove() bool {
	above := o.Controller
	switch o.Kind {
	case kindPod:
		return isBuiltIn(above)
	case kindReplicaSet:
		return above.Kind == kindDeployment && isBuiltIn(above) ||
			above.Kind == kindRollout && strings.HasPrefix(above.APIVersion, "argoproj.io/")
	default:
		return o.Kind == kindJob && above.Kind == kindCronJob && isBuiltIn(above)
	}
}

// findTop climbs to the topmost workload. Settings are read there alone: a
// ReplicaSet keeps the annotations that its Deployment has lost.
func (r *run) findTop(ctx context.Context) error {
	obj := r.object
	r.top = owner{
		kube.Reference{APIVersion: obj.APIVersion, Kind: obj.Kind, Name: obj.Name, UID: obj.UID},
		Workload{Settings: obj.Annotations, Controller: obj.Controller},
	}
	for r.top.hasWorkloadAbove() {
		ref := r.top.Controller
		found, err := r.facts.Workload(ctx, obj.Namespace, ref)
		if err != nil {
			return fmt.Errorf("reading the owner, a %s: %w", ref.Kind, err)
		}
		if found == nil {
			found = &Workload{Controller: r.guessController(ref)}
		}
		r.top = owner{ref, *found}
	}
	r.decision.Owner = r.top.Reference
	if r.top.Kind == kindPod && obj.Controller.Name != "" {
		r.decision.Owner = obj.Controller
	}
	return nil
}

// guessController names the controller of a workload that cannot be read, from
// the marks that controllers leave.
func (r *run) guessController(ref kube.Reference) kube.Reference {
	cut := strings.LastIndexByte(ref.Name, '-')
	name, suffix := ref.Name[:max(cut, 0)], ref.Name[cut+1:]
	switch {
	case ref.Kind == kindReplicaSet && r.pod.Labels.Has(rolloutRevisionLabel):
		return kube.Reference{APIVersion: rolloutAPIVersion, Kind: kindRollout, Name: name}
	case ref.Kind == kindReplicaSet && r.pod.Labels.Has(deploymentRevisionLabel):
		return kube.Reference{APIVersion: "apps/v1", Kind: kindDeployment, Name: name}
	case ref.Kind == kindJob && name != "" && isScheduledTime(suffix):
		return kube.Reference{APIVersion: "batch/v1", Kind: kindCronJob, Name: name}
	default:
		return kube.Reference{}
	}
}

// isScheduledTime recognises what a CronJob adds to its name: the minutes since
// 1970. The lower bound, in 2022, keeps dates such as 20261225 out.
func isScheduledTime(suffix string) bool {
	return len(suffix) == 8 && suffix >= "27400000" && strings.Trim(suffix, "0123456789") == ""
}
