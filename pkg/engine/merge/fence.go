package merge

import (
	"slices"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// Fencing is what came of a fence.
type Fencing struct {
	// Shut is set to a key on which the pod's own fields allow only closed nodes.
	Shut string
	// TooLarge is set if the pod has too many terms to take the fence.
	TooLarge bool
	// Unfenced is the required node affinity that the pod would otherwise have.
	Unfenced scheduling.Terms
}

// AddFence adds the last source. It puts forward what the others leave to be said.
func (m *Merge) AddFence(fence *scheduling.Fence) {
	m.AddSource(Source{Tier: Fence})
	m.fence = fence
}

// fenceMatters is false if no source and no tie can be at odds with the fence.
func (m *Merge) fenceMatters(ties []Tie) bool {
	if m.fence == nil {
		return false
	}
	for i := range m.Entries {
		if e := &m.Entries[i]; e.Live() && m.fence.Touches(&e.Item) {
			return true
		}
	}
	closed := func(node *kube.Node) bool { return !m.fence.Terms().Match(node) }
	return slices.ContainsFunc(ties, func(tie Tie) bool { return slices.ContainsFunc(tie.Nodes, closed) })
}

// stayOutside takes out a source's requirements on the keys that would leave
// the pod only closed nodes. The pod's own are never taken out for the fence alone.
func (m *Merge) stayOutside(o offer, held scheduling.Selection, ties []Tie) {
	wanted, fence := o.selection(nil), scheduling.Selection{Terms: m.fence.Terms()}
	if o[0].Tier == Own {
		if keys := scheduling.ConflictingKeys(&fence, &wanted); keys != nil {
			m.Fencing.Shut = keys[0].Name
			return
		}
	}
	var ok bool
	if held.Terms, ok = scheduling.And(held.Terms, fence.Terms); !ok {
		return
	}
	for _, key := range scheduling.ConflictingKeys(&held, &wanted) {
		stronger := len(m.sources) - 1
		if !m.fence.Bars(key) {
			stronger = m.strongestOn(key)
		}
		m.giveUp(o, key, Conflict{Stronger: stronger})
	}
	if o[0].Tier < Own {
		m.giveWay(o, held, ties)
	}
}

// raiseFence narrows the resolved terms.
func (m *Merge) raiseFence() {
	terms, ok := m.fence.Narrow(scheduling.Selection{Selector: m.held, Terms: m.terms})
	if m.Fencing.Unfenced, m.Fencing.TooLarge = m.terms, !ok; ok {
		m.terms = terms
	}
}

// Fenced reports whether the fence had anything to add.
func (m *Merge) Fenced() bool { return m.fence != nil && !slices.Equal(m.terms, m.Fencing.Unfenced) }

// FenceEntries returns the fence as it stands beside the node selector. It is
// not among Entries, since it has no fate but to be kept.
func (m *Merge) FenceEntries() (entries []Entry) {
	if m.fence == nil {
		return nil
	}
	fate := Kept
	terms, _ := m.fence.Narrow(scheduling.Selection{Selector: m.held})
	if !m.Fenced() {
		terms, fate = m.fence.Terms(), Duplicate
	}
	for _, t := range terms {
		entries = append(entries, Entry{Item: t.Item(), Tier: Fence, Fate: fate, Source: len(m.sources) - 1, By: NoSource})
	}
	return entries
}
