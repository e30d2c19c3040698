package oracle

import (
	"fmt"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/e2e/internal/standin"
)

// strategy is a workload's kind, and how it replaces its pods. All but the first are a Deployment's.
type strategy string

const (
	statefulSet strategy = "StatefulSet"
	surging     strategy = "Deployment, maxUnavailable 0"
	rolling     strategy = "Deployment, maxUnavailable 1"
	recreating  strategy = "Deployment, Recreate"
)

// tie is how a volume says where it is.
type tie string

const (
	anywhere      tie = "anywhere, made on"
	inZone        tie = "in the zone of"
	inZoneByLabel tie = "labelled with the zone of"
	onNode        tie = "on"
)

type volume struct {
	tie  tie
	node *corev1.Node
}

func (v volume) String() string { return string(v.tie) + " " + v.node.Name }

// key is the node label that ties it, or "".
func (v volume) key() string {
	return map[tie]string{inZone: standin.ZoneKey, inZoneByLabel: zoneKey, onNode: standin.NodeKey}[v.tie]
}

type workload struct {
	name, namespace, spec string
	strategy              strategy
	// volumes has one for each of a StatefulSet's pods. A Deployment's pods share theirs.
	volumes []volume
	// leader is the workload whose pods its own must be near.
	leader *workload
	// grouped gives it a berth.dev/group label, and terminating one more pod that never ends.
	grouped, terminating bool

	template corev1.PodTemplateSpec
	owner    *metav1.OwnerReference
	revision int
	// replicas is nil where a pod has no node.
	replicas []*corev1.Pod
	// ending is the terminating pod, and updated the last that was seen to take an update.
	ending, updated *corev1.Pod
	// refused is the last of its pods for which the scheduler found no node, until it finds one.
	refused *corev1.Pod
}

func (w *workload) claim(replica int) string {
	if w.strategy != statefulSet {
		return w.name
	}
	return fmt.Sprintf("data-%s-%d", w.name, replica)
}

// reaches reports whether the volume of a pod, if it has one, can be used on a node.
func (w *workload) reaches(pod *corev1.Pod, node *corev1.Node) bool {
	for i, v := range w.volumes {
		if at := v.node.Labels[v.key()]; at != "" && len(pod.Spec.Volumes) > 0 && pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName == w.claim(i) {
			return node.Labels[v.key()] == at
		}
	}
	return true
}

// pod returns a replica as its controller would send it.
func (w *workload) pod(replica, revision int) *corev1.Pod {
	template := w.template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.OwnerReferences = w.namespace, []metav1.OwnerReference{*w.owner}
	if w.strategy == statefulSet {
		pod.Name = fmt.Sprint(w.name, "-", replica)
		pod.Labels[appsv1.StatefulSetPodNameLabel], pod.Labels[appsv1.PodIndexLabel] = pod.Name, fmt.Sprint(replica)
		if replica < len(w.volumes) {
			pod.Spec.Volumes = mounting(w.claim(replica))
		}
	} else {
		pod.GenerateName, pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = w.name+"-", fmt.Sprint(revision)
	}
	return pod
}

func mounting(claim string) []corev1.Volume {
	return []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}}}
}

// create stores a workload and its volumes. No controller runs, so it makes no pod.
func (s *stage) create(w *workload) {
	for i, v := range w.volumes {
		s.createVolume(w.namespace, w.claim(i), v)
	}
	w.template.Labels = map[string]string{"app": w.name}
	if w.grouped {
		w.template.Labels["berth.dev/group"] = "all"
	}
	require.NoError(s, yaml.UnmarshalStrict([]byte(w.spec), &w.template.Spec))
	apps, meta, replicas := s.Client.AppsV1(), metav1.ObjectMeta{Name: w.name}, new(int32(len(w.replicas)))
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": w.name}}
	if w.strategy == statefulSet {
		set, err := apps.StatefulSets(w.namespace).Create(s.Context(), &appsv1.StatefulSet{
			ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Replicas: replicas, Selector: selector, Template: w.template},
		}, metav1.CreateOptions{})
		require.NoError(s, err)
		w.owner = metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))
		return
	}
	if w.volumes != nil {
		w.template.Spec.Volumes = mounting(w.claim(0))
	}
	update := func(unavailable, surge int32) appsv1.DeploymentStrategy {
		return appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(unavailable)), MaxSurge: new(intstr.FromInt32(surge))}}
	}
	strategies := map[strategy]appsv1.DeploymentStrategy{surging: update(0, 1), rolling: update(1, 0), recreating: {Type: appsv1.RecreateDeploymentStrategyType}}
	deployment, err := apps.Deployments(w.namespace).Create(s.Context(), &appsv1.Deployment{
		ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: replicas, Selector: selector, Template: w.template, Strategy: strategies[w.strategy]},
	}, metav1.CreateOptions{})
	require.NoError(s, err)
	// One ReplicaSet serves for every revision: Berth reads only who owns it.
	meta.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(deployment, appsv1.SchemeGroupVersion.WithKind("Deployment"))}
	set, err := apps.ReplicaSets(w.namespace).Create(s.Context(), &appsv1.ReplicaSet{
		ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Replicas: replicas, Selector: selector, Template: w.template},
	}, metav1.CreateOptions{})
	require.NoError(s, err)
	w.owner = metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))
}

// createVolume stores a claim and its volume, both of one name, as they are once bound.
func (s *stage) createVolume(namespace, name string, v volume) {
	size, once := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	stored := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
		Capacity: size, AccessModes: once, ClaimRef: &corev1.ObjectReference{Namespace: namespace, Name: name},
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "disk.example.com", VolumeHandle: name}},
	}}
	switch key := v.key(); {
	case key == "" || v.node.Labels[key] == "":
	case v.tie == inZoneByLabel:
		stored.Labels = map[string]string{key: v.node.Labels[key]}
	default:
		stored.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{v.node.Labels[key]}}},
		}}}}
	}
	_, err := s.Client.CoreV1().PersistentVolumes().Create(s.Context(), stored, metav1.CreateOptions{})
	require.NoError(s, err)
	_, err = s.Client.CoreV1().PersistentVolumeClaims(namespace).Create(s.Context(), &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{"pv.kubernetes.io/bind-completed": "yes"}},
		Spec:       corev1.PersistentVolumeClaimSpec{AccessModes: once, VolumeName: name, Resources: corev1.VolumeResourceRequirements{Requests: size}},
	}, metav1.CreateOptions{})
	require.NoError(s, err)
}

func (s *stage) deleteVolume(namespace, name string) {
	require.NoError(s, s.Client.CoreV1().PersistentVolumeClaims(namespace).Delete(s.Context(), name, atOnce))
	require.NoError(s, s.Client.CoreV1().PersistentVolumes().Delete(s.Context(), name, atOnce))
}

// remove deletes what create stored.
func (s *stage) remove(w *workload) {
	for i := range w.volumes {
		s.deleteVolume(w.namespace, w.claim(i))
	}
	if apps := s.Client.AppsV1(); w.strategy == statefulSet {
		require.NoError(s, apps.StatefulSets(w.namespace).Delete(s.Context(), w.name, atOnce))
	} else {
		require.NoError(s, apps.Deployments(w.namespace).Delete(s.Context(), w.name, atOnce))
		require.NoError(s, apps.ReplicaSets(w.namespace).Delete(s.Context(), w.name, atOnce))
	}
}
