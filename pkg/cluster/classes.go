package cluster

import (
	"cmp"
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// newClasses returns a resource with no namespaces that Berth can do without,
// should it be forbidden.
func newClasses[O runtime.Object, V any](client *Client, resource schema.GroupResource, slim func(O) *V) *custom[*table[V]] {
	return &custom[*table[V]]{resource: resource, clusterWide: true, open: func(string) *table[V] {
		return newTable(client.clusterWideSource(resource.WithVersion("v1")), slim)
	}}
}

type storageClassRow struct {
	engine.StorageClass
	// defaultSince is when it was made, if it is marked as the default.
	defaultSince *time.Time
	// static is set if its claims wait for a pod, and then take a volume that exists.
	static bool
}

func slimStorageClass(class *storagev1.StorageClass) *storageClassRow {
	row := &storageClassRow{StorageClass: engine.StorageClass{
		Name: class.Name, WaitsForPod: ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer,
	}}
	row.static = row.WaitsForPod && class.Provisioner == volumehelpers.NotSupportedProvisioner
	for _, topology := range class.AllowedTopologies {
		var term corev1.NodeSelectorTerm
		for _, r := range topology.MatchLabelExpressions {
			term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: r.Key, Operator: corev1.NodeSelectorOpIn, Values: r.Values})
		}
		row.Terms = append(row.Terms, term)
	}
	if class.Annotations[defaultClassAnnotation] == "true" {
		row.defaultSince = new(class.CreationTimestamp.Time)
	}
	return row
}

const defaultClassAnnotation = "storageclass.kubernetes.io/is-default-class"

// StorageClass implements engine.Facts. One that may not be read is taken to
// wait for its pod, so that no preset softens on a guess.
func (f *Facts) StorageClass(ctx context.Context, name string) (*engine.StorageClass, error) {
	classes, err := f.storageClasses.current()
	var row *storageClassRow
	switch {
	case classes == nil:
	case name == "":
		row = defaultOf(classes)
	default:
		row, err = classes.findNamed(ctx, f.live, name)
	}
	switch {
	case row != nil && row.static:
		class := row.StorageClass
		class.Static, err = f.volumeIndex.ofClass(ctx, class.Name)
		return &class, err
	case row != nil:
		return &row.StorageClass, nil
	case classes == nil && err == nil, apierrors.IsForbidden(err):
		return &engine.StorageClass{Name: name, WaitsForPod: true}, nil
	default:
		return nil, err
	}
}

// defaultOf takes the newest of several, as the API server does.
func defaultOf(classes *table[storageClassRow]) (newest *storageClassRow) {
	for row := range classes.all() {
		if row.defaultSince != nil && (newest == nil || cmp.Or(row.defaultSince.Compare(*newest.defaultSince), strings.Compare(newest.Name, row.Name)) > 0) {
			newest = row
		}
	}
	return newest
}

func slimRuntimeClass(class *nodev1.RuntimeClass) *scheduling.Items {
	added := ptr.Deref(class.Scheduling, nodev1.Scheduling{})
	// What has too many entries to read makes pods that have too.
	items, _ := (&scheduling.Typed{NodeSelector: added.NodeSelector, Tolerations: added.Tolerations}).Encode()
	return &items
}

// RuntimeClass implements engine.Facts.
func (f *Facts) RuntimeClass(ctx context.Context, name string) (scheduling.Items, error) {
	classes, err := f.runtimeClasses.current()
	if classes == nil {
		return nil, err
	}
	items, err := classes.findNamed(ctx, f.live, name)
	return ptr.Deref(items, nil), unlessForbidden(err)
}
