package assess

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestAuditTellsMissedFromOutdated(t *testing.T) {
	w := newWorld(t, "a1 b1")
	today := w.policy("nodeSelector: {zone: b}")
	w.run(today, w.replica("db", 0, ""), "b1")
	w.run(w.policy(), w.replica("db", 1, ""), "a1")
	w.run(w.policy(), w.replica("db", 2, ""), "_")
	w.run(w.policy("nodeSelector: {zone: a}"), w.replica("db", 3, ""), "a1")
	w.run(w.policy(), w.replica("db", 4, ""), "a1").Status.Phase = corev1.PodSucceeded

	findings := w.audit(today)
	require.Len(t, findings, 1)
	f, toB := findings[0], []Value{{"nodeSelector", "zone=b"}}
	assert.Equal(t, Workload{Namespace: "shop", Kind: "StatefulSet", Name: "db"}, f.Workload)
	assert.Equal(t, []Change{{[]string{"db-1", "db-2"}, Diff{Removed: []Value{}, Added: toB}}}, f.Missed)
	assert.Equal(t, []Change{{[]string{"db-3"}, Diff{Removed: []Value{{"nodeSelector", "zone=a"}}, Added: toB}}}, f.Outdated)
	assert.Equal(t, []Domain{{"a", 2}, {"b", 1}}, f.Zones)
	assert.Contains(t, f.Remedy.String(), "berth rebalance")
}

func TestAuditPassesARightlyPlacedPod(t *testing.T) {
	const (
		creator  = `{"f:metadata": {"f:labels": {".": {}, "f:app": {}}}, "f:spec": {"f:containers": {}}}`
		labeller = `{"f:metadata": {"f:labels": {"f:app": {}, "f:leader": {}}}}`
	)
	gainLabel := func(_ *world, pod *corev1.Pod) {
		pod.Labels["leader"], pod.ManagedFields = "yes", managedBy(creator, labeller)
	}
	for name, test := range map[string]struct {
		rules, spec string
		later       func(*world, *corev1.Pod)
	}{
		"its volume was bound later": {
			rules: "topologyPolicy: spreadAcrossZones",
			later: func(w *world, _ *corev1.Pod) { w.bind("db-0", "a") },
		},
		"another webhook added fields": {
			rules: "nodeSelector: {disk: ssd}, tolerations: [{key: a, operator: Exists}]",
			later: func(_ *world, pod *corev1.Pod) {
				pod.Spec.NodeSelector["zone"] = "a"
				pod.Spec.Tolerations = append([]corev1.Toleration{{Key: "b"}}, append(pod.Spec.Tolerations, corev1.Toleration{Key: "c"})...)
			},
		},
		"another webhook added the same toleration, spelt otherwise": {
			rules: "tolerations: [{key: a, value: b}]",
			later: func(_ *world, pod *corev1.Pod) {
				pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: "a", Operator: corev1.TolerationOpEqual, Value: "b"})
			},
		},
		"the API server merged matchLabelKeys": {
			rules: `topologySpreadConstraints: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, matchLabelKeys: [app], labelSelector: {}}],
				affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [
					{weight: 1, podAffinityTerm: {topologyKey: zone, mismatchLabelKeys: [app], labelSelector: {matchLabels: {a: b}}}}]}}`,
			later: func(_ *world, pod *corev1.Pod) {
				pod.Spec.TopologySpreadConstraints[0].LabelSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "app", Operator: "In", Values: []string{"db"}}}
				term := pod.Spec.Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution[0].PodAffinityTerm
				term.LabelSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "app", Operator: "NotIn", Values: []string{"db"}}}
			},
		},
		"it gained a label that a rule matches": {rules: "match: {selector: {matchLabels: {leader: 'yes'}}}, nodeSelector: {zone: a}", later: gainLabel},
		"a failover overwrote a label of its template": {
			rules: "match: {selector: {matchLabels: {app: db}}}, nodeSelector: {zone: a}",
			later: func(w *world, pod *corev1.Pod) {
				set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}}
				set.Spec.Template.Labels = map[string]string{"app": "db"}
				w.objects = append(w.objects, set)
				pod.Labels["app"], pod.ManagedFields = "primary", managedBy(`{"f:spec": {"f:containers": {}}}`, labeller)
			},
		},
		"it has no owner, and gained such a label": {
			rules: "match: {selector: {matchLabels: {leader: 'yes'}}}, nodeSelector: {zone: a}",
			later: func(w *world, pod *corev1.Pod) {
				gainLabel(w, pod)
				pod.OwnerReferences = nil
			},
		},
		"its creator named its node": {
			rules: "nodeSelector: {zone: b}", spec: "nodeName: a1",
			later: func(_ *world, pod *corev1.Pod) {
				pod.ManagedFields = managedBy(`{"f:spec": {"f:containers": {}, "f:nodeName": {}}}`)
			},
		},
		"its rule was renamed": {
			rules: "nodeSelector: {disk: ssd}",
			later: func(_ *world, pod *corev1.Pod) { pod.Annotations["berth.dev/applied"] = "rule/old" },
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "a1 b1")
			policy := w.policy(strings.ReplaceAll(test.rules, "\t", " "))
			test.later(w, w.run(policy, w.replica("db", 0, test.spec), "a1"))
			report := w.report(policy)
			assert.Empty(t, report.Findings)
			assert.Empty(t, report.InPlace)
		})
	}
}

func TestAuditFindsBrokenPresets(t *testing.T) {
	for _, test := range []struct{ preset, nodes, pods, want string }{
		{"spreadAcrossZones", "a1 b1 c1", "a1 a1 b1 c1", ""},
		{"spreadAcrossZones", "a1 b1 c1", "a1 a1 b1", "a has 2 pods and another has 0, and maxSkew is 1"},
		{"spreadAcrossZones, topologyOptions: {maxSkew: 2}", "a1 b1 c1", "a1 a1 b1", ""},
		{"spreadAcrossZones", "a1 b1 c1!", "a1 a1 b1", ""},
		{"spreadAcrossZones", "a1 b1 c1-", "a1 a1 b1", ""},
		{"spreadAcrossZones", "a1 b1 c1", "a1 _ _", ""},
		{"preferSpreadAcrossZones", "a1 b1 c1", "a1 a1 a1", ""},
		{"singleZone", "a1 a2 b1", "a1 a2", ""},
		{"singleZone", "a1 a2 b1", "a1 a2 b1", "the pods are in 2 zones"},
		{"onePerNode", "a1 a2", "a1 a2", ""},
		{"onePerNode", "a1 a2", "a2 a2", "2 pods share a2"},
		{"spreadAcrossNodes", "a1 a2", "a1 a1 a2", ""},
		{"spreadAcrossNodes", "a1 a2", "a1 a1 a1 a2", "a1 has 3 pods and another has 1, and maxSkew is 1"},
	} {
		w := newWorld(t, test.nodes)
		policy := w.policy("topologyPolicy: " + test.preset)
		w.runSet(policy, "db", "", test.pods)
		w.runSet(policy, "other", "", "a1")
		var got string
		for _, f := range w.audit(policy) {
			require.Len(t, f.Breaches, 1, "%+v", test)
			got += f.Breaches[0].Detail.String()
		}
		assert.Equal(t, test.want, got, "%+v", test)
	}
}

func TestAuditLeavesAPresetThatThePodOverrides(t *testing.T) {
	w := newWorld(t, "a1 b1")
	policy := w.policy("topologyPolicy: spreadAcrossZones")
	w.runSet(policy, "db", "topologySpreadConstraints: [{topologyKey: topology.kubernetes.io/zone, maxSkew: 5, whenUnsatisfiable: DoNotSchedule, "+
		"labelSelector: {matchLabels: {app: db}}}]", "a1 a1 a1")
	assert.Empty(t, w.audit(policy))
}

func TestTheRemedyMindsVolumes(t *testing.T) {
	w := newWorld(t, "a1 b1")
	policy := w.policy("topologyPolicy: spreadAcrossZones")
	w.runSet(policy, "db", "", "a1 a1")
	w.bind("db-1", "a")
	assert.Contains(t, w.audit(policy)[0].Remedy.String(), "pods/db-0/eviction")
	w.bind("db-0", "a")
	assert.Contains(t, w.audit(policy)[0].Remedy.String(), "its volume ties db-1")
}

func TestNoRemedyReplacesAPodThatWouldFitNoNode(t *testing.T) {
	w := newWorld(t, "a1 b1")
	w.runSet(w.policy(), "db", "", "a1 a1")
	w.bind("db-0", "a")
	w.bind("db-1", "a")
	assert.Contains(t, w.audit(w.policy("topologyPolicy: spreadAcrossZones, enforce: true"))[0].Remedy.String(), "yet, since 1 of 2 would then fit no node")
	assert.Contains(t, w.audit(w.policy("nodeSelector: {disk: hdd}"))[0].Remedy.String(), "yet, since they would then fit no node")

	w.objects = []runtime.Object{&appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "agent"}}}
	assert.Contains(t, w.audit(w.policy("match: {kinds: DaemonSet}, nodeSelector: {disk: hdd}"))[0].Remedy.String(), "since they would then fit no node")
}

func TestASharedBreachGoesToTheWorkloadWithAPodToMove(t *testing.T) {
	w := newWorld(t, "a1 b1")
	policy := w.policy("topologyPolicy: spreadAcrossZones")
	for i, app := range []string{"even", "crowded", "crowded", "crowded"} {
		pod := w.replica(app, i, "")
		pod.Labels["berth.dev/group"] = "both"
		w.run(policy, pod, map[string]string{"even": "a1", "crowded": "b1"}[app])
	}
	findings := w.audit(policy)
	require.Len(t, findings, 1)
	assert.Equal(t, "crowded", findings[0].Name)
}

func TestAGroupOfVMsCountsEachOnce(t *testing.T) {
	for vms, want := range map[string]int{"x@a1 y@a1 z@b1 w@c1": 0, "x@a1 x@a1 y@b1": 0, "x@a1 y@a1 z@b1": 1} {
		w := newWorld(t, "a1 b1 c1")
		policy := w.policy("topologyPolicy: spreadAcrossZones")
		for i, text := range strings.Fields(vms) {
			vm, node, _ := strings.Cut(text, "@")
			pod := w.replica(fmt.Sprint("launcher", i), 0, "")
			pod.Labels = map[string]string{"kubevirt.io": "virt-launcher", "vm.kubevirt.io/name": vm, "kubevirt.io/created-by": vm, "berth.dev/group": "vms"}
			w.run(policy, pod, node)
		}
		assert.Len(t, w.audit(policy), want, vms)
	}
}

func TestReplicasAreToldApartWhenARuleDoes(t *testing.T) {
	w := newWorld(t, "a1 b1")
	w.runSet(w.policy(), "db", "", "a1 a1 a1")
	findings := w.audit(w.policy("match: {selector: {matchLabels: {statefulset.kubernetes.io/pod-name: db-1}}}, nodeSelector: {zone: b}"))
	require.Len(t, findings, 1)
	assert.Equal(t, []string{"db-1"}, findings[0].Missed[0].Pods)
}

func TestEqualPodsWithNoOwnerAreEachReported(t *testing.T) {
	w := newWorld(t, "a1 b1")
	for _, pod := range w.runSet(w.policy(), "db", "", "a1 a1") {
		pod.OwnerReferences = nil
	}
	findings := w.audit(w.policy("nodeSelector: {zone: b}"))
	require.Len(t, findings, 2)
	assert.Equal(t, Workload{Namespace: "shop", Kind: "Pod", Name: "db-1"}, findings[1].Workload)
}

func TestADaemonSetThatAnOperatorManagesOwesOnlyEnforcedRules(t *testing.T) {
	w := newWorld(t, "a1 b1")
	w.objects = append(w.objects, &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{
		Namespace: "shop", Name: "agent", OwnerReferences: []metav1.OwnerReference{{Kind: "Agent", Name: "agent", Controller: new(true)}},
	}})
	const rule = "match: {kinds: DaemonSet}, nodeSelector: {zone: b}"
	assert.Empty(t, w.audit(w.policy(rule)))
	assert.Len(t, w.audit(w.policy(rule+", enforce: true")), 1)
}

func TestOnlyADeploymentThatNoOperatorComparesIsRestarted(t *testing.T) {
	for application, want := range map[string]string{
		"web":                  "kubectl rollout restart -n shop deployment/db",
		"db-connection-pooler": "pods/db-0/eviction",
	} {
		w := newWorld(t, "a1 b1")
		pod := w.run(w.policy(), w.replica("db", 0, ""), "a1")
		pod.Labels["application"] = application
		w.deploy("db", 1, "0", pod)
		assert.Contains(t, w.audit(w.policy("nodeSelector: {zone: b}"))[0].Remedy.String(), want)
	}
}
