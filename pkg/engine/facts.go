package engine

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-k8s/berth/pkg/engine/guard"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// Facts supplies what a request does not carry. A thing that does not exist is
// nil, not an error; an error means that the answer is unknown, and it fails
// the decision. Names come from pods that the API server has yet to validate.
// The engine never changes what it is given.
type Facts interface {
	// Namespace returns a namespace, or nil if it takes no part.
	Namespace(ctx context.Context, name string) (*Namespace, error)
	// Workload returns the workload that a reference names.
	Workload(ctx context.Context, namespace string, ref kube.Reference) (*Workload, error)
	// ApplicationObject returns the settings on an operator's own resource.
	// They are empty, and not nil, if it exists and has none.
	ApplicationObject(ctx context.Context, resource schema.GroupResource, namespace, name string) (Settings, error)
	// Release returns the Cozystack application of a lineage.
	Release(ctx context.Context, namespace string, lineage Lineage) (*Release, error)
	// Claim returns a PersistentVolumeClaim, with its volume.
	Claim(ctx context.Context, namespace, name string) (Claim, error)
	// StorageClass returns the default one for an empty name.
	StorageClass(ctx context.Context, name string) (*StorageClass, error)
	// RuntimeClass returns the node selector and tolerations that one adds to a pod.
	RuntimeClass(ctx context.Context, name string) (scheduling.Items, error)
	// Nodes returns the cluster's nodes, or nil if there is no cluster.
	Nodes() *guard.Nodes
}

// Settings holds an object's "berth.dev/" keys, unparsed.
type Settings = kube.Labels

// SettingsOf picks the settings out of annotations. Given several maps, a
// later one wins.
func SettingsOf(annotations ...map[string]string) Settings {
	var settings []kube.Label
	for _, set := range annotations {
		for key, value := range set {
			if strings.HasPrefix(key, kube.KeyPrefix) && !isBookkeeping(key) {
				settings = append(settings, kube.Label{Key: key, Value: value})
			}
		}
	}
	return kube.Sorted(settings)
}

// Workload is a Deployment, ReplicaSet, StatefulSet, DaemonSet, Job, CronJob
// or Argo Rollout.
type Workload struct {
	Settings Settings
	// Controller is the zero Reference if it has none.
	Controller kube.Reference
	// SelectorKeys are the labels by which it selects its pods. They may be
	// left out if its controller has them too.
	SelectorKeys []string
	// Template is nil if it is not known.
	Template *Template
	// FirstOrdinal is a StatefulSet's.
	FirstOrdinal int32
}

// Lineage holds the values of Cozystack's three application labels.
type Lineage struct {
	Group, Kind, Name string
}

// LineageOf returns the lineage in a set of labels, if it is whole.
func LineageOf(labels kube.Labels) (Lineage, bool) {
	lineage := Lineage{Name: labels.Get("apps.cozystack.io/application.name")}
	if lineage.Name == "" {
		return Lineage{}, false
	}
	lineage.Group = labels.Get("apps.cozystack.io/application.group")
	lineage.Kind = labels.Get("apps.cozystack.io/application.kind")
	return lineage, lineage.Group != "" && lineage.Kind != ""
}

// Release is the HelmRelease that stores a Cozystack application.
type Release struct {
	// Values holds spec.values.topologyPolicy and spec.values.nodeSelector,
	// written as the settings of the same meaning.
	Values Settings
	// Annotations holds the application's own annotations, which are stronger.
	Annotations Settings
}

// Offline is the Facts of a run with no cluster. Every namespace takes part;
// those not in the map have unknown labels. Nothing else exists.
type Offline struct {
	Namespaces map[string]*Namespace
}

// Namespace implements Facts.
func (o Offline) Namespace(_ context.Context, name string) (*Namespace, error) {
	if namespace := o.Namespaces[name]; namespace != nil {
		return namespace, nil
	}
	return &Namespace{labels: kube.Labels{{Key: corev1.LabelMetadataName, Value: name}}, unknown: true}, nil
}

// Workload implements Facts.
func (Offline) Workload(context.Context, string, kube.Reference) (*Workload, error) { return nil, nil }

// ApplicationObject implements Facts.
func (Offline) ApplicationObject(context.Context, schema.GroupResource, string, string) (Settings, error) {
	return nil, nil
}

// Release implements Facts.
func (Offline) Release(context.Context, string, Lineage) (*Release, error) { return nil, nil }

// Claim implements Facts.
func (Offline) Claim(context.Context, string, string) (Claim, error) { return Claim{}, nil }

// StorageClass implements Facts.
func (Offline) StorageClass(context.Context, string) (*StorageClass, error) { return nil, nil }

// RuntimeClass implements Facts.
func (Offline) RuntimeClass(context.Context, string) (scheduling.Items, error) { return nil, nil }

// Nodes implements Facts.
func (Offline) Nodes() *guard.Nodes { return nil }
