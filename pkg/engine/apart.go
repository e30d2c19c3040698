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
	parting := make([]*merge.Entry, 0, 8)
	for i := range r.merge.Entries {
		if e := &r.merge.Entries[i]; e.Tier == merge.Own && e.Live() && (e.Hard || e.List == scheduling.AntiRequired) {
			parting = append(parting, e)
		}
	}
	if len(parting) == 0 {
		return
	}
	tooFew := func(items scheduling.Items, e *merge.Entry) bool {
		room := r.nodes.RoomFor(items, &guard.Limits{})
		most := room.MaxDomains(e.TopologyKey)
		return most > 0 && most < domainsNeeded(&e.Item)
	}
	namesDomains := func(key string) bool {
		return slices.ContainsFunc(parting, func(e *merge.Entry) bool { return r.nodes.SameDomains(key, e.TopologyKey) })
	}
	r.merge.GiveUpWhere(r.ownPosition, namesDomains, func(key string, offered scheduling.Items) string {
		for _, e := range parting {
			if r.nodes.SameDomains(key, e.TopologyKey) && tooFew(offered, e) && !tooFew(r.own, e) && e.Selects(r.pod.Labels) {
				return e.TopologyKey
			}
		}
		return ""
	})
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

// warnOfOwnSpreads finds a hard spread of the pod's that only with the sources' constraints counts a domain
// which it cannot use. Nothing gives way, since a node that is added there, or elsewhere, lets it go on.
func (r *resolver) warnOfOwnSpreads(s *sources) {
	for i := range r.merge.Entries {
		e := &r.merge.Entries[i]
		if e.Tier != merge.Own || !e.Live() || !e.Hard || e.Counting.HonoursTaints || e.Counting.NoPod || r.room.ObstacleTo(&e.Item, &guard.Neighbours{}).Cause != guard.Closed {
			continue
		}
		if alone := r.nodes.RoomFor(r.own, &r.ties.Limits); alone.ObstacleTo(&e.Item, &guard.Neighbours{}).Cause == guard.NoCause {
			r.notices.addGuard(UnusableDomain, "%s: the pod's own spread over %s now counts nodes that it cannot use; give it nodeTaintsPolicy: Honor",
				printable(s.applied()), printable(e.TopologyKey))
		}
	}
}

// domainsNeeded returns the fewest with which a hard spread or required anti-affinity admits a second replica.
func domainsNeeded(item *scheduling.Item) int32 {
	if item.List == scheduling.AntiRequired || item.Counting.IgnoresAffinity {
		return max(item.Counting.MinDomains, 2)
	}
	return item.Counting.MinDomains
}
