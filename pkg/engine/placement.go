package engine

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine/preset"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// placement is what a rule, a profile or an object's settings ask for, with its
// JSON encoded ahead of requests.
type placement struct {
	origin origin
	// pool names one, whose items are added once it is known to be the pod's.
	pool string
	// shares names several, in place of pool.
	shares ruleset.Shares
	items  scheduling.Items
	// open holds the items that wait for a pod's peers.
	open    []preset.OpenItem
	replace scheduling.Lists
	// delays is set if a toleration among the items delays eviction.
	delays bool
	// zone and node are the presets of each level, or "".
	zone, node ruleset.Preset
	options    ruleset.TopologyOptions
	peerLabels []string
}

// origin is where a placement is written.
type origin struct {
	// name is its entry in AppliedAnnotation, such as "rule/databases".
	name string
	// position belongs to a rule or a profile; holder, to settings.
	position ruleset.Position
	holder   holder
}

// listsOf holds the lists that make up each field.
var listsOf = map[ruleset.Field]scheduling.Lists{
	ruleset.FieldNodeSelector:              1 << scheduling.NodeSelector,
	ruleset.FieldTolerations:               1 << scheduling.Tolerations,
	ruleset.FieldNodeAffinity:              1<<scheduling.NodeRequired | 1<<scheduling.NodePreferred,
	ruleset.FieldPodAffinity:               1<<scheduling.PodRequired | 1<<scheduling.PodPreferred,
	ruleset.FieldPodAntiAffinity:           1<<scheduling.AntiRequired | 1<<scheduling.AntiPreferred,
	ruleset.FieldTopologySpreadConstraints: 1 << scheduling.Spread,
}

func compilePlacement(at origin, from *ruleset.Placement) (*placement, error) {
	fields := scheduling.Typed{
		NodeSelector: from.NodeSelector, Tolerations: slices.Clone(from.Tolerations), Affinity: from.Affinity, TopologySpreadConstraints: from.TopologySpreadConstraints,
	}
	for i := range fields.Tolerations {
		// PodTolerationRestriction's allow-list does not know the default.
		fields.Tolerations[i].Operator = cmp.Or(fields.Tolerations[i].Operator, corev1.TolerationOpEqual)
	}
	items, err := fields.Encode()
	if err != nil {
		return nil, err
	}
	p := &placement{origin: at, pool: from.Pool, shares: slices.Clone(from.Shares), options: from.TopologyOptions, peerLabels: slices.Clone(from.PeerLabels)}
	p.delays = slices.ContainsFunc(items, func(it scheduling.Item) bool { return it.Toleration.DelaysEviction() })
	for _, field := range from.Replace {
		p.replace |= listsOf[field]
	}
	for _, chosen := range from.TopologyPolicy {
		p.choose(chosen)
	}
	p.items, p.open, err = preset.SplitOpen(items)
	return p, err
}

func (p *placement) choose(chosen ruleset.Preset) {
	if chosen.ZoneLevel() {
		p.zone = chosen
	}
	if chosen.NodeLevel() {
		p.node = chosen
	}
}

// canHarm is false if the placement only adds tolerations, so that no tie need be looked up.
func (p *placement) canHarm() bool {
	return p.replace != 0 || p.zone != "" || p.node != "" || p.open != nil || len(p.items) > len(p.items.In(scheduling.Tolerations))
}

// tolerationsOnly returns the placement less all else that it would write.
func (p *placement) tolerationsOnly() *placement {
	return &placement{
		origin: p.origin, pool: p.pool, items: p.items.In(scheduling.Tolerations), replace: p.replace & listsOf[ruleset.FieldTolerations],
		delays: p.delays, options: p.options, peerLabels: p.peerLabels,
	}
}
