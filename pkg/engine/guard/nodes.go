// Package guard keeps a placement from leaving a pod with no node.
package guard

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// Nodes is an indexed snapshot of a cluster's nodes. It never changes. A nil or
// empty one gives no guard a reason to act.
type Nodes struct {
	all     []*kube.Node
	byLabel map[kube.Label][]*kube.Node
	// byName holds each node under its hostname label too.
	byName map[string]*kube.Node
	keys   map[string]bool
}

// NewNodes indexes nodes, which must not change afterwards.
func NewNodes(nodes []kube.Node) *Nodes {
	n := &Nodes{byLabel: map[kube.Label][]*kube.Node{}, byName: make(map[string]*kube.Node, len(nodes)), keys: map[string]bool{}}
	for i := range nodes {
		node := &nodes[i]
		n.all, n.byName[node.Name] = append(n.all, node), node
		if hostname := node.Labels.Get(corev1.LabelHostname); hostname != "" && n.byName[hostname] == nil {
			n.byName[hostname] = node
		}
		for _, label := range node.Labels {
			n.keys[label.Key], n.byLabel[label] = true, append(n.byLabel[label], node)
		}
	}
	return n
}

func (n *Nodes) none() bool { return n == nil || len(n.all) == 0 }

// AllLack reports whether there are nodes and none has a label.
func (n *Nodes) AllLack(key string) bool { return !n.none() && !n.keys[key] }

// AllRefuse reports whether there are nodes and a pod with these items fits none.
func (n *Nodes) AllRefuse(items scheduling.Items) bool {
	if n.none() {
		return false
	}
	candidates, selector := n.all, items.In(scheduling.NodeSelector)
	for i := range selector {
		if labelled := n.byLabel[selector[i].Pair]; len(labelled) < len(candidates) {
			candidates = labelled
		}
	}
	return !slices.ContainsFunc(candidates, func(node *kube.Node) bool { return scheduling.NodeFit(items, node) == 0 })
}

// Reach tells local volumes from others by their terms' values, never by their
// keys: every CSI driver has keys of its own.
func (n *Nodes) Reach(name string, terms []corev1.NodeSelectorTerm) merge.Volume {
	volume := merge.Volume{Name: name}
	for _, t := range scheduling.TermsOf(terms) {
		if named := n.namedBy(t); named != nil {
			volume.Nodes = append(volume.Nodes, named...)
		} else {
			volume.Terms = append(volume.Terms, t)
		}
	}
	return volume
}

// namedBy returns the nodes that a term both names and matches.
func (n *Nodes) namedBy(t *scheduling.Term) []*kube.Node {
	if n.none() {
		return nil
	}
	var nodes []*kube.Node
	for _, r := range t.Requirements {
		for _, value := range r.Values {
			if node := n.byName[value]; node != nil && t.Matches(node) && !slices.Contains(nodes, node) {
				nodes = append(nodes, node)
			}
		}
	}
	return nodes
}
