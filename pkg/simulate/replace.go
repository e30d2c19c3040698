package simulate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Evict ends the pod that a replacement is for.
func (c *Cluster) Evict(r *Replacement) { c.move(r.old, nowhere) }

// FitsWhere reports whether the scheduler could give the pod one of the nodes that a test accepts.
func (c *Cluster) FitsWhere(r *Replacement, accept func(*Node) bool) bool {
	return c.chooseAmong(r, c.accepted(r, accept), 0) != nowhere
}

// Replace gives the replacement of an evicted pod such a node, if there is one. Nil accepts any.
// From then on, a census counts the pod there.
func (c *Cluster) Replace(r *Replacement, accept func(*Node) bool) bool {
	const scatter = 2_654_435_761
	at := c.chooseAmong(r, c.accepted(r, accept), uint32(len(c.moves))*scatter)
	if at != nowhere {
		c.move(&r.podInfo, at)
		r.old.successor = &r.podInfo
	}
	return at != nowhere
}

// accepted returns a set that is good only for find.
func (c *Cluster) accepted(r *Replacement, accept func(*Node) bool) *nodeSet {
	if accept == nil {
		return r.usable
	}
	return &nodeSet{members: slices.DeleteFunc(slices.Clone(r.usable.members), func(node int32) bool { return !accept(&c.nodes.all[node]) })}
}

func (p *podInfo) current() *podInfo {
	if p.node == noNode && p.successor != nil {
		return p.successor
	}
	return p
}

// Again returns a stored pod as its controller would send it anew, but for a generated name. Its scheduling fields are as stored.
func (p *Pod) Again(stored *corev1.Pod) *corev1.Pod {
	stored = stored.DeepCopy()
	again := &corev1.Pod{Spec: stored.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: stored.Namespace, GenerateName: "berth-dry-run-", Labels: map[string]string{}, Annotations: stored.Annotations, OwnerReferences: stored.OwnerReferences,
	}}
	for _, label := range p.Object.Labels {
		again.Labels[label.Key] = label.Value
	}
	for i := range again.OwnerReferences {
		again.OwnerReferences[i].BlockOwnerDeletion = nil // It takes a right on the owner.
	}
	// The API server refuses what it, or the scheduler, is to fill in.
	spec := &again.Spec
	spec.NodeName, spec.Priority, spec.PreemptionPolicy, spec.Overhead, spec.EphemeralContainers = p.Object.Spec.NodeName, nil, nil, nil, nil
	return again
}
