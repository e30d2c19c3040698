// Package merge combines scheduling fields from sources of different strength.
package merge

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// Tier is a class of strength. Within one, a later source is stronger.
type Tier uint8

// The tiers, from weakest to strongest.
const (
	// Rule is an admin's: a rule that is not enforced, or a namespace's settings.
	Rule Tier = iota
	// Setting is an application's own choice.
	Setting
	// Own is the fields that the pod came with.
	Own
	Enforced
)

// Source is a rule, a profile, an object's settings, or the pod itself.
type Source struct {
	Tier    Tier
	Replace scheduling.Lists
}

// Fate is what became of an entry.
type Fate uint8

// The fates. Kept and Relaxed entries reach the pod.
const (
	Kept Fate = iota
	// Relaxed is a node affinity term that lost its requirements on some key.
	Relaxed
	// Duplicate says the same as another entry.
	Duplicate
	// Overridden lost to a different value for its key.
	Overridden
	// Replaced was discarded by a source's replace.
	Replaced
	// Dropped could not hold together with another source, or with a volume.
	Dropped
)

func (f Fate) String() string {
	return [...]string{"kept", "relaxed", "duplicate", "overridden", "replaced", "dropped"}[f]
}

// MarshalText writes the fate's name.
func (f Fate) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

// NoSource stands where a source's position is due but no source is the cause.
const NoSource = -1

// Entry is an item that a source put forward.
type Entry struct {
	scheduling.Item
	Tier Tier
	Fate Fate
	// Source put it forward and By decided its fate. Both are positions.
	Source, By int
}

// Live reports whether the entry reaches the pod.
func (e *Entry) Live() bool { return e.Fate <= Relaxed }

// Settle ends an entry's life.
func (e *Entry) Settle(fate Fate, by int) { e.Fate, e.By = fate, by }

// Merge combines the items of sources. Call Reset, AddSource for each from the
// weakest up, Add for their items in the same order, and Resolve.
type Merge struct {
	Entries []Entry
	// Conflicts is what Resolve had to leave out for the pod to fit some node.
	Conflicts []Conflict
	// SelectorAsAffinity turns injected node selectors into required node
	// affinity, and keeps all but enforced sources off the pod's own.
	SelectorAsAffinity bool

	sources []Source
	// offered holds the lists that have entries.
	offered scheduling.Lists
	// replacedBy holds the strongest source that replaces each list.
	replacedBy [scheduling.ListCount]int
	// terms is the resolved required node affinity.
	terms scheduling.Terms
	// held and wanted are memory for the selectors of resolveNodes.
	held, wanted kube.Labels
}

// Reset starts a merge, and keeps the memory of the last one.
func (m *Merge) Reset() {
	clear(m.Entries)
	*m = Merge{Entries: m.Entries[:0], sources: m.sources[:0], held: m.held[:0], wanted: m.wanted[:0]}
	for list := range scheduling.ListCount {
		m.replacedBy[list] = NoSource
	}
}

// AddSource adds a source that is stronger than all before it.
func (m *Merge) AddSource(source Source) {
	for list := range scheduling.ListCount {
		if source.Replace.Has(list) {
			m.replacedBy[list] = len(m.sources)
		}
	}
	m.sources = append(m.sources, source)
}

// Add puts a source's items forward. Where two of one source conflict, the
// earlier wins.
func (m *Merge) Add(source int, items ...scheduling.Item) {
	for i := range items {
		m.Entries = append(m.Entries, Entry{Item: items[i], Tier: m.sources[source].Tier, Source: source, By: NoSource})
		entry := &m.Entries[len(m.Entries)-1]
		if m.Replaces(entry.List, source) && !m.outlastsReplace(entry) {
			entry.Settle(Replaced, m.replacedBy[entry.List])
		}
		m.offered |= 1 << entry.List
	}
}

// Replaces reports whether some source discards what this one says in a list.
// Even a weaker source discards what the pod came with.
func (m *Merge) Replaces(list scheduling.List, source int) bool {
	by := m.replacedBy[list]
	return by > source || by != NoSource && m.sources[source].Tier == Own
}

func (m *Merge) outlastsReplace(e *Entry) bool {
	if e.Tier != Own {
		return false
	}
	if e.List == scheduling.NodeSelector {
		return m.SelectorAsAffinity && m.sources[m.replacedBy[e.List]].Tier < Own
	}
	return e.Toleration.DelaysEviction()
}

// InjectsNodeConstraint reports whether a source up to a tier, and not the pod,
// has a live node selector or required node affinity.
func (m *Merge) InjectsNodeConstraint(upTo Tier) bool {
	for i := range m.Entries {
		if e := &m.Entries[i]; e.List.ConstrainsNodes() && e.Live() && e.Tier != Own && e.Tier <= upTo {
			return true
		}
	}
	return false
}

// Resolve settles all conflicts, and appends what is left to an empty slice.
// Sources that are not enforced give way to the volumes.
func (m *Merge) Resolve(items scheduling.Items, volumes []Volume) scheduling.Items {
	m.resolveEviction(corev1.TaintNodeNotReady)
	m.resolveEviction(corev1.TaintNodeUnreachable)
	m.resolveUnions()
	if m.InjectsNodeConstraint(Enforced) {
		m.resolveNodes(volumes)
	}
	for list := range scheduling.ListCount {
		if list == scheduling.NodeRequired && m.terms != nil {
			for _, t := range m.terms {
				items = append(items, t.Item())
			}
			continue
		}
		if !m.offered.Has(list) {
			continue
		}
		// The pod's own go first, where they are.
		for _, own := range []bool{true, false} {
			for i := range m.Entries {
				if e := &m.Entries[i]; e.List == list && e.Live() && (e.Tier == Own) == own && !m.movedToAffinity(e) {
					items = append(items, e.Item)
				}
			}
		}
	}
	return items
}

// resolveUnions compares each injected entry with the earlier ones and with
// the pod's own. The pod's own are never compared with each other, so the cost
// is linear in what a tenant writes.
func (m *Merge) resolveUnions() {
	for i := range m.Entries {
		e := &m.Entries[i]
		if e.Tier == Own || e.List.ConstrainsNodes() {
			continue
		}
		for j := 0; j < len(m.Entries) && e.Live(); j++ {
			other := &m.Entries[j]
			if other.List != e.List || other.Key() != e.Key() || !other.Live() || j >= i && other.Tier != Own {
				continue
			}
			if e.Source > other.Source {
				resolvePair(other, e)
			} else {
				resolvePair(e, other)
			}
		}
	}
}

// resolvePair takes two entries of one list and key.
func resolvePair(weaker, stronger *Entry) {
	switch {
	case weaker.List == scheduling.Tolerations:
		resolveTolerations(weaker, stronger)
	case weaker.Equal(&stronger.Item):
		weaker.Settle(Duplicate, stronger.Source)
	case weaker.List == scheduling.Spread && weaker.Hard == stronger.Hard:
		weaker.Settle(Overridden, stronger.Source)
	}
}
