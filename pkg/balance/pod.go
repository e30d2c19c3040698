package balance

import (
	"bytes"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
)

// fieldManager owns what the controller writes. That is how it tells its own costs from others'.
const fieldManager = "berth-balance"

// maxLevels bounds the topology keys by which pods are ranked.
const maxLevels = 3

var costField = []byte(`"f:` + corev1.PodDeletionCost + `"`)

func isOurGate(gate corev1.PodSchedulingGate) bool { return gate.Name == engine.ShareGate }

// isLive reports whether a pod counts among its controller's replicas.
func isLive(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

func isGated(pod *corev1.Pod) bool {
	return isLive(pod) && slices.ContainsFunc(pod.Spec.SchedulingGates, isOurGate)
}

// mayWriteCost reports whether a pod has no deletion cost, or one of the controller's.
func mayWriteCost(pod *corev1.Pod) bool {
	_, found := pod.Annotations[corev1.PodDeletionCost]
	return !found || slices.ContainsFunc(pod.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == fieldManager && (entry.FieldsV1 == nil || bytes.Contains(entry.FieldsV1.GetRawBytes(), costField))
	})
}

// trim returns all that the release of a gated pod reads.
func trim(from *corev1.Pod) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: from.Namespace, Name: from.Name, UID: from.UID, ResourceVersion: from.ResourceVersion,
			CreationTimestamp: from.CreationTimestamp, Labels: from.Labels, Annotations: map[string]string{},
		},
		Spec:   from.Spec,
		Status: corev1.PodStatus{Phase: from.Status.Phase},
	}
	pod.Spec.Containers, pod.Spec.InitContainers = bare(from.Spec.Containers), bare(from.Spec.InitContainers)
	if owner := metav1.GetControllerOfNoCopy(from); owner != nil {
		pod.OwnerReferences = []metav1.OwnerReference{*owner}
	}
	for key, value := range from.Annotations {
		if strings.HasPrefix(key, kube.KeyPrefix) {
			pod.Annotations[key] = value
		}
	}
	if cost, found := from.Annotations[corev1.PodDeletionCost]; found {
		pod.Annotations[corev1.PodDeletionCost] = shortNumber(cost)
		if mayWriteCost(from) {
			pod.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: fieldManager}}
		}
	}
	return pod
}

func bare(containers []corev1.Container) (kept []corev1.Container) {
	for i := range containers {
		c := &containers[i]
		kept = append(kept, corev1.Container{Image: c.Image, Resources: c.Resources, RestartPolicy: c.RestartPolicy})
	}
	return kept
}

// spreadKeys returns the node labels over which a pod is spread.
func spreadKeys(spec *corev1.PodSpec) (keys []string) {
	add := func(key string) {
		if len(keys) < maxLevels && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	for i := range spec.TopologySpreadConstraints {
		add(spec.TopologySpreadConstraints[i].TopologyKey)
	}
	affinity := spec.Affinity
	if affinity == nil || affinity.PodAntiAffinity == nil {
		return keys
	}
	for _, term := range affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		add(term.TopologyKey)
	}
	for _, weighted := range affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
		add(weighted.PodAffinityTerm.TopologyKey)
	}
	// With no spread constraint and nothing that gathers them, the scheduler itself spreads pods over zones.
	if len(spec.TopologySpreadConstraints) == 0 && affinity.PodAffinity == nil {
		add(corev1.LabelTopologyZone)
	}
	return keys
}
