package kube

import (
	"encoding/json"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// ObjectOf is ReadObject for a pod or a built-in workload that has been decoded.
// It keeps no pointer to it. The result can be decided on, but not patched.
func ObjectOf(typed runtime.Object) (*Object, error) {
	if pod, isPod := typed.(*corev1.Pod); isPod {
		o := podOf(&pod.ObjectMeta, &pod.Spec)
		o.APIVersion, o.Kind = corev1.SchemeGroupVersion.Version, KindPod
		return o, nil
	}
	kind, meta, template := workloadParts(typed)
	if template == nil {
		return nil, fmt.Errorf("a %T has no pods", typed)
	}
	workload := metadataOf(meta)
	workload.APIVersion, workload.Kind = KindNamed(kind).APIVersion(), kind
	if workload.template = podOf(&template.ObjectMeta, &template.Spec); kind == KindCronJob {
		workload.template = &Object{template: workload.template}
	}
	return workload, nil
}

// TemplateOf returns a built-in workload's pod template, and nil for anything else.
func TemplateOf(typed runtime.Object) *corev1.PodTemplateSpec {
	_, _, template := workloadParts(typed)
	return template
}

func workloadParts(typed runtime.Object) (kind string, _ *metav1.ObjectMeta, _ *corev1.PodTemplateSpec) {
	switch o := typed.(type) {
	case *appsv1.Deployment:
		return KindDeployment, &o.ObjectMeta, &o.Spec.Template
	case *appsv1.ReplicaSet:
		return KindReplicaSet, &o.ObjectMeta, &o.Spec.Template
	case *appsv1.StatefulSet:
		return KindStatefulSet, &o.ObjectMeta, &o.Spec.Template
	case *appsv1.DaemonSet:
		return KindDaemonSet, &o.ObjectMeta, &o.Spec.Template
	case *batchv1.Job:
		return KindJob, &o.ObjectMeta, &o.Spec.Template
	case *batchv1.CronJob:
		return KindCronJob, &o.ObjectMeta, &o.Spec.JobTemplate.Spec.Template
	default:
		return "", nil, nil
	}
}

func metadataOf(meta *metav1.ObjectMeta) *Object {
	o := &Object{Namespace: meta.Namespace, Name: meta.Name, Labels: LabelsOf(meta.Labels), Controller: ControllerOf(meta)}
	_, o.Mirror = meta.Annotations[corev1.MirrorPodAnnotationKey]
	for key, value := range meta.Annotations {
		if strings.HasPrefix(key, KeyPrefix) {
			o.Annotations = append(o.Annotations, Label{key, value})
		}
	}
	o.Annotations = Sorted(o.Annotations)
	return o
}

// ControllerOf returns the zero Reference if the object has no controller.
func ControllerOf(object metav1.Object) Reference {
	owner := metav1.GetControllerOfNoCopy(object)
	if owner == nil {
		return Reference{}
	}
	return Reference{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name, UID: string(owner.UID)}
}

func podOf(meta *metav1.ObjectMeta, spec *corev1.PodSpec) *Object {
	pod := metadataOf(meta)
	pod.Spec = SpecOf(spec)
	return pod
}

// SpecOf writes the scheduling fields as canonical JSON.
func SpecOf(from *corev1.PodSpec) Spec {
	spec := Spec{
		Present: true, NodeName: from.NodeName,
		NodeSelector:              encodeIf(len(from.NodeSelector) > 0, from.NodeSelector),
		Tolerations:               encodeIf(len(from.Tolerations) > 0, from.Tolerations),
		Affinity:                  encodeIf(from.Affinity != nil, from.Affinity),
		TopologySpreadConstraints: encodeIf(len(from.TopologySpreadConstraints) > 0, from.TopologySpreadConstraints),
	}
	for i := range from.Volumes {
		if claim := from.Volumes[i].PersistentVolumeClaim; claim != nil {
			spec.Claims = append(spec.Claims, claim.ClaimName)
		}
	}
	return spec
}

func encodeIf[T any](set bool, value T) []byte {
	if !set {
		return nil
	}
	// The API's types hold nothing that JSON cannot.
	encoded, _ := json.Marshal(value)
	return rawjson.AppendCanonical(make([]byte, 0, len(encoded)), encoded)
}
