package ruleset

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/text/document"
)

const (
	dnsLabelSyntax   = `use at most 63 lower-case letters, digits and "-", with a letter or digit at each end`
	labelValueSyntax = `use at most 63 letters, digits, "-", "_" and ".", with a letter or digit at each end`
	labelKeySyntax   = `after an optional lower-case "domain/", ` + labelValueSyntax

	maxLabelLength  = 63
	maxDomainLength = 253
)

var selectorOperators = []metav1.LabelSelectorOperator{
	metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn, metav1.LabelSelectorOpExists, metav1.LabelSelectorOpDoesNotExist,
}

func (v *validator) dnsLabel(name string, at *path) {
	if name == "" {
		v.invalid(at, "is required; %s", dnsLabelSyntax)
	} else if !isDNSLabel(name) {
		v.invalid(at, "%s is not a DNS label; %s", document.Quote(name), fixForList(name, dnsLabelSyntax))
	}
}

// word checks the name of an application, a role or an instance.
func (v *validator) word(word string, at *path) {
	if word == "" {
		v.invalid(at, "is required; give a name")
	} else if !isLabelValue(word) {
		v.invalid(at, "%s is not a label value; %s", document.Quote(word), fixForList(word, labelValueSyntax))
	}
}

// fixForList spots a list written as "a,b", the way that annotations take it.
func fixForList(word, otherwise string) string {
	if strings.Contains(word, ",") {
		return "write a list as [a, b]"
	}
	return otherwise
}

func (v *validator) labelKey(key string, at *path) {
	if key == "" {
		v.invalid(at, "is required; give a label key")
	} else if !isLabelKey(key) {
		v.invalid(at, "%s is not a label key; %s", document.Quote(key), labelKeySyntax)
	}
}

func (v *validator) optionalLabelKey(key string, at *path) {
	if key != "" {
		v.labelKey(key, at)
	}
}

// labelKeys checks a list of distinct keys, and returns them as a set.
func (v *validator) labelKeys(keys []string, at *path) map[string]bool {
	if len(keys) == 0 {
		return nil
	}
	seen := make(map[string]bool, len(keys))
	for i, key := range keys {
		v.labelKey(key, at.item(i))
		if seen[key] {
			v.invalid(at.item(i), "%s is listed twice; keep one", document.Quote(key))
		}
		seen[key] = true
	}
	return seen
}

func (v *validator) labelValue(value string, at *path) {
	if !isLabelValue(value) {
		v.invalid(at, "%s is not a label value; %s", document.Quote(value), labelValueSyntax)
	}
}

func (v *validator) labelSet(labels map[string]string, at *path) {
	if len(labels) == 0 {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		v.labelKey(key, at.key(key))
		v.labelValue(labels[key], at.key(key))
	}
}

func (v *validator) selector(selector *metav1.LabelSelector, at *path) {
	if selector == nil {
		return
	}
	v.labelSet(selector.MatchLabels, at.field("matchLabels"))
	for i, requirement := range selector.MatchExpressions {
		at := at.field("matchExpressions").item(i)
		v.labelKey(requirement.Key, at.field("key"))
		checkChoice(v, requirement.Operator, selectorOperators, at.field("operator"))
		v.requirementValues(string(requirement.Operator), requirement.Values, at.field("values"))
	}
}

// requirementValues checks what label and node selectors have in common.
func (v *validator) requirementValues(operator string, values []string, at *path) {
	switch metav1.LabelSelectorOperator(operator) {
	case metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn:
		if len(values) == 0 {
			v.invalid(at, "%s needs a value; add one, or use Exists or DoesNotExist", operator)
		}
	case metav1.LabelSelectorOpExists, metav1.LabelSelectorOpDoesNotExist:
		if len(values) > 0 {
			v.invalid(at, "%s takes no values; remove them, or use In or NotIn", operator)
		}
	}
	for i, value := range values {
		v.labelValue(value, at.item(i))
	}
}

func isEmptySelector(selector *metav1.LabelSelector) bool {
	return selector == nil || len(selector.MatchLabels)+len(selector.MatchExpressions) == 0
}

// The checks below accept exactly what the API machinery's do, as a fuzz test
// shows. Its regular expressions would take longer than the rest of validation.

func isDNSLabel(s string) bool {
	return len(s) <= maxLabelLength && isName(s, false, "-")
}

func isDNSSubdomain(s string) bool {
	for part := range strings.SplitSeq(s, ".") {
		if !isName(part, false, "-") {
			return false
		}
	}
	return len(s) <= maxDomainLength
}

func isLabelValue(s string) bool {
	return s == "" || len(s) <= maxLabelLength && isName(s, true, "-_.")
}

func isLabelKey(s string) bool {
	if domain, name, found := strings.Cut(s, "/"); found {
		return isDNSSubdomain(domain) && name != "" && isLabelValue(name)
	}
	return s != "" && isLabelValue(s)
}

// isName reports whether s is letters and digits, with punctuation only inside.
func isName(s string, upperCase bool, punctuation string) bool {
	for i := range len(s) {
		c := s[i]
		if 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || upperCase && 'A' <= c && c <= 'Z' {
			continue
		}
		if i == 0 || i == len(s)-1 || strings.IndexByte(punctuation, c) < 0 {
			return false
		}
	}
	return s != ""
}
