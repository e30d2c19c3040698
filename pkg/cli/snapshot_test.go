package cli

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/pkg/cluster/snapshotfile"
	"github.com/berth-k8s/berth/pkg/kube"
)

const (
	spreadRules = "apiVersion: berth.dev/v1\nkind: Ruleset\nrules: [{name: all, nodeSelector: {pool: main}, topologyPolicy: spreadAcrossZones}]"
	typicalPod  = `
spec:
  restartPolicy: Always
  schedulerName: default-scheduler
  containers: [{name: main, image: registry.example.com/shop/web:1.2.3, resources: {requests: {cpu: 1500m, memory: 1Gi}, limits: {memory: 1Gi}}}]
  tolerations:
    - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
    - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
metadata:
  creationTimestamp: "2026-01-01T00:00:00Z"
  managedFields: [{fieldsV1: {f:metadata: {f:labels: {f:app: {}, f:pod-template-hash: {}}}, f:spec: {f:containers: {}}}}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}`
)

// writeSnapshot writes Deployments of five pods, on nodes of 30 pods in five zones.
// The pods are older than spreadRules, and one node in a hundred is in another pool.
func writeSnapshot(t testing.TB, out io.Writer, pods int, taken time.Time) {
	w := snapshotfile.NewWriter(out)
	add := func(apiVersion, kind string, object runtime.Object) {
		require.NoError(t, w.Add(schema.FromAPIVersionAndKind(apiVersion, kind), object))
	}
	add("v1", "Namespace", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", Labels: map[string]string{"berth.dev/enabled": "true"}}})
	add("v1", "Namespace", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "outside"}})
	add("v1", "ConfigMap", &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: defaultBerthNamespace, Name: "rules", Labels: map[string]string{"berth.dev/ruleset": "true"}}, Data: map[string]string{"rules.yaml": spreadRules},
	})
	nodes := pods / 30
	for i := range nodes {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i)}}
		node.Labels = map[string]string{corev1.LabelHostname: node.Name, corev1.LabelTopologyZone: fmt.Sprint("zone-", i%5), "pool": "main"}
		node.Status.Allocatable = corev1.ResourceList{"cpu": resource.MustParse("64"), "memory": resource.MustParse("256Gi"), "pods": resource.MustParse("110")}
		if i%100 == 99 {
			node.Labels["pool"] = "old"
		}
		add("v1", "Node", node)
	}
	var pod corev1.Pod
	require.NoError(t, yaml.UnmarshalStrict([]byte(typicalPod), &pod))
	for app := range pods / 5 {
		d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: fmt.Sprint("app-", app), UID: uuid.NewUUID()}}
		selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": d.Name}}
		d.Spec = appsv1.DeploymentSpec{Replicas: new(int32(5)), Selector: selector, Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: selector.MatchLabels}, Spec: pod.Spec}}
		d.Spec.Template.Spec.NodeName, d.Spec.Template.Spec.Tolerations = "", nil
		set := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: d.Name + "-5d4f", UID: uuid.NewUUID()}, Spec: appsv1.ReplicaSetSpec{Selector: selector, Template: d.Spec.Template}}
		set.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(d, appsv1.SchemeGroupVersion.WithKind(kube.KindDeployment))}
		add("apps/v1", kube.KindDeployment, d)
		add("apps/v1", kube.KindReplicaSet, set)
		pod.Namespace, pod.Labels = "shop", map[string]string{"app": d.Name, "pod-template-hash": "5d4f"}
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind(kube.KindReplicaSet))}
		for i := range 5 {
			pod.Name, pod.UID, pod.Spec.NodeName = fmt.Sprint(set.Name, "-", i), uuid.NewUUID(), fmt.Sprint("node-", (5*app+i)%nodes)
			add("v1", kube.KindPod, &pod)
		}
	}
	contents := snapshotfile.Contents{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(taken)}, Berth: snapshotfile.Installation{Namespace: defaultBerthNamespace}}
	for apiVersion, kinds := range map[string]string{
		"v1": "Namespace ConfigMap Node Pod PersistentVolume PersistentVolumeClaim", "apps/v1": "Deployment ReplicaSet StatefulSet DaemonSet",
		"batch/v1": "Job CronJob", "policy/v1": "PodDisruptionBudget", "admissionregistration.k8s.io/v1": "MutatingWebhookConfiguration",
	} {
		for kind := range strings.FieldsSeq(kinds) {
			contents.Resources = append(contents.Resources, &snapshotfile.Resource{
				TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}, Name: strings.ToLower(kind) + "s", Listed: []string{metav1.NamespaceAll},
			})
		}
	}
	require.NoError(t, w.Finish(contents))
}

func TestTheSnapshotFlag(t *testing.T) {
	var fresh, stale strings.Builder
	writeSnapshot(t, &fresh, 150, time.Now())
	writeSnapshot(t, &stale, 150, time.Now().Add(-100*time.Hour))
	inDirectoryWith(t, map[string]string{
		"unused.json": strings.ReplaceAll(fresh.String(), `"namespace":"shop"`, `"namespace":"outside"`),
		"stale.json":  stale.String(), "rules.yaml": spreadRules,
		"pod.yaml": "{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: other}, spec: {}}",
	})
	for _, test := range []struct {
		command string
		code    int
		want    string
	}{
		{"plan --snapshot - --rules rules.yaml", 0, "Of 30 workloads in all namespaces"},
		{"plan --snapshot stale.json --rules rules.yaml", 0, "warning: the snapshot is 4 days old"},
		{"explain --snapshot - --rules rules.yaml -f pod.yaml", 0, "its namespace takes no part"},
		{"explain --snapshot - app-0-5d4f-0", 1, "not found in namespace default"},
		{"audit --snapshot - -n absent", 1, "namespace absent does not exist"},
		{"audit --snapshot - --exclude-namespaces shop", 1, "no namespace takes part"},
		{"plan --snapshot unused.json --rules rules.yaml", 1, "none that has a workload"},
		{"plan --snapshot unused.json --rules rules.yaml -n shop", 0, "Of 0 workloads"},
		{"audit --snapshot - --berth-namespace other", 1, "take one with --berth-namespace=other"},
		{"audit --snapshot - --cozystack", 1, "take one with --cozystack"},
		{"audit --snapshot absent.json", 1, "absent.json: no such file"},
		{"audit --snapshot .", 1, ".: read .: is a directory"},
		{"audit --snapshot rules.yaml", 1, "rules.yaml: is not a snapshot"},
		{"audit --snapshot=", 2, "--snapshot needs the name of a file"},
	} {
		got := runBerth(t, fresh.String(), "berth "+test.command)
		assert.Equal(t, test.code, got.code, test.command, got)
		assert.Contains(t, got.stdout+got.stderr, test.want, test.command)
	}
	got := runBerth(t, spreadRules, "berth plan --snapshot - --rules -")
	assert.Equal(t, 2, got.code)
	assert.Contains(t, got.stderr, "standard input cannot hold both the snapshot and --rules")
}
