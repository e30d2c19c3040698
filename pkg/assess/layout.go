package assess

import (
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube"
)

// layout is where one namespace's pods are. Pods go by their positions.
type layout struct {
	nodes   *nodeIndex
	pods    []*Subject
	nodeOf  []int
	byLabel map[kube.Label][]int
	// rollouts leaves out the workloads that go oneByOne.
	rollouts map[Workload]rollout

	tallies map[tallyKey][]*tally
	// countedIn holds the tallies that each pod's moves must update.
	countedIn [][]*tally

	terms   decoded[corev1.PodAffinityTerm]
	spreads decoded[corev1.TopologySpreadConstraint]
}

func newLayout(nodes *nodeIndex, subjects []*Subject) *layout {
	l := &layout{
		nodes: nodes, pods: subjects, nodeOf: make([]int, len(subjects)), byLabel: map[kube.Label][]int{},
		rollouts: map[Workload]rollout{}, tallies: map[tallyKey][]*tally{}, countedIn: make([][]*tally, len(subjects)),
	}
	for i, s := range subjects {
		l.nodeOf[i] = nodes.find(s.Node)
		if s.rollout != oneByOne {
			l.rollouts[s.workload()] = s.rollout
		}
		for _, label := range s.labels {
			l.byLabel[label] = append(l.byLabel[label], i)
		}
	}
	return l
}

// selected yields the pods that match, looking only at those with the
// selector's rarest label.
func (l *layout) selected(selector kube.Selector) iter.Seq[int] {
	var candidates []int
	indexed := false
	for _, r := range selector {
		if labelled := l.byLabel[kube.Label{Key: r.Key, Value: r.Value}]; r.Op == kube.Equals && (!indexed || len(labelled) < len(candidates)) {
			candidates, indexed = labelled, true
		}
	}
	if !indexed {
		for i := range l.pods {
			candidates = append(candidates, i)
		}
	}
	return func(yield func(int) bool) {
		for _, i := range candidates {
			if l.pods[i].isPod() && selector.Matches(l.pods[i].labels) && !yield(i) {
				return
			}
		}
	}
}

// tally counts the pods that match a selector in each domain of a topology.
type tally struct {
	*topology
	// counted holds the nodes whose pods count, and domains how many they span.
	counted nodeSet
	domains int
	// pods has no zero entry.
	pods map[int]int
}

type tallyKey struct{ selector, topologyKey string }

func (l *layout) tally(selector kube.Selector, topologyKey string, counted nodeSet) *tally {
	key := tallyKey{selectorText(selector), topologyKey}
	topology := l.nodes.topology(topologyKey)
	counted = counted.and(topology.labelled)
	for _, t := range l.tallies[key] {
		if slices.Equal(t.counted, counted) {
			return t
		}
	}
	t := &tally{topology: topology, counted: counted, pods: map[int]int{}}
	_, t.domains = topology.domainsOf(counted)
	for pod := range l.selected(selector) {
		t.add(l.nodeOf[pod], 1)
		l.countedIn[pod] = append(l.countedIn[pod], t)
	}
	l.tallies[key] = append(l.tallies[key], t)
	return t
}

func (t *tally) add(node, pods int) {
	if !t.counted.has(node) {
		return
	}
	domain := t.domainOf[node]
	if t.pods[domain] += pods; t.pods[domain] == 0 {
		delete(t.pods, domain)
	}
}

// at returns the number of pods in a node's domain.
func (t *tally) at(node int) int { return t.pods[t.domainOf[node]] }

// least returns the number of pods in the emptiest domain.
func (t *tally) least() int {
	if len(t.pods) < t.domains {
		return 0
	}
	least := 0
	for _, pods := range t.pods {
		if least == 0 || pods < least {
			least = pods
		}
	}
	return least
}

// move puts a pod on a node, or on noNode.
func (l *layout) move(pod, node int) {
	for _, t := range l.countedIn[pod] {
		t.add(l.nodeOf[pod], -1)
		t.add(node, 1)
	}
	l.nodeOf[pod] = node
}
