package assess

import (
	"context"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// drift returns how a stored pod differs from the rules, or nil if it is rightly placed. It accepts the fields
// that they give with the facts of now, or with those that may have held when the pod was admitted.
func (d *decider) drift(ctx context.Context, pod *simulate.Pod) (*Diff, error) {
	forms := []*simulate.Pod{pod}
	if len(pod.LaterLabels) > 0 && pod.HasController() {
		forms = append(forms, pod.WithLabels(pod.Labels))
	} else if len(pod.LaterLabels) > 0 {
		forms = append(forms, pod.WithLabels(pod.LabelsAtBirth()))
	}
	facts := []engine.Facts{boundOnly{d.facts, ""}, d.facts}
	if claims := pod.Template().Spec.Claims; len(claims) > 1 {
		for _, claim := range claims[:min(len(claims), maxClaimsTried)] {
			facts = append(facts, boundOnly{d.facts, claim})
		}
	}
	for _, form := range forms {
		for _, then := range facts {
			if made, err := d.decideWith(ctx, form, then); made == nil || made.drift(pod).isEmpty() {
				return nil, err
			}
		}
	}
	today, err := d.decide(ctx, pod)
	if err != nil {
		return nil, err
	}
	return today.drift(pod), nil
}

// drift returns the way from the stored fields to the decided ones.
func (d *decision) drift(pod *simulate.Pod) *Diff {
	if !d.changed {
		return &Diff{}
	}
	if d.diff == nil {
		stored, _ := scheduling.Read(nil, &pod.Template().Spec) // The engine has read them.
		d.diff = new(diffOf(stored.Items, d.after))
	}
	return d.diff
}

const maxClaimsTried = 8

// boundOnly is the facts as they were when one claim, or none, was bound.
type boundOnly struct {
	engine.Facts
	claim string
}

func (f boundOnly) Claim(ctx context.Context, namespace, name string) (engine.Claim, error) {
	claim, err := f.Facts.Claim(ctx, namespace, name)
	if name == f.claim || claim.Volume == nil {
		return claim, err
	}
	// Only its class would then limit where it can be.
	if claim.Class != "" {
		class, err := f.StorageClass(ctx, claim.Class)
		if err != nil || class != nil && (class.Terms != nil || class.Static != nil) {
			claim.Volume = nil
			return claim, err
		}
	}
	claim.Volume = &engine.Volume{Name: claim.Volume.Name}
	return claim, err
}
