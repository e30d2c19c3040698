package controlplane

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/process"
)

// WaitBound waits until exactly count pods match the label selector, not counting those being deleted,
// and each has a node. It returns them in order of name. Its error gives the scheduler's reason.
func (c *Cluster) WaitBound(ctx context.Context, namespace, selector string, count int) ([]corev1.Pod, error) {
	var pods []corev1.Pod
	err := process.Eventually(ctx, func(ctx context.Context) error {
		list, err := c.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return err
		}
		pods = slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
		for i := range pods {
			if err := hasNode(&pods[i]); err != nil {
				return err
			}
		}
		if len(pods) != count {
			return fmt.Errorf("%d pods in %s match %q, want %d", len(pods), namespace, selector, count)
		}
		return nil
	})
	return pods, err
}

// WaitReady waits until exactly count pods match the label selector, and each is ready and not being deleted.
func (c *Cluster) WaitReady(ctx context.Context, namespace, selector string, count int) error {
	return process.Eventually(ctx, func(ctx context.Context) error {
		list, err := c.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return err
		}
		for i := range list.Items {
			if pod := &list.Items[i]; !IsReady(pod) {
				return fmt.Errorf("pod %s/%s is not ready; its node is %q", pod.Namespace, pod.Name, pod.Spec.NodeName)
			}
		}
		if len(list.Items) != count {
			return fmt.Errorf("%d pods in %s match %q, want %d", len(list.Items), namespace, selector, count)
		}
		return nil
	})
}

// IsReady reports whether a pod is ready and not being deleted.
func IsReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// WaitScheduled waits until one pod has a node, and returns it as it then is.
func (c *Cluster) WaitScheduled(ctx context.Context, pod *corev1.Pod) (current *corev1.Pod, err error) {
	err = process.Eventually(ctx, func(ctx context.Context) (err error) {
		if current, err = c.Client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{}); err != nil {
			return err
		}
		return hasNode(current)
	})
	return current, err
}

func hasNode(pod *corev1.Pod) error {
	if pod.Spec.NodeName == "" {
		return fmt.Errorf("pod %s/%s has no node: %s", pod.Namespace, pod.Name, scheduled(pod).Message)
	}
	return nil
}

// WaitUnschedulable waits until the scheduler has found no node for a pod, and returns its reason.
func (c *Cluster) WaitUnschedulable(ctx context.Context, namespace, name string) (reason string, err error) {
	err = process.Eventually(ctx, func(ctx context.Context) (err error) {
		reason, err = c.unschedulable(ctx, namespace, name)
		return err
	})
	return reason, err
}

func (c *Cluster) unschedulable(ctx context.Context, namespace, name string) (string, error) {
	pod, err := c.Client.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	if condition := scheduled(pod); condition.Reason == corev1.PodReasonUnschedulable {
		return condition.Message, nil
	}
	return "", fmt.Errorf("pod %s/%s is not unschedulable; its node is %q", namespace, name, pod.Spec.NodeName)
}

func scheduled(pod *corev1.Pod) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled {
			return condition
		}
	}
	return corev1.PodCondition{Message: "the scheduler has not tried it yet"}
}

// WaitRolledOut waits until a Deployment has only available pods of its newest revision.
func (c *Cluster) WaitRolledOut(ctx context.Context, namespace, name string) error {
	return process.Eventually(ctx, func(ctx context.Context) error {
		deployment, err := c.Client.AppsV1().Deployments(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		want, status := *deployment.Spec.Replicas, deployment.Status
		if status.ObservedGeneration != deployment.Generation ||
			status.Replicas != want || status.UpdatedReplicas != want || status.AvailableReplicas != want {
			return fmt.Errorf("deployment %s/%s wants %d pods, and has %d: %d updated, %d available",
				namespace, name, want, status.Replicas, status.UpdatedReplicas, status.AvailableReplicas)
		}
		return nil
	})
}
