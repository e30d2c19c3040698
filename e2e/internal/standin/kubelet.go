package standin

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// KeepRunning is an annotation that keeps a Job's pod from succeeding.
const KeepRunning = "example.com/keep-running"

// kubelet serves every node. A bound pod is Ready as soon as its readiness gates are open, a Job's pod succeeds at once, and a deleted pod goes at once.
type kubelet struct {
	client  kubernetes.Interface
	started atomic.Uint32
}

func (k *kubelet) sync(ctx context.Context, pod *corev1.Pod) error {
	pods := k.client.CoreV1().Pods(pod.Namespace)
	if pod.DeletionTimestamp != nil {
		return pods.Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
		})
	}
	if pod.Status.Phase == corev1.PodRunning && len(pod.Spec.ReadinessGates) > 0 && gatesOpen(pod) && !isTrue(pod, corev1.PodReady) {
		pod = pod.DeepCopy()
		markReady(pod)
		_, err := pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		return err
	}
	if pod.Status.Phase != corev1.PodPending {
		return nil
	}

	pod = pod.DeepCopy()
	now, n := metav1.Now(), k.started.Add(1)
	pod.Status.StartTime = &now
	pod.Status.PodIP = fmt.Sprintf("127.78.%d.%d", n>>8&0xff, n&0xff)
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "Job" && !metav1.HasAnnotation(pod.ObjectMeta, KeepRunning) {
		pod.Status.Phase = corev1.PodSucceeded
	} else {
		pod.Status.Phase = corev1.PodRunning
		if gatesOpen(pod) {
			markReady(pod)
		}
		for _, container := range pod.Spec.Containers {
			pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
				Name: container.Name, Image: container.Image, Ready: true,
				State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
			})
		}
	}
	_, err := pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

func markReady(pod *corev1.Pod) {
	pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
}

func gatesOpen(pod *corev1.Pod) bool {
	return !slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool { return !isTrue(pod, gate.ConditionType) })
}

func isTrue(pod *corev1.Pod, condition corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == condition && c.Status == corev1.ConditionTrue })
}
