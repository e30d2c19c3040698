package simulate

import (
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// noNode stands where a node's position is due.
const noNode = -1

// nodeSet is some nodes, by position. It never changes, and equal sets are the
// same pointer, so whatever follows from one is worked out once.
type nodeSet struct {
	// bits has one for each node.
	bits    string
	members []int32
}

func (s *nodeSet) has(node int) bool { return node != noNode && s.bits[node/8]&(1<<(node%8)) != 0 }

// nodeIndex holds the nodes in order of name, and tests each distinct constraint against them once.
type nodeIndex struct {
	all        []Node
	position   map[string]int
	every      *nodeSet
	sets       map[string]*nodeSet
	overlaps   map[[2]*nodeSet]*nodeSet
	fits       map[string]*nodeFit
	topologies map[string]*topology
	// stocked holds the nodes that have a volume for each sort of static claim.
	stocked map[string]*nodeFit
}

func newNodeIndex(nodes []Node) *nodeIndex {
	n := &nodeIndex{
		all:      slices.SortedFunc(slices.Values(nodes), func(a, b Node) int { return strings.Compare(a.Name, b.Name) }),
		position: map[string]int{}, sets: map[string]*nodeSet{}, overlaps: map[[2]*nodeSet]*nodeSet{},
		fits: map[string]*nodeFit{}, topologies: map[string]*topology{}, stocked: map[string]*nodeFit{},
	}
	for i := range n.all {
		n.position[n.all[i].Name] = i
	}
	n.every = n.where(func(int) bool { return true })
	return n
}

func (n *nodeIndex) find(name string) int {
	if position, found := n.position[name]; found {
		return position
	}
	return noNode
}

func (n *nodeIndex) where(holds func(node int) bool) *nodeSet {
	bits := make([]byte, (len(n.all)+7)/8)
	var members []int32
	for node := range n.all {
		if holds(node) {
			bits[node/8] |= 1 << (node % 8)
			members = append(members, int32(node))
		}
	}
	if n.sets[string(bits)] == nil {
		n.sets[string(bits)] = &nodeSet{string(bits), members}
	}
	return n.sets[string(bits)]
}

// both returns the nodes that two sets share.
func (n *nodeIndex) both(a, b *nodeSet) *nodeSet {
	pair := [2]*nodeSet{a, b}
	if n.overlaps[pair] == nil {
		n.overlaps[pair] = n.where(func(node int) bool { return a.has(node) && b.has(node) })
	}
	return n.overlaps[pair]
}

// nodeFit is the nodes that some scheduling fields allow, before volumes and other pods.
type nodeFit struct {
	// items holds the node selector, the tolerations and the required node affinity.
	items scheduling.Items
	// selected pass the node selector and affinity, tolerated the taints,
	// uncordoned any cordon, and usable all three.
	selected, tolerated, uncordoned, usable *nodeSet
	// filters are made for the first pod that needs its obstacles.
	filters []filter
}

func (n *nodeIndex) fitOf(items scheduling.Items) *nodeFit {
	// Workloads differ in their peers far more often than in their nodes.
	key := make([]byte, 0, 512)
	for i := range items {
		if it := &items[i]; it.List.ConstrainsNodes() || it.List == scheduling.Tolerations {
			key = append(append(append(append(append(key, byte(it.List)), it.Pair.Key...), '='), it.Pair.Value...), it.JSON...)
		}
	}
	if n.fits[string(key)] == nil {
		misfits := make([]scheduling.Misfit, len(n.all))
		for node := range n.all {
			misfits[node] = scheduling.NodeFit(items, &n.all[node].Node)
		}
		without := func(reasons scheduling.Misfit) *nodeSet {
			return n.where(func(node int) bool { return misfits[node]&reasons == 0 })
		}
		n.fits[string(key)] = &nodeFit{
			items:    slices.Concat(items.In(scheduling.NodeSelector), items.In(scheduling.Tolerations), items.In(scheduling.NodeRequired)),
			selected: without(scheduling.Unselected), tolerated: without(scheduling.Tainted), uncordoned: without(scheduling.Cordoned), usable: without(^scheduling.Misfit(0)),
		}
	}
	return n.fits[string(key)]
}

// noDomain is the domain of a node that lacks the key.
const noDomain = -1

// topology numbers the values of one node label, such as the zones.
type topology struct {
	names    []string
	domainOf []int32
	key      string
	labelled *nodeSet
	spans    map[*nodeSet]map[int32]int
}

func (n *nodeIndex) topology(key string) *topology {
	if t := n.topologies[key]; t != nil {
		return t
	}
	t, numbers := &topology{key: key, spans: map[*nodeSet]map[int32]int{}}, map[string]int32{}
	t.labelled = n.where(func(node int) bool {
		name, labelled := n.all[node].Labels.Lookup(key)
		number, known := numbers[name]
		if !labelled {
			number = noDomain
		} else if !known {
			number = int32(len(t.names))
			t.names, numbers[name] = append(t.names, name), number
		}
		t.domainOf = append(t.domainOf, number)
		return labelled
	})
	n.topologies[key] = t
	return t
}

// span counts a set's nodes in each domain that has one.
func (t *topology) span(nodes *nodeSet) map[int32]int {
	if t.spans[nodes] == nil {
		t.spans[nodes] = map[int32]int{}
		for _, node := range nodes.members {
			if domain := t.domainOf[node]; domain != noDomain {
				t.spans[nodes][domain]++
			}
		}
	}
	return t.spans[nodes]
}
