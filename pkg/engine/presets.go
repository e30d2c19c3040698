package engine

import (
	"context"

	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/engine/preset"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// presetInForce is the strongest preset of a level.
type presetInForce struct {
	// chosen is what the source asked for; form, what the guards left of it.
	chosen, form ruleset.Preset
	source       int
	peers        kube.Selector
	params       preset.Params
	// entry is the position of its main item in the merge.
	entry int
}

// addPresets adds the items of the strongest preset at each level.
func (r *run) addPresets(ctx context.Context) error {
	var zone, node presetInForce
	for i := range r.sources {
		placed := r.placementOf(i)
		if placed.zone != "" {
			zone = presetInForce{chosen: placed.zone, source: i}
		}
		if placed.node != "" {
			node = presetInForce{chosen: placed.node, source: i}
		}
	}
	if r.takesEffect(&node) {
		zone.params.NodePreset = node.chosen
	}
	levels := [2]*presetInForce{&zone, &node}
	if preset.Gathers(zone.chosen) {
		// Its guard must see all the other items.
		levels[0], levels[1] = &node, &zone
	}
	for _, level := range levels {
		if r.takesEffect(level) {
			if err := r.addPreset(ctx, level); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) takesEffect(p *presetInForce) bool {
	return p.chosen != "" && p.chosen != ruleset.None && !r.merge.Replaces(preset.List(p.chosen), p.source)
}

func (r *run) addPreset(ctx context.Context, p *presetInForce) error {
	s := r.sources[p.source]
	if r.object.Kind == kindDaemonSet {
		r.warn(reasonDaemonSet, "%s: %s skipped: each pod of a DaemonSet has only one node to go to", s.label, p.chosen)
		return nil
	}
	peers := r.peers(s.enforced)
	if len(peers) == 0 {
		r.warn(reasonNoPeers, "%s: %s skipped: the pod has no label that identifies its peers", s.label, p.chosen)
		return nil
	}
	p.params.Options, _ = r.tuning(s.enforced)
	peers, p.params.LabelKeys = r.withoutLateKeys(peers)
	if !preset.Gathers(p.chosen) {
		peers, p.params.ExcludesSelf = r.withoutTwin(peers, s.enforced)
		peers, p.params.LabelKeys = r.ownRevision(peers, p.params.LabelKeys, s.enforced)
	} else if instance := r.app.WholeInstance(); len(instance) > 0 {
		p.params.Instance = selectorJSON(instance.Normalize())
	}
	p.peers = peers.Normalize()
	p.params.Peers = selectorJSON(p.peers)

	if err := r.guardPreset(ctx, p); err != nil {
		return err
	}
	p.entry = len(r.merge.Entries)
	r.merge.Add(p.source, preset.Append(make([]merge.Item, 0, 3), p.form, &p.params)...)
	r.presets = append(r.presets, *p)
	return nil
}
