package engine

import (
	"fmt"
	"slices"

	"github.com/berth-k8s/berth/pkg/engine/guard"
	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/engine/preset"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// topology settles where a pod goes in relation to other pods: spread
// constraints, pod affinity and anti-affinity, whether from presets or written out.
type topology struct {
	*resolver
	// peers are for all sources but the enforced, which have their own.
	peers, enforcedPeers peers
}

func (t *topology) peersFor(position int) *peers {
	if t.sources[position].enforced() {
		return &t.enforcedPeers
	}
	return &t.peers
}

func (t *topology) resolve() {
	t.fillInLabelKeys()
	// Each step fits what it adds to what came before.
	chosen := t.strongestPresets()
	t.addPresets(chosen, true)
	t.guardItems()
	t.addPresets(chosen, false)
	t.restoreSpreading(chosen)
	t.after = t.merge.ResolveRest(t.after)
	for i := range t.presets {
		main := &t.merge.Entries[t.presets[i].entry]
		t.presets[i].Overridden = !main.Live() && main.Fate != merge.Duplicate
	}
}

// addOpenItem gives the pod's peers to an item that has no selector.
func (t *topology) addOpenItem(position int, open *preset.OpenItem) {
	name, peers := t.sources[position].origin.name, t.peersFor(position)
	selector := peers.selector()
	if len(selector) == 0 {
		if !t.merge.Replaces(open.List(), position) {
			t.notices.add(NoPeers, "%s: %s skipped: the pod has no label that identifies its peers", name, open.List())
		}
		return
	}
	if open.Repels() {
		selector, _ = peers.withoutTwin(selector)
	}
	selector, lateKeys := peers.withoutLateKeys(selector.Without(open.LabelKeys...))
	if len(open.LabelKeys) > 0 {
		for _, key := range lateKeys {
			t.notices.add(NoPeers, "%s: %s does not count peers by %s, which a template lacks; put it in matchLabelKeys", name, open.List(), key)
		}
		lateKeys = nil
	}
	t.merge.Add(position, open.With(selectorJSON(selector.Normalize()), lateKeys))
}

// fillInLabelKeys leaves a template's to the API server, which knows its pods' labels.
func (t *topology) fillInLabelKeys() {
	for i := range t.merge.Entries {
		if e := &t.merge.Entries[i]; e.Counting.LabelKeys && e.Tier != merge.Own && e.Live() && !t.pod.isTemplate() {
			e.Item = e.WithLabelValues(t.peers.labels)
		}
	}
}

// guardItems treats the constraints that sources write out as it does presets.
func (t *topology) guardItems() {
	for i := range len(t.merge.Entries) {
		e := &t.merge.Entries[i]
		if e.List < scheduling.PodRequired || e.Tier >= merge.Own || !e.Live() {
			continue
		}
		parts := e.List >= scheduling.AntiRequired
		if parts && t.sharesClaim(e.Source) && e.Selects(t.peers.labels) {
			e.Settle(merge.Dropped, merge.NoSource)
			t.keepTogether(e.Source, e.List.String())
			continue
		}
		if !e.Hard && e.List != scheduling.PodRequired && e.List != scheduling.AntiRequired || e.Counting.NoPod {
			continue
		}
		if most := t.cappedDomains(e.Source, e.TopologyKey, e.Counting.MinDomains); most < e.Counting.MinDomains {
			e.Item = e.WithMinDomains(most)
		}
		if obstacle := t.obstacleTo(&e.Item, e.Source, e.Source); obstacle.Cause != guard.NoCause {
			reason, cause := t.describe(obstacle)
			t.notices.addGuard(reason, "%s: %s on %s softened: %s", t.sources[e.Source].origin.name, e.List, printable(e.TopologyKey), cause)
			e.Item, e.Fate = e.Softened(), merge.Relaxed
			t.merge.Moved(e)
		}
	}
}

// obstacleTo takes a source's hard item, and leaves out the entries of the source at except.
func (t *topology) obstacleTo(item *scheduling.Item, position, except int) guard.Obstacle {
	// What the pod has already, or overrides with a constraint of its own, can do it no more harm.
	stands := func(own scheduling.Item) bool {
		return own.Equal(item) || own.Hard && own.TopologyKey == item.TopologyKey && !own.Counting.NoPod
	}
	if slices.ContainsFunc(t.own.In(item.List), stands) && !t.merge.Replaces(item.List, t.ownPosition) {
		return guard.Obstacle{}
	}
	// Peers of other workloads have claims of their own, yet a surge pod must join the old one.
	if t.ties.sharedClaim != "" && item.List != scheduling.PodRequired && t.pod.top.Kind == kube.KindDeployment && t.peersFor(position).spanWorkloads() {
		return guard.Obstacle{Cause: guard.SharedClaim, Name: t.ties.sharedClaim}
	}
	return t.obstacleInRooms(item, &guard.Neighbours{Entries: t.merge.Entries, Lists: t.merge.Offered(), Labels: t.peers.labels, Except: except})
}

// sharesClaim reports whether all of a source's peers must be on one node.
func (t *topology) sharesClaim(position int) bool {
	return t.ties.sharedClaim != "" && !t.sources[position].enforced() && !t.peers.spanWorkloads()
}

// keepTogether stands in for what would part the pods that share a claim. Even
// a soft spread would, and so would the scheduler's own.
func (t *topology) keepTogether(position int, skipped string) {
	t.notices.addGuard(SharedClaim, "%s: %s skipped: the replicas share ReadWriteOnce claim %s", t.sources[position].origin.name, skipped, printable(t.ties.sharedClaim))
	if selector, lateKeys := t.peers.withoutLateKeys(t.peers.selector()); len(selector) > 0 {
		params := preset.Params{Peers: selectorJSON(selector.Normalize()), LabelKeys: lateKeys}
		t.merge.Add(position, params.OnOneNode())
	}
}

// cappedDomains lowers minDomains to what the pod's fields allow.
func (t *topology) cappedDomains(position int, key string, wanted int32) int32 {
	if wanted <= 1 {
		return wanted
	}
	most := t.maxDomainsInRooms(key)
	if most == 0 || most >= wanted {
		return wanted
	}
	t.notices.addGuard(FewerZones, "%s: at least %d domains of %s lowered to %d: the pod's node constraints allow no more",
		t.sources[position].origin.name, wanted, printable(key), most)
	return most
}

// describe words an obstacle as the end of a sentence.
func (t *topology) describe(o guard.Obstacle) (reason Reason, cause string) {
	name := printable(o.Name)
	switch o.Cause {
	case guard.Tied:
		if reason = TieConflict; o.Tie.Kind == merge.Volume {
			reason = BoundVolume
		}
		return reason, "the pod is tied to " + tieText(o.Tie)
	case guard.PendingClaim:
		return PendingClaim, "claim " + name + " will bind before the pod is scheduled"
	case guard.SharedClaim:
		return SharedClaim, "the replicas share ReadWriteOnce claim " + name
	case guard.Unlabelled:
		return NoZones, "no node that the pod can use has the label " + name
	case guard.Unequipped:
		return UnusableDomain, "not every zone or node has " + tieText(o.Tie)
	case guard.Closed:
		return UnusableDomain, "the pod cannot use every " + name + " that would count"
	case guard.Pinned:
		return ZoneConflict, "the pod's node constraints allow only one " + name
	default:
		return ZoneConflict, fmt.Sprintf("%s has %s", t.sources[o.Rival.Source].origin.name, o.Rival.List)
	}
}
