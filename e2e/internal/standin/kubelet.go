package standin

import (
	"context"
	"fmt"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// KeepRunning is an annotation that keeps a Job's pod from succeeding.
const KeepRunning = "example.com/keep-running"

// kubelet serves every node. A bound pod is Ready at once, a Job's pod succeeds at once, and a deleted pod goes at once.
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
		pod.Status.Conditions = append(pod.Status.Conditions,
			corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: now})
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
