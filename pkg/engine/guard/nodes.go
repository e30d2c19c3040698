// Package guard says where a pod could run, as far as nodes alone tell, so that
// no placement leaves it worse off than it would be without Berth. It asks
// about labels, taints and devices, and never about other pods.
package guard

import (
	"maps"
	"math/bits"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// Nodes is an indexed snapshot of a cluster's nodes, which goroutines may share.
// Nil stands for nodes that are not known.
type Nodes struct {
	all   []kube.Node
	every set
	// joining are those that the cloud provider has yet to label.
	joining set
	// byLabel holds rising positions. byName has each node under its hostname too.
	byLabel map[kube.Label][]int
	byName  map[string]int
	having  map[string]set
	zones   merge.Zones
	devices []string

	fits     memo[*fit]
	reaches  memo[*Reach]
	equipped memo[set]
	stocked  memo[set]
	domains  memo[set]
}

// NewNodes indexes nodes, which must not change afterwards. It returns nil for none.
func NewNodes(nodes []kube.Node) *Nodes {
	if len(nodes) == 0 {
		return nil
	}
	n := &Nodes{all: nodes, every: newSet(len(nodes)), byLabel: map[kube.Label][]int{}, byName: make(map[string]int, len(nodes)), having: map[string]set{}}
	devices := map[string]bool{}
	for i := range nodes {
		n.every.add(i)
		n.byName[nodes[i].Name] = i
		for _, label := range nodes[i].Labels {
			if n.having[label.Key] == nil {
				n.having[label.Key] = newSet(len(nodes))
			}
			n.having[label.Key].add(i)
			n.byLabel[label] = append(n.byLabel[label], i)
			if _, taken := n.byName[label.Value]; label.Key == corev1.LabelHostname && !taken {
				n.byName[label.Value] = i
			}
		}
		for _, device := range nodes[i].Devices {
			devices[device.Resource] = true
		}
	}
	n.devices = slices.Sorted(maps.Keys(devices))
	n.joining = n.where(func(node *kube.Node) bool {
		return slices.ContainsFunc(node.Taints, func(taint corev1.Taint) bool { return taint.Key == "node.cloudprovider.kubernetes.io/uninitialized" })
	})
	n.zones = n.findZones()
	return n
}

// Devices names those that some node has.
func (n *Nodes) Devices() []string {
	if n == nil {
		return nil
	}
	return n.devices
}

func (n *Nodes) where(holds func(*kube.Node) bool) set {
	nodes := newSet(len(n.all))
	for i := range n.all {
		if holds(&n.all[i]) {
			nodes.add(i)
		}
	}
	return nodes
}

func (n *Nodes) withKey(key string) set {
	if nodes := n.having[key]; nodes != nil {
		return nodes
	}
	return newSet(len(n.all))
}

// fit is scheduling.NodeFit for every node. usable have no misfit at all.
type fit struct {
	selected, tolerated, usable set
}

// maxQuestion bounds the bytes of a pod's constraints that are tried on every node.
const maxQuestion = 8 << 10

// fitOf returns nil if the nodes are not known, or the items too large.
func (n *Nodes) fitOf(items scheduling.Items) *fit {
	if n == nil {
		return nil
	}
	question := make([]byte, 0, 1<<10)
	for i := range items {
		switch it := &items[i]; it.List {
		case scheduling.NodeSelector:
			question = appendTexts(question, "=", it.Pair.Key, it.Pair.Value)
		case scheduling.Tolerations:
			question = appendTexts(question, string(it.Toleration.Operator), it.Toleration.Key, it.Toleration.Value, string(it.Toleration.Effect))
		case scheduling.NodeRequired:
			question = append(it.AppendIdentity(question), 0)
		}
		if len(question) > maxQuestion {
			return nil
		}
	}
	return n.fits.get(question, func() *fit {
		f := &fit{newSet(len(n.all)), newSet(len(n.all)), newSet(len(n.all))}
		for i := range n.all {
			misfit := scheduling.NodeFit(items, &n.all[i])
			if misfit&scheduling.Unselected == 0 {
				f.selected.add(i)
			}
			if misfit&scheduling.Tainted == 0 {
				f.tolerated.add(i)
			}
			if misfit == 0 {
				f.usable.add(i)
			}
		}
		return f
	})
}

// AllRefuse reports whether the nodes are known, and a pod with these items fits none.
func (n *Nodes) AllRefuse(items scheduling.Items) bool {
	f := n.fitOf(items)
	return f != nil && f.usable.empty()
}

// Divides reports whether some nodes have a label, and others do not.
func (n *Nodes) Divides(key string) bool {
	return n != nil && n.having[key] != nil && !n.every.within(n.having[key])
}

// AllLack reports whether these items select some nodes, and none that has a label or may be about to get it.
func (n *Nodes) AllLack(items scheduling.Items, key string) bool {
	f := n.fitOf(items)
	return f != nil && !f.selected.empty() && !f.selected.meets(n.withKey(key)) && !f.selected.meets(n.joining)
}

// eachDomain reports whether a test holds for all the domains of a key that have
// one of the nodes. It stops at the first that fails.
func (n *Nodes) eachDomain(key string, nodes set, holds func(domain set) bool) bool {
	left := slices.Clone(nodes.and(n.withKey(key)))
	for i := range left {
		for left[i] != 0 {
			domain := n.domainOf(key, i*64+bits.TrailingZeros64(left[i]))
			if !holds(domain) {
				return false
			}
			for j := range left {
				left[j] &^= domain[j]
			}
		}
	}
	return true
}

func (n *Nodes) domainOf(key string, node int) set {
	label := kube.Label{Key: key, Value: n.all[node].Labels.Get(key)}
	return n.domains.get(appendTexts(make([]byte, 0, 128), label.Key, label.Value), func() set {
		domain := newSet(len(n.all))
		for _, i := range n.byLabel[label] {
			domain.add(i)
		}
		return domain
	})
}

// covers reports whether each domain that has a counted node has a usable one.
func (n *Nodes) covers(key string, counted, usable set) bool {
	return counted.within(usable) || n.eachDomain(key, counted, usable.meets)
}
