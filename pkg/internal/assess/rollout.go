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
	if unavailable == 0 && surge > 0 {
		return newFirst
	}
	return oneByOne
}

var stalledRollout = engine.Notice{
	Reason:  "StalledRollout",
	Message: "a rolling update would stall, as its first new pod fits no node beside the old ones; delete an old pod, or set maxUnavailable to 1",
}

// stalledRollouts returns the changed workloads whose next rollout the proposed
// rules stall, and today's do not. No pod of the layout may have moved.
func (p *planner) stalledRollouts(ctx context.Context, l *layout, today, proposed *Rules) ([]*Effect, error) {
	var stalled []*Effect
	for i, s := range p.subjects {
		effect := p.effects[s.workload()]
		if s.rollout != newFirst || effect == nil || len(effect.Changes) == 0 {
			continue
		}
		if fits, err := p.fitsOneMore(ctx, l, proposed, i); err != nil {
			return nil, err
		} else if fits {
			continue
		}
		if fitsToday, err := p.fitsOneMore(ctx, l, today, i); err != nil {
			return nil, err
		} else if fitsToday {
			stalled = append(stalled, effect)
		}
	}
	return stalled, nil
}

// fitsOneMore reports whether the first pod of a Deployment's next revision finds a node.
func (p *planner) fitsOneMore(ctx context.Context, l *layout, rules *Rules, deployment int) (bool, error) {
	next := *p.subjects[deployment]
	v, err := p.judge.decide(ctx, rules, p.facts, &next)
	if v.outcome == nil {
		return true, err
	}
	a, err := l.newApplicant(ctx, p.facts, deployment, v.after)
	if err != nil {
		return false, err
	}
	next.labels = next.labels.With(appsv1.DefaultDeploymentUniqueLabelKey, "next")
	a.constraints = l.constraintsOf(&next, v.after)
	return l.choose(a, 0) != noNode, nil
}
