package assess

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/engine/guard"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// world is a cluster in memory. The real scheduler has its say in e2e/assess.
type world struct {
	engine.Offline
	t          require.TestingT
	nodes      []simulate.Node
	index      *guard.Nodes
	volumes    map[string]*engine.Volume
	classTerms []corev1.NodeSelectorTerm
	// readWriteOnce holds for every claim, and runtime is what every RuntimeClass adds.
	readWriteOnce bool
	runtime       scheduling.Typed
	objects       []runtime.Object
	capacity      simulate.Capacity
	scope         string
}

// newWorld takes nodes as "a1", a zone and a number. "a1!" is tainted, "a1-" cordoned.
func newWorld(t require.TestingT, nodes string) *world {
	w := &world{t: t, volumes: map[string]*engine.Volume{}}
	var all []kube.Node
	for _, text := range strings.Fields(nodes) {
		name := strings.TrimRight(text, "!-")
		node := kube.Node{Name: name, Unschedulable: strings.HasSuffix(text, "-"), Labels: kube.LabelsOf(map[string]string{
			corev1.LabelHostname: name, corev1.LabelTopologyZone: name[:1], "zone": name[:1], "disk": "ssd",
		})}
		if strings.HasSuffix(text, "!") {
			node.Taints = []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}}
		}
		w.nodes, all = append(w.nodes, simulate.Node{Node: node, Allocatable: simulate.Resources{{Name: corev1.ResourceCPU, Amount: 64_000}, {Name: corev1.ResourcePods, Amount: 110}}}), append(all, node)
	}
	w.index = guard.NewNodes(all)
	return w
}

func (w *world) Nodes() *guard.Nodes { return w.index }

func (w *world) Claim(_ context.Context, _, claim string) (engine.Claim, error) {
	return engine.Claim{Exists: true, Class: "zonal", Volume: w.volumes[claim], OneNode: w.readWriteOnce}, nil
}

func (w *world) RuntimeClass(context.Context, string) (scheduling.Items, error) {
	return w.runtime.Encode()
}

func (w *world) StorageClass(_ context.Context, name string) (*engine.StorageClass, error) {
	return &engine.StorageClass{Name: name, WaitsForPod: true, Terms: w.classTerms}, nil
}

func (w *world) bind(claim, zone string) {
	w.volumes[claim] = &engine.Volume{Name: "pv-" + claim, Terms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "zone", Operator: corev1.NodeSelectorOpIn, Values: []string{zone}}},
	}}}
}

// policy takes the bodies of rules, which match every pod unless they say otherwise.
func (w *world) policy(bodies ...string) *engine.Policy {
	text := "apiVersion: berth.dev/v1\nkind: Ruleset\nrules: ["
	for i, body := range bodies {
		if !strings.Contains(body, "match:") {
			body = "match: {}, " + body
		}
		if !strings.HasSuffix(body, ", ") {
			text += fmt.Sprintf("{name: r%d, %s},", i, body)
		}
	}
	rulesets, err := ruleset.Parse("rules.yaml", []byte(text+"]"))
	require.NoError(w.t, err)
	policy, err := engine.Compile(rulesets)
	require.NoError(w.t, err)
	return policy
}

// replica returns a pod of the StatefulSet app, with a claim of the pod's name and the fields in spec.
func (w *world) replica(app string, ordinal int, spec string) *corev1.Pod {
	name := fmt.Sprintf("%s-%d", app, ordinal)
	pod := &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: name, Labels: map[string]string{"app": app, "statefulset.kubernetes.io/pod-name": name},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "StatefulSet", Name: app, Controller: new(true)}},
		},
	}
	require.NoError(w.t, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &pod.Spec))
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name},
	}}}
	return pod
}

// run admits a pod under a policy, and puts it on a node, or on none for "_".
func (w *world) run(policy *engine.Policy, pod *corev1.Pod, node string) *corev1.Pod {
	data, err := json.Marshal(pod)
	require.NoError(w.t, err)
	object, err := kube.ReadObject(data)
	require.NoError(w.t, err)
	decision, err := policy.Decide(context.Background(), &engine.Input{Facts: w, Object: object})
	require.NoError(w.t, err)
	if decision.Patch() != nil {
		patch, err := jsonpatch.DecodePatch(decision.Patch())
		require.NoError(w.t, err)
		data, err = patch.Apply(data)
		require.NoError(w.t, err)
	}
	var stored corev1.Pod
	require.NoError(w.t, json.Unmarshal(data, &stored))
	stored.Spec.NodeName = strings.Trim(node, "_")
	w.objects = append(w.objects, &stored)
	return &stored
}

// runSet runs a replica on each of the nodes.
func (w *world) runSet(policy *engine.Policy, app, spec, nodes string) []*corev1.Pod {
	var pods []*corev1.Pod
	for i, node := range strings.Fields(nodes) {
		pods = append(pods, w.run(policy, w.replica(app, i, spec), node))
	}
	return pods
}

// deploy makes some pods those of a Deployment, which surges by 25%.
func (w *world) deploy(name string, replicas int, maxUnavailable string, pods ...*corev1.Pod) *appsv1.Deployment {
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: pods[0].Namespace, Name: name}, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(replicas)), Template: corev1.PodTemplateSpec{Spec: *pods[0].Spec.DeepCopy()},
		Strategy: appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.Parse(maxUnavailable)), MaxSurge: new(intstr.Parse("25%"))}},
	}}
	deployment.Spec.Template.Labels = map[string]string{"app": name}
	for _, pod := range pods {
		pod.Labels["pod-template-hash"] = "1"
		pod.OwnerReferences[0].Kind, pod.OwnerReferences[0].Name = "ReplicaSet", name+"-1"
	}
	w.objects = append(w.objects, deployment)
	return deployment
}

func (w *world) snapshot() *simulate.Snapshot {
	snapshot := &simulate.Snapshot{Facts: w, Nodes: w.nodes, Scope: w.scope}
	for _, object := range w.objects {
		require.NoError(w.t, snapshot.Add(object.DeepCopyObject()))
	}
	require.NoError(w.t, simulate.RestoreLabels(snapshot.Pods, func(_ string, visit func(runtime.Object) error) error {
		for _, object := range w.objects {
			require.NoError(w.t, visit(object.DeepCopyObject()))
		}
		return nil
	}))
	return snapshot
}

func (w *world) report(policy *engine.Policy) *AuditReport {
	report, err := Audit(context.Background(), w.snapshot(), policy, cmp.Or(w.capacity, simulate.Fixed))
	require.NoError(w.t, err)
	return report
}

func (w *world) audit(policy *engine.Policy) []*Finding { return w.report(policy).Findings }

func (w *world) plan(today, proposed *engine.Policy) *PlanReport {
	report, err := Plan(context.Background(), w.snapshot(), today, proposed, cmp.Or(w.capacity, simulate.Fixed))
	require.NoError(w.t, err)
	return report
}

func managedBy(fields ...string) []metav1.ManagedFieldsEntry {
	var entries []metav1.ManagedFieldsEntry
	for _, set := range fields {
		entries = append(entries, metav1.ManagedFieldsEntry{FieldsV1: metav1.NewFieldsV1(set)})
	}
	return entries
}
