package assess

import (
	"context"

	"github.com/berth-k8s/berth/pkg/engine"
)

// Drift returns how a stored pod differs from the rules, or nil if it is rightly placed.
func Drift(ctx context.Context, policy *engine.Policy, facts engine.Facts, pod *Subject) (*Diff, error) {
	j := judge{}
	today, err := j.decide(ctx, policy, facts, pod.Object)
	if today.outcome == nil {
		return nil, err
	}
	if right, err := j.wasRight(ctx, policy, facts, pod, today); right || err != nil {
		return nil, err
	}
	return &today.diff, nil
}

// wasRight reports whether today's rules give the pod's fields, with the facts
// of now or those that may have held when it was admitted.
func (j judge) wasRight(ctx context.Context, policy *engine.Policy, now engine.Facts, subject *Subject, today verdict) (bool, error) {
	if today.diff.isEmpty() {
		return true, nil
	}
	objects := []*engine.Object{subject.Object}
	if len(subject.LaterLabels) > 0 {
		other := *subject.Object
		if other.Labels = subject.labels; !subject.isOwned() {
			other.Labels = subject.labelsAtBirth()
		}
		objects = append(objects, &other)
	}
	facts := []engine.Facts{now}
	if claims := subject.pod().Spec.Claims; len(claims) > 0 {
		facts = append(facts, boundOnly{now, ""})
		for i := 0; len(claims) > 1 && i < min(len(claims), maxClaimsTried); i++ {
			facts = append(facts, boundOnly{now, claims[i]})
		}
	}
	for i, object := range objects {
		for k := range facts {
			if i+k == 0 {
				continue // That is today.
			}
			if then, err := j.decide(ctx, policy, facts[k], object); err != nil || then.diff.isEmpty() {
				return err == nil, err
			}
		}
	}
	return false, nil
}

const maxClaimsTried = 8

// boundOnly is the facts as they were when one claim, or none, was bound.
type boundOnly struct {
	engine.Facts
	claim string
}

func (f boundOnly) Volume(ctx context.Context, namespace, claim string) (*engine.Volume, error) {
	if claim != f.claim {
		return nil, nil
	}
	return f.Facts.Volume(ctx, namespace, claim)
}
