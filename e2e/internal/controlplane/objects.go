package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"

	"github.com/berth-k8s/berth/e2e/internal/process"
)

// CreateNamespace creates a namespace with those labels.
func (c *Cluster) CreateNamespace(ctx context.Context, name string, labels map[string]string) error {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
	_, err := c.Client.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
	return err
}

// Apply applies a stream of YAML or JSON manifests on the server side. Objects that name no namespace go to the given one.
func (c *Cluster) Apply(ctx context.Context, namespace, manifests string) error {
	decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(manifests), 4096)
	for {
		var object unstructured.Unstructured
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if len(object.Object) == 0 {
			continue
		}
		if object.GetNamespace() == "" {
			object.SetNamespace(namespace)
		}
		client, err := c.clientFor(ctx, &object)
		if err == nil {
			_, err = client.Apply(ctx, object.GetName(), &object, metav1.ApplyOptions{FieldManager: "e2e", Force: true})
		}
		if err != nil {
			return fmt.Errorf("applying %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
}

// clientFor waits for the object's kind to be served, since its CRD may be new.
func (c *Cluster) clientFor(ctx context.Context, object *unstructured.Unstructured) (dynamic.ResourceInterface, error) {
	var resource metav1.APIResource
	err := process.Eventually(ctx, func(context.Context) error {
		served, err := c.Client.Discovery().ServerResourcesForGroupVersion(object.GetAPIVersion())
		if err != nil {
			return err
		}
		i := slices.IndexFunc(served.APIResources, func(r metav1.APIResource) bool {
			return r.Kind == object.GetKind() && !strings.Contains(r.Name, "/")
		})
		if i < 0 {
			return errors.New("the API server has no such kind")
		}
		resource = served.APIResources[i]
		return nil
	})
	if err != nil {
		return nil, err
	}
	if !resource.Namespaced {
		object.SetNamespace("")
	}
	return c.Dynamic.Resource(object.GroupVersionKind().GroupVersion().WithResource(resource.Name)).Namespace(object.GetNamespace()), nil
}

// InstallCRD defines a namespaced custom resource that takes any content, in place of an operator's own definition.
func (c *Cluster) InstallCRD(ctx context.Context, resource schema.GroupVersionResource, kind string) error {
	return c.Apply(ctx, "", fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.%[2]s}
spec:
  group: %[2]s
  scope: Namespaced
  names: {plural: %[1]s, kind: %[4]s}
  versions:
    - name: %[3]s
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`, resource.Resource, resource.Group, resource.Version, kind))
}
