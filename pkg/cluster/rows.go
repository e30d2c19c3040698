package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

func slimWorkload(workload *metav1.PartialObjectMetadata) *workloadRow {
	row := &workloadRow{uid: string(workload.UID)}
	row.Settings = engine.SettingsOf(workload.Annotations)
	if owner := metav1.GetControllerOfNoCopy(workload); owner != nil {
		row.Controller = kube.Reference{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name, UID: string(owner.UID)}
	}
	return row
}

func slimApplication(object *metav1.PartialObjectMetadata) *engine.Settings {
	return new(engine.SettingsOf(object.Annotations))
}

type claimRow struct {
	// volume is empty until the claim is bound.
	volume string
}

func slimClaim(claim *corev1.PersistentVolumeClaim) *claimRow {
	return &claimRow{claim.Spec.VolumeName}
}

type volumeRow struct {
	// facts is nil if every node can reach the volume.
	facts *engine.Volume
}

func slimVolume(volume *corev1.PersistentVolume) *volumeRow {
	affinity := volume.Spec.NodeAffinity
	if affinity == nil || affinity.Required == nil {
		return &volumeRow{}
	}
	return &volumeRow{&engine.Volume{Name: volume.Name, Terms: affinity.Required.NodeSelectorTerms}}
}

func slimNode(node *corev1.Node) *engine.Node {
	row := &engine.Node{Name: node.Name, Labels: kube.LabelsOf(node.Labels), Unschedulable: node.Spec.Unschedulable}
	for _, taint := range node.Spec.Taints {
		row.Taints = append(row.Taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
	}
	return row
}

// sameNode tells a kubelet's status report from a change that matters.
func sameNode(a, b *engine.Node) bool {
	return a != nil && b != nil && a.Unschedulable == b.Unschedulable &&
		slices.Equal(a.Labels, b.Labels) && slices.Equal(a.Taints, b.Taints)
}
