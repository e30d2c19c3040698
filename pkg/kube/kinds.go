package kube

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The kinds that are, or make, pods.
const (
	KindPod                   = "Pod"
	KindDeployment            = "Deployment"
	KindStatefulSet           = "StatefulSet"
	KindDaemonSet             = "DaemonSet"
	KindJob                   = "Job"
	KindCronJob               = "CronJob"
	KindReplicaSet            = "ReplicaSet"
	KindReplicationController = "ReplicationController"
	KindRollout               = "Rollout"
)

// Kind is all that Berth knows about pods, or about one kind of workload.
type Kind struct {
	Name      string
	Resource  schema.GroupVersionResource
	ShortName string
	// Custom is set for a kind that Kubernetes does not ship.
	Custom bool
	// Reviewed is set if the webhook sees it written. It never sees a
	// ReplicaSet: patching one would make its Deployment run away.
	Reviewed bool
	// Makes is the kind that it controls.
	Makes string
	// PodLabels are the keys that its pods have beyond their template's.
	PodLabels []string
	// RevisionLabel tells apart the pods of the revisions that it runs at once.
	RevisionLabel string
}

const rolloutRevisionLabel = "rollouts-pod-template-hash"

var jobLabels = []string{"job-name", "controller-uid", batchv1.JobNameLabel, batchv1.ControllerUidLabel, batchv1.JobCompletionIndexAnnotation}

// Kinds must not be changed.
var Kinds = []Kind{
	{Name: KindPod, Resource: corev1.SchemeGroupVersion.WithResource("pods"), ShortName: "po", Reviewed: true},
	{
		Name: KindDeployment, Resource: appsv1.SchemeGroupVersion.WithResource("deployments"), ShortName: "deploy", Reviewed: true, Makes: KindReplicaSet,
		PodLabels: []string{appsv1.DefaultDeploymentUniqueLabelKey}, RevisionLabel: appsv1.DefaultDeploymentUniqueLabelKey,
	},
	{
		Name: KindStatefulSet, Resource: appsv1.SchemeGroupVersion.WithResource("statefulsets"), ShortName: "sts", Reviewed: true, Makes: KindPod,
		PodLabels: []string{appsv1.ControllerRevisionHashLabelKey, appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel},
	},
	{
		Name: KindDaemonSet, Resource: appsv1.SchemeGroupVersion.WithResource("daemonsets"), ShortName: "ds", Reviewed: true, Makes: KindPod,
		PodLabels: []string{appsv1.ControllerRevisionHashLabelKey, "pod-template-generation"},
	},
	{Name: KindJob, Resource: batchv1.SchemeGroupVersion.WithResource("jobs"), Reviewed: true, Makes: KindPod, PodLabels: jobLabels},
	{Name: KindCronJob, Resource: batchv1.SchemeGroupVersion.WithResource("cronjobs"), ShortName: "cj", Reviewed: true, Makes: KindJob, PodLabels: jobLabels},
	{Name: KindReplicaSet, Resource: appsv1.SchemeGroupVersion.WithResource("replicasets"), ShortName: "rs", Makes: KindPod},
	{Name: KindReplicationController, Resource: corev1.SchemeGroupVersion.WithResource("replicationcontrollers"), ShortName: "rc", Makes: KindPod},
	{
		Name: KindRollout, Resource: schema.GroupVersionResource{Group: "argoproj.io", Version: "v1alpha1", Resource: "rollouts"}, Custom: true, Makes: KindReplicaSet,
		PodLabels: []string{rolloutRevisionLabel}, RevisionLabel: rolloutRevisionLabel,
	},
}

// KindNamed returns one of Kinds, or nil.
func KindNamed(name string) *Kind {
	for i := range Kinds {
		if Kinds[i].Name == name {
			return &Kinds[i]
		}
	}
	return nil
}

// KindOf is KindNamed, but looks at the group too: other projects have a
// StatefulSet of their own.
func KindOf(apiVersion, name string) *Kind {
	kind := KindNamed(name)
	group, _, grouped := strings.Cut(apiVersion, "/")
	if kind != nil && (grouped && group == kind.Resource.Group || kind.Resource.Group == "" && apiVersion == kind.Resource.Version) {
		return kind
	}
	return nil
}

// APIVersion returns the kind's group and version, as an object writes them.
func (k *Kind) APIVersion() string { return k.Resource.GroupVersion().String() }

// TemplatePath leads from an object of the kind to its pod or pod template.
func (k *Kind) TemplatePath() []string {
	switch k.Makes {
	case "":
		return nil
	case KindJob:
		return []string{"spec", "jobTemplate", "spec", "template"}
	default:
		return []string{"spec", "template"}
	}
}

// AddsPodLabel reports whether the kind's pods get a label that its template
// lacks. The kind may be nil.
func (k *Kind) AddsPodLabel(key string) bool {
	return k != nil && slices.Contains(k.PodLabels, key)
}
