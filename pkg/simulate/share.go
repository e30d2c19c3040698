package simulate

import (
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-k8s/berth/pkg/kube"
)

// lastPod lets a pod share what it has in common with the one before it, since
// replicas are listed together. The zero value is ready for use.
type lastPod struct {
	pod *Pod
	// tolerations, affinity and spread are those fields as protobuf, which is far quicker to write than JSON.
	tolerations, affinity, spread string
	buffer                        []byte
	// resources holds the lists that its requests were summed from, and spare is memory for the next pod's.
	resources, spare []corev1.ResourceList
}

// requestsOf is the function of that name, but spares most pods the sums.
func (last *lastPod) requestsOf(pod *corev1.Pod) Resources {
	lists := last.spare[:0]
	lists = append(lists, pod.Spec.Overhead)
	for i := range pod.Spec.Containers {
		lists = append(lists, pod.Spec.Containers[i].Resources.Requests)
	}
	same := func(a, b corev1.ResourceList) bool { return maps.EqualFunc(a, b, resource.Quantity.Equal) }
	// Only the plain case is the sum of those lists: no init container, no requests of the whole pod, and no resize under way.
	plain := len(pod.Spec.InitContainers) == 0 && pod.Spec.Resources == nil
	for i := range pod.Status.ContainerStatuses {
		status := &pod.Status.ContainerStatuses[i]
		at := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == status.Name })
		plain = plain && at >= 0 && (status.Resources == nil || same(status.Resources.Requests, lists[at+1])) &&
			(status.AllocatedResources == nil || same(status.AllocatedResources, lists[at+1]))
	}
	repeats := plain && slices.EqualFunc(lists, last.resources, same)
	if last.spare, last.resources = last.resources, lists; !plain {
		last.resources = lists[:0]
	}
	if repeats {
		return last.pod.Requests
	}
	return requestsOf(pod)
}

// objectOf is kube.ObjectOf, but writes only the scheduling fields that differ from the last pod's.
func (last *lastPod) objectOf(stored runtime.Object, spec *corev1.PodSpec) (*kube.Object, error) {
	if spec == nil {
		return kube.ObjectOf(stored)
	}
	repeats := func(known *string, field *corev1.PodSpec) bool {
		size := field.Size()
		last.buffer = slices.Grow(last.buffer[:0], size)[:size]
		encoded := last.buffer
		if _, err := field.MarshalToSizedBuffer(encoded); err == nil && string(encoded) == *known {
			return true
		}
		*known = string(encoded)
		return false
	}
	var shared kube.Spec
	if repeats(&last.tolerations, &corev1.PodSpec{Tolerations: spec.Tolerations}) {
		spec.Tolerations, shared.Tolerations = nil, last.pod.Template().Spec.Tolerations
	}
	if repeats(&last.affinity, &corev1.PodSpec{Affinity: spec.Affinity}) {
		spec.Affinity, shared.Affinity = nil, last.pod.Template().Spec.Affinity
	}
	if repeats(&last.spread, &corev1.PodSpec{TopologySpreadConstraints: spec.TopologySpreadConstraints}) {
		spec.TopologySpreadConstraints, shared.TopologySpreadConstraints = nil, last.pod.Template().Spec.TopologySpreadConstraints
	}
	object, err := kube.ObjectOf(stored)
	if err != nil {
		return nil, err
	}
	restore := func(field *[]byte, value []byte) {
		if value != nil {
			*field = value
		}
	}
	pod, _ := object.Pod()
	restore(&pod.Spec.Tolerations, shared.Tolerations)
	restore(&pod.Spec.Affinity, shared.Affinity)
	restore(&pod.Spec.TopologySpreadConstraints, shared.TopologySpreadConstraints)
	return object, nil
}

func (last *lastPod) share(p *Pod) {
	previous := last.pod
	if last.pod = p; previous == nil {
		return
	}
	shareIfEqual(&p.Requests, previous.Requests)
	shareText(p.Labels, previous.Labels)
	shareText(p.Object.Annotations, previous.Object.Annotations)
	shareIfEqual(&p.Labels, previous.Labels)
	shareIfEqual(&p.Object.Labels, p.Labels)
	shareIfEqual(&p.Object.Annotations, previous.Object.Annotations)
	shareIfEqual(&p.Object.Spec.NodeSelector, previous.Object.Spec.NodeSelector)
	p.Template().ShareWith(previous.Template())
	if p.Object.Namespace == previous.Object.Namespace {
		p.Object.Namespace = previous.Object.Namespace
	}
	if p.Object.Controller == previous.Object.Controller {
		p.Object.Controller = previous.Object.Controller
		if reflect.DeepEqual(p.Object, previous.Object) {
			p.Object = previous.Object
		}
	}
	if p.repels != nil && reflect.DeepEqual(p.repels, previous.repels) {
		p.repels = previous.repels
	}
}

// shareText is for labels that differ only in part, as those of two workloads or of a StatefulSet's pods do.
func shareText(labels, others kube.Labels) {
	for i := range min(len(labels), len(others)) {
		if labels[i] == others[i] {
			labels[i] = others[i]
		} else if labels[i].Key == others[i].Key {
			labels[i].Key = others[i].Key
		}
	}
}

func shareIfEqual[S ~[]E, E comparable](s *S, other S) {
	if slices.Equal(*s, other) {
		*s = other
	}
}
