package lint

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

func requiredTerms(placement ruleset.Placement) []corev1.NodeSelectorTerm {
	affinity := placement.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	return affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
}

// fitsNoNode finds a selection that no node could meet, or that none of these does.
func fitsNoNode(placement ruleset.Placement, nodes []kube.Node) []finding {
	if problem := unsatisfiable(placement); problem != "" {
		return []finding{{".affinity.nodeAffinity", "no node can fit: " + problem}}
	}
	noNodeHas := func(selection scheduling.Typed) bool {
		items, err := selection.Encode()
		return err == nil && !slices.ContainsFunc(nodes, func(node kube.Node) bool { return scheduling.NodeFit(items, &node)&scheduling.Unselected == 0 })
	}
	const outcome = "; its pods will wait until there is one"
	switch {
	case len(nodes) == 0:
		return nil
	case noNodeHas(scheduling.Typed{NodeSelector: placement.NodeSelector}):
		return []finding{{".nodeSelector", fmt.Sprintf("no node has %.200s", labels.Set(placement.NodeSelector)) + outcome}}
	case requiredTerms(placement) != nil && noNodeHas(scheduling.Typed{NodeSelector: placement.NodeSelector, Affinity: placement.Affinity}):
		return []finding{{".affinity.nodeAffinity", "no node meets it, nodeSelector included" + outcome}}
	default:
		return nil
	}
}

// unsatisfiable returns "" if some node could meet a placement.
func unsatisfiable(placement ruleset.Placement) (problem string) {
	for _, term := range requiredTerms(placement) {
		if len(term.MatchExpressions)+len(term.MatchFields) == 0 {
			problem = cmp.Or(problem, "a term with no conditions matches no node; add one")
			continue
		}
		key, found := contradiction(append(requirementsOf(&metav1.LabelSelector{MatchLabels: placement.NodeSelector}), term.MatchExpressions...))
		if !found {
			return ""
		}
		problem = fmt.Sprintf("the conditions on %s, nodeSelector included, contradict each other; remove one", key)
	}
	return problem
}

// emptySelectors finds "labelSelector: {}", which is not the same as none, and a
// selector that no pod can meet. With label keys, or other namespaces, the empty
// one is a known idiom.
func emptySelectors(placement ruleset.Placement) []finding {
	var findings []finding
	check := func(selector *metav1.LabelSelector, isIdiom bool, problem, field string, index int) {
		requirements := requirementsOf(selector)
		if key, found := contradiction(requirements); found {
			problem = fmt.Sprintf("selects no pod: its conditions on %s contradict each other; for either of two values, use one In", key)
		} else if selector != nil && !isIdiom && len(requirements) == 0 {
			problem = "is empty, so " + problem + "; remove it to get the pod's peers"
		} else {
			return
		}
		findings = append(findings, finding{fmt.Sprintf(field+".labelSelector", index), problem})
	}
	for i, c := range placement.TopologySpreadConstraints {
		check(c.LabelSelector, len(c.MatchLabelKeys) > 0, "the scheduler counts no pods and spreads nothing", ".topologySpreadConstraints[%d]", i)
	}
	checkTerms := func(field string, required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
		checkTerm := func(t corev1.PodAffinityTerm, list string, index int) {
			isIdiom := len(t.MatchLabelKeys)+len(t.MismatchLabelKeys)+len(t.Namespaces) > 0 || t.NamespaceSelector != nil
			check(t.LabelSelector, isIdiom, "it selects every pod in the namespace", field+list, index)
		}
		for i, t := range required {
			checkTerm(t, ".requiredDuringSchedulingIgnoredDuringExecution[%d]", i)
		}
		for i, t := range preferred {
			checkTerm(t.PodAffinityTerm, ".preferredDuringSchedulingIgnoredDuringExecution[%d].podAffinityTerm", i)
		}
	}
	if a := placement.Affinity; a != nil && a.PodAffinity != nil {
		checkTerms(".affinity.podAffinity", a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution, a.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if a := placement.Affinity; a != nil && a.PodAntiAffinity != nil {
		checkTerms(".affinity.podAntiAffinity", a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return findings
}
