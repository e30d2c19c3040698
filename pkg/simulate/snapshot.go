// Package simulate holds a snapshot of a whole cluster, and works out what the
// scheduler would do on it. It does no I/O.
package simulate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
)

// Snapshot is a cluster at one moment. Nothing changes it once it is filled.
type Snapshot struct {
	Facts engine.Facts
	// Scope is the namespace that reports are about, or empty for all. Pods
	// elsewhere count only for the room that they take and the pods that they repel or attract.
	Scope string
	// ScopeOnly is set if the pods elsewhere could not be read.
	ScopeOnly bool
	Nodes     []Node
	// Namespaces holds the labels of each.
	Namespaces map[string]kube.Labels
	// Excludes, if set, tells the namespaces that never take part, and to which no pool is closed.
	Excludes func(namespace string) bool
	// Pods leaves out those that have finished. Templates has one for each workload in scope.
	Pods, Templates []*Pod
	Webhook         Webhook
	// Balances is set if Berth runs the controller that gives out slots.
	Balances bool
	// BudgetsUnread says why the disruption budgets could not be read.
	BudgetsUnread error

	budgets map[budgetShelf][]*Budget
	last    lastPod
}

// Node is a node, and the room that it has for pods.
type Node struct {
	kube.Node
	Allocatable Resources
}

// Add takes a node, a disruption budget, a pod or a built-in workload as the API server stores it.
// It may change stored, and keeps no pointer to it.
func (s *Snapshot) Add(stored runtime.Object) error {
	switch o := stored.(type) {
	case *corev1.Node:
		s.Nodes = append(s.Nodes, Node{*kube.NodeOf(o), resourcesOf(o.Status.Allocatable)})
		return nil
	case *policyv1.PodDisruptionBudget:
		s.addBudget(o)
		return nil
	}
	pod, err := s.last.podOf(stored)
	switch {
	case err != nil:
	case pod.IsTemplate():
		s.Templates = append(s.Templates, pod)
	case !pod.Finished:
		s.Pods = append(s.Pods, pod)
	}
	return err
}

// AddNamespace takes a namespace, or its metadata.
func (s *Snapshot) AddNamespace(namespace metav1.Object) {
	if s.Namespaces == nil {
		s.Namespaces = map[string]kube.Labels{}
	}
	s.Namespaces[namespace.GetName()] = kube.LabelsOf(namespace.GetLabels())
}

// InScope returns the pods that reports are about, but for those that are terminating, and then the templates.
func (s *Snapshot) InScope() []*Pod {
	return slices.DeleteFunc(slices.Concat(s.Pods, s.Templates), func(pod *Pod) bool {
		return pod.Terminating || s.Scope != "" && pod.Object.Namespace != s.Scope
	})
}
