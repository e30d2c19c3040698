package merge

import (
	"slices"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// Conflict is a source's requirements on a key, left out of the result.
type Conflict struct {
	// Weaker gave way to Stronger, or to Tie if that is NoSource. A source
	// that contradicts itself is both, and nothing of it is left out.
	Weaker, Stronger int
	Tie              *Tie
	// Key is empty if all its affinity went for yielding too many terms.
	Key string
	// Lacked is a label that Stronger needs, and Weaker's nodes do not have.
	Lacked string
	// StrongerKey, if set, is the other key by which Stronger names a zone or a region.
	StrongerKey string
}

// offer is the entries of one source, next to each other.
type offer []Entry

// ResolveNodes goes from the strongest source down. Each gives up what no node
// could offer together with all that is stronger.
func (m *Merge) ResolveNodes(ties []Tie) {
	if m.fence == nil && !m.InjectsNodeConstraint() && !slices.ContainsFunc(m.Entries, func(e Entry) bool { return e.Fate == Relaxed }) {
		return
	}
	held, lone, fenced := scheduling.Selection{Selector: m.held}, m.findLoneKeys(ties), m.fenceMatters(ties)
	for end := len(m.Entries); end > 0; {
		start := end - 1
		for start > 0 && m.Entries[start-1].Source == m.Entries[start].Source {
			start--
		}
		m.resolveOffer(m.Entries[start:end], &held, &lone, ties, fenced)
		end = start
	}
	m.held, m.terms = held.Selector, held.Terms.With(lone.aside.Requirements)
	if m.SelectorAsAffinity {
		m.moveSelectorToAffinity()
	}
	if m.fence != nil {
		m.raiseFence()
	}
}

// AppendSelector appends what is left of the node selector.
func (m *Merge) AppendSelector(items scheduling.Items) scheduling.Items {
	return m.appendLive(items, scheduling.NodeSelector)
}

// AppendTerms appends what is left of required node affinity.
func (m *Merge) AppendTerms(items scheduling.Items) scheduling.Items {
	if m.terms == nil {
		return m.appendLive(items, scheduling.NodeRequired)
	}
	return m.terms.AppendItems(items)
}

// resolveOffer adds to held what is left of one source's selection.
func (m *Merge) resolveOffer(o offer, held *scheduling.Selection, lone *loneKeys, ties []Tie, fenced bool) {
	source, tier := o[0].Source, o[0].Tier
	// First the ties alone: one is the true cause even where the pod's own fields repeat it.
	if tier < Own {
		m.giveWay(o, scheduling.Selection{}, ties)
	}
	for i := range o {
		if e := &o[i]; e.List == scheduling.NodeSelector && e.Live() {
			if value, pinned := held.Selector.Lookup(e.Pair.Key); pinned {
				e.Settle(Overridden, m.strongestOn(scheduling.NodeKey{Name: e.Pair.Key}))
				if value == e.Pair.Value {
					e.Fate = Duplicate
				}
			}
		}
	}
	wanted := o.selection(m.wanted[:0])
	if m.wanted = wanted.Selector; wanted.None() {
		return
	}
	if tier != Own && !wanted.Satisfiable() {
		m.Conflicts = append(m.Conflicts, Conflict{Weaker: source, Stronger: source})
	}
	conflicts := len(m.Conflicts)
	for _, key := range m.Zones.conflictingKeys(held, &wanted) {
		m.giveUp(o, key, m.conflictOn(key, source))
	}
	if tier < Own && !held.None() {
		m.giveWay(o, *held, ties)
	}
	if fenced {
		m.stayOutside(o, *held, ties)
	}
	if len(m.Conflicts) > conflicts {
		wanted = o.selection(m.wanted[:0])
	}
	if !lone.hold(held, &wanted, tier) {
		m.Conflicts = append(m.Conflicts, Conflict{Weaker: source, Stronger: NoSource})
		o.dropTerms(NoSource)
	}
}

// selection returns what the source has yet to give up. It may use an empty buffer.
func (o offer) selection(buffer kube.Labels) scheduling.Selection {
	var terms scheduling.Terms
	for i := range o {
		switch e := &o[i]; {
		case !e.Live() && e.Fate != Duplicate:
		case e.List == scheduling.NodeRequired:
			terms = append(terms, e.Term)
		case e.List == scheduling.NodeSelector:
			buffer = append(buffer, e.Pair)
		}
	}
	return scheduling.Selection{Selector: kube.Sorted(buffer), Terms: terms}
}

func (e *Entry) constrains(key scheduling.NodeKey) bool {
	return e.Live() &&
		(e.List == scheduling.NodeSelector && key == scheduling.NodeKey{Name: e.Pair.Key} || e.List == scheduling.NodeRequired && e.Term.Mentions(key))
}

func (m *Merge) strongestOn(key scheduling.NodeKey) int {
	for i := len(m.Entries) - 1; i >= 0; i-- {
		if e := &m.Entries[i]; e.constrains(key) {
			return e.Source
		}
	}
	return NoSource
}

// giveUp takes a source's requirements on a key out.
func (m *Merge) giveUp(o offer, key scheduling.NodeKey, conflict Conflict) {
	conflict.Weaker, conflict.Key = o[0].Source, key.Name
	m.Conflicts = append(m.Conflicts, conflict)
	anyNode := false
	for i := range o {
		e := &o[i]
		if !e.constrains(key) {
			continue
		}
		if e.Tie = conflict.Tie; e.List == scheduling.NodeSelector {
			e.Settle(Dropped, conflict.Stronger)
		} else {
			e.Term = e.Term.Without(key)
			e.Settle(Relaxed, conflict.Stronger)
			anyNode = anyNode || e.Term.Empty()
		}
	}
	// A term with nothing left now means any node, but written out it would mean none.
	if anyNode {
		o.dropTerms(conflict.Stronger)
	}
}

func (o offer) dropTerms(by int) {
	for i := range o {
		if e := &o[i]; e.List == scheduling.NodeRequired && e.Live() {
			e.Settle(Dropped, by)
		}
	}
}

// movedToAffinity reports whether the entry is a node selector's pair that
// reaches the pod as a requirement. One on a key that the pod's own selector
// has stays a pair, since it takes that one's place.
func (m *Merge) movedToAffinity(e *Entry) bool {
	if !m.SelectorAsAffinity || e.List != scheduling.NodeSelector || e.Tier == Own {
		return false
	}
	return !slices.ContainsFunc(m.Entries, func(own Entry) bool {
		return own.Tier == Own && own.List == scheduling.NodeSelector && own.Pair.Key == e.Pair.Key
	})
}

func (m *Merge) moveSelectorToAffinity() {
	moved := &scheduling.Term{}
	for i := range m.Entries {
		if e := &m.Entries[i]; e.Live() && m.movedToAffinity(e) {
			moved.Requirements = append(moved.Requirements, scheduling.EqualTo(e.Pair))
		}
	}
	if moved.Empty() {
		return
	}
	product, ok := scheduling.And(m.terms, scheduling.Terms{moved})
	if !ok {
		// An operator that replaces the pod is better than a pod on any node.
		m.SelectorAsAffinity = false
		return
	}
	m.terms = product
}
