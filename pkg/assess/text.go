package assess

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// FieldText returns an element of a scheduling field, given as JSON, as a line of text.
func FieldText(list scheduling.List, element []byte) string {
	switch list {
	case scheduling.NodeSelector:
		return decodedText(element, func(pair *map[string]string) string { return joinTexts(kube.LabelsOf(*pair), pairText, ",") })
	case scheduling.Tolerations:
		return decodedText(element, tolerationText)
	case scheduling.NodeRequired:
		return decodedText(element, nodeTermText)
	case scheduling.NodePreferred:
		return decodedText(element, preferredNodesText)
	case scheduling.PodRequired, scheduling.AntiRequired:
		return decodedText(element, podTermText)
	case scheduling.PodPreferred, scheduling.AntiPreferred:
		return decodedText(element, preferredPodsText)
	default:
		return decodedText(element, spreadText)
	}
}

func itemText(it *scheduling.Item) string {
	if it.List == scheduling.NodeSelector {
		return pairText(&it.Pair)
	}
	return FieldText(it.List, it.JSON)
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
	if ptr.Deref(c.NodeAffinityPolicy, "") == corev1.NodeInclusionPolicyIgnore {
		text += ", ignoring node affinity"
	}
	if ptr.Deref(c.NodeTaintsPolicy, "") == corev1.NodeInclusionPolicyHonor {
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

// inWords returns "a", "a and b" or "a, b and c".
func inWords(items []string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
}

// otherNames is the tail of the peers' selector outside the catalogue: the naming labels that the pod lacks, and a Job's.
var otherNames = regexp.MustCompile(`(,![^, ]+)*,!` + regexp.QuoteMeta(batchv1.JobNameLabel) + `(,![^, ]+)*`)

// Abridged returns a FieldText without the part of a selector that is alike for most pods.
func Abridged(text string) string {
	if !strings.Contains(text, ",!") {
		return text
	}
	return otherNames.ReplaceAllLiteralString(text, ",...")
}
