package merge

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube"
)

// Node is a node's name and labels.
type Node struct {
	Name   string
	Labels kube.Labels
}

func (n *Node) lookup(key nodeKey) (string, bool) {
	if key.field {
		// The name is the only field that a requirement can test.
		return n.Name, true
	}
	return n.Labels.Lookup(key.name)
}

func (n *Node) matches(t *term) bool {
	for i := range t.requirements {
		if r := &t.requirements[i]; !r.accepts(n.lookup(r.key)) {
			return false
		}
	}
	return !t.empty()
}

// Fits reports whether the node meets the node selector and required node
// affinity in what Resolve returned after it injected some of either.
func (n *Node) Fits(items Items) bool {
	selector := items.In(NodeSelector)
	for i := range selector {
		if value, found := n.Labels.Lookup(selector[i].Key); !found || value != selector[i].Value {
			return false
		}
	}
	terms := items.In(NodeRequired)
	return len(terms) == 0 || slices.ContainsFunc(terms, func(it Item) bool { return n.matches(it.term) })
}

// asTerm returns a term that holds the node's very state on each key.
func (n *Node) asTerm(keys []nodeKey) *term {
	t := &term{}
	for _, key := range keys {
		r := requirement{key: key, operator: corev1.NodeSelectorOpDoesNotExist}
		if value, found := n.lookup(key); found {
			r.operator, r.values = corev1.NodeSelectorOpIn, []string{value}
		}
		t.requirements = append(t.requirements, r)
	}
	return t
}

// Volume is a bound volume's node affinity.
type Volume struct {
	Name  string
	Terms []corev1.NodeSelectorTerm
	// NodeNamed returns the node that a value names, or nil.
	NodeNamed func(value string) *Node
}

// reach is where a volume can be used, as terms.
type reach struct {
	volume string
	terms  []*term
}

// reachOf tells local volumes from others by their values, never by their
// keys: every CSI driver has keys of its own. A zone may gain any kind of node,
// so its term stays as it is. A local volume's nodes are all that it will ever
// have, so each becomes a term.
func reachOf(volumes []Volume, keys []nodeKey) []reach {
	var reaches []reach
	for _, volume := range volumes {
		var terms []*term
		for i := range volume.Terms {
			t := termOf(&volume.Terms[i])
			nodes := volume.nodesOf(t)
			for _, node := range nodes {
				terms = append(terms, node.asTerm(keys))
			}
			if nodes == nil {
				terms = append(terms, t)
			}
		}
		reaches = append(reaches, reach{volume.Name, terms})
	}
	return reaches
}

// nodesOf returns the nodes that a term both names and matches.
func (v *Volume) nodesOf(t *term) []*Node {
	var nodes []*Node
	for _, r := range t.requirements {
		for _, value := range r.values {
			if node := v.NodeNamed(value); node != nil && node.matches(t) && !slices.Contains(nodes, node) {
				nodes = append(nodes, node)
			}
		}
	}
	return nodes
}

func termOf(from *corev1.NodeSelectorTerm) *term {
	t := &term{}
	for _, r := range from.MatchExpressions {
		t.requirements = append(t.requirements, requirement{key: nodeKey{name: r.Key}, operator: r.Operator, values: r.Values})
	}
	for _, r := range from.MatchFields {
		t.requirements = append(t.requirements, requirement{key: nodeKey{r.Key, true}, operator: r.Operator, values: r.Values})
	}
	return t
}

// giveWayToVolumes takes out a source's requirements on the keys that would
// keep the pod from every node that its volumes reach.
func (m *Merge) giveWayToVolumes(source int, held *constraint, reaches []reach, keys []nodeKey) {
	tied := *held
	for _, reach := range reaches {
		if terms, ok := and(tied.terms, reach.terms); ok {
			tied.terms = terms
		}
		wanted := m.constraintOf(source, keys)
		for _, key := range conflictingKeys(&tied, &wanted, keys) {
			m.giveUp(key, Conflict{Weaker: source, Stronger: NoSource, Volume: reach.volume})
		}
	}
}
