package guard

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube"
)

// findZones knows a storage driver's key by its values, or by its last word.
func (n *Nodes) findZones() merge.Zones {
	zones := merge.Zones{Keys: map[string]string{}, Within: map[kube.Label]kube.Labels{}}
	for key := range n.having {
		if word := key[strings.LastIndexByte(key, '/')+1:]; word == "zone" || word == "zone-id" || word == "region" {
			zones.Keys[key] = key
		}
		for _, standard := range []string{corev1.LabelTopologyRegion, corev1.LabelTopologyZone} {
			if n.repeats(key, standard) {
				zones.Keys[key] = standard
			}
		}
	}
	// Any other key may only sound like a zone, and its nodes be in one by chance.
	for label, nodes := range n.byLabel {
		if label.Key != corev1.LabelTopologyZone && !isZoneID(label.Key) {
			continue
		}
		for _, wider := range []string{corev1.LabelTopologyZone, corev1.LabelTopologyRegion} {
			if value := n.commonValue(nodes, wider); value != "" && wider != label.Key {
				zones.Within[label] = zones.Within[label].With(wider, value)
			}
		}
	}
	return zones
}

func isZoneID(key string) bool { return strings.HasSuffix(key, "/zone-id") }

func (n *Nodes) repeats(key, other string) bool {
	for i := range n.having[key].all() {
		if value, found := n.all[i].Labels.Lookup(other); !found || value != n.all[i].Labels.Get(key) {
			return false
		}
	}
	return key != corev1.LabelHostname
}

// commonValue returns the value that all of some nodes have for a key, or "".
func (n *Nodes) commonValue(nodes []int, key string) string {
	value := n.all[nodes[0]].Labels.Get(key)
	if slices.ContainsFunc(nodes, func(i int) bool { return n.all[i].Labels.Get(key) != value }) {
		return ""
	}
	return value
}

// Zones returns how the zone and region labels relate.
func (n *Nodes) Zones() merge.Zones {
	if n == nil {
		return merge.Zones{}
	}
	return n.zones
}

// IsZonal reports whether a label names a zone or a region.
func (n *Nodes) IsZonal(key string) bool { return n.Zones().Keys[key] != "" }

// SameDomains reports whether two labels divide the nodes alike, as a zone's name and its ID do.
func (n *Nodes) SameDomains(a, b string) bool {
	standard := func(key string) string {
		if isZoneID(key) {
			return corev1.LabelTopologyZone
		}
		return cmp.Or(n.Zones().Keys[key], key)
	}
	return standard(a) == standard(b)
}
