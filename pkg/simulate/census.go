package simulate

import (
	"maps"
	"slices"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// Select returns the pods of a namespace that match a selector and are on a node, but for those that are terminating.
func (c *Cluster) Select(namespace string, selector kube.Selector) []*Pod {
	var pods []*Pod
	for _, pod := range c.pods.matching(namespace, selector) {
		if pod.node != noNode && !pod.Terminating {
			pods = append(pods, pod.Pod)
		}
	}
	return pods
}

// Domain is a value of a topology key, such as a zone, and the pods in it.
type Domain struct {
	Name string
	Pods []*Pod
	// Open is set if a new pod could go there.
	Open bool
}

// Census is where some pods are, among the domains of one key.
type Census struct {
	// Occupied is in the order of the domains' first nodes.
	Occupied []Domain
	topology *topology
	open     map[int32]int
}

// Census sorts pods into domains. Those are open that have a node for a pod with these items.
func (c *Cluster) Census(topologyKey string, pods []*Pod, items scheduling.Items) Census {
	t := c.nodes.topology(topologyKey)
	census, byDomain := Census{topology: t, open: t.span(c.nodes.fitOf(items).usable)}, map[int32][]*Pod{}
	for _, pod := range pods {
		if node := c.stored[pod].current().node; t.labelled.has(node) {
			byDomain[t.domainOf[node]] = append(byDomain[t.domainOf[node]], pod)
		}
	}
	for _, domain := range slices.Sorted(maps.Keys(byDomain)) {
		census.Occupied = append(census.Occupied, Domain{t.names[domain], byDomain[domain], census.open[domain] > 0})
	}
	return census
}

// OpenCount returns how many domains are open.
func (c *Census) OpenCount() int { return len(c.open) }

// OpenNames returns the open domains, in no order.
func (c *Census) OpenNames() (names []string) {
	for domain := range c.open {
		names = append(names, c.topology.names[domain])
	}
	return names
}

// Tied reports whether a pod's volumes keep it in one domain of a key.
func (c *Cluster) Tied(r *Replacement, topologyKey string) bool {
	reach := c.nodes.every
	for _, volume := range r.volumes {
		reach = c.nodes.both(reach, volume.selected)
	}
	return len(r.volumes) > 0 && len(c.nodes.topology(topologyKey).span(reach)) <= 1
}

// Matching returns the snapshot's pods that match a selector in a namespace, wherever they are.
func (c *Cluster) Matching(namespace string, selector kube.Selector) (pods []*Pod) {
	for _, pod := range c.pods.group(podSelector{selector, []scope{{names: []string{namespace}}}}).members {
		if c.stored[pod.Pod] == pod {
			pods = append(pods, pod.Pod)
		}
	}
	return pods
}
