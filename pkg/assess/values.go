package assess

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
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

// diffOf goes by text, so it passes over a default that is spelt out, or a
// value that is there twice.
func diffOf(from, to scheduling.Items) Diff {
	change := scheduling.Diff(from, to)
	changed := change.Items()
	// Text is costly, and only items with the same keys can have the same.
	near := func(items scheduling.Items) (values []Value) {
		for i := range items {
			it := &items[i]
			if slices.ContainsFunc(changed, func(c *scheduling.Item) bool { return c.List == it.List && c.Key() == it.Key() }) {
				values = append(values, valueOf(it))
			}
		}
		return values
	}
	without := func(values, others []Value) []Value {
		return slices.DeleteFunc(append([]Value{}, values...), func(v Value) bool { return slices.Contains(others, v) })
	}
	before, after := near(from), near(to)
	return Diff{Removed: without(before, after), Added: without(after, before)}
}

func (d Diff) isEmpty() bool { return len(d.Removed)+len(d.Added) == 0 }

func (d Diff) equal(other Diff) bool {
	return slices.Equal(d.Removed, other.Removed) && slices.Equal(d.Added, other.Added)
}

func valueOf(it *scheduling.Item) Value {
	field := it.List.String()
	if it.List == scheduling.NodeSelector {
		return Value{field, pairText(&it.Pair)}
	}
	return Value{field, EntryText(&engine.Entry{Field: it.List, Value: it.JSON})}
}

func orZero[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

// EntryText returns an entry's value as a line of text.
func EntryText(entry *engine.Entry) string {
	switch entry.Field.String() {
	case scheduling.NodeSelector.String():
		return decodedText(entry.Value, func(pair *map[string]string) string { return joinTexts(kube.LabelsOf(*pair), pairText, ",") })
	case scheduling.Tolerations.String():
		return decodedText(entry.Value, tolerationText)
	case scheduling.NodeRequired.String():
		return decodedText(entry.Value, nodeTermText)
	case scheduling.NodePreferred.String():
		return decodedText(entry.Value, preferredNodesText)
	case scheduling.PodRequired.String(), scheduling.AntiRequired.String():
		return decodedText(entry.Value, podTermText)
	case scheduling.PodPreferred.String(), scheduling.AntiPreferred.String():
		return decodedText(entry.Value, preferredPodsText)
	default:
		return decodedText(entry.Value, spreadText)
	}
}

func decodedText[T any](data []byte, text func(*T) string) string {
	item, err := rawjson.Decode[T](data)
	if err != nil {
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

func pairText(pair *kube.Label) string { return pair.Key + "=" + pair.Value }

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
	compiled, err := kube.SelectorOf(selector)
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

func selectorText(selector kube.Selector) string {
	return joinTexts(selector, (*kube.Requirement).String, ",")
}
