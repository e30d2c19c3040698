package simulate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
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
	// HasEmptyDir is set if it has one on disk, or an ephemeral volume, whose claim goes with the pod.
	// Memory is no place for data that must last.
	HasEmptyDir bool
}

func disruptionOf(pod *corev1.Pod) Disruption {
	return Disruption{
		UID: pod.UID, Created: pod.CreationTimestamp.Unix(), Mark: markOf(pod.Annotations),
		RunsOnce: pod.Spec.RestartPolicy == corev1.RestartPolicyNever || pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure,
		HasEmptyDir: slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.Ephemeral != nil || v.EmptyDir != nil && v.EmptyDir.Medium == corev1.StorageMediumDefault
		}),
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
