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
	// Fence keeps a pod off the nodes that are closed to its namespace.
	Fence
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
	// Relaxed is a term that lost its requirements on some key, or a constraint that turned soft.
	Relaxed
	// Duplicate says the same as another entry.
	Duplicate
	// Overridden lost to a different value for its key.
	Overridden
	// Replaced was discarded by a source's replace.
	Replaced
	// Dropped could not hold together with another source, or with a tie.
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
	// Defaulted is set for an eviction delay of the pod's that the API server gave it.
	Defaulted bool
	// Source put it forward and By decided its fate. Both are positions.
	Source, By int
	// Tie is the one that it gave way to, if any.
	Tie *Tie
}

// Live reports whether the entry reaches the pod.
func (e *Entry) Live() bool { return e.Fate <= Relaxed }

// Settle ends an entry's life.
func (e *Entry) Settle(fate Fate, by int) { e.Fate, e.By = fate, by }

// Merge combines the items of sources. Call Reset, AddSource for each from the
// weakest up, and Add for their items in the same order. Then resolve nodes,
// tolerations and the rest, in that order; items of the rest may be added until then.
type Merge struct {
	Entries []Entry
	// Conflicts is what ResolveNodes had to leave out for the pod to fit some node.
	Conflicts []Conflict
	// SelectorAsAffinity turns injected node selectors into required node
	// affinity, and keeps all but enforced sources off the pod's own.
	SelectorAsAffinity bool
	Fencing            Fencing
	Zones              Zones

	sources []Source
	fence   *scheduling.Fence
	// offered holds the lists that have entries; injected, those with any but the pod's own.
	offered, injected scheduling.Lists
	// replacedBy holds the strongest source that replaces each list.
	replacedBy [scheduling.ListCount]int
	// terms is the resolved required node affinity.
	terms scheduling.Terms
	// held and wanted are memory for the selectors of ResolveNodes.
	held, wanted kube.Labels
	// members is memory for resolveUnion.
	members members
}

// Reset starts a merge, and keeps the memory of the last one.
func (m *Merge) Reset() {
	clear(m.Entries)
	clear(m.members[:cap(m.members)])
	*m = Merge{Entries: m.Entries[:0], sources: m.sources[:0], held: m.held[:0], wanted: m.wanted[:0], members: m.members[:0]}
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
		m.Moved(entry)
	}
}

// Moved must follow a change to an entry's list.
func (m *Merge) Moved(e *Entry) {
	if m.offered |= 1 << e.List; e.Tier != Own {
		m.injected |= 1 << e.List
	}
}

// Offered returns the lists that have had an entry.
func (m *Merge) Offered() scheduling.Lists { return m.offered }

// Replaces reports whether some source discards what this one says in a list.
// Even a weaker source discards what the pod came with.
func (m *Merge) Replaces(list scheduling.List, source int) bool {
	by := m.replacedBy[list]
	return by > source || by != NoSource && m.sources[source].Tier == Own
}

var memoryPressure = scheduling.Toleration{
	Key: corev1.TaintNodeMemoryPressure, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule, Seconds: scheduling.Forever,
}

func (m *Merge) outlastsReplace(e *Entry) bool {
	if e.Tier != Own {
		return false
	}
	if e.List == scheduling.NodeSelector {
		return m.SelectorAsAffinity && m.sources[m.replacedBy[e.List]].Tier < Own
	}
	// Admission plugins give these to every pod.
	return e.Toleration.DelaysEviction() || e.Toleration == memoryPressure
}

// InjectsNodeConstraint reports whether a source other than the pod has a live
// node selector or required node affinity.
func (m *Merge) InjectsNodeConstraint() bool {
	for i := range m.Entries {
		if e := &m.Entries[i]; e.List.ConstrainsNodes() && e.Live() && e.Tier != Own {
			return true
		}
	}
	return false
}
