package simulate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// Cluster is a snapshot in which pods can be moved and nodes removed, and both
// put back. A move costs the same in a cluster of any size. It is for one goroutine.
type Cluster struct {
	facts    engine.Facts
	capacity Capacity
	nodes    *nodeIndex
	pods     podIndex
	stored   map[*Pod]*podInfo
	requests map[*Resource][]request
	// onPods is what the last replacement kept of its items. The next replica shares that, and the constraints of lastCompiled.
	onPods       scheduling.Items
	lastCompiled *Replacement
	terms        decoded[corev1.PodAffinityTerm]
	spreads      decoded[corev1.TopologySpreadConstraint]

	// These are by node.
	free    map[corev1.ResourceName][]int64
	podsOn  [][]*podInfo
	removed []bool

	// moves holds where each moved pod was, and removals the removed nodes, both in order.
	moves    []move
	removals []int
	// domainsLeft remembers what domains found, until removals changes.
	domainsLeft map[countedDomains]int
}

// podInfo is a pod's place in a Cluster.
type podInfo struct {
	*Pod
	// labels take the place of the Pod's.
	labels kube.Labels
	place
	requests []request
	groups   []*group
	// repelling holds a tally for each term of its required anti-affinity.
	repelling []*tally
	// successor is set once Replace has made the pod again.
	successor *podInfo
}

type place struct {
	node int
	// added is set if the pod is on a node like that one, which an autoscaler is to add.
	added bool
}

var nowhere = place{node: noNode}

type move struct {
	pod  *podInfo
	from place
}

// NewCluster starts with every pod where the snapshot has it.
func NewCluster(s *Snapshot, capacity Capacity) *Cluster {
	c := &Cluster{
		facts: s.Facts, capacity: capacity, nodes: newNodeIndex(s.Nodes), pods: podIndex{namespaces: s.Namespaces, shelves: map[string]*shelf{}},
		stored: make(map[*Pod]*podInfo, len(s.Pods)), requests: map[*Resource][]request{}, free: map[corev1.ResourceName][]int64{},
		terms: decoded[corev1.PodAffinityTerm]{}, spreads: decoded[corev1.TopologySpreadConstraint]{},
		podsOn: make([][]*podInfo, len(s.Nodes)), removed: make([]bool, len(s.Nodes)), domainsLeft: map[countedDomains]int{},
	}
	for _, pod := range s.Pods {
		c.stored[pod] = &podInfo{Pod: pod, labels: pod.Labels, place: nowhere, requests: c.requestsOf(pod)}
		c.pods.add(c.stored[pod])
	}
	// Only now is it known which labels are rare.
	for _, pod := range c.pods.all {
		for _, term := range pod.repels {
			c.repel(pod, c.pods.group(term.podSelector), term.topologyKey)
		}
		c.put(pod, place{node: c.nodes.find(pod.Node)})
	}
	return c
}

// repel makes a pod keep a group's members out of its domain. It must be on no node yet.
func (c *Cluster) repel(pod *podInfo, g *group, topologyKey string) {
	t, _ := tallyIn(&g.repellers, c.nodes.topology(topologyKey), nil)
	pod.repelling = append(pod.repelling, t)
}

// Checkpoint returns a function that takes back every later change.
func (c *Cluster) Checkpoint() (restore func()) {
	moves, removals := len(c.moves), len(c.removals)
	return func() {
		for _, m := range slices.Backward(c.moves[moves:]) {
			c.put(m.pod, m.from)
		}
		for _, node := range c.removals[removals:] {
			c.removed[node] = false
			clear(c.domainsLeft)
		}
		c.moves, c.removals = c.moves[:moves], c.removals[:removals]
	}
}

func (c *Cluster) move(pod *podInfo, to place) {
	c.moves = append(c.moves, move{pod, pod.place})
	c.put(pod, to)
}

func (c *Cluster) put(pod *podInfo, to place) {
	if pod.node != noNode {
		pod.count(-1)
		c.podsOn[pod.node] = slices.DeleteFunc(c.podsOn[pod.node], func(other *podInfo) bool { return other == pod })
	}
	if pod.place = to; pod.node != noNode {
		pod.count(1)
		c.podsOn[pod.node] = append(c.podsOn[pod.node], pod)
	}
}

func (p *podInfo) count(sign int32) {
	for _, g := range p.groups {
		for _, t := range g.tallies {
			t.add(p, sign)
		}
	}
	for _, t := range p.repelling {
		t.add(p, sign)
	}
	for _, r := range p.requests {
		if !p.added {
			r.free[p.node] -= int64(sign) * r.Amount
		}
	}
}

// RemoveNodes deletes the named nodes and their pods, and returns those pods.
func (c *Cluster) RemoveNodes(names ...string) (pods []*Pod) {
	for _, name := range names {
		node := c.nodes.find(name)
		if node == noNode || c.removed[node] {
			continue
		}
		c.removed[node], c.removals = true, append(c.removals, node)
		for _, pod := range slices.Clone(c.podsOn[node]) {
			c.move(pod, nowhere)
			pods = append(pods, pod.Pod)
		}
	}
	clear(c.domainsLeft)
	return pods
}

type countedDomains struct {
	*topology
	counted *nodeSet
}

// domains returns how many a spread counts.
func (c *Cluster) domains(t *tally) int {
	span, key := t.span(t.counted), countedDomains{t.topology, t.counted}
	if len(c.removals) == 0 {
		return len(span)
	}
	left, known := c.domainsLeft[key]
	if !known {
		left = len(span)
		removed := map[int32]int{}
		for _, node := range c.removals {
			if domain := t.domainOf[node]; t.counted.has(node) {
				if removed[domain]++; removed[domain] == span[domain] {
					left--
				}
			}
		}
		c.domainsLeft[key] = left
	}
	return left
}
