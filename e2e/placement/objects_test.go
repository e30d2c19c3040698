package placement_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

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

// newJob runs that many copies of a pod at once.
func newJob(name string, pods int32, pod *corev1.Pod) *batchv1.Job {
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec}
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return &batchv1.Job{
		TypeMeta:   metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       batchv1.JobSpec{Parallelism: &pods, Template: template},
	}
}

// podWith returns a pod labelled app=APP, with more of its spec given as the body of a YAML mapping.
func (s scenario) podWith(name, app, spec string) *corev1.Pod {
	s.Helper()
	pod := newPod(name, app, nil)
	require.NoError(s, yaml.UnmarshalStrict([]byte("{"+s.expand(spec)+"}"), &pod.Spec))
	return pod
}

// nodeAffinity is the YAML of required node affinity with one term.
func nodeAffinity(term string) string {
	return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{" + term + "}]}}}"
}

// in is the YAML of a term that requires a node label to have one of the values.
func in(key, values string) string {
	return "matchExpressions: [{key: " + key + ", operator: In, values: [" + values + "]}]"
}

// mounts is the YAML of a pod's one volume.
func mounts(claim string) string {
	return "volumes: [{name: data, persistentVolumeClaim: {claimName: " + claim + "}}]"
}

// lure makes a pod prefer nodes with that label, so that the scheduler would not obey Berth by chance.
func lure(pod *corev1.Pod, key, value string) *corev1.Pod {
	if pod.Spec.Affinity == nil {
		pod.Spec.Affinity = &corev1.Affinity{}
	}
	if pod.Spec.Affinity.NodeAffinity == nil {
		pod.Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{}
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

const gpu = "nvidia.com/gpu"

func withGPUs(nodes []*corev1.Node) []*corev1.Node {
	for _, node := range nodes {
		node.Status.Capacity[gpu], node.Status.Allocatable[gpu] = resource.MustParse("8"), resource.MustParse("8")
	}
	return nodes
}

func requestGPU(spec *corev1.PodSpec) {
	spec.Containers[0].Resources.Limits = corev1.ResourceList{gpu: resource.MustParse("1")}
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

func dedicated(value string) []corev1.Taint {
	return []corev1.Taint{{Key: "dedicated", Value: value, Effect: corev1.TaintEffectNoSchedule}}
}

func dedicatedPool(name string) string {
	return "nodeSelector: {pool: " + name + "}, tolerations: [{key: dedicated, value: " + name + ", effect: NoSchedule}]"
}
