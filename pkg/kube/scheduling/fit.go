package scheduling

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube"
)

// Misfit is the reasons for which the scheduler keeps a pod off a node,
// whatever other pods do. Zero is none.
type Misfit uint8

// The reasons, named after what the node is to the pod.
const (
	// Unselected fails the node selector or the required node affinity.
	Unselected Misfit = 1 << iota
	Tainted
	Cordoned
)

var cordon = corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}

// NodeFit mirrors the scheduler's NodeAffinity, TaintToleration and
// NodeUnschedulable filters for a pod with these items.
func NodeFit(items Items, node *kube.Node) (misfit Misfit) {
	if !items.selects(node) {
		misfit |= Unselected
	}
	for i := range node.Taints {
		if taint := &node.Taints[i]; taint.Effect != corev1.TaintEffectPreferNoSchedule && !items.Tolerate(taint) {
			misfit |= Tainted
			break
		}
	}
	if node.Unschedulable && !items.Tolerate(&cordon) {
		misfit |= Cordoned
	}
	return misfit
}

func (items Items) selects(node *kube.Node) bool {
	selector := items.In(NodeSelector)
	for i := range selector {
		if !node.Labels.Contains(selector[i].Pair) {
			return false
		}
	}
	terms := items.In(NodeRequired)
	for i := range terms {
		if terms[i].Term.Matches(node) {
			return true
		}
	}
	return len(terms) == 0
}

// Tolerate reports whether some toleration among the items matches a taint.
func (items Items) Tolerate(taint *corev1.Taint) bool {
	tolerations := items.In(Tolerations)
	for i := range tolerations {
		if tolerations[i].Toleration.Tolerates(taint) {
			return true
		}
	}
	return false
}

// Terms is required node affinity: a node must match one of them. Nil rules no node out.
type Terms []*Term

// TermsOf compiles terms, such as a volume's.
func TermsOf(from []corev1.NodeSelectorTerm) Terms {
	var terms Terms
	for i := range from {
		terms = append(terms, TermOf(&from[i]))
	}
	return terms
}

// AppendItems appends the terms as items of NodeRequired.
func (terms Terms) AppendItems(items Items) Items {
	for _, t := range terms {
		items = append(items, t.Item())
	}
	return items
}

// Match reports whether the terms allow a node.
func (terms Terms) Match(node *kube.Node) bool {
	return terms == nil || slices.ContainsFunc(terms, func(t *Term) bool { return t.Matches(node) })
}
