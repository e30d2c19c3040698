package merge

import (
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// The exported methods here come before ResolveNodes. With them, each source that
// is weaker than the one at a position makes room for what that one needs.

// GiveUpWhere has a source give up the keys that name a topology key's domains, where its node
// constraints are too narrow. tooNarrowFor returns that topology key, or "".
func (m *Merge) GiveUpWhere(stronger int, namesDomains func(key string) bool, tooNarrowFor func(key string, offered scheduling.Items) string) {
	for o := range m.offersBelow(stronger) {
		wanted := o.selection(m.wanted[:0])
		for _, key := range wanted.AppendKeys(make([]scheduling.NodeKey, 0, 8)) {
			if !namesDomains(key.Name) {
				continue
			}
			if topologyKey := tooNarrowFor(key.Name, o.nodeConstraints()); topologyKey != "" {
				m.giveUp(o, key, Conflict{Stronger: stronger, StrongerKey: topologyKey})
			}
		}
	}
}

// GiveUpAll has every source give up some keys for a tie. It returns the strongest that had one, and what that asked of them.
func (m *Merge) GiveUpAll(stronger int, tie *Tie, isKey func(key string) bool) (source int, asked []corev1.NodeSelectorTerm) {
	for o := range m.offersBelow(stronger) {
		wanted := o.selection(nil)
		keys := slices.DeleteFunc(wanted.AppendKeys(nil), func(key scheduling.NodeKey) bool { return !isKey(key.Name) })
		if len(keys) > 0 {
			source, asked = o[0].Source, wanted.On(keys)
		}
		for _, key := range keys {
			m.giveUp(o, key, Conflict{Stronger: NoSource, Tie: tie})
		}
	}
	return source, asked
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
