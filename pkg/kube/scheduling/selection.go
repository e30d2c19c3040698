package scheduling

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube"
)

// Selection is a node selector together with required node affinity.
type Selection struct {
	Selector kube.Labels
	Terms    Terms
}

// SelectionOf picks the selection out of a pod's items.
func SelectionOf(items Items) (s Selection) {
	for i := range items {
		if it := &items[i]; it.List == NodeSelector {
			s.Selector = append(s.Selector, it.Pair)
		} else if it.List == NodeRequired {
			s.Terms = append(s.Terms, it.Term)
		}
	}
	s.Selector = kube.Sorted(s.Selector)
	return s
}

// anyNode stands in for nil terms where a loop needs one term to try.
var anyNode = Terms{{}}

// None reports whether the selection says nothing.
func (s *Selection) None() bool { return len(s.Selector) == 0 && s.Terms == nil }

// Matches reports whether a node meets the selection.
func (s *Selection) Matches(node *kube.Node) bool {
	return !slices.ContainsFunc(s.Selector, func(pair kube.Label) bool { return !node.Labels.Contains(pair) }) && s.Terms.Match(node)
}

// AppendKeys appends the keys that the selection mentions to an empty slice, in order.
func (s *Selection) AppendKeys(keys []NodeKey) []NodeKey {
	for _, pair := range s.Selector {
		keys = append(keys, NodeKey{Name: pair.Key})
	}
	for _, t := range s.Terms {
		for i := range t.Requirements {
			keys = append(keys, t.Requirements[i].Key)
		}
	}
	slices.SortFunc(keys, NodeKey.Compare)
	return slices.Compact(keys)
}

// On returns what each way to meet the selection requires of some labels, if it requires anything.
func (s *Selection) On(keys []NodeKey) (terms []corev1.NodeSelectorTerm) {
	for _, option := range s.options() {
		var term corev1.NodeSelectorTerm
		for _, key := range keys {
			if value, pinned := s.pin(key); pinned {
				term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: key.Name, Operator: corev1.NodeSelectorOpIn, Values: []string{value}})
			}
		}
		for _, r := range option.Requirements {
			if slices.Contains(keys, r.Key) {
				term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: r.Key.Name, Operator: r.Operator, Values: r.Values})
			}
		}
		if term.MatchExpressions != nil {
			terms = append(terms, term)
		}
	}
	return terms
}

// pin returns the value that the selector gives a key.
func (s *Selection) pin(key NodeKey) (string, bool) {
	if key.Field {
		return "", false
	}
	return s.Selector.Lookup(key.Name)
}

func (s *Selection) mentions(key NodeKey) bool {
	_, pinned := s.pin(key)
	return pinned || slices.ContainsFunc(s.Terms, func(t *Term) bool { return t.Mentions(key) })
}

// Satisfiable reports whether some set of labels meets the selection.
func (s *Selection) Satisfiable() bool {
	return s.Terms == nil || slices.ContainsFunc(s.Terms, s.allows)
}

// allows reports whether some node could match a term along with the selector.
func (s *Selection) allows(t *Term) bool {
	for i := range t.Requirements {
		r := &t.Requirements[i]
		if value, pinned := s.pin(r.Key); pinned && !r.Accepts(value, true) {
			return false
		}
	}
	_, contradicts := t.Contradiction()
	return !contradicts && !t.Empty()
}

// options returns the terms that the selector allows.
func (s *Selection) options() Terms {
	if s.Terms == nil {
		return anyNode
	}
	return slices.DeleteFunc(slices.Clone(s.Terms), func(t *Term) bool { return !s.allows(t) })
}

// option is one way to meet a selection.
type option struct {
	*Selection
	term *Term
}

// agree reports whether one node could give a key a value that suits both.
func agree(key NodeKey, a, b option) bool {
	value, pinned := a.pin(key)
	if other, found := b.pin(key); found {
		if pinned && other != value {
			return false
		}
		value, pinned = other, true
	}
	if pinned {
		return a.term.Accepts(key, value) && b.term.Accepts(key, value)
	}
	return Satisfiable(key, a.term, b.term)
}

// sharedKeys looks the keys of the smaller selection up in the larger, which a
// tenant may have written.
func sharedKeys(a, b *Selection) []NodeKey {
	if len(a.Selector)+sizeOf(a.Terms) > len(b.Selector)+sizeOf(b.Terms) {
		a, b = b, a
	}
	var shared []NodeKey
	for _, key := range a.AppendKeys(make([]NodeKey, 0, 8)) {
		if b.mentions(key) {
			shared = append(shared, key)
		}
	}
	return shared
}

// ConflictingKeys returns the fewest keys on which weak must give up for some
// node to meet both selections. It returns nil if none need to, and also if
// either side fails on its own, since then the other is not the cause.
func ConflictingKeys(strong, weak *Selection) []NodeKey {
	keys := sharedKeys(strong, weak)
	if keys == nil {
		return nil
	}
	var fewest []NodeKey
	weakOptions := weak.options()
	for _, s := range strong.options() {
		for _, w := range weakOptions {
			var conflicting []NodeKey
			for _, key := range keys {
				if !agree(key, option{strong, s}, option{weak, w}) {
					conflicting = append(conflicting, key)
				}
			}
			if conflicting == nil {
				return nil
			}
			// A draw goes by name, so that the order of terms does not matter.
			if fewest == nil || cmp.Or(len(conflicting)-len(fewest), slices.CompareFunc(conflicting, fewest, NodeKey.Compare)) < 0 {
				fewest = conflicting
			}
		}
	}
	return fewest
}
