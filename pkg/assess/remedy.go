package assess

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/kube"
)

// Action is what would clear a finding.
type Action uint8

const (
	// ReplacePods deletes them one at a time, starting with Pod.
	ReplacePods Action = iota
	// Restart rolls the workload.
	Restart
	// MendFirst warns that replacements would fit no node.
	MendFirst
	// Rebuild is for a Pod that its volume holds where it is.
	Rebuild
	// Recreate is for a Pod that has no controller.
	Recreate
	// AwaitNextRun is for a Job.
	AwaitNextRun
)

// Remedy is an action, and what it applies to.
type Remedy struct {
	Action   Action
	Workload Workload
	Pod      string
	// Stranded says how many of the workload's Pods would fit no node.
	Stranded, Pods int
}

// remedy advises no restart where an operator compares the template, which it
// would fight over; but only a restart reaches a DaemonSet.
func (a *auditor) remedy(ctx context.Context, f *Finding) (Remedy, error) {
	r, tied := Remedy{Workload: f.Workload, Stranded: f.stranded, Pods: len(f.pods)}, false
	if changes := slices.Concat(f.Missed, f.Outdated); len(changes) > 0 && len(changes[0].Pods) > 0 {
		r.Pod = changes[0].Pods[0]
	} else if len(f.Breaches) > 0 {
		r.Pod, tied = f.Breaches[0].Move, f.Breaches[0].Tied
	}
	switch {
	case f.stranded > 0:
		r.Action = MendFirst
	case tied:
		r.Action = Rebuild
	case f.Kind == kube.KindJob, f.Kind == kube.KindCronJob:
		r.Action = AwaitNextRun
	case f.Kind == kube.KindPod:
		r.Action = Recreate
	case f.Kind == kube.KindDaemonSet:
		r.Action = Restart
	case f.Kind == kube.KindDeployment && !f.intended.managed:
		made, err := a.rules.decide(ctx, f.pods[0])
		if err != nil {
			return r, err
		}
		first, err := a.replacement(ctx, f.pods[0], made)
		if err != nil {
			return r, err
		} else if next := a.surge(f.Workload, first); next != nil && !a.fits(next) {
			break
		}
		r.Action = Restart
	}
	return r, nil
}

func (r Remedy) String() string {
	switch w := r.Workload; r.Action {
	case MendFirst:
		who := "they"
		if r.Stranded < r.Pods {
			who = fmt.Sprintf("%d of %d", r.Stranded, r.Pods)
		}
		return "do not replace its pods yet, since " + who + " would then fit no node; mend the rules or the nodes first (berth plan names the obstacles)"
	case Rebuild:
		return fmt.Sprintf("a restart will not help, since its volume ties %s to where it is; rebuild that replica on a new volume", r.Pod)
	case Restart:
		return fmt.Sprintf("kubectl rollout restart -n %s %s/%s", w.Namespace, strings.ToLower(w.Kind), w.Name)
	case AwaitNextRun:
		return "none is needed for later runs, whose pods get today's rules"
	case Recreate:
		return fmt.Sprintf("delete pod %s and create it again from its manifest; no controller will", r.Pod)
	default:
		return fmt.Sprintf("replace pods one at a time, starting with: kubectl delete pod -n %s %s", w.Namespace, r.Pod)
	}
}

// MarshalText makes it a sentence in JSON.
func (r Remedy) MarshalText() ([]byte, error) { return []byte(r.String()), nil }
