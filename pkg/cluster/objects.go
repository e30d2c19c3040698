package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// installationLabel marks the Deployment that runs the webhook.
const installationLabel = "app.kubernetes.io/name=berth"

// readerOfKind reads whole pods, or whole workloads of a built-in kind.
func (c *Client) readerOfKind(kind string) resourceReader {
	return c.builtInSource(kube.KindNamed(kind).Resource)
}

// Get returns a pod of the scan's namespace, or the template of a workload of a built-in kind.
func (c *Client) Get(ctx context.Context, scan Scan, kind, name string) (*simulate.Pod, error) {
	stored, err := c.readerOfKind(kind).get(ctx, scan.Namespace, name)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%w in namespace %s", err, scan.Namespace)
	} else if err != nil {
		return nil, err
	}
	pod, err := simulate.PodOf(stored)
	if err != nil {
		return nil, err
	}
	return pod, c.restoreLabels(ctx, scan, pod)
}

// each visits the pods or built-in workloads of a kind. visit must not keep the object.
func (c *Client) each(ctx context.Context, scan Scan, kind string, visit func(runtime.Object) error) error {
	reader, count := c.readerOfKind(kind), 0
	if kind == kube.KindPod {
		reader.decodeItem = new(podDecoder).decode
	} else {
		reader.listed = workloadFields(kind, snapshotTemplate)
	}
	_, err := reader.each(ctx, scan.Namespace, "", func(stored runtime.Object) error {
		if count++; count%(2*pageSize) == 1 {
			scan.Listing(fmt.Sprintf("%ss: %d", kind, count-1))
		}
		return visit(stored)
	})
	return err
}

// listObjects also fills those of the tables that are of the same kinds, so that none is listed twice.
func (c *Client) listObjects(ctx context.Context, scan Scan, s *simulate.Snapshot, tables map[*kube.Kind]*table[workloadRow]) error {
	for _, kind := range scan.Kinds {
		add := s.Add
		if t := tables[kube.KindNamed(kind)]; t != nil {
			add = func(stored runtime.Object) error { return errors.Join(t.put(stored), s.Add(stored)) }
		}
		wide := scan
		if kind == kube.KindPod {
			wide.Namespace = metav1.NamespaceAll
		}
		err := c.each(ctx, wide, kind, add)
		if apierrors.IsForbidden(err) && wide.Namespace != scan.Namespace {
			s.ScopeOnly, err = true, c.each(ctx, scan, kind, add)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) restoreLabels(ctx context.Context, scan Scan, pods ...*simulate.Pod) error {
	err := simulate.RestoreLabels(pods, func(kind string, visit func(runtime.Object) error) error { return c.each(ctx, scan, kind, visit) })
	if apierrors.IsForbidden(err) {
		scan.LabelsLost(err)
		return nil
	}
	return err
}

// ServeArgs returns the flags that a namespace's Deployment of Berth passes to
// "berth serve", and whether there is such a Deployment.
func (c *Client) ServeArgs(ctx context.Context, namespace string) (args []string, found bool, err error) {
	spec, args, err := c.serving(ctx, namespace)
	return args, spec != nil, err
}

// serving returns that Deployment's pod spec too, or nil.
func (c *Client) serving(ctx context.Context, namespace string) (spec *corev1.PodSpec, args []string, err error) {
	_, err = c.readerOfKind(kube.KindDeployment).each(ctx, namespace, installationLabel, func(object runtime.Object) error {
		template := &object.(*appsv1.Deployment).Spec.Template
		for _, container := range template.Spec.Containers {
			line := slices.Concat(container.Command, container.Args)
			if i := slices.Index(line, "serve"); i >= 0 && spec == nil {
				spec, args = template.Spec.DeepCopy(), line[i+1:]
			}
		}
		return nil
	})
	return spec, args, err
}
