package assess

import (
	"context"

	"github.com/berth-k8s/berth/pkg/engine"
)

// Drift returns how a stored pod differs from the rules, or nil if it is rightly placed.
func Drift(ctx context.Context, rules *Rules, facts engine.Facts, pod *Subject) (*Diff, error) {
	return new(judge).drift(ctx, rules, facts, pod)
}

// drift accepts the fields that today's rules give with the facts of now, or
// with those that may have held when the pod was admitted.
func (j *judge) drift(ctx context.Context, rules *Rules, now engine.Facts, subject *Subject) (*Diff, error) {
	subjects := []*Subject{subject}
	if len(subject.LaterLabels) > 0 {
		other := *subject
		other.Object = new(*subject.Object)
		if other.Object.Labels = subject.labels; !subject.isOwned() {
			other.Object.Labels = subject.labelsAtBirth()
		}
		subjects = append(subjects, &other)
	}
	facts := []engine.Facts{boundOnly{now, ""}, now}
	if claims := subject.pod().Spec.Claims; len(claims) > 1 {
		for _, claim := range claims[:min(len(claims), maxClaimsTried)] {
			facts = append(facts, boundOnly{now, claim})
		}
	}
	for _, s := range subjects {
		for _, then := range facts {
			if v, err := j.decide(ctx, rules, then, s); v.outcome == nil || j.diff(v.stored, v.after).isEmpty() {
				return nil, err
			}
		}
	}
	today, err := j.decide(ctx, rules, now, subject)
	if err != nil {
		return nil, err
	}
	return new(j.diff(today.stored, today.after)), nil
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
