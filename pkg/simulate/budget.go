package simulate

import (
	policyv1 "k8s.io/api/policy/v1"

	"github.com/berth-k8s/berth/pkg/kube"
)

// Budget is a PodDisruptionBudget.
type Budget struct {
	Name string
	// Allowed is how many of its pods may be evicted now. It expects some pods, and needs some of those to stay healthy.
	Allowed, Expected, Needed int
	Selector                  kube.Selector
}

// budgetShelf holds the budgets of a namespace that want a label. Those that want no one label have the zero Label.
type budgetShelf struct {
	namespace string
	kube.Label
}

func (s *Snapshot) addBudget(from *policyv1.PodDisruptionBudget) {
	selector, err := kube.SelectorOf(from.Spec.Selector)
	if err != nil || from.Spec.Selector == nil {
		return // To the Eviction API, it covers no pod.
	}
	budget := &Budget{Name: from.Name, Expected: int(from.Status.ExpectedPods), Needed: int(from.Status.DesiredHealthy), Selector: selector}
	if from.Status.ObservedGeneration >= from.Generation {
		budget.Allowed = int(from.Status.DisruptionsAllowed)
	}
	// The emptiest shelf keeps look-ups short where all budgets share a label.
	shelf := budgetShelf{namespace: from.Namespace}
	for i, label := range kube.LabelsOf(from.Spec.Selector.MatchLabels) {
		if other := (budgetShelf{from.Namespace, label}); i == 0 || len(s.budgets[other]) < len(s.budgets[shelf]) {
			shelf = other
		}
	}
	if s.budgets == nil {
		s.budgets = map[budgetShelf][]*Budget{}
	}
	s.budgets[shelf] = append(s.budgets[shelf], budget)
}

// BudgetsOf returns those that cover a pod in scope. The API server evicts no pod that has two.
func (s *Snapshot) BudgetsOf(pod *Pod) (budgets []*Budget) {
	for _, label := range append(kube.Labels{{}}, pod.Labels...) {
		for _, budget := range s.budgets[budgetShelf{pod.Object.Namespace, label}] {
			if budget.Selector.Matches(pod.Labels) {
				budgets = append(budgets, budget)
			}
		}
	}
	return budgets
}
