package cluster

import (
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
)

// Rows hold ready-made engine values, and nothing else of their objects.

type namespaceRow struct {
	// facts is nil if the namespace takes no part.
	facts *engine.Namespace
}

func (r *namespaceRow) takesPart() bool { return r.facts != nil }

func (m Mode) slimNamespace(namespace *metav1.PartialObjectMetadata) *namespaceRow {
	enabled := namespace.Labels[engine.EnabledLabel]
	wanted := enabled == "true" || m.AllNamespaces && enabled != "false"
	if !wanted || m.Excludes(namespace.Name) {
		return &namespaceRow{}
	}
	return &namespaceRow{engine.NewNamespace(namespace.Name, namespace.Labels, namespace.Annotations)}
}

type workloadRow struct {
	engine.Workload
	uid string
}

func (r *workloadRow) is(uid string) bool { return uid == "" || uid == r.uid }

func slimWorkload(object runtime.Object) *workloadRow {
	row := slimOwner(object.(metav1.Object))
	// A Deployment's many ReplicaSets would only repeat it.
	if workload, _ := kube.WorkloadOf(object); kube.KindOf(row.Controller.APIVersion, row.Controller.Kind) != kube.KindNamed(kube.KindDeployment) {
		row.SelectorKeys, row.Template = workload.SelectorKeys(), engine.TemplateOf(workload.Template)
	}
	if set, ok := object.(*appsv1.StatefulSet); ok && set.Spec.Ordinals != nil {
		row.FirstOrdinal = set.Spec.Ordinals.Start
	}
	return row
}

func slimOwner[O metav1.Object](owner O) *workloadRow {
	return &workloadRow{engine.Workload{Settings: engine.SettingsOf(owner.GetAnnotations()), Controller: kube.ControllerOf(owner)}, string(owner.GetUID())}
}

// slimApplication's settings are never nil, which would say that there is no such object.
func slimApplication(object *metav1.PartialObjectMetadata) *engine.Settings {
	return new(append(engine.Settings{}, engine.SettingsOf(object.Annotations)...))
}
