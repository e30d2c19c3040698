package merge

import (
	"fmt"
	"slices"

	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

const (
	// manySources is the number from which it pays to look for lone keys.
	manySources = 16
	// maxLoneSize bounds the bytes that lone requirements add to all the terms together.
	maxLoneSize = 1 << 20
)

// loneKeys sets aside what sources require of a key that no other source, tie or fence
// mentions, or that all only rule values out of. That can conflict with nothing,
// and held against each later source, it would make the cost of many rules grow
// with their square.
type loneKeys struct {
	// uses is nil if nothing is set aside.
	uses  map[scheduling.NodeKey]keyUse
	zones Zones
	// aside holds the requirements, and held the text of each.
	aside scheduling.Term
	held  map[string]bool
	size  int
}

type keyUse struct {
	first   int
	several bool
	// binding is set unless a node without the key meets all that is asked of it.
	binding bool
}

func (m *Merge) findLoneKeys(ties []Tie) loneKeys {
	// A tie's nodes have every key, or lack it.
	if len(m.sources) < manySources || slices.ContainsFunc(ties, func(tie Tie) bool { return len(tie.Nodes) > 0 }) {
		return loneKeys{}
	}
	l := loneKeys{uses: make(map[scheduling.NodeKey]keyUse, len(m.Entries)), zones: m.Zones, held: map[string]bool{}}
	if m.fence != nil {
		for _, term := range m.fence.Terms() {
			l.useAll(term, NoSource, true)
		}
	}
	for _, tie := range ties {
		for _, term := range tie.Terms {
			l.useAll(term, NoSource, true)
		}
	}
	for i := range m.Entries {
		if e := &m.Entries[i]; e.List == scheduling.NodeSelector {
			l.use(scheduling.NodeKey{Name: e.Pair.Key}, e.Source, true)
		} else if e.List == scheduling.NodeRequired {
			// The pod's own terms may say already what a source does.
			l.useAll(e.Term, e.Source, e.Tier == Own)
		}
	}
	return l
}

func (l *loneKeys) useAll(term *scheduling.Term, source int, binding bool) {
	for i := range term.Requirements {
		r := &term.Requirements[i]
		l.use(r.Key, source, binding || !r.Accepts("", false))
	}
}

func (l *loneKeys) use(key scheduling.NodeKey, source int, binding bool) {
	key = l.zones.family(key)
	use, found := l.uses[key]
	if !found {
		use.first = source
	}
	l.uses[key] = keyUse{use.first, use.several || source != use.first, use.binding || binding}
}

func (l *loneKeys) has(key scheduling.NodeKey) bool {
	use, found := l.uses[l.zones.family(key)]
	return found && (!use.several || !use.binding)
}

func textOf(r *scheduling.Requirement) string { return fmt.Sprint(r.Key, r.Operator, r.Values) }

// split parts a term into what it adds to those set aside, and the rest, which may be nil.
func (l *loneKeys) split(term *scheduling.Term) (lone scheduling.Term, rest scheduling.Terms) {
	var shared scheduling.Term
	for _, r := range term.Requirements {
		if !l.has(r.Key) {
			shared.Requirements = append(shared.Requirements, r)
		} else if !l.held[textOf(&r)] {
			lone.Requirements = append(lone.Requirements, r)
		}
	}
	if shared.Empty() {
		return lone, nil
	}
	return lone, scheduling.Terms{&shared}
}

// hold adds a source's selection to held, or to what is set aside. It reports
// false, and adds only the selector, if the terms would be over the limits.
func (l *loneKeys) hold(held, wanted *scheduling.Selection, tier Tier) bool {
	// Of several terms, each binds its keys together.
	apart := l.uses != nil && tier != Own && len(wanted.Terms) <= 1 && wanted.Satisfiable()
	for _, pair := range wanted.Selector {
		if !apart || !l.has(scheduling.NodeKey{Name: pair.Key}) {
			held.Selector = held.Selector.Set(pair)
		}
	}
	var lone scheduling.Term
	base, other := held.Terms, wanted.Terms
	if tier == Own {
		base, other = other, base
	} else if apart && other != nil {
		lone, other = l.split(other[0])
	}
	product, ok := scheduling.And(base, other)
	if !ok || len(product)*(l.size+lone.Size()) > maxLoneSize {
		return false
	}
	held.Terms, l.size = product, l.size+lone.Size()
	for _, r := range lone.Requirements {
		l.aside.Requirements, l.held[textOf(&r)] = append(l.aside.Requirements, r), true
	}
	return true
}
