package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// FenceSource names the source that keeps a pod off the nodes closed to its namespace.
const FenceSource = "fence"

var fenceSource = source{&placement{origin: origin{name: FenceSource}}, merge.Fence}

// Shutout says why a pod has no node but those of a reserved pool.
type Shutout struct {
	Cause ShutoutCause `json:"cause"`
	// Name is that of the node, the node label or the volume.
	Name string `json:"name,omitempty"`
	Pool string `json:"pool"`
	// Users says who may use those nodes.
	Users string `json:"users"`
}

// ShutoutCause is what holds a pod to nodes that are closed to it.
type ShutoutCause string

// The causes. A pod is refused for the first two. With the others it waits, since
// a volume can be moved, and an autoscaler may add an open node that it selects.
const (
	NamesClosedNode    ShutoutCause = "NamesNode"
	SelectsClosedPool  ShutoutCause = "SelectsPool"
	VolumeOnClosedNode ShutoutCause = "Volume"
	NoOpenNodeSelected ShutoutCause = "NoOpenNode"
)

func (s *Shutout) refuses() bool { return s.Cause == NamesClosedNode || s.Cause == SelectsClosedPool }

func (s *Shutout) String() string {
	nodes := map[ShutoutCause]string{
		NamesClosedNode: "it names node %s, which is in", SelectsClosedPool: "it selects %s, the nodes of",
		VolumeOnClosedNode: "its volume %s is on nodes of", NoOpenNodeSelected: "every node that it selects, such as %s, is in",
	}[s.Cause]
	return fmt.Sprintf(nodes+" the reserved pool %s, which is for %s", printable(s.Name), s.Pool, s.Users)
}

// addFence fences all but the template of a workload whose pods will come to Berth themselves.
func (s *sources) addFence(pod *pod, notices *Notices) {
	if s.access.fence == nil || pod.storedTemplate && pod.object.Kind != kube.KindDaemonSet {
		return
	}
	s.ranked = append(s.ranked, fenceSource)
	if !pod.namespace.unknown {
		return
	}
	if pool := s.access.undecided(""); pool != nil {
		notices.add(UnknownNamespace, "the reserved pool %s counts as closed: it needs the labels of namespace %.63q, which are not known", pool.Name, pod.object.Namespace)
	}
}

func (s *sources) fenced() bool { return s.ranked[len(s.ranked)-1].tier == merge.Fence }

// fenceAlone reports whether the sources would be silent but for the fence.
func (s *sources) fenceAlone() bool { return len(s.ranked) == 2 && s.fenced() && s.dryRuns == nil }

// findShutout returns nil unless the fence leaves the pod no node.
func (r *resolver) findShutout() *Shutout {
	shutout := func(cause ShutoutCause, name string, node kube.Labels) *Shutout {
		pool := r.access.closing(node)
		return &Shutout{Cause: cause, Name: name, Pool: pool.Name, Users: pool.Users(node)}
	}
	if key := r.merge.Fencing.Shut; key != "" {
		if label, found := r.closedLabel(key); found {
			return shutout(SelectsClosedPool, label.Key+"="+label.Value, kube.Labels{label})
		}
		// It asks for any value but its namespace's own, and no value has a space.
		if pool := r.access.closing(kube.Labels{{Key: key, Value: " "}}); pool != nil {
			return &Shutout{Cause: SelectsClosedPool, Name: key, Pool: pool.Name, Users: pool.Users(nil)}
		}
	}
	if node := r.namedClosedNode(); node != nil {
		return shutout(NamesClosedNode, node.Name, node.Labels)
	}
	if empty, _ := r.room.Empty(); !empty {
		return nil
	}
	for i, tie := range r.ties.Ties {
		if tie.Kind != merge.Volume {
			continue
		}
		if node := r.nodes.OnlyClosed(nil, r.access.fence, r.ties.Reaches[i]); node != nil {
			return shutout(VolumeOnClosedNode, tie.Name, node.Labels)
		}
	}
	if node := r.nodes.OnlyClosed(r.unfenced(), r.access.fence, r.ties.Reaches...); node != nil {
		return shutout(NoOpenNodeSelected, node.Name, node.Labels)
	}
	return nil
}

// unfenced returns the node selector and the terms that the pod would have but for the fence.
func (r *resolver) unfenced() scheduling.Items {
	return r.merge.Fencing.Unfenced.AppendItems(slices.Clone(r.after.In(scheduling.NodeSelector)))
}

// closedLabel returns a closed value that the pod's own fields ask for.
func (r *resolver) closedLabel(key string) (kube.Label, bool) {
	for i := range r.own {
		var values []string
		switch it := &r.own[i]; {
		case it.List == scheduling.NodeSelector && it.Pair.Key == key:
			values = []string{it.Pair.Value}
		case it.List == scheduling.NodeRequired:
			for _, requirement := range it.Term.Requirements {
				if requirement.Key.Name == key && requirement.Operator == corev1.NodeSelectorOpIn {
					values = append(values, requirement.Values...)
				}
			}
		}
		for _, value := range values {
			if label := (kube.Label{Key: key, Value: value}); r.access.fence.Closes(label) {
				return label, true
			}
		}
	}
	return kube.Label{}, false
}

// namedClosedNode returns one of the nodes that the pod names, if all exist and are closed.
func (r *resolver) namedClosedNode() *kube.Node {
	for i, tie := range r.ties.Ties {
		if tie.Kind != merge.NamedNode || len(tie.Nodes) <= strings.Count(tie.Name, ",") {
			continue
		}
		// An enforced rule may have taken the names out of its selectors.
		if r.pod.Spec.NodeName != "" || r.nodes.Naming(r.unfenced()) != nil && r.nodes.OnlyClosed(r.unfenced(), r.access.fence) != nil {
			return r.nodes.OnlyClosed(nil, r.access.fence, r.ties.Reaches[i])
		}
	}
	return nil
}

// reportFence tells what the fence did. It reports whether that leaves the pod no node.
func (r *resolver) reportFence() bool {
	if r.pod.app.LeaveAlone() && r.merge.Fenced() {
		r.notices.addGuard(ReservedPool, "its operator may replace a fenced pod again and again; give it a node selector that rules out the reserved pools")
	}
	if r.shutout = r.findShutout(); r.shutout != nil && !r.refusesShutout(r.pod) {
		r.notices.addGuard(ReservedPool, "no node is open to the pod: %s", r.shutout)
	}
	return r.shutout != nil
}

// refusesShutout lets an operator write its DaemonSet, which the fence then keeps off those nodes.
func (r *resolution) refusesShutout(pod *pod) bool {
	return r.shutout != nil && r.shutout.refuses() && pod.restriction != ManagedDaemonSet
}

// refusal says why a pod cannot be fenced, or returns "".
func (r *resolution) refusal(pod *pod) string {
	switch {
	case r.merge.Fencing.TooLarge:
		return "its required node affinity has too many terms to be kept off the reserved pools; use fewer, with several values in one In"
	case r.refusesShutout(pod):
		return fmt.Sprintf("the pod can run only on nodes that are closed to namespace %s: %s", printable(pod.object.Namespace), r.shutout)
	default:
		return ""
	}
}

// refuseAsItsPods refuses a workload whose new template would make only pods that are refused.
func (d *Decision) refuseAsItsPods(ctx context.Context, in *Input) error {
	pod := &d.pod
	names := pod.Spec.NodeName != "" || pod.Spec.NodeSelector != nil || pod.Spec.Affinity != nil
	if d.Refusal != "" || !names || pod.object.Kind == kube.KindDaemonSet || d.policy.accessOf(pod.namespace).fence == nil {
		return nil
	}
	pods, err := d.policy.Decide(ctx, &Input{Purpose: Preview, Object: in.Object, Facts: in.Facts})
	if err != nil {
		return err
	}
	defer pods.Release()
	if pods.Refusal != "" {
		d.Refusal, d.Shutout = "in the pod template, "+pods.Refusal, pods.Shutout
	}
	return nil
}
