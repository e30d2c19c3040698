package merge

import corev1 "k8s.io/api/core/v1"

// Source is a rule, a profile, an object's settings, or the pod itself.
type Source struct {
	// Own marks the pod itself. The sources after it are the enforced ones.
	Own     bool
	Replace Lists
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

// NoSource stands where a source's position is due but no source is the cause.
const NoSource = -1

// Entry is an item that a source put forward.
type Entry struct {
	Item
	Fate Fate
	// Source put it forward and By decided its fate. Both are positions.
	Source, By int
}

// Live reports whether the entry reaches the pod.
func (e *Entry) Live() bool { return e.Fate <= Relaxed }

// Settle ends an entry's life.
func (e *Entry) Settle(fate Fate, by int) { e.Fate, e.By = fate, by }

// Merge combines the items of sources. Call Reset, Add for each source from the
// weakest up, and Resolve.
type Merge struct {
	Entries []Entry
	// Conflicts is what Resolve had to leave out for the pod to fit some node.
	Conflicts []Conflict
	// SelectorAsAffinity turns injected node selectors into required node
	// affinity, and keeps all but enforced sources off the pod's own.
	SelectorAsAffinity bool

	sources, own int
	// offered holds the lists that have entries.
	offered Lists
	// replacedBy holds the strongest source that replaces each list.
	replacedBy [lists]int
	// terms is the resolved required node affinity. Nil rules no node out.
	terms []*term
}

// Reset starts a merge of the sources, given weakest first. One must be Own.
// It keeps the memory of the last merge.
func (m *Merge) Reset(sources []Source) {
	clear(m.Entries)
	*m = Merge{Entries: m.Entries[:0], sources: len(sources)}
	for list := range lists {
		m.replacedBy[list] = NoSource
	}
	for i, source := range sources {
		if source.Own {
			m.own = i
		}
		for list := range lists {
			if source.Replace.has(list) {
				m.replacedBy[list] = i
			}
		}
	}
}

// Add puts a source's items forward. Where two of one source conflict, the
// earlier wins.
func (m *Merge) Add(source int, items ...Item) {
	for i := range items {
		entry := Entry{Item: items[i], Source: source, By: NoSource}
		if m.Replaces(entry.List, source) && !m.outlastsReplace(&entry) {
			entry.Settle(Replaced, m.replacedBy[entry.List])
		}
		m.Entries = append(m.Entries, entry)
		m.offered |= 1 << entry.List
	}
}

// Replaces reports whether some source discards what this one says in a list.
// Even a weaker source discards what the pod came with.
func (m *Merge) Replaces(list List, source int) bool {
	by := m.replacedBy[list]
	return by > source || by != NoSource && source == m.own
}

func (m *Merge) outlastsReplace(e *Entry) bool {
	if e.Source != m.own {
		return false
	}
	if e.List == NodeSelector {
		return m.SelectorAsAffinity && m.replacedBy[NodeSelector] < m.own
	}
	return e.delaysEviction()
}

// Resolve settles all conflicts, and appends what is left to an empty slice.
// Sources that are not enforced give way to the volumes.
func (m *Merge) Resolve(items Items, volumes []Volume) (Items, error) {
	m.resolveEviction(corev1.TaintNodeNotReady)
	m.resolveEviction(corev1.TaintNodeUnreachable)
	m.resolveUnions()
	if err := m.resolveNodes(volumes); err != nil {
		return nil, err
	}
	for list := range lists {
		if list == NodeRequired && m.terms != nil {
			for _, t := range m.terms {
				items = append(items, t.item())
			}
			continue
		}
		if !m.offered.has(list) {
			continue
		}
		// The pod's own go first, where they are.
		for _, own := range []bool{true, false} {
			for i := range m.Entries {
				if e := &m.Entries[i]; e.List == list && e.Live() && (e.Source == m.own) == own && !m.movedToAffinity(e) {
					items = append(items, e.Item)
				}
			}
		}
	}
	return items, nil
}

// resolveUnions compares each injected entry with the earlier ones and with
// the pod's own. The pod's own are never compared with each other, so the cost
// is linear in what a tenant writes.
func (m *Merge) resolveUnions() {
	for i := range m.Entries {
		e := &m.Entries[i]
		if e.Source == m.own || e.List.ConstrainsNodes() {
			continue
		}
		for j := 0; j < len(m.Entries) && e.Live(); j++ {
			other := &m.Entries[j]
			if other.List != e.List || other.Key != e.Key || !other.Live() || j >= i && other.Source != m.own {
				continue
			}
			if e.Source > other.Source {
				m.resolvePair(other, e)
			} else {
				m.resolvePair(e, other)
			}
		}
	}
}

// resolvePair takes two entries of one list and key.
func (m *Merge) resolvePair(weaker, stronger *Entry) {
	switch {
	case weaker.List == Tolerations:
		m.resolveTolerations(weaker, stronger)
	case weaker.Equal(&stronger.Item):
		weaker.Settle(Duplicate, stronger.Source)
	case weaker.List == Spread && weaker.Value == stronger.Value:
		weaker.Settle(Overridden, stronger.Source)
	}
}
