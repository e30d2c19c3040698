// Package preset turns topology presets into scheduling fields.
package preset

import (
	"cmp"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// Options is ruleset.TopologyOptions with the defaults filled in.
type Options ruleset.TopologyOptions

// Defaults returns the options of a pod for which no source gives any.
func Defaults() Options {
	return Options{ZoneKey: corev1.LabelTopologyZone, NodeKey: corev1.LabelHostname, MaxSkew: 1}
}

// With returns the options with each field that a stronger source sets.
func (o Options) With(stronger *ruleset.TopologyOptions) Options {
	return Options{
		ZoneKey:  cmp.Or(stronger.ZoneKey, o.ZoneKey),
		NodeKey:  cmp.Or(stronger.NodeKey, o.NodeKey),
		MaxSkew:  cmp.Or(stronger.MaxSkew, o.MaxSkew),
		MinZones: cmp.Or(stronger.MinZones, o.MinZones),
	}
}

// Soft returns the form of a preset that never keeps a pod Pending.
func Soft(p ruleset.Preset) ruleset.Preset {
	switch p {
	case ruleset.SpreadAcrossZones:
		return ruleset.PreferSpreadAcrossZones
	case ruleset.SingleZone:
		return ruleset.PreferSingleZone
	case ruleset.SpreadAcrossNodes:
		return ruleset.PreferSpreadAcrossNodes
	case ruleset.OnePerNode:
		return ruleset.PreferOnePerNode
	default:
		return p
	}
}

// Hard reports whether a preset can keep a pod Pending.
func Hard(p ruleset.Preset) bool { return Soft(p) != p }

// Gathers reports whether a preset keeps pods together, rather than apart.
func Gathers(p ruleset.Preset) bool { return Soft(p) == ruleset.PreferSingleZone }

// List returns the list that a preset's hard form writes to. Its soft form
// writes to the same field.
func List(p ruleset.Preset) scheduling.List {
	switch Soft(p) {
	case ruleset.PreferSingleZone:
		return scheduling.PodRequired
	case ruleset.PreferOnePerNode:
		return scheduling.AntiRequired
	default:
		return scheduling.Spread
	}
}

// Params is what a preset needs to know of a pod.
type Params struct {
	Options
	// Peers and Instance are label selectors, as canonical JSON. Only the
	// presets that gather use Instance, and it may be nil.
	Peers, Instance []byte
	// LabelKeys narrows a template's peers by labels that only its pods have.
	LabelKeys []string
	// ExcludesSelf says that Peers does not match the pod.
	ExcludesSelf bool
	// AcrossPools says that peers may be on nodes that the pod cannot use.
	AcrossPools bool
}

// Append appends a preset's items. The first is its main one.
func Append(items []scheduling.Item, p ruleset.Preset, params *Params) []scheduling.Item {
	hard := Hard(p)
	switch Soft(p) {
	case ruleset.PreferSpreadAcrossZones:
		return params.appendSpread(items, params.ZoneKey, hard, params.MinZones)
	case ruleset.PreferSpreadAcrossNodes:
		return params.appendSpread(items, params.NodeKey, hard, 0)
	case ruleset.PreferOnePerNode:
		return append(items, term(choose(hard, scheduling.AntiRequired, scheduling.AntiPreferred), params.Peers, params.LabelKeys, params.NodeKey))
	case ruleset.PreferSingleZone:
		items = append(items, term(choose(hard, scheduling.PodRequired, scheduling.PodPreferred), params.Peers, params.LabelKeys, params.ZoneKey))
		if params.Instance == nil {
			return items
		}
		// Only preferred, or a pooler that came first could strand its database.
		return append(items, term(scheduling.PodPreferred, params.Instance, nil, params.ZoneKey))
	default:
		return items
	}
}

func (p *Params) appendSpread(items []scheduling.Item, key string, hard bool, minDomains int32) []scheduling.Item {
	items = append(items, p.spread(key, hard, minDomains))
	// A hard constraint counts no peer on another pool. Nor does it count a pod
	// that fails its own selector, so with maxSkew 1 it would let zones of 1, 0
	// and 0 become 2, 0 and 0. Its soft twin steers the pod to an empty one.
	if hard && (p.ExcludesSelf || p.countsAllPools(key)) {
		items = append(items, p.spread(key, false, 0))
	}
	return items
}

func (p *Params) countsAllPools(key string) bool { return p.AcrossPools && key == p.ZoneKey }

// SoftSpread returns a soft spread constraint on the peers.
func (p *Params) SoftSpread(key string) scheduling.Item { return p.spread(key, false, 0) }

// SoftlyApart returns preferred anti-affinity to the peers.
func (p *Params) SoftlyApart(key string) scheduling.Item {
	return term(scheduling.AntiPreferred, p.Peers, p.LabelKeys, key)
}

// OnOneNode returns preferred affinity to the peers' node.
func (p *Params) OnOneNode() scheduling.Item {
	return term(scheduling.PodPreferred, p.Peers, p.LabelKeys, corev1.LabelHostname)
}

// spread and term write members in order of name, which makes them canonical.
func (p *Params) spread(key string, hard bool, minDomains int32) scheduling.Item {
	b := appendPods(make([]byte, 0, len(p.Peers)+160), p.Peers, p.LabelKeys)
	b = strconv.AppendInt(append(b, `,"maxSkew":`...), int64(p.MaxSkew), 10)
	if hard && minDomains > 0 {
		b = strconv.AppendInt(append(b, `,"minDomains":`...), int64(minDomains), 10)
	}
	counting := scheduling.Counting{IgnoresAffinity: !hard && p.countsAllPools(key), HonoursTaints: hard, MinDomains: choose(hard, minDomains, 0)}
	if counting.IgnoresAffinity {
		b = append(b, `,"nodeAffinityPolicy":"Ignore"`...)
	}
	if hard {
		// By default a zone whose nodes are all tainted counts as empty, and blocks the others.
		b = append(b, `,"nodeTaintsPolicy":"Honor"`...)
	}
	when := string(choose(hard, corev1.DoNotSchedule, corev1.ScheduleAnyway))
	b = rawjson.AppendString(append(b, `,"topologyKey":`...), key)
	b = rawjson.AppendString(append(b, `,"whenUnsatisfiable":`...), when)
	return scheduling.Item{List: scheduling.Spread, Canonical: true, TopologyKey: key, Hard: hard, Counting: counting, JSON: append(b, '}')}
}

func term(list scheduling.List, selector []byte, labelKeys []string, key string) scheduling.Item {
	weighted := list.Weighted()
	b := make([]byte, 0, len(selector)+112)
	if weighted {
		b = append(b, `{"podAffinityTerm":`...)
	}
	b = append(rawjson.AppendString(append(appendPods(b, selector, labelKeys), `,"topologyKey":`...), key), '}')
	if weighted {
		b = append(b, `,"weight":100}`...)
	}
	return scheduling.Item{List: list, Canonical: true, TopologyKey: key, JSON: b}
}

func appendPods(b, selector []byte, labelKeys []string) []byte {
	return appendLabelKeys(append(append(b, `{"labelSelector":`...), selector...), labelKeys)
}

func appendLabelKeys(b []byte, labelKeys []string) []byte {
	if len(labelKeys) == 0 {
		return b
	}
	b = append(b, `,"matchLabelKeys":[`...)
	for _, key := range labelKeys {
		b = rawjson.AppendString(rawjson.AppendComma(b), key)
	}
	return append(b, ']')
}

func choose[T any](hard bool, ifHard, ifSoft T) T {
	if hard {
		return ifHard
	}
	return ifSoft
}
