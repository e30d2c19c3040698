package cluster

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-k8s/berth/pkg/kube"
)

// installationLabel marks the Deployment that runs the webhook.
const installationLabel = "app.kubernetes.io/name=berth"

// sourceOfKind reads whole pods, or whole workloads of a built-in kind.
func (c *Client) sourceOfKind(kind string) resourceReader {
	switch resource := kube.KindNamed(kind).Resource; resource.Group {
	case corev1.GroupName:
		return c.coreSource("pods")
	case appsv1.GroupName:
		return wholeSource(c.apps.RESTClient(), resource.Resource)
	default:
		return wholeSource(c.batch.RESTClient(), resource.Resource)
	}
}

// Get returns a pod, or a workload of a built-in kind.
func (c *Client) Get(ctx context.Context, kind, namespace, name string) (runtime.Object, error) {
	return c.sourceOfKind(kind).get(ctx, namespace, name)
}

// Each visits the pods or built-in workloads of a namespace, or of all, a page
// at a time. visit must not keep the object.
func (c *Client) Each(ctx context.Context, kind, namespace string, visit func(runtime.Object) error) error {
	_, err := c.sourceOfKind(kind).each(ctx, namespace, "", visit)
	return err
}

// ServeArgs returns the flags that a namespace's Deployment of Berth passes to
// "berth serve", and whether there is such a Deployment.
func (c *Client) ServeArgs(ctx context.Context, namespace string) (args []string, found bool, err error) {
	_, err = c.sourceOfKind(kube.KindDeployment).each(ctx, namespace, installationLabel, func(object runtime.Object) error {
		for _, container := range object.(*appsv1.Deployment).Spec.Template.Spec.Containers {
			line := slices.Concat(container.Command, container.Args)
			if i := slices.Index(line, "serve"); i >= 0 && !found {
				args, found = line[i+1:], true
			}
		}
		return nil
	})
	return args, found, err
}
