package snapshotfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-k8s/berth/pkg/kube"
)

// redacted copies the fields that it names, so one that Kubernetes adds later stays out.
func redacted(object runtime.Object) (runtime.Object, error) {
	switch o := object.(type) {
	case *metav1.PartialObjectMetadata:
		return &metav1.PartialObjectMetadata{ObjectMeta: metadata(&o.ObjectMeta)}, nil
	case *Release:
		return &Release{PartialObjectMetadata: metav1.PartialObjectMetadata{ObjectMeta: metadata(&o.ObjectMeta)}, Spec: o.Spec}, nil
	case *corev1.Pod:
		return pod(o), nil
	case *corev1.Node:
		return node(o), nil
	case *corev1.Namespace:
		return &corev1.Namespace{ObjectMeta: metadata(&o.ObjectMeta)}, nil
	case *corev1.ConfigMap:
		rules := &corev1.ConfigMap{ObjectMeta: metadata(&o.ObjectMeta), Data: o.Data, BinaryData: o.BinaryData}
		rules.ResourceVersion = o.ResourceVersion
		return rules, nil
	case *corev1.Service:
		return &corev1.Service{ObjectMeta: metadata(&o.ObjectMeta), Spec: corev1.ServiceSpec{Selector: o.Spec.Selector}}, nil
	case *corev1.PersistentVolumeClaim:
		return new(claim(o)), nil
	case *corev1.PersistentVolume:
		return volume(o), nil
	case *storagev1.StorageClass:
		return &storagev1.StorageClass{
			ObjectMeta: metadata(&o.ObjectMeta), Provisioner: o.Provisioner, VolumeBindingMode: o.VolumeBindingMode, AllowedTopologies: o.AllowedTopologies,
		}, nil
	case *nodev1.RuntimeClass:
		return &nodev1.RuntimeClass{ObjectMeta: metadata(&o.ObjectMeta), Handler: o.Handler, Overhead: o.Overhead, Scheduling: o.Scheduling}, nil
	case *policyv1.PodDisruptionBudget:
		return budget(o), nil
	case *admissionv1.MutatingWebhookConfiguration:
		return &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metadata(&o.ObjectMeta), Webhooks: each(o.Webhooks, webhook)}, nil
	default:
		return workload(object)
	}
}

func workload(object runtime.Object) (runtime.Object, error) {
	switch o := object.(type) {
	case *appsv1.Deployment:
		return &appsv1.Deployment{ObjectMeta: metadata(&o.ObjectMeta), Spec: appsv1.DeploymentSpec{
			Replicas: o.Spec.Replicas, Selector: o.Spec.Selector, Template: template(&o.Spec.Template), Strategy: o.Spec.Strategy, Paused: o.Spec.Paused,
		}}, nil
	case *appsv1.ReplicaSet:
		return &appsv1.ReplicaSet{ObjectMeta: metadata(&o.ObjectMeta), Spec: appsv1.ReplicaSetSpec{
			Replicas: o.Spec.Replicas, Selector: o.Spec.Selector, Template: template(&o.Spec.Template),
		}}, nil
	case *appsv1.StatefulSet:
		return &appsv1.StatefulSet{ObjectMeta: metadata(&o.ObjectMeta), Spec: appsv1.StatefulSetSpec{
			Replicas: o.Spec.Replicas, Selector: o.Spec.Selector, Template: template(&o.Spec.Template), UpdateStrategy: o.Spec.UpdateStrategy,
			PodManagementPolicy: o.Spec.PodManagementPolicy, Ordinals: o.Spec.Ordinals, VolumeClaimTemplates: each(o.Spec.VolumeClaimTemplates, claim),
		}, Status: appsv1.StatefulSetStatus{UpdateRevision: o.Status.UpdateRevision}}, nil
	case *appsv1.DaemonSet:
		return &appsv1.DaemonSet{ObjectMeta: metadata(&o.ObjectMeta), Spec: appsv1.DaemonSetSpec{
			Selector: o.Spec.Selector, Template: template(&o.Spec.Template), UpdateStrategy: o.Spec.UpdateStrategy,
		}}, nil
	case *batchv1.Job:
		return &batchv1.Job{ObjectMeta: metadata(&o.ObjectMeta), Spec: jobSpec(&o.Spec)}, nil
	case *batchv1.CronJob:
		job := &o.Spec.JobTemplate
		return &batchv1.CronJob{ObjectMeta: metadata(&o.ObjectMeta), Spec: batchv1.CronJobSpec{
			Schedule: o.Spec.Schedule, Suspend: o.Spec.Suspend, JobTemplate: batchv1.JobTemplateSpec{ObjectMeta: metadata(&job.ObjectMeta), Spec: jobSpec(&job.Spec)},
		}}, nil
	default:
		return nil, fmt.Errorf("a snapshot cannot hold a %T", object)
	}
}

func jobSpec(from *batchv1.JobSpec) batchv1.JobSpec {
	return batchv1.JobSpec{
		Parallelism: from.Parallelism, Completions: from.Completions, CompletionMode: from.CompletionMode, Suspend: from.Suspend,
		Selector: from.Selector, Template: template(&from.Template),
	}
}

// Release is a HelmRelease, with those of its values that are Berth's settings.
type Release struct {
	metav1.PartialObjectMetadata `json:",inline"`
	Spec                         struct {
		Values map[string]string `json:"values,omitempty"`
	} `json:"spec"`
}

// placementAnnotations are those, besides Berth's own, that bear on where a pod runs or on whether it may be moved.
var placementAnnotations = []string{
	corev1.MirrorPodAnnotationKey, corev1.PodDeletionCost, corev1.BetaStorageClassAnnotation, batchv1.JobCompletionIndexAnnotation,
	"storageclass.kubernetes.io/is-default-class",
	"scheduler.alpha.kubernetes.io/node-selector", "scheduler.alpha.kubernetes.io/defaultTolerations", "scheduler.alpha.kubernetes.io/tolerationsWhitelist",
	"karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/safe-to-evict", "descheduler.alpha.kubernetes.io/prefer-no-eviction",
}

func metadata(from *metav1.ObjectMeta) metav1.ObjectMeta {
	annotations := maps.Clone(from.Annotations)
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		return !strings.HasPrefix(strings.TrimPrefix(key, "apps.cozystack.io-"), kube.KeyPrefix) && !slices.Contains(placementAnnotations, key)
	})
	return metav1.ObjectMeta{
		Namespace: from.Namespace, Name: from.Name, UID: from.UID, Labels: from.Labels, Annotations: annotations,
		OwnerReferences: from.OwnerReferences, CreationTimestamp: from.CreationTimestamp, DeletionTimestamp: from.DeletionTimestamp,
	}
}

func node(from *corev1.Node) *corev1.Node {
	n := &corev1.Node{
		ObjectMeta: metadata(&from.ObjectMeta),
		Spec:       corev1.NodeSpec{Unschedulable: from.Spec.Unschedulable, Taints: from.Spec.Taints},
		Status:     corev1.NodeStatus{Allocatable: from.Status.Allocatable},
	}
	for _, c := range from.Status.Conditions {
		if c.Type == corev1.NodeReady {
			n.Status.Conditions = append(n.Status.Conditions, corev1.NodeCondition{Type: c.Type, Status: c.Status})
		}
	}
	return n
}

func claim(from *corev1.PersistentVolumeClaim) corev1.PersistentVolumeClaim {
	return corev1.PersistentVolumeClaim{ObjectMeta: metadata(&from.ObjectMeta), Spec: claimSpec(&from.Spec), Status: corev1.PersistentVolumeClaimStatus{Phase: from.Status.Phase}}
}

func claimSpec(from *corev1.PersistentVolumeClaimSpec) corev1.PersistentVolumeClaimSpec {
	return corev1.PersistentVolumeClaimSpec{
		AccessModes: from.AccessModes, StorageClassName: from.StorageClassName, VolumeName: from.VolumeName, VolumeMode: from.VolumeMode, Resources: from.Resources,
	}
}

func volume(from *corev1.PersistentVolume) *corev1.PersistentVolume {
	spec := &from.Spec
	return &corev1.PersistentVolume{ObjectMeta: metadata(&from.ObjectMeta), Status: corev1.PersistentVolumeStatus{Phase: from.Status.Phase}, Spec: corev1.PersistentVolumeSpec{
		AccessModes: spec.AccessModes, StorageClassName: spec.StorageClassName, NodeAffinity: spec.NodeAffinity,
		Capacity: spec.Capacity, VolumeMode: spec.VolumeMode, ClaimRef: spec.ClaimRef,
	}}
}

func budget(from *policyv1.PodDisruptionBudget) *policyv1.PodDisruptionBudget {
	status := &from.Status
	b := &policyv1.PodDisruptionBudget{ObjectMeta: metadata(&from.ObjectMeta), Spec: from.Spec, Status: policyv1.PodDisruptionBudgetStatus{
		ObservedGeneration: status.ObservedGeneration, DisruptionsAllowed: status.DisruptionsAllowed,
		CurrentHealthy: status.CurrentHealthy, DesiredHealthy: status.DesiredHealthy, ExpectedPods: status.ExpectedPods,
	}}
	b.Generation = from.Generation
	return b
}

// webhook leaves out a URL, whose path may be a token.
func webhook(from *admissionv1.MutatingWebhook) admissionv1.MutatingWebhook {
	return admissionv1.MutatingWebhook{
		Name: from.Name, ClientConfig: admissionv1.WebhookClientConfig{Service: from.ClientConfig.Service},
		Rules: from.Rules, FailurePolicy: from.FailurePolicy, NamespaceSelector: from.NamespaceSelector, ObjectSelector: from.ObjectSelector,
	}
}

func each[T any](from []T, redact func(*T) T) (to []T) {
	for i := range from {
		to = append(to, redact(&from[i]))
	}
	return to
}
