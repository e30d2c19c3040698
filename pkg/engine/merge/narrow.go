package merge

import (
	"iter"
	"slices"

	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// The two exported methods here come before ResolveNodes. With them, each source
// that is weaker than the one at a position makes room for its constraints on other pods.

// GiveUpWhere has a source that constrains a key give that up, if its node constraints are too narrow.
func (m *Merge) GiveUpWhere(key scheduling.NodeKey, stronger int, tooNarrow func(scheduling.Items) bool) {
	for o := range m.offersBelow(stronger) {
		if slices.ContainsFunc(o, func(e Entry) bool { return e.constrains(key) }) && tooNarrow(o.nodeConstraints()) {
			m.giveUp(o, key, Conflict{Stronger: stronger})
		}
	}
}

// GiveUpForLabel has a source whose nodes all lack a label give up one key if that will do, and else all.
func (m *Merge) GiveUpForLabel(label string, stronger int, allLack func(scheduling.Items) bool) {
	for o := range m.offersBelow(stronger) {
		wanted := o.selection(nil)
		if wanted.None() || !allLack(o.nodeConstraints()) {
			continue
		}
		keys := wanted.AppendKeys(nil)
		suffices := func(key scheduling.NodeKey) bool {
			trial := slices.Clone(o)
			new(Merge).giveUp(trial, key, Conflict{})
			return !allLack(trial.nodeConstraints())
		}
		if i := slices.IndexFunc(keys, suffices); i >= 0 {
			keys = keys[i : i+1]
		}
		for _, key := range keys {
			m.giveUp(o, key, Conflict{Stronger: stronger, Lacked: label})
		}
	}
}

func (m *Merge) offersBelow(stronger int) iter.Seq[offer] {
	return func(yield func(offer) bool) {
		for start, end := 0, 0; start < len(m.Entries) && m.Entries[start].Source < stronger; start = end {
			for end < len(m.Entries) && m.Entries[end].Source == m.Entries[start].Source {
				end++
			}
			if !yield(m.Entries[start:end]) {
				return
			}
		}
	}
}

func (o offer) nodeConstraints() (items scheduling.Items) {
	for i := range o {
		if e := &o[i]; e.Live() && e.List.ConstrainsNodes() {
			items = append(items, e.Item)
		}
	}
	items.Sort()
	return items
}
