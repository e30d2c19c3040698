package simulate

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// Outage is some nodes that are lost at once.
type Outage struct {
	Selector string
	// TopologyKey is set if they are the nodes that have one value of a label.
	TopologyKey string
	Nodes       []string
}

// OutagesBy returns one for each value of a node label, in order of value.
func (s *Snapshot) OutagesBy(topologyKey string) (outages []Outage) {
	nodes := map[string][]string{}
	for i := range s.Nodes {
		node := &s.Nodes[i]
		if value, found := node.Labels.Lookup(topologyKey); found {
			nodes[value] = append(nodes[value], node.Name)
		} else if topologyKey == corev1.LabelHostname {
			nodes[node.Name] = append(nodes[node.Name], node.Name)
		}
	}
	for _, value := range slices.Sorted(maps.Keys(nodes)) {
		outages = append(outages, Outage{topologyKey + "=" + value, topologyKey, nodes[value]})
	}
	return outages
}

// OutageOf returns the nodes that match a selector.
func (s *Snapshot) OutageOf(selector labels.Selector) Outage {
	outage := Outage{Selector: selector.String()}
	for i := range s.Nodes {
		if selector.Matches(s.Nodes[i].Labels) {
			outage.Nodes = append(outage.Nodes, s.Nodes[i].Name)
		}
	}
	if terms, _ := selector.Requirements(); len(terms) == 1 && len(terms[0].Values()) == 1 &&
		slices.Contains([]selection.Operator{selection.Equals, selection.DoubleEquals, selection.In}, terms[0].Operator()) {
		outage.TopologyKey = terms[0].Key()
	}
	if len(outage.Nodes) == 1 {
		outage.TopologyKey = cmp.Or(outage.TopologyKey, corev1.LabelHostname)
	}
	return outage
}

// Confined reports whether no node that is left would take the pod, even with no other pod
// in its way. If a volume is to blame, it returns the claim.
func (c *Cluster) Confined(r *Replacement) (confined bool, claim string) {
	anyLeft := func(nodes *nodeSet) bool {
		return nodes.find(0, func(node int) bool { return !c.removed[node] }) != noNode
	}
	if anyLeft(r.usable) {
		return false, ""
	}
	for _, volume := range r.volumes {
		if !anyLeft(volume.selected) || anyLeft(r.fit.usable) && !anyLeft(c.nodes.both(r.fit.usable, volume.selected)) {
			return true, volume.claim
		}
	}
	return true, ""
}

// FaresAs reports whether the scheduler's filters cannot tell two replacements of one pod apart.
func (r *Replacement) FaresAs(other *Replacement) bool {
	return r.fit == other.fit && slices.Equal(r.labels, other.labels) && sameItems(r.onPods, other.onPods)
}

// Prepare works out a replacement's constraints ahead of its use. Replicas that are prepared one after another share them.
func (c *Cluster) Prepare(r *Replacement) { c.compile(r) }

// SelectsWithinReach reports whether a pod's volumes reach some node that it selects, even a tainted or cordoned one.
func (c *Cluster) SelectsWithinReach(r *Replacement) bool {
	nodes := r.fit.selected
	for _, volume := range r.volumes {
		nodes = c.nodes.both(nodes, volume.selected)
	}
	return len(nodes.members) > 0
}
