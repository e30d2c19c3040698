package merge

import (
	"cmp"
	"slices"
	"sort"
	"strings"

	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// ResolveRest settles the lists after NodeRequired, and appends what is left.
func (m *Merge) ResolveRest(items scheduling.Items) scheduling.Items {
	for list := scheduling.NodePreferred; list < scheduling.ListCount; list++ {
		m.resolveUnion(list, resolvePair)
		items = m.appendLive(items, list)
	}
	return items
}

// resolvePair takes two entries of one list and key.
func resolvePair(weaker, stronger *Entry) {
	switch {
	case weaker.Equal(&stronger.Item):
		weaker.Settle(Duplicate, stronger.Source)
	case weaker.List != scheduling.Spread || weaker.Hard != stronger.Hard:
	case stronger.Counting.NoPod && !weaker.Counting.NoPod:
		// It spreads nothing, so it must not silence one that does.
		stronger.Settle(Overridden, weaker.Source)
	default:
		weaker.Settle(Overridden, stronger.Source)
	}
}

// resolveUnion compares each injected entry of a list with the earlier ones and
// with the pod's own, where they have one key or either has none. The pod's own
// are never compared with each other, so the cost is linear in what a tenant writes.
func (m *Merge) resolveUnion(list scheduling.List, resolve func(weaker, stronger *Entry)) {
	if !m.injected.Has(list) {
		return
	}
	byKey := m.byKey[:0]
	for i := range m.Entries {
		if e := &m.Entries[i]; e.List == list && e.Live() {
			byKey = append(byKey, i)
		}
	}
	m.byKey = byKey
	slices.SortFunc(byKey, func(a, b int) int { return cmp.Or(strings.Compare(m.Entries[a].Key(), m.Entries[b].Key()), a-b) })
	withKey := func(key string) []int {
		start := sort.Search(len(byKey), func(i int) bool { return m.Entries[byKey[i]].Key() >= key })
		return byKey[start:sort.Search(len(byKey), func(i int) bool { return m.Entries[byKey[i]].Key() > key })]
	}
	for i := range m.Entries {
		e := &m.Entries[i]
		if e.List != list || e.Tier == Own || !e.Live() {
			continue
		}
		rivals := [2][]int{byKey}
		if e.Key() != "" {
			rivals = [2][]int{withKey(""), withKey(e.Key())}
		}
		for _, positions := range rivals {
			for _, j := range positions {
				switch other := &m.Entries[j]; {
				// A duplicate goes on, so that the order of the pod's own does not matter.
				case !e.Live() && e.Fate != Duplicate || !other.Live() || j >= i && other.Tier != Own:
				case e.Source > other.Source:
					resolve(other, e)
				default:
					resolve(e, other)
				}
			}
		}
	}
}

// appendLive puts the pod's own first, where they are.
func (m *Merge) appendLive(items scheduling.Items, list scheduling.List) scheduling.Items {
	if !m.offered.Has(list) {
		return items
	}
	for _, own := range []bool{true, false} {
		for i := range m.Entries {
			if e := &m.Entries[i]; e.List == list && e.Live() && (e.Tier == Own) == own && !m.movedToAffinity(e) {
				items = append(items, e.Item)
			}
		}
	}
	return items
}
