package placement_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/controlplane"
)

// newPod returns a pod labelled app=APP.
func newPod(name, app string, annotations set) *corev1.Pod {
	pod := controlplane.NewPod(name, set{"app": app})
	pod.Annotations = annotations
	return pod
}

func newTemplate(app string) corev1.PodTemplateSpec {
	pod := newPod("", app, nil)
	return corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
}

func newDeployment(name string, replicas int32, annotations set) *appsv1.Deployment {
	return &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotations},
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: set{"app": name}}, Template: newTemplate(name),
		},
	}
}

// newStatefulSet gives each pod a volume of that storage class.
func newStatefulSet(name string, replicas int32, class string) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "StatefulSet"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.StatefulSetSpec{
			Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: set{"app": name}}, Template: newTemplate(name),
			PodManagementPolicy:  appsv1.ParallelPodManagement,
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{*newClaim("data", class)},
		},
	}
}

func newClaim(name, class string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &class, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
		},
	}
}

// lure makes a pod prefer nodes with that label, so that the scheduler would not obey Berth by chance.
func lure(pod *corev1.Pod, key, value string) *corev1.Pod {
	if pod.Spec.Affinity == nil {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{}}
	}
	preferred := &pod.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
	*preferred = append(*preferred, corev1.PreferredSchedulingTerm{Weight: 100, Preference: corev1.NodeSelectorTerm{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}},
	}})
	return pod
}

// shrink leaves nodes two cores each. The scheduler then favours any other node,
// though less than it favours a soft constraint.
func shrink(nodes []*corev1.Node) {
	for _, node := range nodes {
		node.Status.Allocatable[corev1.ResourceCPU] = resource.MustParse("2")
	}
}

func requestCores(spec *corev1.PodSpec, cores string) {
	spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cores)}
}

func taint(key string) []corev1.Taint {
	return []corev1.Taint{{Key: key, Effect: corev1.TaintEffectNoSchedule}}
}

func tolerationKeys(spec *corev1.PodSpec) []string {
	var keys []string
	for _, toleration := range spec.Tolerations {
		keys = append(keys, toleration.Key)
	}
	return keys
}

// capturedReview returns a request that a real API server sent.
func capturedReview(t *testing.T, name string) []byte {
	t.Helper()
	review, err := os.ReadFile(filepath.Join("..", "..", "testdata", "reviews", name+".json"))
	require.NoError(t, err)
	return review
}

// captured returns the object of a captured request.
func captured[T any](t *testing.T, name string) *T {
	t.Helper()
	var review admissionv1.AdmissionReview
	require.NoError(t, json.Unmarshal(capturedReview(t, name), &review))
	object := new(T)
	require.NoError(t, json.Unmarshal(review.Request.Object.Raw, object))
	return object
}
