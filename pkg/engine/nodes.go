package engine

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube"
)

// Node is what the guards need to know of a node.
type Node struct {
	Name          string
	Labels        kube.Labels
	Taints        []corev1.Taint
	Unschedulable bool
}

// Nodes is an indexed snapshot of a cluster's nodes. It never changes. A nil or
// empty one gives no guard a reason to act.
type Nodes struct {
	schedulable []*node
	// byLabel holds the schedulable nodes; byName, all, also by hostname label.
	byLabel map[kube.Label][]*node
	byName  map[string]*node
	keys    map[string]bool
}

type node struct {
	merge.Node
	// taints holds those that keep pods off.
	taints []corev1.Taint
}

// NewNodes indexes nodes, whose labels must not change afterwards.
func NewNodes(nodes []Node) *Nodes {
	n := &Nodes{byLabel: map[kube.Label][]*node{}, byName: make(map[string]*node, len(nodes)), keys: map[string]bool{}}
	for _, from := range nodes {
		added := &node{Node: merge.Node{Name: from.Name, Labels: from.Labels}}
		for _, taint := range from.Taints {
			if taint.Effect != corev1.TaintEffectPreferNoSchedule {
				added.taints = append(added.taints, taint)
			}
		}
		n.byName[from.Name] = added
		if hostname := from.Labels.Get(corev1.LabelHostname); hostname != "" && n.byName[hostname] == nil {
			n.byName[hostname] = added
		}
		for _, label := range from.Labels {
			n.keys[label.Key] = true
			if !from.Unschedulable {
				n.byLabel[label] = append(n.byLabel[label], added)
			}
		}
		if !from.Unschedulable {
			n.schedulable = append(n.schedulable, added)
		}
	}
	return n
}

func (n *Nodes) none() bool {
	return n == nil || len(n.byName) == 0
}

func (n *Nodes) named(name string) *merge.Node {
	if n.none() || n.byName[name] == nil {
		return nil
	}
	return &n.byName[name].Node
}

// allLack reports whether there are nodes and none has a label.
func (n *Nodes) allLack(key string) bool {
	return !n.none() && !n.keys[key]
}

// allRefuse reports whether there are nodes and none would take a pod with
// these items.
func (n *Nodes) allRefuse(items merge.Items) bool {
	if n.none() {
		return false
	}
	candidates := n.schedulable
	for _, pair := range items.In(merge.NodeSelector) {
		if labelled := n.byLabel[kube.Label{Key: pair.Key, Value: pair.Value}]; len(labelled) < len(candidates) {
			candidates = labelled
		}
	}
	for _, candidate := range candidates {
		if candidate.Fits(items) && candidate.toleratedBy(items) {
			return false
		}
	}
	return true
}

func (n *node) toleratedBy(items merge.Items) bool {
	for i := range n.taints {
		if !items.Tolerate(&n.taints[i]) {
			return false
		}
	}
	return true
}
