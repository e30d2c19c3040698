package assess

import (
	"cmp"
	"context"
	"slices"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/engine/guard"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// Hindrance is why a pod that is gone would not run again.
type Hindrance struct {
	Cause HindranceCause
	// Claim belongs to ByVolume, and Constraint to ByConstraint.
	Claim      string
	Constraint Value
}

// HindranceCause is a kind of Hindrance.
type HindranceCause uint8

// The causes.
const (
	Unhindered HindranceCause = iota
	ByNoController
	ByNodeName
	ByBerthDown
	ByVolume
	ByNoEligibleNode
	// ByConstraint depends on other pods: room, ports, spread or affinity.
	ByConstraint
)

func (h Hindrance) String() string {
	return [...]string{
		Unhindered:       "",
		ByNoController:   "no controller would make it again",
		ByNodeName:       "its spec names its node",
		ByBerthDown:      "new pods are refused while Berth is down",
		ByVolume:         "its volume (claim " + h.Claim + ") reaches no other node that it may use",
		ByNoEligibleNode: "no other node fits its selectors and tolerations",
		ByConstraint:     "no node passes " + h.Constraint.String(),
	}[h.Cause]
}

// MarshalText makes it a sentence in JSON.
func (h Hindrance) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// confinement returns what keeps a pod off every node, whatever other pods do.
func (s *simulation) confinement(r *simulate.Replacement) Hindrance {
	switch confined, claim := s.Confined(r); {
	case !r.HasController():
		return Hindrance{Cause: ByNoController}
	case r.Object.Spec.NodeName != "":
		return Hindrance{Cause: ByNodeName}
	case claim != "":
		return Hindrance{Cause: ByVolume, Claim: claim}
	case confined:
		return Hindrance{Cause: ByNoEligibleNode}
	default:
		return Hindrance{}
	}
}

func hindranceOf(obstacles *simulate.Obstacles) Hindrance {
	if len(obstacles.Constraints) == 0 {
		return Hindrance{Cause: ByNoEligibleNode}
	}
	return Hindrance{Cause: ByConstraint, Constraint: obstacleValue(&obstacles.Constraints[0])}
}

// admission is what happens to new pods during an outage.
type admission struct {
	unplaced, refused bool
	// again sees the nodes that are left. It is nil if the decisions for the whole cluster stand.
	again *decider
	// revised has the residents that it has decided on, each with its replacement for this outage.
	revised map[*resident]*simulate.Replacement
}

func (a *admission) decide(ctx context.Context, pod *simulate.Pod) (*decision, error) {
	if a.unplaced {
		return asStored(pod), nil
	}
	return a.again.decide(ctx, pod)
}

// bringBack finds out who cannot return. If Berth has lost all its replicas, the others wait for one of those.
func (d *drill) bringBack(ctx context.Context, outage *simulate.Outage, casualties []*Casualty) error {
	a := &admission{again: d.deciderWithout(outage.Nodes), revised: map[*resident]*simulate.Replacement{}}
	webhook := &d.snapshot.Webhook
	survives := func(pod *simulate.Pod) bool { return isUp(pod) && !slices.Contains(outage.Nodes, pod.Node) }
	if known := webhook.State == simulate.WebhookUp || webhook.State == simulate.NoReadyReplica; !known || webhook.External || slices.ContainsFunc(webhook.Replicas, survives) {
		return d.roll(ctx, a, casualties)
	}
	own := slices.DeleteFunc(slices.Clone(casualties), func(c *Casualty) bool { return !c.IsBerth })
	if err := d.roll(ctx, a, own); err != nil {
		return err
	}
	a.unplaced = webhook.FailsOpen
	a.refused = !webhook.FailsOpen && !slices.ContainsFunc(own, func(c *Casualty) bool { return c.CannotReturn < c.Lost })
	return d.roll(ctx, a, slices.DeleteFunc(slices.Clone(casualties), func(c *Casualty) bool { return c.IsBerth }))
}

// roll decides again only where the guards could make a difference: for a pod
// that they have acted on, and for one that is left with no node.
func (d *drill) roll(ctx context.Context, a *admission, casualties []*Casualty) error {
	restore := d.Checkpoint()
	if _, err := d.revise(ctx, a, casualties, func(_ *Casualty, r *resident) bool {
		return a.unplaced || r.guarded && d.confinement(r.replacement).Cause != ByVolume
	}); err != nil {
		return err
	}
	for {
		d.rollOnce(a, casualties)
		changed, err := d.revise(ctx, a, casualties, func(c *Casualty, _ *resident) bool {
			return c.Hindrance.Cause == ByConstraint || c.Hindrance.Cause == ByNoEligibleNode
		})
		if !changed || err != nil {
			return err
		}
		restore()
	}
}

func (d *drill) rollOnce(a *admission, casualties []*Casualty) {
	rollouts := make([]*simulate.Rollout, len(casualties))
	for i, c := range casualties {
		rollouts[i], c.CannotReturn, c.Hindrance = &simulate.Rollout{Strategy: simulate.AllAtOnce}, 0, Hindrance{}
		for _, r := range c.lost {
			replacement := cmp.Or(a.revised[r], r.replacement)
			hindrance := d.confinement(replacement)
			if hindrance.Cause == Unhindered && a.refused && r.placed {
				hindrance.Cause = ByBerthDown
			}
			if hindrance.Cause == Unhindered {
				rollouts[i].Replacements = append(rollouts[i].Replacements, replacement)
			} else if c.CannotReturn++; c.Hindrance.Cause == Unhindered {
				c.Hindrance = hindrance
			}
		}
	}
	for i, outcome := range d.Roll(rollouts, d.trials) {
		c := casualties[i]
		c.CannotReturn, c.DependsOnScheduler, c.NeedsNewNode = c.CannotReturn+outcome.Best, outcome.Least != outcome.Most, len(outcome.OnNewNodes.Pods)
		if outcome.Failed > 0 && c.Hindrance.Cause == Unhindered {
			c.Hindrance = hindranceOf(&outcome.Pending.Obstacles)
		}
	}
}

// revise gives some residents the replacements that they would get during the outage, and reports whether any differs.
func (d *drill) revise(ctx context.Context, a *admission, casualties []*Casualty, wanted func(*Casualty, *resident) bool) (changed bool, _ error) {
	if a.again == nil && !a.unplaced {
		return false, nil
	}
	for _, c := range casualties {
		for _, r := range c.lost {
			if !r.placed || a.revised[r] != nil || !wanted(c, r) {
				continue
			}
			made, err := a.decide(ctx, r.Pod)
			if err != nil {
				return false, err
			}
			other, err := d.replacement(ctx, r.Pod, made)
			if err != nil {
				return false, err
			}
			if a.revised[r] = r.replacement; !other.FaresAs(r.replacement) {
				a.revised[r], changed = other, true
			}
		}
	}
	return changed, nil
}

// decisionFor returns the one that a resident's replacement follows.
func (d *drill) decisionFor(ctx context.Context, r *resident) (*decision, error) {
	if !r.placed {
		return asStored(r.Pod), nil
	}
	return d.recogniser.rules.decide(ctx, r.Pod)
}

// asStored is for a pod that Berth does not place: its replacement has the fields that it has now.
func asStored(pod *simulate.Pod) *decision {
	return &decision{group: pod.Labels.Get(engine.GroupKey), after: storedFields(pod)}
}

// deciderWithout lets the guards see the nodes that are left. That costs as much as
// the cluster is large, so it returns nil for an outage of less than a hundredth of it.
func (d *drill) deciderWithout(lost []string) *decider {
	if len(lost)*100 < len(d.snapshot.Nodes) {
		return nil
	}
	lost = slices.Sorted(slices.Values(lost))
	var left []kube.Node
	for i := range d.snapshot.Nodes {
		if _, isLost := slices.BinarySearch(lost, d.snapshot.Nodes[i].Name); !isLost {
			left = append(left, d.snapshot.Nodes[i].Node)
		}
	}
	return &decider{policy: d.policy, facts: fewerNodes{d.snapshot.Facts, guard.NewNodes(left)}}
}

type fewerNodes struct {
	engine.Facts
	nodes *guard.Nodes
}

func (f fewerNodes) Nodes() *guard.Nodes { return f.nodes }
