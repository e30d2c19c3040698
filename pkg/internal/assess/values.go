package assess

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/internal/match"
	"github.com/berth-k8s/berth/pkg/internal/merge"
)

// Value is one element of a scheduling field, as a line of text. Two elements
// with the same text mean the same.
type Value struct {
	// Field is as in engine.Entry.
	Field string `json:"field"`
	Text  string `json:"value"`
}

func (v Value) String() string { return v.Field + ": " + v.Text }

// Diff is the way from one placement to another.
type Diff struct {
	Removed []Value `json:"removed"`
	Added   []Value `json:"added"`
}

func diffOf(from, to []Value) Diff {
	without := func(values, others []Value) []Value {
		return slices.DeleteFunc(append([]Value{}, values...), func(v Value) bool { return slices.Contains(others, v) })
	}
	return Diff{Removed: without(from, to), Added: without(to, from)}
}

func (d Diff) isEmpty() bool { return len(d.Removed)+len(d.Added) == 0 }

func (d Diff) equal(other Diff) bool {
	return slices.Equal(d.Removed, other.Removed) && slices.Equal(d.Added, other.Added)
}

func valuesOf(s *engine.Scheduling) []Value {
	values := appendValues(nil, merge.NodeSelector, engine.LabelsOf(s.NodeSelector), pairText)
	values = appendValues(values, merge.Tolerations, s.Tolerations, tolerationText)
	nodes, near, apart := affinitiesOf(s)
	if required := nodes.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		values = appendValues(values, merge.NodeRequired, required.NodeSelectorTerms, nodeTermText)
	}
	values = appendValues(values, merge.NodePreferred, nodes.PreferredDuringSchedulingIgnoredDuringExecution, preferredNodesText)
	values = appendValues(values, merge.PodRequired, near.RequiredDuringSchedulingIgnoredDuringExecution, podTermText)
	values = appendValues(values, merge.PodPreferred, near.PreferredDuringSchedulingIgnoredDuringExecution, preferredPodsText)
	values = appendValues(values, merge.AntiRequired, apart.RequiredDuringSchedulingIgnoredDuringExecution, podTermText)
	values = appendValues(values, merge.AntiPreferred, apart.PreferredDuringSchedulingIgnoredDuringExecution, preferredPodsText)
	return appendValues(values, merge.Spread, s.TopologySpreadConstraints, spreadText)
}

func appendValues[T any](values []Value, list merge.List, items []T, text func(*T) string) []Value {
	for i := range items {
		values = append(values, Value{list.String(), text(&items[i])})
	}
	return values
}

func affinitiesOf(s *engine.Scheduling) (corev1.NodeAffinity, corev1.PodAffinity, corev1.PodAntiAffinity) {
	affinity := orZero(s.Affinity)
	return orZero(affinity.NodeAffinity), orZero(affinity.PodAffinity), orZero(affinity.PodAntiAffinity)
}

func orZero[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

// EntryText returns an entry's value as valuesOf would write it.
func EntryText(entry *engine.Entry) string {
	switch entry.Field {
	case merge.NodeSelector.String():
		return decodedText(entry.Value, func(pair *map[string]string) string { return joinTexts(engine.LabelsOf(*pair), pairText, ",") })
	case merge.Tolerations.String():
		return decodedText(entry.Value, tolerationText)
	case merge.NodeRequired.String():
		return decodedText(entry.Value, nodeTermText)
	case merge.NodePreferred.String():
		return decodedText(entry.Value, preferredNodesText)
	case merge.PodRequired.String(), merge.AntiRequired.String():
		return decodedText(entry.Value, podTermText)
	case merge.PodPreferred.String(), merge.AntiPreferred.String():
		return decodedText(entry.Value, preferredPodsText)
	default:
		return decodedText(entry.Value, spreadText)
	}
}

func decodedText[T any](data []byte, text func(*T) string) string {
	var item T
	if json.Unmarshal(data, &item) != nil {
		return string(data)
	}
	return text(&item)
}

func joinTexts[T any](items []T, text func(*T) string, separator string) string {
	texts := make([]string, len(items))
	for i := range items {
		texts[i] = text(&items[i])
	}
	return strings.Join(texts, separator)
}

func pairText(pair *match.Label) string { return pair.Key + "=" + pair.Value }

// tolerationText follows "kubectl describe".
func tolerationText(t *corev1.Toleration) string {
	text := t.Key
	if t.Value != "" {
		text += "=" + t.Value
	}
	if t.Effect != "" {
		text += ":" + string(t.Effect)
	}
	if t.Operator != "" && t.Operator != corev1.TolerationOpEqual {
		text = strings.TrimSpace(text + " op=" + string(t.Operator))
	}
	if t.TolerationSeconds != nil {
		text += fmt.Sprintf(" for %ds", *t.TolerationSeconds)
	}
	return text
}

func nodeTermText(term *corev1.NodeSelectorTerm) string {
	requirements := slices.Concat(term.MatchExpressions, term.MatchFields)
	if len(requirements) == 0 {
		return "no node (an empty term)"
	}
	return joinTexts(requirements, func(r *corev1.NodeSelectorRequirement) string {
		text := r.Key + " " + string(r.Operator)
		if len(r.Values) > 0 {
			text += " [" + strings.Join(r.Values, ", ") + "]"
		}
		return text
	}, " and ")
}

func nodeTermsText(terms []corev1.NodeSelectorTerm) string {
	return joinTexts(terms, nodeTermText, ", or ")
}

func preferredNodesText(term *corev1.PreferredSchedulingTerm) string {
	return fmt.Sprintf("%s, weight %d", nodeTermText(&term.Preference), term.Weight)
}

func podTermText(term *corev1.PodAffinityTerm) string {
	text := term.TopologyKey + ", pods " + SelectorText(term.LabelSelector) +
		listText(" with the same ", term.MatchLabelKeys) + listText(" with another ", term.MismatchLabelKeys) + listText(" in ", term.Namespaces)
	if term.NamespaceSelector != nil {
		text += " in namespaces " + SelectorText(term.NamespaceSelector)
	}
	return text
}

func preferredPodsText(term *corev1.WeightedPodAffinityTerm) string {
	return fmt.Sprintf("%s, weight %d", podTermText(&term.PodAffinityTerm), term.Weight)
}

func spreadText(c *corev1.TopologySpreadConstraint) string {
	text := fmt.Sprintf("%s, %s, maxSkew %d", c.TopologyKey, c.WhenUnsatisfiable, c.MaxSkew)
	if c.MinDomains != nil {
		text += fmt.Sprintf(", minDomains %d", *c.MinDomains)
	}
	if orZero(c.NodeAffinityPolicy) == corev1.NodeInclusionPolicyIgnore {
		text += ", ignoring node affinity"
	}
	if orZero(c.NodeTaintsPolicy) == corev1.NodeInclusionPolicyHonor {
		text += ", honouring taints"
	}
	return text + ", pods " + SelectorText(c.LabelSelector) + listText(" with the same ", c.MatchLabelKeys)
}

func listText(prefix string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	return prefix + strings.Join(items, ",")
}

// SelectorText writes a label selector as kubectl's --selector takes it.
func SelectorText(selector *metav1.LabelSelector) string {
	compiled, err := match.SelectorOf(selector)
	switch {
	case selector == nil:
		return "(none)"
	case err != nil:
		return "(" + err.Error() + ")"
	case len(compiled) == 0:
		return "(all)"
	default:
		return selectorText(compiled)
	}
}

func selectorText(selector match.Selector) string {
	return joinTexts(selector, (*match.Requirement).String, ",")
}
