package simulate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// Fits reports whether the scheduler would find the pod a node now, and whether an autoscaler must add that first.
func (c *Cluster) Fits(r *Replacement) (fits, onNewNode bool) {
	at := c.choose(r, 0)
	return at.node != noNode, at.added
}

// choose returns a place that passes all the scheduler's filters. Which one depends on draw.
func (c *Cluster) choose(r *Replacement, draw uint32) place { return c.chooseAmong(r, r.usable, draw) }

func (c *Cluster) chooseAmong(r *Replacement, nodes *nodeSet, draw uint32) place {
	c.prepare(r)
	if node := nodes.find(draw, func(node int) bool { return r.hasRoomOn(node) && c.allows(r, node) }); node != noNode || c.capacity != Elastic {
		return place{node: node}
	}
	node := nodes.find(draw, func(node int) bool { return c.allows(r, node) && r.fitsOneLike(&c.nodes.all[node]) })
	return place{node, node != noNode}
}

// find tries each node once, from a start that depends on draw. It leaps, since
// neighbours tend to be alike.
func (s *nodeSet) find(draw uint32, accept func(node int) bool) int {
	const prime = 1_000_003
	size := len(s.members)
	if size == 0 {
		return noNode
	}
	at, leap := int(draw%uint32(size)), prime%size
	for range size {
		if node := int(s.members[at]); accept(node) {
			return node
		}
		if at += leap; at >= size {
			at -= size
		}
	}
	return noNode
}

// allows runs the filters that depend on other pods, but for room. The pod must be prepared.
func (c *Cluster) allows(r *Replacement, node int) bool {
	if c.removed[node] {
		return false
	}
	for i := range r.constraints {
		if !r.constraints[i].allows(node) {
			return false
		}
	}
	for _, g := range r.groups {
		for _, t := range g.repellers {
			if t.at(node) > 0 {
				return false
			}
		}
	}
	for _, port := range r.HostPorts {
		if !c.portIsFree(port, node) {
			return false
		}
	}
	return true
}

// fitsOneLike reports whether a new node like this one would do. It would not
// if it lacks a device, or if something ties the pod to this very node.
func (r *Replacement) fitsOneLike(node *Node) bool {
	if r.Object.Kind == kube.KindDaemonSet || slices.ContainsFunc(r.Requests, func(need Resource) bool { return node.Allocatable.Of(need.Name) == 0 }) {
		return false
	}
	const newName = "new"
	like := kube.Node{Name: newName, Labels: slices.Clone(node.Labels)}
	for i, label := range like.Labels {
		if label.Value == node.Name || label.Value == node.Labels.Get(corev1.LabelHostname) {
			like.Labels[i].Value = newName
		}
	}
	return scheduling.NodeFit(r.fit.items, &like) == 0 &&
		!slices.ContainsFunc(r.volumes, func(v volume) bool { return scheduling.NodeFit(v.items, &like) != 0 }) &&
		!slices.ContainsFunc(r.constraints, func(k constraint) bool { return k.least > 0 && like.Labels.Get(k.key) == newName })
}
