package assess

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-k8s/berth/pkg/engine"
)

// rollout is the order in which a workload replaces its pods.
type rollout uint8

const (
	// oneByOne ends an old pod before its successor needs a node.
	oneByOne rollout = iota
	// newFirst keeps every old pod until a new one runs.
	newFirst
	// allAtOnce ends every old pod first.
	allAtOnce
)

func rolloutOf(spec *appsv1.DeploymentSpec) rollout {
	if spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return allAtOnce
	}
	// The API server has checked both values. The default of 25% rounds down to none for three replicas.
	update, replicas := orZero(spec.Strategy.RollingUpdate), int(orZero(spec.Replicas))
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(update.MaxUnavailable, replicas, false)
	surge, _ := intstr.GetScaledValueFromIntOrPercent(update.MaxSurge, replicas, true)
	switch {
	case unavailable == 0 && surge > 0:
		return newFirst
	case unavailable > 0 && unavailable >= replicas:
		return allAtOnce
	default:
		return oneByOne
	}
}

var stalledRollout = engine.Notice{
	Reason:  "StalledRollout",
	Message: "a rolling update would stall, as its first new pod fits no node beside the old ones; delete an old pod, or set maxUnavailable to 1",
}

// stalledRollouts returns the changed workloads whose next rollout the proposed
// rules stall, and today's do not. No pod of the layout may have moved.
func (p *planner) stalledRollouts(ctx context.Context, l *layout, demands []demand, today, proposed *Rules) ([]*Effect, error) {
	var stalled []*Effect
	tried := map[*Effect]bool{}
	for i, d := range demands {
		if l.rollouts[d.workload] != newFirst || !p.subjects[i].isPod() {
			continue
		}
		effect := p.effects[d.workload]
		if len(effect.Changes) == 0 || tried[effect] {
			continue
		}
		tried[effect] = true
		if fits, err := p.judge.successorFits(ctx, proposed, p.facts, l, i); err != nil {
			return nil, err
		} else if fits {
			continue
		}
		if fitsToday, err := p.judge.successorFits(ctx, today, p.facts, l, i); err != nil {
			return nil, err
		} else if fitsToday {
			stalled = append(stalled, effect)
		}
	}
	return stalled, nil
}

// successorFits reports whether a Deployment's pod, made again in a new
// revision, finds a node while all the old pods run.
func (j *judge) successorFits(ctx context.Context, rules *Rules, facts engine.Facts, l *layout, pod int) (bool, error) {
	next := *l.pods[pod]
	next.Object = new(*next.Object)
	// Any hash will do that no pod has.
	next.labels = next.Object.Labels.With(appsv1.DefaultDeploymentUniqueLabelKey, "next")
	next.Object.Labels = next.labels
	v, err := j.decide(ctx, rules, facts, &next)
	if v.outcome == nil {
		return true, err
	}
	a, err := l.newApplicant(ctx, facts, pod, v.after)
	if err != nil {
		return false, err
	}
	a.constraints = l.constraintsOf(&next, v.after)
	return l.choose(a, 0) != noNode, nil
}
