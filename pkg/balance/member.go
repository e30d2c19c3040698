package balance

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
)

// family names the pods of one controller, as NAMESPACE/UID. Anyone can name
// another's UID as a pod's owner, but not from another namespace.
type family string

func familyOf(pod *corev1.Pod) family {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return family(pod.Namespace + "/" + string(owner.UID))
	}
	return family(pod.Namespace + "/" + string(pod.UID))
}

// member is what the cache holds in place of a pod, which takes over a kilobyte
// even when it is empty. It never changes.
type member struct {
	metav1.TypeMeta
	// ObjectMeta has only what names the pod and its version.
	metav1.ObjectMeta

	family     family
	role, node string
	spreadKeys []string
	// cost is the deletion cost as it is written, or empty.
	cost string
	slot int

	hasSlot, live, inReplicaSet, mayWriteCost bool

	// gated is the trimmed pod while it waits for its release, and otherwise nil.
	gated *corev1.Pod
}

func memberOf(pod *corev1.Pod) *member {
	m := &member{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion},
		family:     familyOf(pod), role: pod.Labels[engine.BalanceLabel], node: pod.Spec.NodeName,
		spreadKeys: spreadKeys(&pod.Spec), cost: shortNumber(pod.Annotations[corev1.PodDeletionCost]),
		live: isLive(pod), inReplicaSet: kube.ControllerOf(pod).Is(kube.KindReplicaSet), mayWriteCost: mayWriteCost(pod),
	}
	m.slot, m.hasSlot = engine.ParseSlot(pod.Annotations[engine.SlotAnnotation])
	if isGated(pod) {
		m.gated = trim(pod)
	}
	return m
}

// shortNumber bounds what is kept of an annotation that anyone can write.
func shortNumber(value string) string {
	return strings.Clone(value[:min(len(value), len("-2147483648"))])
}

// DeepCopyObject lets a member be an item of a list. The copy may share what never changes.
func (m *member) DeepCopyObject() runtime.Object { return new(*m) }
