package guard

import (
	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// RivalsOf returns the entries that a term of required pod affinity cannot be
// relied on to hold beside. Any other such term is one: a single pod must match
// all the terms, and a group's first pod must match them itself.
func RivalsOf(term *scheduling.Item, entries []merge.Entry) []*merge.Entry {
	var rivals []*merge.Entry
	for i := range entries {
		e := &entries[i]
		parts := e.TopologyKey == term.TopologyKey && (e.List == scheduling.AntiRequired || e.Hard)
		if e.Live() && (parts || e.List == scheduling.PodRequired && !e.Equal(term)) {
			rivals = append(rivals, e)
		}
	}
	return rivals
}
