package merge

import (
	"cmp"
	"hash/crc32"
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

// resolvePair takes two entries of one list and topology key.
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

// member is a live entry of a list, with all that decides which others it can clash with.
type member struct {
	// value is empty for a toleration of any value.
	key, value string
	// variant tells apart the rest of what matters. It may do so imperfectly.
	variant uint32
	entry   int
}

func memberOf(e *Entry, position int) member {
	m := member{key: e.Key(), value: e.Toleration.Value, entry: position}
	switch {
	case e.List == scheduling.Tolerations:
		// No two effects or operators that a rule can have are of one length.
		m.variant = uint32(len(e.Toleration.Effect)<<8 | len(e.Toleration.Operator))
	case e.List != scheduling.Spread:
		m.variant = crc32.ChecksumIEEE(e.CanonicalJSON())
	case e.Hard:
		m.variant = 1
	}
	return m
}

// Each of these orders members as the one before does, and then more finely.
func byKey(a, b member) int     { return strings.Compare(a.key, b.key) }
func byValue(a, b member) int   { return cmp.Or(byKey(a, b), strings.Compare(a.value, b.value)) }
func byVariant(a, b member) int { return cmp.Or(byValue(a, b), cmp.Compare(a.variant, b.variant)) }

// members is sorted by variant, and then by position.
type members []member

func (all members) like(one member, compare func(a, b member) int) members {
	start, _ := slices.BinarySearchFunc(all, one, compare)
	rest := all[start:]
	return rest[:sort.Search(len(rest), func(i int) bool { return compare(rest[i], one) > 0 })]
}

// rivalsOf returns those that a member of a list could clash with.
func (all members) rivalsOf(one member, list scheduling.List) [3]members {
	switch {
	case list != scheduling.Tolerations:
		return [3]members{all.like(one, byVariant)}
	case one.key == "":
		return [3]members{all}
	case one.value == "":
		return [3]members{all.like(member{}, byKey), all.like(one, byKey)}
	default:
		return [3]members{all.like(member{}, byKey), all.like(member{key: one.key}, byValue), all.like(one, byValue)}
	}
}

// resolveUnion compares each injected entry of a list with its rivals among the
// earlier ones and the pod's own. The pod's own are never compared with each
// other, so the cost is linear in what a tenant writes.
func (m *Merge) resolveUnion(list scheduling.List, resolve func(weaker, stronger *Entry)) {
	if !m.injected.Has(list) {
		return
	}
	between := func(later, earlier *Entry) {
		if later.Source > earlier.Source {
			resolve(earlier, later)
		} else {
			resolve(later, earlier)
		}
	}
	all := m.thinnedMembers(list, between)
	for i := 0; i < len(m.Entries) && len(all) > 1; i++ {
		e := &m.Entries[i]
		if e.List != list || e.Tier == Own || !e.Live() {
			continue
		}
		for _, rivals := range all.rivalsOf(memberOf(e, i), list) {
			for _, rival := range rivals {
				// A duplicate goes on, so that the order of the pod's own does not matter.
				if other := &m.Entries[rival.entry]; (e.Live() || e.Fate == Duplicate) && other.Live() && (rival.entry < i || other.Tier == Own) {
					between(e, other)
				}
			}
		}
	}
}

// thinnedMembers leaves one of the injected entries that are alike, so that a
// thousand rules with the same toleration are not each compared with all.
func (m *Merge) thinnedMembers(list scheduling.List, between func(later, earlier *Entry)) members {
	all := m.members[:0]
	for i := range m.Entries {
		if e := &m.Entries[i]; e.List == list && e.Live() {
			all = append(all, memberOf(e, i))
		}
	}
	m.members = all
	slices.SortFunc(all, func(a, b member) int { return cmp.Or(byVariant(a, b), a.entry-b.entry) })
	var survivor *member
	for i := range all {
		e := &m.Entries[all[i].entry]
		if e.Tier == Own {
			continue
		}
		if survivor != nil && byVariant(*survivor, all[i]) == 0 {
			between(e, &m.Entries[survivor.entry])
		}
		if e.Live() {
			survivor = &all[i]
		}
	}
	return slices.DeleteFunc(all, func(one member) bool { return !m.Entries[one.entry].Live() })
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
