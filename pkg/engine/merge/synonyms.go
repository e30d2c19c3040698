package merge

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// Synonyms maps a node label, such as a storage driver's zone key, to the standard one whose value it repeats.
type Synonyms map[string]string

func (s Synonyms) standard(key scheduling.NodeKey) scheduling.NodeKey {
	key.Name = cmp.Or(s[key.Name], key.Name)
	return key
}

// conflictingKeys is scheduling.ConflictingKeys, whichever synonym each side uses. The keys are weak's.
func (s Synonyms) conflictingKeys(strong, weak *scheduling.Selection) []scheduling.NodeKey {
	if strong.None() || !s.usedBy(strong) && !s.usedBy(weak) {
		return scheduling.ConflictingKeys(strong, weak)
	}
	conflicting := scheduling.ConflictingKeys(new(s.spelledOut(strong)), new(s.spelledOut(weak)))
	return slices.DeleteFunc(weak.AppendKeys(nil), func(key scheduling.NodeKey) bool {
		return !slices.Contains(conflicting, key) && !slices.Contains(conflicting, s.standard(key))
	})
}

func (s Synonyms) usedBy(selection *scheduling.Selection) bool {
	return len(s) > 0 && slices.ContainsFunc(selection.AppendKeys(make([]scheduling.NodeKey, 0, 8)), func(key scheduling.NodeKey) bool { return s[key.Name] != "" })
}

// spelledOut adds what a selection implies for the standard keys. That a node has a synonym, or lacks it, implies nothing.
func (s Synonyms) spelledOut(selection *scheduling.Selection) scheduling.Selection {
	var terms scheduling.Terms
	for _, term := range selection.Terms {
		requirements := slices.Clone(term.Requirements)
		for _, r := range term.Requirements {
			if standard := s[r.Key.Name]; standard != "" && len(r.Values) > 0 {
				requirements = append(requirements, scheduling.NewRequirement(standard, r.Operator, r.Values...))
			}
		}
		terms = append(terms, &scheduling.Term{Requirements: requirements})
	}
	var pinned []scheduling.Requirement
	for _, pair := range selection.Selector {
		if standard := s[pair.Key]; standard != "" {
			pinned = append(pinned, scheduling.NewRequirement(standard, corev1.NodeSelectorOpIn, pair.Value))
		}
	}
	return scheduling.Selection{Selector: selection.Selector, Terms: terms.With(pinned)}
}

// conflictOn names the strongest source with a say on a key, or on a synonym of it.
func (m *Merge) conflictOn(key scheduling.NodeKey) Conflict {
	conflict, standard := Conflict{Stronger: m.strongestOn(key)}, m.Synonyms.standard(key)
	consider := func(other string) {
		source := m.strongestOn(scheduling.NodeKey{Name: other})
		if source > conflict.Stronger || source == conflict.Stronger && other < conflict.Synonym {
			conflict = Conflict{Stronger: source, Synonym: other}
		}
	}
	for synonym, of := range m.Synonyms {
		if of == standard.Name {
			consider(synonym)
			consider(of)
		}
	}
	return conflict
}
