package engine

import (
	"github.com/berth-k8s/berth/pkg/engine/guard"
	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/engine/preset"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// PresetInForce is the strongest preset of a level.
type PresetInForce struct {
	// Chosen is what the source asked for; Form, what the guards left of it.
	Chosen ruleset.Preset `json:"chosen"`
	Form   ruleset.Preset `json:"form"`
	Source Source         `json:"source"`
	// Overridden is set if a stronger constraint on its key took its place.
	Overridden  bool   `json:"overridden,omitempty"`
	TopologyKey string `json:"topologyKey"`
	MaxSkew     int32  `json:"maxSkew"`
	MinZones    int32  `json:"minZones,omitempty"`
	// Peers picks the pods that it counts. A template's may all be in matchLabelKeys.
	Peers kube.Selector `json:"selector"`
	// Share names the pool of the pod's share, within which it is counted.
	Share string `json:"share,omitempty"`

	// entry is the position of its main item in the merge.
	entry  int
	params preset.Params
}

// chosenPreset is empty where a level has none.
type chosenPreset struct {
	preset ruleset.Preset
	source int
}

// levels holds the preset of each.
type levels struct{ zone, node chosenPreset }

// strongestPresets leaves out those that are cleared or replaced.
func (t *topology) strongestPresets() (chosen levels) {
	choose := func(level *chosenPreset, p ruleset.Preset, position int) {
		switch {
		case p == "":
		case p == ruleset.None || t.merge.Replaces(preset.List(p), position):
			*level = chosenPreset{}
		default:
			*level = chosenPreset{p, position}
		}
	}
	for position, s := range t.sources {
		choose(&chosen.zone, s.zone, position)
		choose(&chosen.node, s.node, position)
	}
	return chosen
}

// addPresets adds either those that are enforced, or the others.
func (t *topology) addPresets(chosen levels, enforced bool) {
	for _, c := range [...]chosenPreset{chosen.zone, chosen.node} {
		name := t.sources[c.source].origin.name
		switch {
		case c.preset == "" || t.sources[c.source].enforced() != enforced:
		case t.pod.object.Kind == kube.KindDaemonSet:
			t.notices.add(NotForDaemonSet, "%s: %s skipped: each pod of a DaemonSet has only one node to go to", name, c.preset)
		case !preset.Gathers(c.preset) && t.sharesClaim(c.source):
			t.keepTogether(c.source, string(c.preset))
		case !t.addPreset(c):
			t.notices.add(NoPeers, "%s: %s skipped: the pod has no label that identifies its peers", name, c.preset)
		}
	}
}

// paramsFor returns no peers if the pod has no label that identifies them.
func (t *topology) paramsFor(position int, gathers bool) (params preset.Params, selector kube.Selector, found bool) {
	peers := t.peersFor(position)
	if selector = peers.selector(); len(selector) == 0 {
		return params, nil, false
	}
	params.Options = peers.options
	selector, params.LabelKeys = peers.withoutLateKeys(selector)
	if !gathers {
		selector, params.ExcludesSelf = peers.withoutTwin(selector)
		selector, params.LabelKeys = peers.ownRevision(selector, params.LabelKeys)
		params.AcrossPools = peers.spanPools(t.after) || t.split != nil && peers.spanWorkloads()
	} else if instance := t.pod.app.WholeInstance(); len(instance) > 0 {
		params.Instance = selectorJSON(instance.Normalize())
	}
	selector = selector.Normalize()
	params.Peers = selectorJSON(selector)
	return params, selector, true
}

// addPreset adds a preset's hard form wherever that can be met, or is enforced.
func (t *topology) addPreset(c chosenPreset) (hasPeers bool) {
	params, selector, found := t.paramsFor(c.source, preset.Gathers(c.preset))
	if !found {
		return false
	}
	s, form := t.sources[c.source], c.preset
	// A hard spread is counted within each share, so its soft twin counts them all.
	params.AcrossPools = params.AcrossPools || t.split != nil && form == ruleset.SpreadAcrossZones
	if form == ruleset.SpreadAcrossZones && !s.enforced() {
		params.MinZones = t.cappedDomains(c.source, params.ZoneKey, params.MinZones)
	}
	items := preset.Append(make([]scheduling.Item, 0, 2), form, &params)
	if s.enforced() {
		t.clearWayFor(c, &items[0])
	} else if preset.Hard(form) {
		if obstacle := t.obstacleTo(&items[0], c.source, merge.NoSource); obstacle.Cause != guard.NoCause {
			form = preset.Soft(form)
			items = preset.Append(items[:0], form, &params)
			reason, cause := t.describe(obstacle)
			t.notices.addGuard(reason, "%s: %s softened to %s: %s", s.origin.name, c.preset, form, cause)
		}
	}
	t.presets = append(t.presets, PresetInForce{
		Chosen: c.preset, Form: form, Source: s.describe(), TopologyKey: items[0].TopologyKey,
		MaxSkew: params.MaxSkew, MinZones: params.MinZones, Peers: selector, Share: t.split.pool(), entry: len(t.merge.Entries), params: params,
	})
	t.merge.Add(c.source, items...)
	return true
}

// clearWayFor drops what an enforced singleZone cannot hold beside, but for a stronger rule's.
func (t *topology) clearWayFor(c chosenPreset, main *scheduling.Item) {
	for i := range t.merge.Entries {
		if e := &t.merge.Entries[i]; c.preset == ruleset.SingleZone && e.Live() && e.Source <= c.source && guard.Contradicts(e, main) {
			e.Settle(merge.Dropped, c.source)
			t.notices.addGuard(ZoneConflict, "%s: %s dropped: %s enforces %s", t.sources[e.Source].origin.name, e.List, t.sources[c.source].origin.name, c.preset)
		}
	}
}

// restoreSpreading puts back the scheduler's own spreading over zones and over
// nodes, which any spread constraint turns off, at each level that nothing covers.
func (t *topology) restoreSpreading(chosen levels) {
	position := merge.NoSource
	for i := range t.merge.Entries {
		if e := &t.merge.Entries[i]; e.List == scheduling.Spread && e.Tier != merge.Own && e.Live() {
			position = max(position, e.Source)
		}
	}
	if position == merge.NoSource || t.pod.object.Kind == kube.KindDaemonSet || t.sharesClaim(position) {
		return
	}
	params, found := t.spreadingParams(position)
	if !found {
		return
	}
	// The scheduler ignores all soft constraints on a node that lacks the key of
	// one. Preferred anti-affinity costs it more, and has no such fault.
	zones, softOnNodes := t.labellingInRooms(params.ZoneKey), t.spreadsOver(params.NodeKey, false)
	if chosen.zone.preset == "" && zones != guard.NoneLabelled && !t.spreadsOver(params.ZoneKey, false) && !t.spreadsOver(params.ZoneKey, true) {
		if zones == guard.AllLabelled || zones == guard.UnknownLabelling && !softOnNodes {
			t.merge.Add(position, params.SoftSpread(params.ZoneKey))
		} else {
			t.merge.Add(position, params.SoftlyApart(params.ZoneKey))
		}
	}
	if chosen.node.preset == "" && !softOnNodes && !t.spreadsOver(params.NodeKey, true) {
		t.merge.Add(position, params.SoftSpread(params.NodeKey))
		softOnNodes = true
	}
	unlabelled := zones == guard.NoneLabelled || zones == guard.SomeLabelled && !t.spreadsOver(params.ZoneKey, true)
	if unlabelled && softOnNodes && t.spreadsOver(params.ZoneKey, false) {
		t.merge.Add(position, params.SoftlyApart(params.NodeKey))
	}
}

// spreadingParams spares most pods the cost of working their peers out again.
func (t *topology) spreadingParams(position int) (preset.Params, bool) {
	for i := range t.presets {
		if p := &t.presets[i]; t.merge.Entries[p.entry].Source == position && !preset.Gathers(p.Chosen) {
			return p.params, true
		}
	}
	params, _, found := t.paramsFor(position, false)
	return params, found
}

func (t *topology) spreadsOver(key string, hard bool) bool {
	for i := range t.merge.Entries {
		if e := &t.merge.Entries[i]; e.List == scheduling.Spread && e.Live() && e.TopologyKey == key && e.Hard == hard && !e.Counting.NoPod {
			return true
		}
	}
	return false
}
