package ruleset

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/text/document"
)

const (
	requiredField  = "requiredDuringSchedulingIgnoredDuringExecution"
	preferredField = "preferredDuringSchedulingIgnoredDuringExecution"

	// maxNodeTerms bounds one side of the cross product that ANDs node affinity.
	maxNodeTerms = 16
)

var (
	nodeFieldOperators = []corev1.NodeSelectorOperator{corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn}
	nodeLabelOperators = []corev1.NodeSelectorOperator{
		corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn, corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist,
		corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt,
	}
)

func (v *validator) affinity(affinity *corev1.Affinity, at *path) {
	if a := affinity.NodeAffinity; a != nil {
		v.nodeAffinity(a, at.field("nodeAffinity"))
	}
	if a := affinity.PodAffinity; a != nil {
		v.podTerms(a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution, at.field("podAffinity"))
	}
	if a := affinity.PodAntiAffinity; a != nil {
		v.podTerms(a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution, at.field("podAntiAffinity"))
	}
}

func (v *validator) nodeAffinity(affinity *corev1.NodeAffinity, at *path) {
	if required := affinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		terms, at := required.NodeSelectorTerms, at.field(requiredField).field("nodeSelectorTerms")
		if len(terms) == 0 {
			v.invalid(at, "needs a term; add one, or remove %s", requiredField)
		} else if len(terms) > maxNodeTerms {
			v.invalid(at, "has %d terms, and the limit is %d; list alternatives as the values of one In", len(terms), maxNodeTerms)
		}
		for i, term := range terms {
			v.nodeTerm(term, at.item(i))
		}
	}
	for i, term := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
		at := at.field(preferredField).item(i)
		v.weight(term.Weight, at.field("weight"))
		// The API server takes any value here, but the scheduler then fails the pod.
		v.nodeTerm(term.Preference, at.field("preference"))
	}
}

func (v *validator) weight(weight int32, at *path) {
	if weight < 1 || weight > 100 {
		v.invalid(at, "must be from 1 to 100; use 100 for the strongest preference")
	}
}

func (v *validator) nodeTerm(term corev1.NodeSelectorTerm, at *path) {
	for i, requirement := range term.MatchExpressions {
		v.nodeLabelRequirement(requirement, at.field("matchExpressions").item(i))
	}
	for i, requirement := range term.MatchFields {
		v.nodeFieldRequirement(requirement, at.field("matchFields").item(i))
	}
}

func (v *validator) nodeLabelRequirement(r corev1.NodeSelectorRequirement, at *path) {
	v.labelKey(r.Key, at.field("key"))
	checkChoice(v, r.Operator, nodeLabelOperators, at.field("operator"))
	if r.Operator != corev1.NodeSelectorOpGt && r.Operator != corev1.NodeSelectorOpLt {
		v.requirementValues(string(r.Operator), r.Values, at.field("values"))
		return
	}
	if len(r.Values) != 1 {
		v.invalid(at.field("values"), "%s takes exactly one value; give one whole number", r.Operator)
		return
	}
	// The scheduler needs both a number and a label value, which rules out a sign.
	if _, err := strconv.ParseInt(r.Values[0], 10, 64); err != nil || !isLabelValue(r.Values[0]) {
		v.invalid(at.field("values").item(0), "%s cannot compare with %s; give a whole number without a sign", r.Operator, document.Quote(r.Values[0]))
	}
}

func (v *validator) nodeFieldRequirement(r corev1.NodeSelectorRequirement, at *path) {
	checkChoice(v, r.Key, []string{metav1.ObjectNameField}, at.field("key"))
	checkChoice(v, r.Operator, nodeFieldOperators, at.field("operator"))
	if len(r.Values) != 1 {
		v.invalid(at.field("values"), "takes exactly one node name; for several, match the label %s", corev1.LabelHostname)
	} else if !isDNSSubdomain(r.Values[0]) {
		v.invalid(at.field("values").item(0), `%s is not a node name; use lower-case letters, digits, "-" and "."`, document.Quote(r.Values[0]))
	}
}

func (v *validator) podTerms(required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm, at *path) {
	for i := range required {
		v.podTerm(&required[i], at.field(requiredField).item(i))
	}
	for i := range preferred {
		at := at.field(preferredField).item(i)
		v.weight(preferred[i].Weight, at.field("weight"))
		v.podTerm(&preferred[i].PodAffinityTerm, at.field("podAffinityTerm"))
	}
}

func (v *validator) podTerm(term *corev1.PodAffinityTerm, at *path) {
	v.labelKey(term.TopologyKey, at.field("topologyKey"))
	v.selector(term.LabelSelector, at.field("labelSelector"))
	v.selector(term.NamespaceSelector, at.field("namespaceSelector"))
	for i, namespace := range term.Namespaces {
		v.dnsLabel(namespace, at.field("namespaces").item(i))
	}
	matched := v.matchLabelKeys(term.MatchLabelKeys, term.LabelSelector, at.field("matchLabelKeys"))
	v.labelKeys(term.MismatchLabelKeys, at.field("mismatchLabelKeys"))
	for i, key := range term.MismatchLabelKeys {
		if matched[key] {
			v.invalid(at.field("mismatchLabelKeys").item(i), "%s is also in matchLabelKeys; keep one", document.Quote(key))
		}
	}
}

// matchLabelKeys checks the keys against their selector, and returns them as a
// set. Unlike in a pod the selector may be nil: the peers take its place.
func (v *validator) matchLabelKeys(keys []string, selector *metav1.LabelSelector, at *path) map[string]bool {
	set := v.labelKeys(keys, at)
	if selector == nil || len(keys) == 0 {
		return set
	}
	inExpressions := map[string]bool{}
	for _, requirement := range selector.MatchExpressions {
		inExpressions[requirement.Key] = true
	}
	for i, key := range keys {
		if _, inLabels := selector.MatchLabels[key]; inLabels || inExpressions[key] {
			v.invalid(at.item(i), "%s is also in labelSelector; keep one", document.Quote(key))
		}
	}
	return set
}
