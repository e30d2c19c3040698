// Package assess holds a cluster's pods against rules: which differ from them,
// which would change under others, and which fit no node. It does no I/O.
package assess

import (
	"cmp"
	"strings"

	"github.com/berth-k8s/berth/pkg/kube"
)

const (
	kindPod       = "Pod"
	kindDaemonSet = "DaemonSet"
)

// Subject is a stored pod or workload, cut down to what placement reads.
type Subject struct {
	// Object is what admission would see if it were made again.
	Object *kube.Object
	// Node is where a pod is bound, if it is.
	Node string
	// LaterLabels are the keys that were written after a pod's creation. If a
	// controller would make it again, Object has them only from RestoreLabels.
	LaterLabels []string
	// Ended is set for a pod that has finished or is being deleted.
	Ended bool

	// labels are the present ones, which the scheduler counts it by.
	labels kube.Labels
	// fields is the same for pods whose scheduling fields are.
	fields  digest
	rollout rollout
}

// Workload names a topmost owner, or a pod that has none.
type Workload struct {
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
}

func (w Workload) String() string { return w.Namespace + "/" + w.Kind + "/" + w.Name }

func (w Workload) compare(other Workload) int {
	return cmp.Or(strings.Compare(w.Namespace, other.Namespace), strings.Compare(w.Name, other.Name), strings.Compare(w.Kind, other.Kind))
}

func (s *Subject) isPod() bool { return s.Object.Kind == kindPod }

// workload names the subject itself.
func (s *Subject) workload() Workload {
	return Workload{s.Object.Namespace, s.Object.Kind, s.Object.Name}
}

func (s *Subject) isOwned() bool { return s.Object.Controller.Name != "" }

// pod returns the pod, or the workload's template.
func (s *Subject) pod() *kube.Object {
	pod, _ := s.Object.Pod()
	return pod
}

func (s *Subject) labelsAtBirth() kube.Labels {
	labels := s.labels
	for _, key := range s.LaterLabels {
		labels = labels.Without(key)
	}
	return labels
}
