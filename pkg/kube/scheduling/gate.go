package scheduling

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube"
)

// Ungated returns a gated pod's items with as much of the wanted ones as an update
// may add: selector keys, tolerations, preferred terms, a first required node affinity,
// and requirements at the end of each term. It adds no constraint that leaves no node.
func (items Items) Ungated(wanted Items) Items {
	added := slices.Clone(items)
	for _, it := range wanted {
		present := items.In(it.List)
		switch {
		case it.List == NodeSelector && present.indexOfKey(it.Pair.Key) < 0,
			it.List == NodeRequired && len(present) == 0,
			it.List == NodePreferred && !slices.ContainsFunc(present, func(other Item) bool { return other.Equal(&it) }),
			// PodTolerationRestriction would remove the covered one, which no update may.
			it.List == Tolerations && !slices.ContainsFunc(present, func(other Item) bool {
				return other.Toleration.Covers(&it.Toleration) || it.Toleration.Covers(&other.Toleration)
			}):
			added = append(added, it)
		}
	}
	common := commonRequirements(SelectionOf(wanted).Terms)
	for i := range items {
		if t := items[i].Term; items[i].List == NodeRequired && !t.Empty() {
			if more := slices.DeleteFunc(slices.Clone(common), func(r Requirement) bool { return t.has(&r) }); len(more) > 0 {
				added[i] = (&Term{Requirements: slices.Concat(t.Requirements, more), unknown: t.unknown}).Item()
			}
		}
	}
	if selection := SelectionOf(added); !selection.Satisfiable() {
		added = slices.DeleteFunc(added, func(it Item) bool { return it.List.ConstrainsNodes() })
		added = slices.Concat(added, items.In(NodeSelector), items.In(NodeRequired))
	}
	added.Sort()
	return added
}

// commonRequirements returns those that every term has.
func commonRequirements(terms Terms) []Requirement {
	if terms == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(terms[0].Requirements), func(r Requirement) bool {
		return slices.ContainsFunc(terms, func(t *Term) bool { return !t.has(&r) })
	})
}

// Within returns the items with required node affinity that also asks for one of some labels.
func (items Items) Within(labels []kube.Label) Items {
	var keys []string
	values := map[string][]string{}
	for _, label := range labels {
		if values[label.Key] == nil {
			keys = append(keys, label.Key)
		}
		values[label.Key] = append(values[label.Key], label.Value)
	}
	var terms Terms
	for _, key := range keys {
		terms = append(terms, &Term{Requirements: []Requirement{NewRequirement(key, corev1.NodeSelectorOpIn, values[key]...)}})
	}
	terms, ok := And(SelectionOf(items).Terms, terms)
	if !ok {
		return items
	}
	within := slices.DeleteFunc(slices.Clone(items), func(it Item) bool { return it.List == NodeRequired })
	within = terms.AppendItems(within)
	within.Sort()
	return within
}
