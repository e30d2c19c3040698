package engine

import (
	"slices"

	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// source is one voice in a decision.
type source struct {
	// label is its entry in AppliedAnnotation, such as "rule/databases".
	label string
	// position is where a rule or a profile is written; holder, the object
	// that carries settings.
	position  ruleset.Position
	holder    holder
	enforced  bool
	placement *placement
}

// placement is a ruleset.Placement with its JSON encoded ahead of requests.
type placement struct {
	items merge.Items
	// open holds the items that wait for a pod's peers.
	open    []merge.OpenItem
	replace merge.Lists
	// zone and node are the presets of each level, or "".
	zone, node ruleset.Preset
	options    ruleset.TopologyOptions
	peerLabels []string
}

func compilePlacement(from *ruleset.Placement) (*placement, error) {
	items, err := merge.Encode(&merge.Scheduling{
		NodeSelector:              from.NodeSelector,
		Tolerations:               from.Tolerations,
		Affinity:                  from.Affinity,
		TopologySpreadConstraints: from.TopologySpreadConstraints,
	})
	if err != nil {
		return nil, err
	}
	p := &placement{replace: merge.ListsOf(from.Replace...), options: from.TopologyOptions, peerLabels: slices.Clone(from.PeerLabels)}
	if p.items, p.open, err = items.SplitOpen(); err != nil {
		return nil, err
	}
	for _, chosen := range from.TopologyPolicy {
		p.choose(chosen)
	}
	return p, nil
}

func (p *placement) choose(chosen ruleset.Preset) {
	if chosen.ZoneLevel() {
		p.zone = chosen
	}
	if chosen.NodeLevel() {
		p.node = chosen
	}
}

// tolerationsOnly returns what the placement says of tolerations.
func (p *placement) tolerationsOnly() *placement {
	return &placement{items: p.items.In(merge.Tolerations), replace: p.replace & merge.ListsOf(ruleset.FieldTolerations)}
}
