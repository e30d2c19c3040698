package snapshotfile

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

func pod(from *corev1.Pod) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: metadata(&from.ObjectMeta), Spec: podSpec(&from.Spec), Status: corev1.PodStatus{
		Phase: from.Status.Phase, NominatedNodeName: from.Status.NominatedNodeName,
		ContainerStatuses:     resized(from.Status.ContainerStatuses, from.Spec.Containers),
		InitContainerStatuses: resized(from.Status.InitContainerStatuses, from.Spec.InitContainers),
	}}
	if from.Spec.Resources != nil {
		p.Status.Resources, p.Status.AllocatedResources = from.Status.Resources, from.Status.AllocatedResources
	}
	for _, c := range from.Status.Conditions {
		switch c.Type {
		case corev1.PodScheduled:
			if from.Spec.NodeName == "" {
				p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{Type: c.Type, Status: c.Status, Reason: c.Reason, Message: c.Message})
			}
		case corev1.PodReady, corev1.PodResizePending:
			p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{Type: c.Type, Status: c.Status, Reason: c.Reason})
		}
	}
	for _, entry := range from.ManagedFields {
		if fields := placementFields(entry.FieldsV1); fields != nil {
			p.ManagedFields = append(p.ManagedFields, metav1.ManagedFieldsEntry{FieldsV1: fields})
		}
	}
	return p
}

func template(from *corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{ObjectMeta: metadata(&from.ObjectMeta), Spec: podSpec(&from.Spec)}
}

func podSpec(from *corev1.PodSpec) corev1.PodSpec {
	container := func(c *corev1.Container) corev1.Container {
		ports := slices.DeleteFunc(slices.Clone(c.Ports), func(port corev1.ContainerPort) bool { return port.HostPort == 0 && !from.HostNetwork })
		return corev1.Container{Name: c.Name, Image: c.Image, Resources: c.Resources, RestartPolicy: c.RestartPolicy, Ports: ports}
	}
	return corev1.PodSpec{
		NodeName: from.NodeName, NodeSelector: from.NodeSelector, Tolerations: from.Tolerations, Affinity: from.Affinity,
		TopologySpreadConstraints: from.TopologySpreadConstraints, SchedulingGates: from.SchedulingGates, SchedulerName: from.SchedulerName,
		Priority: from.Priority, PriorityClassName: from.PriorityClassName, PreemptionPolicy: from.PreemptionPolicy,
		RestartPolicy: from.RestartPolicy, RuntimeClassName: from.RuntimeClassName, OS: from.OS, HostNetwork: from.HostNetwork, Overhead: from.Overhead, Resources: from.Resources,
		Containers: each(from.Containers, container), InitContainers: each(from.InitContainers, container), Volumes: storage(from.Volumes),
	}
}

// storage keeps the volumes that tie a pod to nodes, or whose data a move would leave behind.
func storage(from []corev1.Volume) (volumes []corev1.Volume) {
	for i := range from {
		v := &from[i]
		source := corev1.VolumeSource{PersistentVolumeClaim: v.PersistentVolumeClaim, EmptyDir: v.EmptyDir}
		if v.HostPath != nil {
			source.HostPath = &corev1.HostPathVolumeSource{Type: v.HostPath.Type}
		}
		if v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil {
			source.Ephemeral = &corev1.EphemeralVolumeSource{
				VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: claimSpec(&v.Ephemeral.VolumeClaimTemplate.Spec)},
			}
		}
		if source != (corev1.VolumeSource{}) {
			volumes = append(volumes, corev1.Volume{Name: v.Name, VolumeSource: source})
		}
	}
	return volumes
}

// resized keeps what a container holds while that differs from what it asks for.
func resized(from []corev1.ContainerStatus, containers []corev1.Container) (statuses []corev1.ContainerStatus) {
	requests := make(map[string]corev1.ResourceList, len(containers))
	for i := range containers {
		requests[containers[i].Name] = containers[i].Resources.Requests
	}
	for i := range from {
		s := &from[i]
		differs := func(held corev1.ResourceList) bool {
			return held != nil && !maps.EqualFunc(held, requests[s.Name], resource.Quantity.Equal)
		}
		if differs(s.AllocatedResources) || s.Resources != nil && differs(s.Resources.Requests) {
			statuses = append(statuses, corev1.ContainerStatus{Name: s.Name, Resources: s.Resources, AllocatedResources: s.AllocatedResources})
		}
	}
	return statuses
}

// fieldSet is the part of a manager's fields that tells what a pod was like when it was made.
type fieldSet struct {
	Metadata struct {
		Labels map[string]struct{} `json:"f:labels,omitempty"`
	} `json:"f:metadata,omitzero"`
	Spec struct {
		Containers  *struct{} `json:"f:containers,omitempty"`
		NodeName    *struct{} `json:"f:nodeName,omitempty"`
		Tolerations *struct{} `json:"f:tolerations,omitempty"`
	} `json:"f:spec,omitzero"`
}

// placementFields returns nil if a manager has none of them.
func placementFields(from *metav1.FieldsV1) *metav1.FieldsV1 {
	if from == nil {
		return nil
	}
	// The API server wrote the set, so it decodes.
	set, _ := rawjson.Decode[fieldSet](from.GetRawBytes())
	if kept, _ := json.Marshal(set); string(kept) != "{}" {
		return metav1.NewFieldsV1(string(kept))
	}
	return nil
}
