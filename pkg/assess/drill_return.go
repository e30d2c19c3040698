package assess

import (
	"context"
	"slices"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/engine/guard"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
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
	// again is nil if the decisions for the whole cluster stand.
	again *decider
}

// bringBack finds out who cannot return. If Berth has lost all its replicas, the others wait for one of those.
func (d *drill) bringBack(ctx context.Context, outage *simulate.Outage, casualties []*Casualty) error {
	a := admission{unplaced: !d.places, again: d.deciderWithout(outage.Nodes)}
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

func (d *drill) roll(ctx context.Context, a admission, casualties []*Casualty) error {
	rollouts := make([]*simulate.Rollout, len(casualties))
	for i, c := range casualties {
		rollouts[i] = &simulate.Rollout{Strategy: simulate.AllAtOnce}
		for _, r := range c.lost {
			if err := d.remake(ctx, a, r); err != nil {
				return err
			}
			hindrance := d.confinement(r.replacement)
			if hindrance.Cause == Unhindered && a.refused && r.placed {
				hindrance.Cause = ByBerthDown
			}
			if hindrance.Cause == Unhindered {
				rollouts[i].Replacements = append(rollouts[i].Replacements, r.replacement)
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
	return nil
}

// remake sets a resident's replacement. Where Berth does not place it, it has the fields that it has now.
func (d *drill) remake(ctx context.Context, a admission, r *resident) (err error) {
	made := r.decision
	switch {
	case a.unplaced || !r.placed:
		stored, _ := scheduling.Read(nil, &r.Object.Spec) // The API server has checked them.
		made = &decision{group: r.Labels.Get(engine.GroupKey), after: stored.Items}
	case a.again != nil:
		if made, err = a.again.decide(ctx, r.Pod); err != nil {
			return err
		}
	}
	if r.replacement == nil || !made.after.Same(r.fields) {
		r.fields = made.after
		r.replacement, err = d.simulation.replacement(ctx, r.Pod, made)
	}
	return err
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
