package engine

import (
	"fmt"
	"slices"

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

	// entry is the position of its main item in the merge.
	entry int
}

// chosenPreset is empty where a level has none.
type chosenPreset struct {
	preset ruleset.Preset
	source int
}

// levels holds the zone's preset, then the node's.
type levels [2]chosenPreset

// strongestPresets leaves out those that are cleared or replaced.
func (r *resolver) strongestPresets() (chosen levels) {
	for position, s := range r.sources {
		for level, p := range [...]ruleset.Preset{s.zone, s.node} {
			switch {
			case p == "":
			case p == ruleset.None || r.merge.Replaces(preset.List(p), position):
				chosen[level] = chosenPreset{}
			default:
				chosen[level] = chosenPreset{p, position}
			}
		}
	}
	return chosen
}

func (r *resolver) anyCanSoften(chosen levels) bool {
	return slices.ContainsFunc(chosen[:], func(c chosenPreset) bool { return preset.Hard(c.preset) && !r.sources[c.source].enforced() })
}

func (r *resolver) addPresets(chosen levels) {
	nodePreset := chosen[1].preset
	if preset.Gathers(chosen[0].preset) {
		// Its guard must see all the other items.
		slices.Reverse(chosen[:])
	}
	for _, c := range chosen {
		if c.preset != "" {
			r.addPreset(c, nodePreset)
		}
	}
}

func (r *resolver) addPreset(c chosenPreset, nodePreset ruleset.Preset) {
	s := r.sources[c.source]
	if r.pod.object.Kind == kube.KindDaemonSet {
		r.notices.add(NotForDaemonSet, "%s: %s skipped: each pod of a DaemonSet has only one node to go to", s.origin.name, c.preset)
		return
	}
	peers := r.peersFor(s)
	selector := peers.selector()
	if len(selector) == 0 {
		r.notices.add(NoPeers, "%s: %s skipped: the pod has no label that identifies its peers", s.origin.name, c.preset)
		return
	}
	params := preset.Params{Options: peers.options, NodePreset: nodePreset}
	selector, params.LabelKeys = peers.withoutLateKeys(selector)
	if !preset.Gathers(c.preset) {
		selector, params.ExcludesSelf = peers.withoutTwin(selector)
		selector, params.LabelKeys = peers.ownRevision(selector, params.LabelKeys)
	} else if instance := r.pod.app.WholeInstance(); len(instance) > 0 {
		params.Instance = selectorJSON(instance.Normalize())
	}
	selector = selector.Normalize()
	params.Peers = selectorJSON(selector)

	form := c.preset
	if s.enforced() {
		r.clearWayFor(c, &params)
	} else {
		params.Zoneless = c.preset.ZoneLevel() && r.nodes.AllLack(params.ZoneKey)
		if reason, cause := r.obstacleTo(c.preset, &params); reason != "" {
			form = preset.Soft(c.preset)
			r.notices.addGuard(reason, "%s: %s softened to %s: %s", s.origin.name, c.preset, form, cause)
		}
	}
	items := preset.Append(make([]scheduling.Item, 0, 3), form, &params)
	r.presets = append(r.presets, PresetInForce{
		Chosen: c.preset, Form: form, Source: s.describe(), TopologyKey: items[0].TopologyKey,
		MaxSkew: params.MaxSkew, MinZones: params.MinZones, Peers: selector, entry: len(r.merge.Entries),
	})
	r.merge.Add(c.source, items...)
}

// obstacleTo says why a preset could keep the pod Pending for good, if it could.
func (r *resolver) obstacleTo(p ruleset.Preset, params *preset.Params) (reason Reason, cause string) {
	switch {
	case !preset.Hard(p):
	case len(r.volumes) > 0:
		return BoundVolume, "the pod's volume is already tied to some nodes"
	case params.Zoneless:
		return NoZones, "no node has the label " + params.ZoneKey
	default:
		if rivals := r.rivalsOf(p, params); len(rivals) > 0 {
			return ZoneConflict, fmt.Sprintf("%s has %s", r.sources[rivals[0].Source].origin.name, rivals[0].List)
		}
	}
	return "", ""
}

func (r *resolver) rivalsOf(p ruleset.Preset, params *preset.Params) []*merge.Entry {
	if p != ruleset.SingleZone {
		return nil
	}
	return guard.RivalsOf(&preset.Append(nil, p, params)[0], r.merge.Entries)
}

// clearWayFor drops an enforced singleZone's rivals, but for a stronger rule's.
func (r *resolver) clearWayFor(c chosenPreset, params *preset.Params) {
	for _, rival := range r.rivalsOf(c.preset, params) {
		if rival.Source <= c.source {
			rival.Settle(merge.Dropped, c.source)
			r.notices.addGuard(ZoneConflict, "%s: %s dropped: %s enforces %s",
				r.sources[rival.Source].origin.name, rival.List, r.sources[c.source].origin.name, c.preset)
		}
	}
}
