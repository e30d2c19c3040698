package simulate

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// Cause is a kind of obstacle.
type Cause uint8

const (
	// Field is Items, some of the pod's own scheduling fields.
	Field Cause = iota
	// Taint is the one in Name, which the pod does not tolerate.
	Taint
	// Cordon is a node's being unschedulable.
	Cordon
	// Volume is that of the claim in Name, whose node affinity is in Items.
	Volume
)

// Obstacle is a constraint, and how many nodes it rules out by itself.
type Obstacle struct {
	Cause    Cause
	Name     string
	Items    scheduling.Items
	RulesOut int
}

// Obstacles says how near a pod comes to fitting.
type Obstacles struct {
	// Nodes is the size of the cluster, and Fitting how many pass every constraint.
	Nodes, Fitting int
	// Constraints holds those that rule some node out, the strictest first.
	Constraints []Obstacle
}

// NodeObstacles tests each of the constraints that no other pod bears on.
func (c *Cluster) NodeObstacles(r *Replacement) Obstacles {
	o := Obstacles{Nodes: len(c.nodes.all), Fitting: len(r.usable.members)}
	addSelection := func(obstacle Obstacle) { o.add(obstacle, c.nodes.fitOf(obstacle.Items).selected) }
	pairs := slices.Clone(r.items.In(scheduling.NodeSelector))
	slices.SortFunc(pairs, func(a, b scheduling.Item) int { return strings.Compare(a.Pair.Key, b.Pair.Key) })
	for i := range pairs {
		addSelection(Obstacle{Items: pairs[i : i+1]})
	}
	addSelection(Obstacle{Items: r.items.In(scheduling.NodeRequired)})
	seen := map[corev1.Taint]bool{}
	for i := range c.nodes.all {
		for _, taint := range c.nodes.all[i].Taints {
			if !seen[taint] && taint.Effect != corev1.TaintEffectPreferNoSchedule && !r.items.Tolerate(&taint) {
				o.add(Obstacle{Cause: Taint, Name: taint.ToString()}, c.nodes.where(func(node int) bool { return !slices.Contains(c.nodes.all[node].Taints, taint) }))
			}
			seen[taint] = true
		}
	}
	o.add(Obstacle{Cause: Cordon}, r.fit.uncordoned)
	for _, volume := range r.volumes {
		addSelection(volume)
	}
	return o
}

// Obstacles tests each constraint on its own, with the other pods where they are now.
func (c *Cluster) Obstacles(r *Replacement) Obstacles {
	o := c.NodeObstacles(r)
	o.Fitting = len(c.nodes.where(c.allows(r)).members)
	for _, anchored := range []bool{true, false} {
		for _, constraint := range r.constraints {
			if anchored == (constraint.anchor != nil) {
				o.add(Obstacle{Items: scheduling.Items{*constraint.item}}, c.nodes.where(constraint.test()))
			}
		}
	}
	return o
}

func (o *Obstacles) add(obstacle Obstacle, passing *nodeSet) {
	if obstacle.RulesOut = o.Nodes - len(passing.members); obstacle.RulesOut > 0 {
		o.Constraints = append(o.Constraints, obstacle)
		slices.SortStableFunc(o.Constraints, func(a, b Obstacle) int { return b.RulesOut - a.RulesOut })
	}
}
