package scheduling

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// Counting is what else an item that counts pods says: a spread constraint, or
// a pod affinity term.
type Counting struct {
	// NoPod is set for a spread constraint whose selector is absent or empty.
	NoPod bool
	// LabelKeys is set if it has matchLabelKeys or mismatchLabelKeys.
	LabelKeys bool
	// A spread's domains are the nodes that the pod selects, unless it
	// IgnoresAffinity, and that it tolerates, if it HonoursTaints.
	IgnoresAffinity, HonoursTaints bool
	MinDomains                     int32
}

// FullWeight is that of a preferred term that stands for a required one.
const FullWeight = 100

// readCounting reads a spread constraint, a pod affinity term, or what wraps one.
func (it *Item) readCounting(r *rawjson.Reader, wrapped bool) {
	selects := false
	for name := range r.Members() {
		switch string(name) {
		case "podAffinityTerm":
			if !wrapped {
				it.readCounting(r, true)
			}
		case "topologyKey":
			it.TopologyKey = r.Text()
		case "whenUnsatisfiable":
			it.Hard = r.Text() == string(corev1.DoNotSchedule)
		case "labelSelector":
			selects = selects || saysAnything(r)
		case "matchLabelKeys", "mismatchLabelKeys":
			for range r.Elements() {
				it.Counting.LabelKeys = true
			}
		case "namespaces", "namespaceSelector":
			it.NamesNamespaces = true
		case "nodeAffinityPolicy":
			it.Counting.IgnoresAffinity = r.Text() == string(corev1.NodeInclusionPolicyIgnore)
		case "nodeTaintsPolicy":
			it.Counting.HonoursTaints = r.Text() == string(corev1.NodeInclusionPolicyHonor)
		case "minDomains":
			it.Counting.MinDomains, _ = rawjson.Decode[int32](r.Any())
		}
	}
	it.Counting.NoPod = it.List == Spread && !selects && !it.Counting.LabelKeys
}

// saysAnything reads a label selector, and reports whether it has a requirement.
func saysAnything(r *rawjson.Reader) (says bool) {
	for range r.Members() {
		says = len(r.Any()) > len("null") || says
	}
	return says
}

// PodTerm decodes an item of pod affinity or anti-affinity. Of a spread
// constraint it gives the members that the two share.
func (it *Item) PodTerm() corev1.PodAffinityTerm {
	// What does not decode selects no pod, and the API server refuses it.
	if it.List.Weighted() {
		weighted, _ := rawjson.Decode[corev1.WeightedPodAffinityTerm](it.JSON)
		return weighted.PodAffinityTerm
	}
	term, _ := rawjson.Decode[corev1.PodAffinityTerm](it.JSON)
	return term
}

// Selects reports whether the item counts a pod with these labels in its own namespace.
func (it *Item) Selects(labels kube.Labels) bool {
	term := it.PodTerm()
	selector, err := kube.SelectorOf(term.LabelSelector)
	return term.LabelSelector != nil && err == nil && selector.Matches(labels) && !slices.ContainsFunc(term.MismatchLabelKeys, labels.Has)
}

// The functions below rewrite a rule's items, which have no members unknown to our types.

// Softened returns the form of a hard constraint, or of a required pod affinity
// term, that keeps no pod Pending.
func (it *Item) Softened() Item {
	if it.List == Spread {
		return rewrite(it, func(c *corev1.TopologySpreadConstraint) {
			c.WhenUnsatisfiable, c.MinDomains = corev1.ScheduleAnyway, nil
		})
	}
	// Each list of preferred terms follows that of the required ones.
	return ItemOf(it.List+1, corev1.WeightedPodAffinityTerm{Weight: FullWeight, PodAffinityTerm: it.PodTerm()})
}

// WithMinDomains takes a hard constraint.
func (it *Item) WithMinDomains(domains int32) Item {
	return rewrite(it, func(c *corev1.TopologySpreadConstraint) { c.MinDomains = &domains })
}

// WithLabelValues writes a pod's values for the item's label keys into its
// selector. Left to the API server, they would be in both places once stored,
// and it refuses a new pod that is written so.
func (it *Item) WithLabelValues(labels kube.Labels) Item {
	merge := func(selector *metav1.LabelSelector, keys *[]string, operator metav1.LabelSelectorOperator) {
		for _, key := range *keys {
			if value, found := labels.Lookup(key); found && selector != nil {
				selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}})
			}
		}
		*keys = nil
	}
	mergeTerm := func(term *corev1.PodAffinityTerm) {
		merge(term.LabelSelector, &term.MatchLabelKeys, metav1.LabelSelectorOpIn)
		merge(term.LabelSelector, &term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
	}
	switch {
	case it.List == Spread:
		return rewrite(it, func(c *corev1.TopologySpreadConstraint) {
			merge(c.LabelSelector, &c.MatchLabelKeys, metav1.LabelSelectorOpIn)
		})
	case it.List.Weighted():
		return rewrite(it, func(weighted *corev1.WeightedPodAffinityTerm) { mergeTerm(&weighted.PodAffinityTerm) })
	default:
		return rewrite(it, mergeTerm)
	}
}

func rewrite[T any](it *Item, edit func(*T)) Item {
	typed, _ := rawjson.Decode[T](it.JSON)
	edit(&typed)
	return ItemOf(it.List, typed)
}

// ItemOf takes an element of any list but NodeSelector, in Kubernetes' own type.
func ItemOf[T any](list List, element T) Item {
	// The API's types hold nothing that JSON cannot, and this reads all that they give.
	encoded, _ := json.Marshal(element)
	r := rawjson.Open(rawjson.AppendCanonical(nil, encoded))
	item := Items(nil).AppendRead(r, list)[0]
	_ = r.Close()
	item.Canonical = true
	return item
}
