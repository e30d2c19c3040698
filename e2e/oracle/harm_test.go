package oracle

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// withRoom returns a refused pod with the fields that it was stored with, but
// needing no room and no host port. Berth leaves it as it is.
func withRoom(refused *corev1.Pod, slot int) *corev1.Pod {
	pod := &corev1.Pod{Spec: *refused.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
		Namespace: refused.Namespace, GenerateName: refused.Name + "-", Labels: refused.Labels, Annotations: map[string]string{"berth.dev/ignore": "true"},
	}}
	container := &pod.Spec.Containers[0]
	delete(container.Resources.Requests, roomOf(slot))
	delete(container.Resources.Limits, roomOf(slot))
	container.Ports = nil
	// The API server has merged these into the selectors.
	for i := range pod.Spec.TopologySpreadConstraints {
		pod.Spec.TopologySpreadConstraints[i].MatchLabelKeys = nil
	}
	if a := pod.Spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		for i := range a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[i].MatchLabelKeys = nil
		}
	}
	return pod
}

// nodesFor returns a node that a pod selects in each zone that can have one, and in a new zone.
func nodesFor(pod *corev1.Pod, prefix string) (nodes []*corev1.Node) {
	selects := nodeaffinity.GetRequiredNodeAffinity(pod)
	for _, zone := range append(slices.Clone(zones), "d") {
		for kind := range 2 * len(pools) {
			pool, ssd := pools[kind/2], kind%2 == 0
			node := newNode(fmt.Sprintf("%s-%s-%d", prefix, zone, kind), pool, zone, ssd, true, 16)
			if selected, _ := selects.Match(node); selected {
				nodes = append(nodes, node)
				break
			}
		}
	}
	return nodes
}

// waiting is a pod that binds without Berth, and that the scheduler has refused with it.
type waiting struct {
	*testCase
	*workload
	pod *corev1.Pod
}

func (c *testCase) waiting() (pods []waiting) {
	for _, w := range c.workloads {
		if w.refused != nil && c.bindsWithoutBerth && !c.enforces() {
			pods = append(pods, waiting{c, w, withRoom(w.refused, c.slot())})
		}
	}
	return pods
}

// binds offers a pod, and takes it away again.
func (s *stage) binds(pod *corev1.Pod) bool {
	pod, bound := s.offer(pod)
	if bound {
		s.deletePod(pod)
	}
	return bound
}

// except returns the pods for which a test fails, and counts the others.
func (b *batch) except(pods []waiting, kind string, test func(waiting) bool) []waiting {
	passed := make([]bool, len(pods))
	var running sync.WaitGroup
	for _, c := range b.cases {
		running.Go(func() {
			for i, w := range pods {
				if w.testCase == c && test(w) {
					passed[i] = true
					b.count("check 3: pods that " + kind)
				}
			}
		})
	}
	running.Wait()
	var left []waiting
	for i, w := range pods {
		if !passed[i] {
			left = append(left, w)
		}
	}
	return left
}

// checkNoHarm requires each pod that Berth keeps Pending to bind once it has room, or one more node.
//
// Admission never asks where other pods are, or how many there will be. Where only that
// keeps a pod waiting, it is for a plan to say so, and check 1 has seen that it did.
func (b *batch) checkNoHarm() {
	var pods []waiting
	for _, c := range b.cases {
		pods = append(pods, c.waiting()...)
	}
	binds := func(w waiting) bool { return b.binds(w.pod) }
	if pods = b.except(pods, "waited for room", binds); pods == nil {
		return
	}
	var added []string
	attempts := 0
	with := func(nodes ...*corev1.Node) {
		attempts++
		b.changeNodes(fmt.Sprint(b.mark, "-", attempts), nodes, added)
		added = namesOf(nodes)
	}
	defer func() { b.nodeNames = append(b.nodeNames, added...) }()
	// All the nodes at once are quicker, but an empty domain can block a spread. Then they come one by one.
	all := map[string]*corev1.Node{}
	for _, w := range pods {
		for _, node := range nodesFor(w.pod, b.mark) {
			all[node.Name] = node
		}
	}
	if len(all) > 0 {
		with(slices.Collect(maps.Values(all))...)
	}
	pods = b.except(pods, "waited for a node", binds)
	pods = b.except(pods, "only a plan can save: its own or others' terms rule out the nodes that it is sent to", b.isSentAstray)
	pods = b.except(pods, "only a plan can save: its peers are where it may no longer go, or in every zone where it may", b.hasNoPlaceAmongPeers)
	for _, w := range pods {
		if slices.ContainsFunc(nodesFor(w.pod, fmt.Sprint(b.mark, "-for-", w.name)), func(node *corev1.Node) bool {
			with(node)
			return binds(w)
		}) {
			b.count("check 3: pods that waited for a node")
		} else {
			b.report(w.testCase, "check 3: no room and no node lets it bind", w.workload)
		}
	}
}

// isSentAstray reports whether a pod has nodes, but none is left by the terms that Berth
// did not give it: its own, such as affinity to a pod that has moved, and other pods'.
func (b *batch) isSentAstray(w waiting) bool {
	own, alone := w.pod.DeepCopy(), w.pod.DeepCopy()
	alone.Labels, alone.Spec.TopologySpreadConstraints, alone.Spec.Affinity = nil, nil, &corev1.Affinity{}
	if w.pod.Spec.Affinity != nil {
		alone.Spec.Affinity.NodeAffinity = w.pod.Spec.Affinity.NodeAffinity
	}
	template := w.template.Spec.DeepCopy()
	own.Spec.TopologySpreadConstraints, own.Spec.Affinity = template.TopologySpreadConstraints, cmp.Or(template.Affinity, &corev1.Affinity{})
	own.Spec.Affinity.NodeAffinity = alone.Spec.Affinity.NodeAffinity
	return b.binds(alone) && !b.binds(own)
}

// hasNoPlaceAmongPeers reports whether a required term, with the peers where
// they are, rules out every node that the pod may use or that could be added for it.
func (b *batch) hasNoPlaceAmongPeers(w waiting) bool {
	a := cmp.Or(w.pod.Spec.Affinity, &corev1.Affinity{})
	// The volume does not narrow the nodes that exist: if it keeps the pod from one of those, admission can see that.
	open := append(usableBy(w.pod, b.nodes), slices.DeleteFunc(nodesFor(w.pod, "new"), func(node *corev1.Node) bool { return !w.reaches(w.pod, node) })...)
	hasPeer := func(term corev1.PodAffinityTerm) func(*corev1.Node) bool {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		require.NoError(b, err)
		domains := map[string]bool{}
		for _, other := range w.workloads {
			for _, pod := range append(slices.Clone(other.replicas), other.ending) {
				if pod != nil && pod.Namespace == w.namespace && selector.Matches(labels.Set(pod.Labels)) {
					domains[b.nodes[slices.Index(namesOf(b.nodes), pod.Spec.NodeName)].Labels[term.TopologyKey]] = true
				}
			}
		}
		return func(node *corev1.Node) bool {
			return node.Labels[term.TopologyKey] != "" && domains[node.Labels[term.TopologyKey]]
		}
	}
	for _, term := range cmp.Or(a.PodAffinity, &corev1.PodAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution {
		if near := hasPeer(term); slices.ContainsFunc(b.nodes, near) && !slices.ContainsFunc(open, near) {
			return true
		}
	}
	for _, term := range cmp.Or(a.PodAntiAffinity, &corev1.PodAntiAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution {
		// A single zone is one that admission can count.
		if len(nodesFor(w.pod, "new")) > 1 && len(slices.DeleteFunc(slices.Clone(open), hasPeer(term))) == 0 {
			return true
		}
	}
	return false
}

func namesOf(nodes []*corev1.Node) (names []string) {
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	return names
}
