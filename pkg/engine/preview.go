package engine

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// Preview is a decision's effect on the scheduling fields.
type Preview struct {
	// Decision has no patch.
	Decision
	// Before is the fields as they came; After, as they would be. Both may
	// point into the object's JSON.
	Before, After merge.Items
	Presets       []PresetInForce
}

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
	// Peers picks the pods that it counts. An Explanation has it as Selector too.
	Peers    kube.Selector         `json:"-"`
	Selector *metav1.LabelSelector `json:"selector"`
}

// Preview decides as Explain does, but is cheap enough for every pod of a
// cluster. It returns nil if Berth leaves the object alone.
func (p *Policy) Preview(ctx context.Context, facts Facts, obj *kube.Object) (*Preview, error) {
	r := p.newRun(facts, obj)
	defer r.release()
	r.patchless = true
	if err := r.placeUnlessExempt(ctx, nil); err != nil || r.skipped != "" {
		return nil, err
	}
	if err := r.combineAnyway(ctx); err != nil {
		return nil, err
	}
	return &Preview{Decision: r.decision, Before: slices.Clone(r.fields.Items), After: slices.Clone(r.after), Presets: r.presetsInForce()}, nil
}

// combineAnyway works out the fields if the decision had no need of them.
func (r *run) combineAnyway(ctx context.Context) error {
	if r.fieldsRead {
		return nil
	}
	if r.skipped != "" {
		r.sources = append(r.sources, ownSource)
	}
	if err := r.readFields(); err != nil {
		return err
	}
	return r.combine(ctx)
}

func (r *run) presetsInForce() []PresetInForce {
	var presets []PresetInForce
	for _, p := range r.presets {
		main := &r.merge.Entries[p.entry]
		presets = append(presets, PresetInForce{
			Chosen: p.chosen, Form: p.form, Source: r.sources[p.source].describe(), Overridden: !main.Live() && main.Fate != merge.Duplicate,
			TopologyKey: main.Key, MaxSkew: p.params.MaxSkew, MinZones: p.params.MinZones, Peers: p.peers,
		})
	}
	return presets
}
