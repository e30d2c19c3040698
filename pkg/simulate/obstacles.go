package simulate

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube"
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
	// NoVolume is a node's having no volume of the storage class in Name, which provisions none.
	NoVolume
	// Removal is a node's having been removed.
	Removal
	// OtherNode is a node's not being the one in Name, for which a DaemonSet made the pod.
	OtherNode
	// PortInUse is another pod's holding Port.
	PortInUse
	// NoRoom is a node's having less free than Request.
	NoRoom
	// Repelled is other pods' anti-affinity against Selector, on the topology key in Name.
	Repelled
)

// Obstacle is a constraint, and how many nodes it rules out by itself.
type Obstacle struct {
	Cause    Cause
	Name     string
	Items    scheduling.Items
	Port     HostPort
	Request  Resource
	Selector kube.Selector
	RulesOut int
}

// Obstacles says how near a pod comes to fitting.
type Obstacles struct {
	// Nodes is the size of the cluster, and Fitting how many pass every constraint.
	Nodes, Fitting int
	// Constraints holds those that rule some node out, the strictest first. But if
	// no node fits, the decisive one leads: what the pod asks for narrows the
	// nodes down, and this one rules out the last of them.
	Constraints []Obstacle
}

// filter is an obstacle, and the nodes that get past it.
type filter struct {
	Obstacle
	passes func(node int) bool
}

func setFilter(obstacle Obstacle, passing *nodeSet, nodes int) filter {
	obstacle.RulesOut = nodes - len(passing.members)
	return filter{obstacle, passing.has}
}

// NodeObstacles tests each of the constraints that no other pod bears on.
func (c *Cluster) NodeObstacles(r *Replacement) Obstacles { return c.obstaclesOf(c.nodeFilters(r)) }

// Obstacles tests each constraint on its own, with the other pods where they are now.
func (c *Cluster) Obstacles(r *Replacement) Obstacles {
	c.prepare(r)
	filters := c.nodeFilters(r)
	add := func(obstacle Obstacle, passes func(node int) bool) {
		for node := range c.nodes.all {
			if !passes(node) {
				obstacle.RulesOut++
			}
		}
		filters = append(filters, filter{obstacle, passes})
	}
	if len(c.removals) > 0 {
		add(Obstacle{Cause: Removal}, func(node int) bool { return !c.removed[node] })
	}
	if r.Object.Kind == kube.KindDaemonSet && len(r.usable.members) == 1 {
		add(Obstacle{Cause: OtherNode, Name: c.nodes.all[r.usable.members[0]].Name}, r.usable.has)
	}
	for i := range r.constraints {
		add(Obstacle{Items: scheduling.Items{*r.constraints[i].item}}, r.constraints[i].allows)
	}
	for _, g := range r.groups {
		for _, t := range g.repellers {
			// Its peers' terms say again what its own do.
			if t.occupied() > 0 && (!slices.Contains(r.repelling, t) || repelsMore(t, g)) {
				add(Obstacle{Cause: Repelled, Name: t.key, Selector: g.labels}, func(node int) bool { return t.at(node) == 0 })
			}
		}
	}
	for _, port := range r.HostPorts {
		add(Obstacle{Cause: PortInUse, Port: port}, func(node int) bool { return c.portIsFree(port, node) })
	}
	for _, need := range r.requests {
		add(Obstacle{Cause: NoRoom, Request: need.Resource}, func(node int) bool { return need.Amount <= need.free[node] })
	}
	return c.obstaclesOf(filters)
}

// repelsMore reports whether a group is repelled from a domain that has none of its members.
func repelsMore(repellers *tally, g *group) bool {
	members := g.tally(repellers.topology, nil)
	for node := range members.domainOf {
		if repellers.at(node) > 0 && members.at(node) == 0 {
			return true
		}
	}
	return false
}

func (c *Cluster) nodeFilters(r *Replacement) []filter {
	n := c.nodes
	selection := func(o Obstacle) filter { return setFilter(o, n.fitOf(o.Items).selected, len(n.all)) }
	if r.fit.filters == nil {
		pairs := slices.Clone(r.fit.items.In(scheduling.NodeSelector))
		slices.SortFunc(pairs, func(a, b scheduling.Item) int { return strings.Compare(a.Pair.Key, b.Pair.Key) })
		var filters []filter
		for i := range pairs {
			filters = append(filters, selection(Obstacle{Items: pairs[i : i+1]}))
		}
		filters = append(filters, selection(Obstacle{Items: r.fit.items.In(scheduling.NodeRequired)}))
		r.fit.filters = append(append(filters, n.taintFilters(r.fit.items)...), setFilter(Obstacle{Cause: Cordon}, r.fit.uncordoned, len(n.all)))
	}
	filters := slices.Clone(r.fit.filters)
	for _, volume := range r.volumes {
		obstacle := Obstacle{Cause: Volume, Name: volume.claim, Items: volume.items}
		if volume.staticClass != "" {
			obstacle = Obstacle{Cause: NoVolume, Name: volume.staticClass}
		}
		filters = append(filters, setFilter(obstacle, volume.selected, len(n.all)))
	}
	return filters
}

func (n *nodeIndex) taintFilters(items scheduling.Items) (filters []filter) {
	position := map[corev1.Taint]int{}
	for node := range n.all {
		for _, taint := range n.all[node].Taints {
			if taint.Effect == corev1.TaintEffectPreferNoSchedule || items.Tolerate(&taint) {
				continue
			}
			if _, known := position[taint]; !known {
				position[taint] = len(filters)
				filters = append(filters, filter{Obstacle{Cause: Taint, Name: taint.ToString()}, func(node int) bool { return !slices.Contains(n.all[node].Taints, taint) }})
			}
			filters[position[taint]].RulesOut++
		}
	}
	return filters
}

func (c *Cluster) obstaclesOf(filters []filter) Obstacles {
	o, left, decisive := Obstacles{Nodes: len(c.nodes.all)}, slices.Clone(c.nodes.every.members), -1
	for _, f := range filters {
		if f.RulesOut == 0 {
			continue
		}
		left = slices.DeleteFunc(left, func(node int32) bool { return !f.passes(int(node)) })
		if len(left) == 0 && decisive < 0 {
			decisive = len(o.Constraints)
		}
		o.Constraints = append(o.Constraints, f.Obstacle)
	}
	rest := o.Constraints
	if o.Fitting = len(left); decisive >= 0 {
		first := rest[decisive]
		copy(rest[1:], rest[:decisive])
		rest[0], rest = first, rest[1:]
	}
	slices.SortStableFunc(rest, func(a, b Obstacle) int { return b.RulesOut - a.RulesOut })
	return o
}
