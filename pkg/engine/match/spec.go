package match

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// Patterns are alternatives in which "*" matches anything. Each is the texts between its stars.
type Patterns [][]string

// NewPatterns returns nil for none.
func NewPatterns(texts []string) (patterns Patterns) {
	for _, text := range texts {
		patterns = append(patterns, strings.Split(text, "*"))
	}
	return patterns
}

func (p Patterns) String() string {
	texts := make([]string, len(p))
	for i, parts := range p {
		texts[i] = strings.Join(parts, "*")
	}
	return strings.Join(texts, " or ")
}

// Match reports whether a text matches one of the patterns.
func (p Patterns) Match(text string) bool {
	return slices.ContainsFunc(p, func(parts []string) bool { return matchParts(parts, text) })
}

// matchParts never has to go back: the earliest place for a part leaves the most for the rest.
func matchParts(parts []string, text string) bool {
	last := len(parts) - 1
	rest, found := strings.CutPrefix(text, parts[0])
	if last == 0 || !found {
		return found && rest == ""
	}
	for _, part := range parts[1:last] {
		if _, rest, found = strings.Cut(rest, part); !found {
			return false
		}
	}
	return strings.HasSuffix(rest, parts[last])
}

// Requested reports whether a container asks for a resource that matches. It
// reads the containers only if their text holds the start of such a name.
func (p Patterns) Requested(spec *kube.Spec) (bool, error) {
	if !slices.ContainsFunc(p, func(parts []string) bool { return spec.MayNeedAny(parts[0]) }) {
		return false, nil
	}
	needs, err := spec.Needs()
	return err == nil && slices.ContainsFunc(needs.Resources, func(a kube.Amount) bool { return p.Match(a.Resource) }), err
}

// Run reports whether a container's image matches.
func (p Patterns) Run(spec *kube.Spec) (bool, error) {
	needs, err := spec.Needs()
	return err == nil && slices.ContainsFunc(needs.Images, p.Match), err
}

// Selected reports whether a node selector or required node affinity names a
// key that matches, or asks for a KEY=VALUE that does.
func (p Patterns) Selected(items scheduling.Items) bool {
	return slices.ContainsFunc(p, func(parts []string) bool {
		key, value, isPair := strings.Cut(parts[0], "=")
		wild := len(parts) > 1
		matches := func(wanted, text string) bool { return text == wanted || wild && strings.HasPrefix(text, wanted) }
		asks := func(name string, values ...string) bool {
			if !isPair {
				return matches(key, name)
			}
			return name == key && slices.ContainsFunc(values, func(v string) bool { return matches(value, v) })
		}
		for i := range items {
			if it := &items[i]; it.List == scheduling.NodeSelector && asks(it.Pair.Key, it.Pair.Value) {
				return true
			} else if it.List == scheduling.NodeRequired && slices.ContainsFunc(it.Term.Requirements, func(r scheduling.Requirement) bool {
				return asks(r.Key.Name) || r.Operator == corev1.NodeSelectorOpIn && asks(r.Key.Name, r.Values...)
			}) {
				return true
			}
		}
		return false
	})
}
