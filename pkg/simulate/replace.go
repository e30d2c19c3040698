package simulate

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// Replace ends some pods and schedules their replacements. Those that find no node stay Pending.
func (c *Cluster) Replace(replacements []*Replacement) {
	waiting := slices.Clone(replacements)
	// Those with the least choice go first.
	slices.SortStableFunc(waiting, func(a, b *Replacement) int {
		return cmp.Or(strings.Compare(a.Object.Namespace, b.Object.Namespace), len(a.usable.members)-len(b.usable.members))
	})
	for _, r := range waiting {
		if c.compile(r); r.Strategy != AllAtOnce {
			c.anchor(r)
		}
	}
	for _, r := range waiting {
		c.move(c.stored[r.Pod], noNode)
	}
	// One that must wait for a peer to land is tried again, as the scheduler would.
	for before := len(waiting) + 1; len(waiting) < before; {
		before = len(waiting)
		cursors := map[string]int{}
		waiting = slices.DeleteFunc(waiting, func(r *Replacement) bool {
			if c.move(&r.podInfo, c.choose(r, cursors[r.Object.Namespace])); r.Bound() {
				cursors[r.Object.Namespace] = r.node + 1
			}
			return r.Bound()
		})
	}
}

// Bound reports whether the pod has found a node.
func (r *Replacement) Bound() bool { return r.node != noNode }

// anchor ties a pod with required affinity to where its peers are now. Pods are
// replaced one at a time, so such a group cannot leave its zone.
func (c *Cluster) anchor(r *Replacement) {
	for i, near := range r.constraints {
		if near.item.List != scheduling.PodRequired || !near.self {
			continue
		}
		peers := tally{near.topology, near.counted, maps.Clone(near.pods)}
		if len(peers.pods) == 1 {
			peers.add(c.stored[r.Pod].node, -1) // A lone pod is free to go.
		}
		if len(peers.pods) > 0 {
			r.constraints[i].anchor = c.nodes.where(func(node int) bool { return peers.at(node) > 0 })
		}
	}
}

// allows returns whether the pod may go to a node, for as long as no pod moves.
func (c *Cluster) allows(r *Replacement) func(node int) bool {
	c.compile(r)
	tests := make([]func(int) bool, len(r.constraints))
	for i := range r.constraints {
		tests[i] = r.constraints[i].test()
	}
	return func(node int) bool {
		return r.usable.has(node) && !slices.ContainsFunc(tests, func(test func(int) bool) bool { return !test(node) })
	}
}

// choose prefers the pod's present node, and else takes the first from cursor on.
func (c *Cluster) choose(r *Replacement, cursor int) int {
	allowed := c.allows(r)
	for _, near := range r.constraints {
		if near.item.List == scheduling.PodRequired && len(near.pods) == 0 {
			return near.roomiest(allowed)
		}
	}
	if node := c.nodes.find(r.Node); allowed(node) {
		return node
	}
	for i := range c.nodes.all {
		if node := (cursor + i) % len(c.nodes.all); allowed(node) {
			return node
		}
	}
	return noNode
}

// roomiest returns a node in the domain that has the most allowed ones, since
// the first pod of a group chooses for all.
func (t *topology) roomiest(allowed func(int) bool) int {
	room := make([]int, len(t.names))
	best, most := noNode, 0
	for node, domain := range t.domainOf {
		if !allowed(node) {
			continue
		}
		if room[domain]++; room[domain] > most {
			best, most = node, room[domain]
		}
	}
	return best
}
