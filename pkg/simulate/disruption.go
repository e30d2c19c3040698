package simulate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// Disruption is what bears on evicting a pod.
type Disruption struct {
	UID types.UID
	// Created is in Unix seconds.
	Created int64
	// Mark is the annotation that asks for the pod to be left alone, or "".
	Mark string
	// RunsOnce is set if it works towards an end, as a Job's pod does.
	RunsOnce bool
	// HasLocalData is set if it has a volume whose files its replacement would lack.
	HasLocalData bool
}

func disruptionOf(pod *corev1.Pod) Disruption {
	return Disruption{
		UID: pod.UID, Created: pod.CreationTimestamp.Unix(), Mark: markOf(pod.Annotations),
		RunsOnce:     pod.Spec.RestartPolicy == corev1.RestartPolicyNever || pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure,
		HasLocalData: slices.ContainsFunc(pod.Spec.Volumes, holdsLocalData),
	}
}

func holdsLocalData(v corev1.Volume) bool {
	switch {
	case v.EmptyDir != nil:
		// Memory is no place for data that must last.
		return v.EmptyDir.Medium == corev1.StorageMediumDefault
	case v.HostPath != nil:
		// A file, a socket or a character device is the node's own, and the next node has its like.
		return !slices.Contains([]corev1.HostPathType{corev1.HostPathFile, corev1.HostPathSocket, corev1.HostPathCharDev}, ptr.Deref(v.HostPath.Type, ""))
	default:
		return v.Ephemeral != nil
	}
}

// The marks against disruption.
const (
	DoNotDisrupt     = "karpenter.sh/do-not-disrupt"
	SafeToEvict      = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	PreferNoEviction = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
)

func markOf(annotations map[string]string) string {
	for _, key := range []string{DoNotDisrupt, PreferNoEviction} {
		if value, found := annotations[key]; found && value != "false" {
			return key
		}
	}
	if annotations[SafeToEvict] == "false" {
		return SafeToEvict
	}
	return ""
}
