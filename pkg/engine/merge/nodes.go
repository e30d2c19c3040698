package merge

import (
	"fmt"
	"slices"

	"github.com/berth-k8s/berth/pkg/kube"
)

// maxOwnKeys bounds the keys that only the pod mentions and that are searched
// for contradictions. They matter only where the pod contradicts itself.
const maxOwnKeys = 32

// Conflict is a source's requirements on a key, left out of the result.
type Conflict struct {
	// Weaker gave way to Stronger, or to Volume if that is NoSource. A source
	// that contradicts itself is both, and nothing of it is left out.
	Weaker, Stronger int
	Volume           string
	// Key is empty if all its affinity went for yielding too many terms.
	Key string
}

// resolveNodes goes from the strongest source down. Each gives up what no node
// could offer together with all that is stronger.
func (m *Merge) resolveNodes(volumes []Volume) error {
	if !m.InjectsNodeConstraint(m.sources) {
		return nil
	}
	keys, err := m.nodeKeys(make([]nodeKey, 0, 8))
	if err != nil {
		return err
	}
	reach := reachOf(volumes, keys)
	held := constraint{selector: make([]kube.Label, 0, 2)}
	for source := m.sources - 1; source >= 0; source-- {
		m.overrideSelector(source, &held)
		wanted := m.constraintOf(source, keys)
		if source != m.own && wanted.terms != nil && len(wanted.options(keys, make([]*term, 0, 4))) == 0 {
			m.Conflicts = append(m.Conflicts, Conflict{Weaker: source, Stronger: source})
		}
		if conflicting := conflictingKeys(&held, &wanted, keys); conflicting != nil {
			for _, key := range conflicting {
				m.giveUp(key, Conflict{Weaker: source, Stronger: m.strongestOn(key)})
			}
			wanted = m.constraintOf(source, keys)
		}
		if source < m.own && reach != nil && !wanted.none() {
			m.giveWayToVolumes(source, &held, reach, keys)
			wanted = m.constraintOf(source, keys)
		}
		held.selector = append(held.selector, wanted.selector...)
		held.terms = m.andTerms(source, held.terms, wanted.terms)
	}
	m.terms = held.terms
	if m.SelectorAsAffinity {
		m.moveSelectorToAffinity()
	}
	return nil
}

// InjectsNodeConstraint reports whether a source weaker than the given one, and
// not the pod, has a live node selector or required node affinity.
func (m *Merge) InjectsNodeConstraint(below int) bool {
	for i := range m.Entries {
		if e := &m.Entries[i]; e.List.ConstrainsNodes() && e.Live() && e.Source != m.own && e.Source < below {
			return true
		}
	}
	return false
}

// nodeKeys decodes the live terms, and appends the keys that could conflict.
func (m *Merge) nodeKeys(keys []nodeKey) ([]nodeKey, error) {
	ownKeys := 0
	note := func(key nodeKey, own bool) {
		if (!own || ownKeys < maxOwnKeys) && !slices.Contains(keys, key) {
			keys = append(keys, key)
			if own {
				ownKeys++
			}
		}
	}
	for i := range m.Entries {
		e := &m.Entries[i]
		switch {
		case !e.Live():
		case e.List == NodeSelector:
			note(nodeKey{name: e.Key}, e.Source == m.own)
		case e.List == NodeRequired:
			if err := e.decodeTerm(); err != nil {
				return nil, err
			}
			for j := range e.term.requirements {
				note(e.term.requirements[j].key, e.Source == m.own)
			}
		}
	}
	slices.SortFunc(keys, nodeKey.compare)
	return keys, nil
}

func (it *Item) decodeTerm() (err error) {
	if it.term == nil {
		if it.term, err = readTerm(it.JSON); err != nil {
			return fmt.Errorf("spec.affinity.nodeAffinity: %w", err)
		}
	}
	return nil
}

func (m *Merge) overrideSelector(source int, held *constraint) {
	for i := range m.Entries {
		e := &m.Entries[i]
		if e.Source != source || e.List != NodeSelector || !e.Live() {
			continue
		}
		key := nodeKey{name: e.Key}
		switch value, pinned := held.pin(key); {
		case pinned && value == e.Value:
			e.Settle(Duplicate, m.strongestOn(key))
		case pinned:
			e.Settle(Overridden, m.strongestOn(key))
		}
	}
}

// constraintOf returns the terms, and the selector on the keys, that a source
// has yet to give up.
func (m *Merge) constraintOf(source int, keys []nodeKey) constraint {
	var c constraint
	for i := range m.Entries {
		switch e := &m.Entries[i]; {
		case e.Source != source || !e.Live() && e.Fate != Duplicate:
		case e.List == NodeRequired:
			c.terms = append(c.terms, e.term)
		case e.List == NodeSelector && slices.Contains(keys, nodeKey{name: e.Key}):
			c.selector = append(c.selector, kube.Label{Key: e.Key, Value: e.Value})
		}
	}
	return c
}

func (e *Entry) constrains(key nodeKey) bool {
	return e.Live() &&
		(e.List == NodeSelector && key == nodeKey{name: e.Key} || e.List == NodeRequired && e.term.mentions(key))
}

func (m *Merge) strongestOn(key nodeKey) int {
	strongest := NoSource
	for i := range m.Entries {
		if e := &m.Entries[i]; e.constrains(key) {
			strongest = max(strongest, e.Source)
		}
	}
	return strongest
}

// giveUp takes the weaker source's requirements on a key out.
func (m *Merge) giveUp(key nodeKey, conflict Conflict) {
	conflict.Key = key.name
	m.Conflicts = append(m.Conflicts, conflict)
	anyNode := false
	for i := range m.Entries {
		switch e := &m.Entries[i]; {
		case e.Source != conflict.Weaker || !e.constrains(key):
		case e.List == NodeSelector:
			e.Settle(Dropped, conflict.Stronger)
		default:
			e.term = e.term.without(key)
			e.Settle(Relaxed, conflict.Stronger)
			anyNode = anyNode || e.term.empty()
		}
	}
	// A term with nothing left now means any node, but written out it would mean none.
	if anyNode {
		m.dropTerms(conflict.Weaker, conflict.Stronger)
	}
}

func (m *Merge) dropTerms(source, by int) {
	for i := range m.Entries {
		if e := &m.Entries[i]; e.Source == source && e.List == NodeRequired && e.Live() {
			e.Settle(Dropped, by)
		}
	}
}

// andTerms adds a source's terms to the stronger ones, or drops them if the
// product is over the limits.
func (m *Merge) andTerms(source int, held, wanted []*term) []*term {
	base, other := held, wanted
	if source == m.own {
		base, other = wanted, held
	}
	product, ok := and(base, other)
	if !ok {
		m.Conflicts = append(m.Conflicts, Conflict{Weaker: source, Stronger: NoSource})
		m.dropTerms(source, NoSource)
		return held
	}
	return product
}

// movedToAffinity reports whether the entry is a node selector's pair that
// reaches the pod as a requirement. One on a key that the pod's own selector
// has stays a pair, since it takes that one's place.
func (m *Merge) movedToAffinity(e *Entry) bool {
	if !m.SelectorAsAffinity || e.List != NodeSelector || e.Source == m.own {
		return false
	}
	return !slices.ContainsFunc(m.Entries, func(own Entry) bool {
		return own.Source == m.own && own.List == NodeSelector && own.Key == e.Key
	})
}

func (m *Merge) moveSelectorToAffinity() {
	moved := &term{}
	for i := range m.Entries {
		if e := &m.Entries[i]; e.Live() && m.movedToAffinity(e) {
			moved.requirements = append(moved.requirements, equalTo(e.Key, e.Value))
		}
	}
	if moved.empty() {
		return
	}
	product, ok := and(m.terms, []*term{moved})
	if !ok {
		// An operator that replaces the pod is better than a pod on any node.
		m.SelectorAsAffinity = false
		return
	}
	m.terms = product
}
