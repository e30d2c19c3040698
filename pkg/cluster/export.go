package cluster

import (
	"context"
	"fmt"
	"io"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/berth-k8s/berth/pkg/cluster/snapshotfile"
	"github.com/berth-k8s/berth/pkg/kube"
)

// NewFileClient returns a client that reads a snapshot in place of an API server, and the mode that Berth had.
func NewFileClient(file *snapshotfile.File) (*Client, Mode, error) {
	client, err := NewClient(&rest.Config{Host: "snapshot.invalid", Transport: file})
	if err != nil {
		return nil, Mode{}, err
	}
	client.file = file
	return client, Mode(file.Berth), nil
}

// Export writes all that a report about the scan's namespace could read. It
// goes on without what the reports can do without, and tells refused of that.
func (c *Client) Export(ctx context.Context, mode Mode, scan Scan, w io.Writer, refused func(error)) error {
	e := &export{
		client: c, scan: scan, out: snapshotfile.NewWriter(w), refused: refused,
		contents: snapshotfile.Contents{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.Now()}, Scope: scan.Namespace, Berth: snapshotfile.Installation(mode)},
	}
	// As in Snapshot, each object is listed before its owner and its namespace.
	for _, step := range []func(context.Context, Mode) error{e.rules, e.webhook, e.pods, e.workloads, e.facts, e.customs} {
		if err := step(ctx, mode); err != nil {
			return err
		}
	}
	return e.out.Finish(e.contents)
}

type export struct {
	client   *Client
	scan     Scan
	out      *snapshotfile.Writer
	refused  func(error)
	contents snapshotfile.Contents
}

// listing is one resource on its way to the file.
type listing struct {
	*export
	*snapshotfile.Resource
	source resourceReader
	// convert, if set, returns what to write of an object, or nil.
	convert func(runtime.Object) runtime.Object
}

func (e *export) builtIn(resource schema.GroupVersionResource, kind string, namespaced bool) *listing {
	return e.listing(e.client.builtInSource(resource), resource.GroupVersion(), metav1.APIResource{Name: resource.Resource, Kind: kind, Namespaced: namespaced})
}

func (e *export) core(resource, kind string, namespaced bool) *listing {
	return e.builtIn(corev1.SchemeGroupVersion.WithResource(resource), kind, namespaced)
}

func (e *export) listing(source resourceReader, version schema.GroupVersion, served metav1.APIResource) *listing {
	resource := &snapshotfile.Resource{
		TypeMeta: metav1.TypeMeta{APIVersion: version.String(), Kind: served.Kind}, Name: served.Name, Namespaced: served.Namespaced, Listed: []string{},
	}
	e.contents.Resources = append(e.contents.Resources, resource)
	return &listing{export: e, Resource: resource, source: source}
}

func (l *listing) write(ctx context.Context, namespace string) error {
	if !l.Namespaced {
		namespace = metav1.NamespaceAll
	}
	count := 0
	_, err := l.source.each(ctx, namespace, "", func(object runtime.Object) error {
		if count++; count%(2*pageSize) == 1 {
			l.scan.Listing(fmt.Sprintf("%s: %d", l.Name, count-1))
		}
		if l.convert != nil {
			object = l.convert(object)
		}
		if object == nil {
			return nil
		}
		return l.out.Add(l.GroupVersionKind(), object)
	})
	if err == nil {
		l.Listed = append(l.Listed, namespace)
	}
	return err
}

// optional passes over a refusal.
func (e *export) optional(err error) error {
	if apierrors.IsForbidden(err) {
		e.refused(err)
		return nil
	}
	return err
}

func (e *export) rules(ctx context.Context, mode Mode) error {
	configMaps := e.core("configmaps", "ConfigMap", true)
	configMaps.convert = func(object runtime.Object) runtime.Object {
		if cm := slimConfigMap(object.(*corev1.ConfigMap)); cm != nil {
			return cm
		}
		return nil
	}
	return configMaps.write(ctx, mode.Namespace)
}

// webhook writes Berth's registration for pods, and the Services that it names.
func (e *export) webhook(ctx context.Context, mode Mode) error {
	var names []string
	configurations, services := e.builtIn(mutatingConfigurations, "MutatingWebhookConfiguration", false), e.core("services", "Service", true)
	configurations.convert = func(object runtime.Object) runtime.Object {
		configuration := object.(*admissionv1.MutatingWebhookConfiguration)
		configuration.Webhooks = slices.DeleteFunc(configuration.Webhooks, func(hook admissionv1.MutatingWebhook) bool { return !placesPods(&hook, mode.Namespace) })
		for _, hook := range configuration.Webhooks {
			if service := hook.ClientConfig.Service; service != nil && !slices.Contains(names, service.Name) {
				names = append(names, service.Name)
			}
		}
		if len(configuration.Webhooks) == 0 {
			return nil
		}
		return configuration
	}
	if err := configurations.write(ctx, metav1.NamespaceAll); err != nil {
		return e.optional(err)
	}
	for _, name := range names {
		service, err := services.source.get(ctx, mode.Namespace, name)
		if err == nil {
			err = e.out.Add(services.GroupVersionKind(), service)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return e.optional(err)
		}
	}
	services.Listed = []string{mode.Namespace}
	return nil
}

func (e *export) pods(ctx context.Context, mode Mode) error {
	pods := e.core("pods", kube.KindPod, true)
	err := pods.write(ctx, metav1.NamespaceAll)
	if !apierrors.IsForbidden(err) || e.scan.Namespace == metav1.NamespaceAll {
		return err
	}
	e.refused(err)
	if err := pods.write(ctx, e.scan.Namespace); err != nil || mode.Namespace == e.scan.Namespace {
		return err
	}
	return e.optional(pods.write(ctx, mode.Namespace))
}

func (e *export) workloads(ctx context.Context, _ Mode) error {
	for _, name := range []string{kube.KindReplicaSet, kube.KindJob, kube.KindDeployment, kube.KindStatefulSet, kube.KindDaemonSet, kube.KindCronJob} {
		if err := e.builtIn(kube.KindNamed(name).Resource, name, true).write(ctx, e.scan.Namespace); err != nil {
			return err
		}
	}
	return e.optional(e.builtIn(budgets, "PodDisruptionBudget", true).write(ctx, e.scan.Namespace))
}

func (e *export) facts(ctx context.Context, _ Mode) error {
	// A pod out of scope may have to follow one that moves, and then its claims count.
	claims := e.core("persistentvolumeclaims", "PersistentVolumeClaim", true)
	err := claims.write(ctx, metav1.NamespaceAll)
	if apierrors.IsForbidden(err) {
		err = claims.write(ctx, e.scan.Namespace)
	}
	if err != nil {
		return err
	}
	for _, l := range []*listing{e.core("persistentvolumes", "PersistentVolume", false), e.core("nodes", "Node", false), e.core("namespaces", "Namespace", false)} {
		if err := l.write(ctx, e.scan.Namespace); err != nil {
			return err
		}
	}
	return nil
}

// customs writes the resources that a cluster may lack, or withhold.
func (e *export) customs(ctx context.Context, mode Mode) error {
	served, err := e.client.discover(ctx)
	if err != nil {
		return err
	}
	for _, custom := range newFacts(e.client, mode, nil).customs {
		if table, err := custom.attach(ctx, served); err != nil {
			return err
		} else if table == nil {
			continue
		}
		resource, source := custom.attached()
		var group metav1.APIResourceList
		if err := served.get(ctx, "/apis/"+resource.GroupVersion().String(), &group); err != nil {
			return err
		}
		i := slices.IndexFunc(group.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Resource })
		if i < 0 {
			continue
		}
		l := e.listing(source, resource.GroupVersion(), group.APIResources[i])
		if resource.GroupResource() == releaseResource {
			l.convert = releaseSettings
		}
		if err := e.optional(l.write(ctx, e.scan.Namespace)); err != nil {
			return err
		}
	}
	return nil
}

// attached returns what attach has found.
func (c *custom[T]) attached() (schema.GroupVersionResource, resourceReader) {
	state := c.state.Load()
	return c.resource.WithVersion(state.version), state.table.reader()
}

func (t *table[V]) reader() resourceReader { return t.source }

// releaseSettings leaves out every value but ours, as slimRelease does.
func releaseSettings(object runtime.Object) runtime.Object {
	from, release := object.(*unstructured.Unstructured), &snapshotfile.Release{}
	release.ObjectMeta = metav1.ObjectMeta{
		Namespace: from.GetNamespace(), Name: from.GetName(), Labels: from.GetLabels(), Annotations: from.GetAnnotations(), CreationTimestamp: from.GetCreationTimestamp(),
	}
	release.Spec.Values = map[string]string{}
	for field := range releaseValues {
		if text := releaseValue(from, field); text != "" {
			release.Spec.Values[field] = text
		}
	}
	return release
}
