package simulate

import (
	"github.com/berth-k8s/berth/pkg/kube"
)

// podInfo is a pod's place in a Cluster.
type podInfo struct {
	*Pod
	// labels take the place of the Pod's.
	labels kube.Labels
	node   int
	groups []*group
}

// podIndex finds one namespace's pods by a selector, and the selectors that find a pod.
type podIndex struct {
	// Both maps have under anyLabel all that no one label is needed for.
	pods       map[kube.Label][]*podInfo
	groups     map[kube.Label][]*group
	bySelector map[string]*group
}

var anyLabel kube.Label

// group is the pods that a selector matches.
type group struct {
	selector kube.Selector
	members  []*podInfo
	tallies  []*tally
}

func newPodIndex() *podIndex {
	return &podIndex{map[kube.Label][]*podInfo{}, map[kube.Label][]*group{}, map[string]*group{}}
}

// add takes a pod that is on no node yet.
func (x *podIndex) add(pod *podInfo) {
	file := func(label kube.Label) {
		x.pods[label] = append(x.pods[label], pod)
		for _, g := range x.groups[label] {
			g.offer(pod)
		}
	}
	file(anyLabel)
	for _, label := range pod.labels {
		file(label)
	}
}

// group looks only at the pods with the selector's rarest label.
func (x *podIndex) group(selector kube.Selector) *group {
	key := selector.AppendJSON(make([]byte, 0, 256))
	if g := x.bySelector[string(key)]; g != nil {
		return g
	}
	g, rarest := &group{selector: selector}, anyLabel
	for _, r := range selector {
		if label := (kube.Label{Key: r.Key, Value: r.Value}); r.Op == kube.Equals && len(x.pods[label]) <= len(x.pods[rarest]) {
			rarest = label
		}
	}
	for _, pod := range x.pods[rarest] {
		g.offer(pod)
	}
	x.bySelector[string(key)], x.groups[rarest] = g, append(x.groups[rarest], g)
	return g
}

func (g *group) offer(pod *podInfo) {
	if g.selector.Matches(pod.labels) {
		g.members, pod.groups = append(g.members, pod), append(pod.groups, g)
	}
}

// tally counts a group's pods in each domain of a topology.
type tally struct {
	*topology
	// counted holds the nodes whose pods count.
	counted *nodeSet
	// pods has no zero entry.
	pods map[int]int
}

func (g *group) tally(over *topology, counted *nodeSet) *tally {
	for _, t := range g.tallies {
		if t.topology == over && t.counted == counted {
			return t
		}
	}
	t := &tally{over, counted, map[int]int{}}
	for _, pod := range g.members {
		t.add(pod.node, 1)
	}
	g.tallies = append(g.tallies, t)
	return t
}

func (t *tally) add(node, pods int) {
	if !t.counted.has(node) || !t.labelled.has(node) {
		return
	}
	domain := t.domainOf[node]
	if t.pods[domain] += pods; t.pods[domain] == 0 {
		delete(t.pods, domain)
	}
}

// at returns the number of pods in a node's domain.
func (t *tally) at(node int) int { return t.pods[t.domainOf[node]] }

// least returns the number of pods in the emptiest domain. With fewer than minDomains it is none.
func (t *tally) least(minDomains int) (least int) {
	if len(t.pods) < max(len(t.span(t.counted)), minDomains) {
		return 0
	}
	for _, pods := range t.pods {
		if least == 0 || pods < least {
			least = pods
		}
	}
	return least
}
