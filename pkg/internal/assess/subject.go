// Package assess holds a cluster's pods against rules: which differ from them,
// which would change under others, and which fit no node. It does no I/O.
package assess

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/internal/object"
)

const (
	kindPod       = "Pod"
	kindDaemonSet = "DaemonSet"
)

// Subject is a stored pod or workload, cut down to what placement reads.
type Subject struct {
	// Object is what admission would see if it were made again.
	Object *engine.Object
	// Node is where a pod is bound, if it is.
	Node string
	// LaterLabels are the keys that a pod got after its creation. Object lacks
	// them if a controller would make it again.
	LaterLabels []string
	// Ended is set for a pod that has finished or is being deleted.
	Ended bool

	// labels are the present ones, which the scheduler counts it by.
	labels engine.Labels
}

// Workload names a topmost owner, or a pod that has none.
type Workload struct {
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
}

func (w Workload) String() string { return w.Namespace + "/" + w.Kind + "/" + w.Name }

func (w Workload) compare(other Workload) int {
	return cmp.Or(strings.Compare(w.Namespace, other.Namespace), strings.Compare(w.Name, other.Name), strings.Compare(w.Kind, other.Kind))
}

// NewSubject reads a pod or a built-in workload as the API server stores it. It
// may change stored, and keeps no pointer to it.
func NewSubject(stored runtime.Object) (*Subject, error) {
	apps, batch := appsv1.SchemeGroupVersion, batchv1.SchemeGroupVersion
	switch o := stored.(type) {
	case *corev1.Pod:
		return newPodSubject(o)
	case *appsv1.Deployment:
		return newWorkloadSubject(apps.WithKind("Deployment"), &o.ObjectMeta, templateOf(&o.Spec.Template))
	case *appsv1.ReplicaSet:
		return newWorkloadSubject(apps.WithKind("ReplicaSet"), &o.ObjectMeta, templateOf(&o.Spec.Template))
	case *appsv1.StatefulSet:
		return newWorkloadSubject(apps.WithKind("StatefulSet"), &o.ObjectMeta, templateOf(&o.Spec.Template))
	case *appsv1.DaemonSet:
		return newWorkloadSubject(apps.WithKind(kindDaemonSet), &o.ObjectMeta, templateOf(&o.Spec.Template))
	case *batchv1.Job:
		return newWorkloadSubject(batch.WithKind("Job"), &o.ObjectMeta, templateOf(&o.Spec.Template))
	case *batchv1.CronJob:
		job := &slimObject{Spec: templateOf(&o.Spec.JobTemplate.Spec.Template)}
		return newWorkloadSubject(batch.WithKind("CronJob"), &o.ObjectMeta, slimSpec{JobTemplate: job})
	default:
		return nil, fmt.Errorf("a %T has no pods", stored)
	}
}

func newWorkloadSubject(kind schema.GroupVersionKind, meta *metav1.ObjectMeta, spec slimSpec) (*Subject, error) {
	read, err := (&slimObject{Metadata: metadataOf(meta), Spec: spec}).read(kind)
	if err != nil {
		return nil, err
	}
	template, _ := read.Pod()
	return &Subject{Object: read, labels: template.Labels}, nil
}

func newPodSubject(pod *corev1.Pod) (*Subject, error) {
	unmergeLabelKeys(pod)
	history := historyOf(pod)
	slim := &slimObject{Metadata: metadataOf(&pod.ObjectMeta), Spec: specOf(&pod.Spec)}
	if !history.bornOnNode {
		slim.Spec.NodeName = ""
	}
	read, err := slim.read(corev1.SchemeGroupVersion.WithKind(kindPod))
	if err != nil {
		return nil, fmt.Errorf("pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	s := &Subject{Object: read, Node: pod.Spec.NodeName, LaterLabels: history.laterLabels, labels: read.Labels}
	s.Ended = pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	if s.isOwned() {
		read.Labels = s.labelsAtBirth()
	}
	return s, nil
}

func (s *Subject) isPod() bool { return s.Object.Kind == kindPod }

func (s *Subject) isOwned() bool { return s.Object.Controller.Name != "" }

// pod returns the pod, or the workload's template.
func (s *Subject) pod() *engine.Object {
	pod, _ := s.Object.Pod()
	return pod
}

func (s *Subject) labelsAtBirth() engine.Labels {
	labels := s.labels
	for _, key := range s.LaterLabels {
		labels = labels.Without(key)
	}
	return labels
}

// slimObject is the JSON that the engine reads, of a pod, workload or template.
type slimObject struct {
	Metadata slimMetadata `json:"metadata"`
	Spec     slimSpec     `json:"spec"`
}

type slimMetadata struct {
	Namespace       string                  `json:"namespace,omitempty"`
	Name            string                  `json:"name,omitempty"`
	Labels          map[string]string       `json:"labels,omitempty"`
	Annotations     map[string]string       `json:"annotations,omitempty"`
	OwnerReferences []metav1.OwnerReference `json:"ownerReferences,omitempty"`
}

type slimSpec struct {
	engine.Scheduling
	NodeName    string          `json:"nodeName,omitempty"`
	Volumes     []corev1.Volume `json:"volumes,omitempty"`
	Template    *slimObject     `json:"template,omitempty"`
	JobTemplate *slimObject     `json:"jobTemplate,omitempty"`
}

func (o *slimObject) read(kind schema.GroupVersionKind) (*engine.Object, error) {
	data, err := json.Marshal(o)
	if err != nil {
		return nil, err
	}
	read, err := engine.ReadObject(data)
	if err == nil {
		read.APIVersion, read.Kind = kind.ToAPIVersionAndKind()
	}
	return read, err
}

func metadataOf(meta *metav1.ObjectMeta) slimMetadata {
	slim := slimMetadata{
		Namespace: meta.Namespace, Name: meta.Name, Labels: meta.Labels, Annotations: map[string]string{}, OwnerReferences: meta.OwnerReferences,
	}
	for key, value := range meta.Annotations {
		if strings.HasPrefix(key, object.KeyPrefix) || key == corev1.MirrorPodAnnotationKey {
			slim.Annotations[key] = value
		}
	}
	return slim
}

func templateOf(template *corev1.PodTemplateSpec) slimSpec {
	return slimSpec{Template: &slimObject{Metadata: metadataOf(&template.ObjectMeta), Spec: specOf(&template.Spec)}}
}

func specOf(spec *corev1.PodSpec) slimSpec {
	slim := slimSpec{NodeName: spec.NodeName, Scheduling: engine.Scheduling{
		NodeSelector: spec.NodeSelector, Tolerations: spec.Tolerations, Affinity: spec.Affinity, TopologySpreadConstraints: spec.TopologySpreadConstraints,
	}}
	for i := range spec.Volumes {
		if claim := spec.Volumes[i].PersistentVolumeClaim; claim != nil {
			slim.Volumes = append(slim.Volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}})
		}
	}
	return slim
}
