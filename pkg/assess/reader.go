package assess

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

type digest [sha256.Size]byte

// Reader makes subjects. Replicas share the JSON of their scheduling fields.
// The zero Reader is ready for use.
type Reader struct {
	fields map[digest]*kube.Spec
}

// Read takes a pod or a built-in workload as the API server stores it. It may
// change stored, and keeps no pointer to it.
func (r *Reader) Read(stored runtime.Object) (*Subject, error) {
	apps, batch := appsv1.SchemeGroupVersion, batchv1.SchemeGroupVersion
	switch o := stored.(type) {
	case *corev1.Pod:
		return r.readPod(o)
	case *appsv1.Deployment:
		s, err := r.readWorkload(apps.WithKind("Deployment"), &o.ObjectMeta, &o.Spec.Template)
		if err == nil {
			s.rollout = rolloutOf(&o.Spec)
		}
		return s, err
	case *appsv1.ReplicaSet:
		return r.readWorkload(apps.WithKind("ReplicaSet"), &o.ObjectMeta, &o.Spec.Template)
	case *appsv1.StatefulSet:
		addFirstClaims(o)
		return r.readWorkload(apps.WithKind("StatefulSet"), &o.ObjectMeta, &o.Spec.Template)
	case *appsv1.DaemonSet:
		return r.readWorkload(apps.WithKind(kindDaemonSet), &o.ObjectMeta, &o.Spec.Template)
	case *batchv1.Job:
		return r.readWorkload(batch.WithKind("Job"), &o.ObjectMeta, &o.Spec.Template)
	case *batchv1.CronJob:
		return r.readWorkload(batch.WithKind("CronJob"), &o.ObjectMeta, &o.Spec.JobTemplate.Spec.Template)
	default:
		return nil, fmt.Errorf("a %T has no pods", stored)
	}
}

// addFirstClaims gives a StatefulSet that is scaled to zero its first pod's
// claims, which outlive that pod.
func addFirstClaims(set *appsv1.StatefulSet) {
	if set.Spec.Replicas == nil || *set.Spec.Replicas > 0 {
		return
	}
	spec := &set.Spec.Template.Spec
	for i := range set.Spec.VolumeClaimTemplates {
		name := fmt.Sprintf("%s-%s-%d", set.Spec.VolumeClaimTemplates[i].Name, set.Name, orZero(set.Spec.Ordinals).Start)
		spec.Volumes = append(spec.Volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name},
		}})
	}
}

func (r *Reader) readWorkload(kind schema.GroupVersionKind, meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec) (*Subject, error) {
	// Only reading gives an object a template, so this one starts empty.
	skeleton := `{"spec": {"template": {}}}`
	if kind.Kind == "CronJob" {
		skeleton = `{"spec": {"jobTemplate": ` + skeleton + `}}`
	}
	workload, err := kube.ReadObject([]byte(skeleton))
	if err != nil {
		return nil, err
	}
	workload.APIVersion, workload.Kind = kind.ToAPIVersionAndKind()
	setMetadata(workload, meta)
	s := &Subject{Object: workload}
	return s, r.setPod(s, &template.ObjectMeta, &template.Spec)
}

func (r *Reader) readPod(pod *corev1.Pod) (*Subject, error) {
	unmergeLabelKeys(pod)
	history := historyOf(pod)
	s := &Subject{
		Object: &kube.Object{APIVersion: "v1", Kind: kindPod}, Node: pod.Spec.NodeName, LaterLabels: history.laterLabels,
		Ended: pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed,
	}
	if err := r.setPod(s, &pod.ObjectMeta, &pod.Spec); err != nil {
		return nil, err
	}
	if !history.bornOnNode {
		s.Object.Spec.NodeName = ""
	}
	if s.isOwned() {
		s.Object.Labels = s.labelsAtBirth()
	}
	return s, nil
}

func setMetadata(to *kube.Object, meta *metav1.ObjectMeta) {
	to.Namespace, to.Name, to.Labels = meta.Namespace, meta.Name, kube.LabelsOf(meta.Labels)
	_, to.Mirror = meta.Annotations[corev1.MirrorPodAnnotationKey]
	for key, value := range meta.Annotations {
		if strings.HasPrefix(key, kube.KeyPrefix) {
			to.Annotations = append(to.Annotations, kube.Label{Key: key, Value: value})
		}
	}
	to.Annotations = kube.Sorted(to.Annotations)
	if owner := metav1.GetControllerOfNoCopy(meta); owner != nil {
		to.Controller = kube.Reference{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name, UID: string(owner.UID)}
	}
}

// setPod fills in the subject's pod or template.
func (r *Reader) setPod(s *Subject, meta *metav1.ObjectMeta, spec *corev1.PodSpec) error {
	pod := s.pod()
	setMetadata(pod, meta)
	s.labels = pod.Labels
	fields, err := r.sharedFields(s, spec)
	if err != nil {
		return subjectError(s.Object, err)
	}
	pod.Spec = *fields
	pod.Spec.NodeName = spec.NodeName
	for i := range spec.Volumes {
		if claim := spec.Volumes[i].PersistentVolumeClaim; claim != nil {
			pod.Spec.Claims = append(pod.Spec.Claims, claim.ClaimName)
		}
	}
	return nil
}

// sharedFields knows fields again by their protobuf, which is far quicker to write than JSON.
func (r *Reader) sharedFields(s *Subject, spec *corev1.PodSpec) (*kube.Spec, error) {
	fields := corev1.PodSpec{
		NodeSelector: spec.NodeSelector, Tolerations: spec.Tolerations, Affinity: spec.Affinity, TopologySpreadConstraints: spec.TopologySpreadConstraints,
	}
	encoded, err := fields.Marshal()
	if err != nil {
		return nil, err
	}
	s.fields = sha256.Sum256(encoded)
	if known := r.fields[s.fields]; known != nil {
		return known, nil
	}
	data, err := json.Marshal(struct {
		Spec *corev1.PodSpec `json:"spec"`
	}{&fields})
	if err != nil {
		return nil, err
	}
	read, err := kube.ReadObject(rawjson.AppendCanonical(make([]byte, 0, len(data)), data))
	if err != nil {
		return nil, err
	}
	if r.fields == nil {
		r.fields = map[digest]*kube.Spec{}
	}
	r.fields[s.fields] = new(read.Spec)
	return r.fields[s.fields], nil
}
