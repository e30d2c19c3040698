// Package simulate holds a snapshot of a whole cluster, and works out what the
// scheduler would do on it. It does no I/O.
package simulate

import (
	"bytes"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
)

// Snapshot is a cluster at one moment. Nothing changes it once it is filled.
type Snapshot struct {
	Facts engine.Facts
	Nodes []Node
	// Pods leaves out those that have finished. Templates has one for each workload.
	Pods, Templates []*Pod
}

// Node is a node, and the room that it has for pods.
type Node struct {
	kube.Node
	Allocatable Resources
}

// Add takes a node, a pod or a built-in workload as the API server stores it.
// It may change stored, and keeps no pointer to it.
func (s *Snapshot) Add(stored runtime.Object) error {
	if node, isNode := stored.(*corev1.Node); isNode {
		s.Nodes = append(s.Nodes, Node{*kube.NodeOf(node), resourcesOf(node.Status.Allocatable)})
		return nil
	}
	switch pod, err := PodOf(stored); {
	case err != nil:
		return err
	case pod.IsTemplate():
		s.Templates = append(s.Templates, pod)
	case !pod.Finished && !pod.Terminating:
		if len(s.Pods) > 0 {
			pod.shareWith(s.Pods[len(s.Pods)-1])
		}
		s.Pods = append(s.Pods, pod)
	}
	return nil
}

// shareWith saves memory, since replicas are listed together.
func (p *Pod) shareWith(previous *Pod) {
	share := func(field *[]byte, other []byte) {
		if bytes.Equal(*field, other) {
			*field = other
		}
	}
	spec, other := &p.Object.Spec, &previous.Object.Spec
	share(&spec.Tolerations, other.Tolerations)
	share(&spec.Affinity, other.Affinity)
	share(&spec.TopologySpreadConstraints, other.TopologySpreadConstraints)
}
