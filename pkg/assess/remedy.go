package assess

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/kube"
)

func (a *auditor) isManaged(ctx context.Context, subject *Subject, owner kube.Reference) (bool, error) {
	if app := a.rules.catalog.Recognise(subject.pod().Labels); app.Reconciled() {
		return true, nil
	}
	workload, err := a.facts.Workload(ctx, subject.Object.Namespace, owner)
	return workload != nil && workload.Controller.Name != "", err
}

// tryReplacements makes the pods of each finding again, as a plan does, so that
// no remedy takes a workload down.
func (a *auditor) tryReplacements(ctx context.Context) error {
	var demands []demand
	for i, f := range a.findingOf {
		if f == nil || len(f.Missed)+len(f.Outdated) == 0 {
			continue
		}
		v, err := a.judge.decide(ctx, a.rules, a.facts, a.pods[i])
		if err != nil {
			return err
		}
		if demands == nil {
			demands = make([]demand, len(a.pods))
		}
		demands[i] = demandOf(v)
	}
	if demands == nil {
		return nil
	}
	stranded, err := newLayout(a.nodes, a.pods).strand(ctx, a.facts, demands)
	for _, misfit := range stranded {
		a.findingOf[misfit.position].misfits++
	}
	return err
}

func (a *auditor) tryRollout(ctx context.Context, f *Finding) error {
	if a.rollouts[f.Workload] != newFirst {
		return nil
	}
	fits, err := a.judge.successorFits(ctx, a.rules, a.facts, a.layout, f.pods[0])
	f.stalls = !fits
	return err
}

// remedy says what would clear the finding. A restart edits the template, which
// an operator would fight over; but only that reaches a DaemonSet.
func (f *Finding) remedy() string {
	if f.misfits > 0 {
		who := "they"
		if f.misfits < len(f.pods) {
			who = fmt.Sprintf("%d of %d", f.misfits, len(f.pods))
		}
		return "do not replace its pods yet, since " + who + " would then fit no node; mend the rules or the nodes first (berth plan names the obstacles)"
	}
	var pod string
	if changes := slices.Concat(f.Missed, f.Outdated); len(changes) > 0 && len(changes[0].Pods) > 0 {
		pod = changes[0].Pods[0]
	} else if len(f.Breaches) > 0 {
		breach := f.Breaches[0]
		if pod = breach.Move; breach.Tied {
			return fmt.Sprintf("a restart will not help, since its volume ties %s to where it is; rebuild that replica on a new volume", pod)
		}
	}
	switch {
	case f.Kind == "Deployment" && !f.managed && !f.stalls, f.Kind == kindDaemonSet:
		return fmt.Sprintf("kubectl rollout restart -n %s %s/%s", f.Namespace, strings.ToLower(f.Kind), f.Name)
	case f.Kind == "Job", f.Kind == "CronJob":
		return "none is needed for later runs, whose pods get today's rules"
	case f.Kind == kindPod:
		return fmt.Sprintf("delete pod %s and create it again from its manifest; no controller will", pod)
	default:
		return fmt.Sprintf("replace pods one at a time, starting with: kubectl delete pod -n %s %s", f.Namespace, pod)
	}
}
