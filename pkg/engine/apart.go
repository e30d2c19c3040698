package engine

import (
	"slices"

	"github.com/berth-k8s/berth/pkg/engine/guard"
	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// keepOwnDomains has a weaker source give up a key, such as the zone, on which
// it allows fewer domains than the pod's own constraints spread its replicas over.
func (r *resolver) keepOwnDomains() {
	for i := range r.merge.Entries {
		e := &r.merge.Entries[i]
		if e.Tier != merge.Own || !e.Live() || !e.Hard && e.List != scheduling.AntiRequired {
			continue
		}
		tooFew := func(items scheduling.Items) bool {
			room := r.nodes.RoomFor(items, &guard.Limits{})
			most := room.MaxDomains(e.TopologyKey)
			return most > 0 && most < domainsNeeded(&e.Item)
		}
		r.merge.GiveUpWhere(scheduling.NodeKey{Name: e.TopologyKey}, r.ownPosition, func(offered scheduling.Items) bool {
			return tooFew(offered) && !tooFew(r.own) && e.Selects(r.pod.Labels)
		})
	}
}

// keepOwnTopologyKeys keeps a weaker source from sending the pod to nodes that all lack the topology
// key of its own hard spread or required affinity. The scheduler would refuse each, and any more like them.
func (r *resolver) keepOwnTopologyKeys() {
	var done []string
	for i := range r.merge.Entries {
		e := &r.merge.Entries[i]
		if e.Tier != merge.Own || !e.Live() || !e.Hard && e.List != scheduling.PodRequired || !r.nodes.Divides(e.TopologyKey) || slices.Contains(done, e.TopologyKey) {
			continue
		}
		done = append(done, e.TopologyKey)
		r.merge.GiveUpForLabel(e.TopologyKey, r.ownPosition, func(offered scheduling.Items) bool {
			return r.nodes.AllLack(offered, e.TopologyKey) && !r.nodes.AllLack(r.own, e.TopologyKey)
		})
	}
}

// domainsNeeded returns the fewest with which a hard spread or required anti-affinity admits a second replica.
func domainsNeeded(item *scheduling.Item) int32 {
	if item.List == scheduling.AntiRequired || item.Counting.IgnoresAffinity {
		return max(item.Counting.MinDomains, 2)
	}
	return item.Counting.MinDomains
}
