package assess

import (
	"context"
	"iter"
	"math/bits"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// noNode stands where a node's position is due.
const noNode = -1

// nodeSet has a bit for each node's position. It never changes once made.
type nodeSet []uint64

func (s nodeSet) has(node int) bool { return node != noNode && s[node/64]&(1<<(node%64)) != 0 }

func (s nodeSet) and(other nodeSet) nodeSet {
	if s.within(other) {
		return s
	}
	both := slices.Clone(s)
	for i := range both {
		both[i] &= other[i]
	}
	return both
}

func (s nodeSet) within(other nodeSet) bool {
	for i := range s {
		if s[i]&^other[i] != 0 {
			return false
		}
	}
	return true
}

func (s nodeSet) count() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

func (s nodeSet) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(i*64 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// nodeIndex tests each distinct constraint against the nodes once.
type nodeIndex struct {
	nodes    []corev1.Node
	position map[string]int
	every    nodeSet
	// taints are the distinct ones that keep pods off.
	taints      []corev1.Taint
	untainted   []filter
	schedulable filter
	sets        map[Value]nodeSet
	fits        recent[string, *nodeFit]
	topologies  map[string]*topology
}

// filter is a constraint that looks at a node alone.
type filter struct {
	Value
	passes nodeSet
}

func newNodeIndex(nodes []kube.Node) *nodeIndex {
	n := &nodeIndex{position: map[string]int{}, sets: map[Value]nodeSet{}, topologies: map[string]*topology{}}
	for i, from := range nodes {
		node := corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: from.Name, Labels: map[string]string{}},
			Spec:       corev1.NodeSpec{Taints: from.Taints, Unschedulable: from.Unschedulable},
		}
		for _, label := range from.Labels {
			node.Labels[label.Key] = label.Value
		}
		for _, taint := range from.Taints {
			if taint.Effect != corev1.TaintEffectPreferNoSchedule && !slices.Contains(n.taints, taint) {
				n.taints = append(n.taints, taint)
			}
		}
		n.nodes, n.position[from.Name] = append(n.nodes, node), i
	}
	n.every = n.where(func(*corev1.Node) bool { return true })
	n.schedulable = filter{Value{"nodes", "cordoned"}, n.where(func(node *corev1.Node) bool { return !node.Spec.Unschedulable })}
	for _, taint := range n.taints {
		passes := n.where(func(node *corev1.Node) bool { return !slices.Contains(node.Spec.Taints, taint) })
		n.untainted = append(n.untainted, filter{Value{"taint", taint.ToString()}, passes})
	}
	return n
}

func (n *nodeIndex) where(holds func(*corev1.Node) bool) nodeSet {
	return n.at(func(node int) bool { return holds(&n.nodes[node]) })
}

func (n *nodeIndex) at(holds func(position int) bool) nodeSet {
	set := make(nodeSet, (len(n.nodes)+63)/64)
	for i := range n.nodes {
		if holds(i) {
			set[i/64] |= 1 << (i % 64)
		}
	}
	return set
}

func (n *nodeIndex) find(name string) int {
	if position, found := n.position[name]; found {
		return position
	}
	return noNode
}

// matching returns the nodes that a selector or some terms accept.
func (n *nodeIndex) matching(value Value, selector map[string]string, terms *corev1.NodeSelector) filter {
	if n.sets[value] == nil {
		required := nodeaffinity.NewRequiredNodeAffinity(selector, &corev1.Affinity{
			NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms},
		})
		n.sets[value] = n.where(func(node *corev1.Node) bool {
			matches, _ := required.Match(node) // As in the scheduler, a bad term matches nothing.
			return matches
		})
	}
	return filter{value, n.sets[value]}
}

func (n *nodeIndex) selectorFilters(s *scheduling.Typed) []filter {
	var filters []filter
	for _, pair := range kube.LabelsOf(s.NodeSelector) {
		filters = append(filters, n.matching(Value{scheduling.NodeSelector.String(), pairText(&pair)}, map[string]string{pair.Key: pair.Value}, nil))
	}
	affinity := orZero(orZero(s.Affinity).NodeAffinity)
	if required := affinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		filters = append(filters, n.matching(Value{scheduling.NodeRequired.String(), nodeTermsText(required.NodeSelectorTerms)}, nil, required))
	}
	return filters
}

func tolerates(s *scheduling.Typed, taint *corev1.Taint) bool {
	return corehelpers.TolerationsTolerateTaint(logr.Discard(), s.Tolerations, taint, true)
}

func (n *nodeIndex) taintFilters(s *scheduling.Typed) []filter {
	var filters []filter
	for i := range n.taints {
		if !tolerates(s, &n.taints[i]) {
			filters = append(filters, n.untainted[i])
		}
	}
	return filters
}

func (n *nodeIndex) cordonFilters(s *scheduling.Typed) []filter {
	if tolerates(s, &corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}) {
		return nil
	}
	return []filter{n.schedulable}
}

// volumeFilters returns a filter for each claim that is bound to some nodes.
func (n *nodeIndex) volumeFilters(ctx context.Context, facts engine.Facts, subject *Subject) ([]filter, error) {
	var filters []filter
	for _, claim := range subject.pod().Spec.Claims {
		volume, err := facts.Volume(ctx, subject.Object.Namespace, claim)
		if err != nil {
			return nil, subjectError(subject.Object, err)
		}
		if volume != nil {
			f := n.matching(Value{scheduling.NodeRequired.String(), nodeTermsText(volume.Terms)}, nil, &corev1.NodeSelector{NodeSelectorTerms: volume.Terms})
			f.Field = "volume of claim " + claim
			filters = append(filters, f)
		}
	}
	return filters, nil
}

func passing(set nodeSet, filters []filter) nodeSet {
	for _, f := range filters {
		set = set.and(f.passes)
	}
	return set
}

// nodeFit is the nodes that a placement allows, before volumes and other pods.
type nodeFit struct {
	// selected pass the node selector and affinity, tolerated the taints, and
	// usable both and are not cordoned.
	selected, tolerated, usable nodeSet
}

func (n *nodeIndex) fitOf(p *placement) *nodeFit {
	if p.fit != nil {
		return p.fit
	}
	// Workloads differ in their peers far more often than in their nodes.
	items := p.onNodes()
	key := appendKey(make([]byte, 0, 512), items)
	if p.fit = n.fits[string(key)]; p.fit == nil {
		fields := decode(items)
		p.fit = &nodeFit{selected: passing(n.every, n.selectorFilters(fields)), tolerated: passing(n.every, n.taintFilters(fields))}
		p.fit.usable = passing(p.fit.selected.and(p.fit.tolerated), n.cordonFilters(fields))
		n.fits.put(string(key), p.fit)
	}
	return p.fit
}

// noDomain is the domain of a node that lacks the key.
const noDomain = -1

// topology numbers the values of one node label, such as the zones.
type topology struct {
	names    []string
	domainOf []int
	labelled nodeSet
}

func (n *nodeIndex) topology(key string) *topology {
	if t := n.topologies[key]; t != nil {
		return t
	}
	t, numbers := &topology{}, map[string]int{}
	t.labelled = n.where(func(node *corev1.Node) bool {
		name, labelled := node.Labels[key]
		number, known := numbers[name]
		if !labelled {
			number = noDomain
		} else if !known {
			number = len(t.names)
			t.names, numbers[name] = append(t.names, name), number
		}
		t.domainOf = append(t.domainOf, number)
		return labelled
	})
	n.topologies[key] = t
	return t
}

// domainsOf says which domains have a node in the set, and how many do.
func (t *topology) domainsOf(nodes nodeSet) (present []bool, count int) {
	present = make([]bool, len(t.names))
	for node := range nodes.all() {
		if domain := t.domainOf[node]; domain != noDomain && !present[domain] {
			present[domain] = true
			count++
		}
	}
	return present, count
}
