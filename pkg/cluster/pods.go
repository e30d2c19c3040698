package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/pkg/kube"
)

// EachUnboundPod visits the pods that have no node. One that visit keeps holds its whole page in memory.
func (c *Client) EachUnboundPod(ctx context.Context, namespace string, visit func(*corev1.Pod)) error {
	pods := c.coreSource("pods")
	list := pods.list
	pods.list = func(ctx context.Context, namespace string, options metav1.ListOptions) (runtime.Object, error) {
		options.FieldSelector = "spec.nodeName="
		return list(ctx, namespace, options)
	}
	_, err := pods.each(ctx, namespace, "", func(pod runtime.Object) error {
		visit(pod.(*corev1.Pod))
		return nil
	})
	return err
}

// GetPod reads a pod from the API server.
func (c *Client) GetPod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	return c.core.Pods(namespace).Get(ctx, name, metav1.GetOptions{})
}

// PatchPod sends a JSON merge patch.
func (c *Client) PatchPod(ctx context.Context, namespace, name string, patch []byte, options metav1.PatchOptions) error {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	return c.core.RESTClient().Patch(types.MergePatchType).Namespace(namespace).Resource("pods").Name(name).
		VersionedParams(&options, metav1.ParameterCodec).Body(patch).Do(ctx).Error()
}

// Node returns nil for one that is not known.
func (f *Facts) Node(name string) *kube.Node { return f.nodeRows.get(key{name: name}) }

// WarnOfPod queues an Event on a pod. It never blocks.
func (e *Events) WarnOfPod(pod *corev1.Pod, reason, message string) {
	e.warn(corev1.ObjectReference{APIVersion: "v1", Kind: kube.KindPod, Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}, reason, message)
}
