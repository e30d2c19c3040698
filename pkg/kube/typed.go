package kube

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// ObjectOf is ReadObject for a pod or a built-in workload that has been decoded.
// It keeps no pointer to it. The result can be decided on, but not patched.
func ObjectOf(typed runtime.Object) (*Object, error) {
	if o, isPod := typed.(*corev1.Pod); isPod {
		pod := podOf(&o.ObjectMeta, &o.Spec)
		pod.APIVersion, pod.Kind = corev1.SchemeGroupVersion.Version, KindPod
		return pod, nil
	}
	parts, found := WorkloadOf(typed)
	if !found {
		return nil, fmt.Errorf("a %T has no pods", typed)
	}
	workload := metadataOf(parts.Meta)
	workload.APIVersion, workload.Kind, workload.SelectorKeys = KindNamed(parts.Kind).APIVersion(), parts.Kind, parts.SelectorKeys()
	workload.template = podOf(&parts.Template.ObjectMeta, &parts.Template.Spec)
	if parts.Kind == KindCronJob {
		workload.template = &Object{template: workload.template}
	}
	return workload, nil
}

// Workload points to the parts that every built-in workload has.
type Workload struct {
	Kind string
	Meta *metav1.ObjectMeta
	// Selector may be nil.
	Selector *metav1.LabelSelector
	Template *corev1.PodTemplateSpec
}

// WorkloadOf reports false for any other object.
func WorkloadOf(typed runtime.Object) (Workload, bool) {
	switch o := typed.(type) {
	case *appsv1.Deployment:
		return Workload{KindDeployment, &o.ObjectMeta, o.Spec.Selector, &o.Spec.Template}, true
	case *appsv1.ReplicaSet:
		return Workload{KindReplicaSet, &o.ObjectMeta, o.Spec.Selector, &o.Spec.Template}, true
	case *appsv1.StatefulSet:
		return Workload{KindStatefulSet, &o.ObjectMeta, o.Spec.Selector, &o.Spec.Template}, true
	case *appsv1.DaemonSet:
		return Workload{KindDaemonSet, &o.ObjectMeta, o.Spec.Selector, &o.Spec.Template}, true
	case *batchv1.Job:
		return Workload{KindJob, &o.ObjectMeta, o.Spec.Selector, &o.Spec.Template}, true
	case *batchv1.CronJob:
		job := &o.Spec.JobTemplate.Spec
		return Workload{KindCronJob, &o.ObjectMeta, job.Selector, &job.Template}, true
	default:
		return Workload{}, false
	}
}

// SelectorKeys returns the labels by which it selects its pods, in order of name.
func (w Workload) SelectorKeys() []string {
	if w.Selector == nil {
		return nil
	}
	keys := slices.AppendSeq(make([]string, 0, len(w.Selector.MatchLabels)+len(w.Selector.MatchExpressions)), maps.Keys(w.Selector.MatchLabels))
	for _, expression := range w.Selector.MatchExpressions {
		keys = append(keys, expression.Key)
	}
	return firstSelectorKeys(keys)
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
	for _, entry := range meta.ManagedFields {
		for _, field := range [][]byte{specField, tolerationsField} {
			if entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), field) {
				pod.managedFields = append(pod.managedFields, field...)
			}
		}
	}
	return pod
}

// ShareWith saves memory: two pods from ObjectOf keep one copy of what is equal in them, and not exported.
func (o *Object) ShareWith(other *Object) {
	if a, b := o.Spec.needs, other.Spec.needs; slices.Equal(a.Images, b.Images) && slices.Equal(a.Resources, b.Resources) {
		o.Spec.needs = b
	}
	if bytes.Equal(o.managedFields, other.managedFields) {
		o.managedFields = other.managedFields
	}
}

// SpecOf writes the scheduling fields as canonical JSON.
func SpecOf(from *corev1.PodSpec) Spec {
	spec := Spec{
		Present: true, NodeName: from.NodeName, RuntimeClass: ptr.Deref(from.RuntimeClassName, ""), needs: needsOf(from),
		NodeSelector:              encodeIf(len(from.NodeSelector) > 0, from.NodeSelector),
		Tolerations:               encodeIf(len(from.Tolerations) > 0, from.Tolerations),
		Affinity:                  encodeIf(from.Affinity != nil, from.Affinity),
		TopologySpreadConstraints: encodeIf(len(from.TopologySpreadConstraints) > 0, from.TopologySpreadConstraints),
	}
	for _, gate := range from.SchedulingGates {
		spec.Gates = append(spec.Gates, gate.Name)
	}
	if from.OS != nil {
		spec.OS = string(from.OS.Name)
	}
	for i := range from.Volumes {
		if ephemeral := from.Volumes[i].Ephemeral; ephemeral != nil && ephemeral.VolumeClaimTemplate != nil {
			spec.EphemeralClasses = append(spec.EphemeralClasses, ptr.Deref(ephemeral.VolumeClaimTemplate.Spec.StorageClassName, ""))
		}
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
