package simulate

import (
	"slices"

	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// NodeOf returns the node that the snapshot has a pod on, or nil.
func (c *Cluster) NodeOf(pod *Pod) *Node {
	if node := c.nodes.find(pod.Node); node != noNode {
		return &c.nodes.all[node]
	}
	return nil
}

// HoldsInPlace reports whether a replacement's spread, affinity and anti-affinity
// would let it have the node of the pod that it replaces, which must have one.
func (c *Cluster) HoldsInPlace(r *Replacement) bool {
	defer c.Checkpoint()()
	node := r.old.node
	c.move(r.old, nowhere)
	c.prepare(r)
	return !slices.ContainsFunc(r.constraints, func(k constraint) bool { return !k.allows(node) })
}

// Reaches reports whether some node that the pod could use matches one of the terms.
func (c *Cluster) Reaches(r *Replacement, terms scheduling.Items) bool {
	return len(c.nodes.both(r.usable, c.nodes.fitOf(terms).selected).members) > 0
}
