package kube

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Node is what decides whether a pod may go to a node, other pods aside.
type Node struct {
	Name          string
	Labels        Labels
	Taints        []corev1.Taint
	Unschedulable bool
	Devices       Amounts
}

// NodeOf keeps no pointer to the node.
func NodeOf(from *corev1.Node) *Node {
	node := &Node{Name: from.Name, Labels: LabelsOf(from.Labels), Unschedulable: from.Spec.Unschedulable, Devices: DevicesIn(from.Status.Allocatable)}
	for _, taint := range from.Spec.Taints {
		node.Taints = append(node.Taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
	}
	return node
}

// Equal tells a kubelet's status report from a change that matters. Either may be nil.
func (n *Node) Equal(other *Node) bool {
	return n != nil && other != nil && n.Name == other.Name && n.Unschedulable == other.Unschedulable &&
		slices.Equal(n.Labels, other.Labels) && slices.Equal(n.Taints, other.Taints) && slices.Equal(n.Devices, other.Devices)
}
