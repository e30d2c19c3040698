package assess

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"

	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

func strandedPods(report *PlanReport) (pods int) {
	for _, effect := range report.Effects {
		if s := effect.Stranded; s != nil && !s.Anyway {
			pods += len(s.Pods)
		}
	}
	return pods
}

func TestPlanCountsWhoFitsNoNode(t *testing.T) {
	const apart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}}"
	for _, test := range []struct {
		rule, nodes, pods string
		want              int
	}{
		{"nodeSelector: {zone: b}", "a1 b1", "a1 a1", 0},
		{"nodeSelector: {zone: c}", "a1 b1", "a1 a1", 2},
		{"nodeSelector: {zone: b}", "a1 b1!", "a1 a1", 2},
		{"nodeSelector: {zone: b}", "a1 b1-", "a1 a1", 2},
		{"nodeSelector: {zone: b}, tolerations: [{key: dedicated, operator: Exists}]", "a1 b1!", "a1 a1", 0},
		{"topologyPolicy: onePerNode", "a1 a2 a3", "a1 a1 a1", 0},
		{"topologyPolicy: onePerNode", "a1 a2", "a1 a1 a1", 1},
		{"topologyPolicy: preferOnePerNode", "a1 a2", "a1 a1 a1", 0},
		{apart, "a1 a2 b1", "a1 a1 a1", 1},
		{"topologyPolicy: spreadAcrossZones", "a1 b1!", "a1 a1 a1", 0},
		{"topologyPolicy: spreadAcrossZones, topologyOptions: {minZones: 3}", "a1 b1", "a1 a1 a1", 1},
		{"topologyPolicy: [spreadAcrossZones, onePerNode]", "a1 a2 a3 b1", "a1 a1 a1", 0},
		{"topologyPolicy: [spreadAcrossZones, onePerNode]", "a1 a2 a3 b1", "a1 a1 a1 a1", 1},
		{"topologyPolicy: singleZone", "a1 b1", "a1 b1", 0},
		{"topologyPolicy: [singleZone, onePerNode]", "a1 b1 b2", "a1 b1", 0},
		{"topologyPolicy: [singleZone, onePerNode]", "a1 b1 c1", "a1 b1 c1", 2},
		{"topologyPolicy: singleZone, nodeSelector: {zone: b}", "a1 b1", "a1 a1", 0},
		{"enforce: true, topologyPolicy: singleZone, nodeSelector: {zone: b}", "a1 b1", "a1", 0},
		{"enforce: true, topologyPolicy: singleZone, nodeSelector: {zone: b}", "a1 b1", "a1 a1", 2},
		{"enforce: true, topologySpreadConstraints: [{topologyKey: rack, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]", "a1 b1", "a1", 1},
		{"enforce: true, topologySpreadConstraints: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]", "a1 b1!", "a1 a1 a1", 2},
	} {
		w := newWorld(t, test.nodes)
		w.runSet(w.policy(), "db", "", test.pods)
		report := w.plan(w.policy(), w.policy(test.rule))
		assert.Equal(t, test.want, strandedPods(report), "%+v", test)
		assert.Equal(t, min(test.want, 1), report.Stranded, "%+v", test)
		assert.Equal(t, 1, report.Changed, "%+v", test)
	}
}

func TestPlanMindsVolumesAndTheirGuards(t *testing.T) {
	for rule, want := range map[string]int{
		"topologyPolicy: onePerNode":                       0,
		"topologyPolicy: onePerNode, enforce: true":        1,
		"topologyPolicy: spreadAcrossZones, enforce: true": 1,
		"nodeSelector: {zone: b}":                          0,
		"nodeSelector: {zone: b}, enforce: true":           2,
	} {
		w := newWorld(t, "a1 b1")
		w.runSet(w.policy(), "db", "", "a1 a1")
		w.bind("db-0", "a")
		w.bind("db-1", "a")
		report := w.plan(w.policy(), w.policy(rule))
		assert.Equal(t, want, strandedPods(report), rule)
		if want == 0 {
			assert.True(t, report.Effects[0].Notices[0].Guard, rule)
		}
	}
}

func TestPlanCountsTheWorkloadsThatVolumesHold(t *testing.T) {
	w := newWorld(t, "a1 b1")
	w.runSet(w.policy(), "free", "", "a1")
	// Only its last pod is held, and each of the others has a warning about the spread.
	for _, pod := range w.runSet(w.policy(), "db", "", "b1 b1 b1 b1 b1 b1 a1") {
		w.bind(pod.Name, pod.Spec.NodeName[:1])
	}
	report := w.plan(w.policy(), w.policy("nodeSelector: {zone: b}, topologyPolicy: spreadAcrossZones"))
	assert.Equal(t, []int{1, 2, 0}, []int{report.Held, report.Warnings, report.Stranded})
	assert.Equal(t, []bool{false, true}, []bool{report.Fails(false), report.Fails(true)})
	assert.Zero(t, w.plan(w.policy(), w.policy("nodeSelector: {disk: ssd}")).Held)
}

func TestPlanGivesATemplateWhatItsRuntimeClassAdds(t *testing.T) {
	for name, test := range map[string]struct {
		runtime scheduling.Typed
		want    int
	}{
		"nothing":                    {want: 1},
		"a toleration":               {runtime: scheduling.Typed{Tolerations: []corev1.Toleration{{Key: "dedicated", Operator: corev1.TolerationOpExists}}}},
		"that, but another selector": {scheduling.Typed{Tolerations: []corev1.Toleration{{Key: "dedicated", Operator: corev1.TolerationOpExists}}, NodeSelector: map[string]string{corev1.LabelHostname: "a1"}}, 1},
	} {
		w := newWorld(t, "a1 b1!")
		job := &batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "backup"}}
		job.Spec.JobTemplate.Spec.Template.Spec.RuntimeClassName = new("sandbox")
		w.objects, w.runtime = append(w.objects, job), test.runtime
		assert.Equal(t, test.want, w.plan(w.policy(), w.policy("nodeSelector: {zone: b}, enforce: true")).Stranded, name)
	}
}

func TestPlanShowsTheDiffAndTheObstacles(t *testing.T) {
	w := newWorld(t, "a1 a2 b1!")
	today := w.policy("nodeSelector: {zone: a, disk: ssd}")
	w.runSet(today, "db", "", "a1 a2")
	assert.Empty(t, w.plan(today, today).Effects)

	effect := w.plan(today, w.policy("nodeSelector: {zone: b, disk: ssd}")).Effects[0]
	a, b := Value{"nodeSelector", "zone=a"}, Value{"nodeSelector", "zone=b"}
	assert.Equal(t, []Change{{[]string{"db-0", "db-1"}, Diff{Removed: []Value{a}, Added: []Value{b}}}}, effect.Changes)
	assert.Equal(t, Obstacles{Nodes: 3, Constraints: []Obstacle{{Value{"taint", "dedicated:NoSchedule"}, 1}, {b, 2}}}, effect.Stranded.Obstacles)
}

func TestOnlyNewTroubleFailsAPlan(t *testing.T) {
	const harmless, harmful = "tolerations: [{key: spot, operator: Exists}]", "nodeSelector: {zone: z}"
	const ownApart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {matchLabels: {app: db}}}]}}"
	for name, test := range map[string]struct {
		spec, pods, admitted, today, proposed string
		anyway                                bool
	}{
		"its own selector fits nothing":       {spec: harmful, pods: "_", proposed: harmless, anyway: true},
		"its own term leaves one over":        {spec: ownApart, pods: "a1 b1 _", proposed: harmless, anyway: true},
		"the rules leave one more over":       {spec: ownApart, pods: "a1 b1 _", proposed: "nodeSelector: {zone: a}, enforce: true"},
		"old pods repel it after a rollback":  {pods: "a1 b1 _", admitted: "topologyPolicy: onePerNode", today: "topologyPolicy: onePerNode", anyway: true},
		"today's rule already strands it":     {pods: "_", admitted: harmful, today: harmful, proposed: harmful, anyway: true},
		"it runs, but predates today's rule":  {pods: "a1", today: harmful, proposed: harmful, anyway: true},
		"the rule that rescued it is removed": {spec: harmful, pods: "a1", admitted: "replace: [nodeSelector]", today: "replace: [nodeSelector]"},
	} {
		w := newWorld(t, "a1 b1")
		w.runSet(w.policy(test.admitted), "db", test.spec, test.pods)
		report := w.plan(w.policy(test.today), w.policy(test.proposed))
		require.NotNil(t, report.Effects[0].Stranded, name)
		assert.Equal(t, test.anyway, report.Effects[0].Stranded.Anyway, name)
		assert.Equal(t, test.anyway, report.Stranded == 0, name)
	}
}

func TestPlanTakesTheTemplateWhereNoPodSpeaks(t *testing.T) {
	w := newWorld(t, "a1")
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "shop", Name: name} }
	w.objects = append(w.objects, &appsv1.StatefulSet{ObjectMeta: named("db")}, &batchv1.CronJob{ObjectMeta: named("backup")}, &appsv1.DaemonSet{ObjectMeta: named("agent")})
	w.runSet(w.policy(), "db", "", "a1")
	w.runSet(w.policy(), "agent", "", "a1")[0].OwnerReferences[0].Kind = "DaemonSet"

	summary := func(rule string) (lines []string) {
		for _, e := range w.plan(w.policy(), w.policy(rule)).Effects {
			require.Len(t, e.Changes, 1)
			lines = append(lines, fmt.Sprint(e.Kind, e.Changes[0].Pods, e.Stranded != nil))
		}
		return lines
	}
	assert.Equal(t, []string{"CronJob[] true", "StatefulSet[db-0] true"}, summary("nodeSelector: {zone: z}"))
	assert.Equal(t, []string{"DaemonSet[] false"}, summary("match: {kinds: DaemonSet}, nodeSelector: {zone: a}"))
}

func TestPlanMindsTheVolumeOfAStatefulSetScaledToZero(t *testing.T) {
	w := newWorld(t, "a1 b1")
	w.objects = append(w.objects, &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"},
		Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(0)), VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}}},
		},
	})
	proposed := w.policy("nodeSelector: {zone: b}, enforce: true")
	assert.Zero(t, w.plan(w.policy(), proposed).Stranded)
	w.bind("data-db-0", "a")
	assert.Equal(t, 1, w.plan(w.policy(), proposed).Stranded)
}

func TestPlanAndAuditFollowADeploymentsStrategy(t *testing.T) {
	const (
		apart    = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}}"
		moveZone = "enforce: true, topologyPolicy: singleZone, nodeSelector: {zone: b}"
	)
	rolling := func(unavailable string) appsv1.DeploymentStrategy {
		return appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{
			MaxUnavailable: new(intstr.Parse(unavailable)), MaxSurge: new(intstr.Parse("25%")),
		}}
	}
	for _, test := range []struct {
		strategy          appsv1.DeploymentStrategy
		today, rule, pods string
		stalls            bool
		stranded          int
	}{
		{strategy: rolling("25%"), rule: apart, pods: "a1 b1", stalls: true},
		{strategy: rolling("1"), rule: apart, pods: "a1 b1"},
		{strategy: rolling("25%"), rule: apart + ", peerLabels: [app, pod-template-hash]", pods: "a1 b1"},
		{strategy: rolling("100%"), rule: moveZone, pods: "a1 a1"},
		{strategy: rolling("25%"), today: apart, rule: apart + ", nodeSelector: {disk: ssd}", pods: "a1 b1"},
		{strategy: rolling("25%"), rule: "topologyPolicy: onePerNode", pods: "a1 b1"},
		{strategy: rolling("25%"), rule: moveZone, pods: "a1", stalls: true},
		{strategy: rolling("25%"), rule: moveZone, pods: "a1 a1", stranded: 2},
		{strategy: appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}, rule: moveZone, pods: "a1 a1"},
	} {
		w := newWorld(t, "a1 b1")
		pods := w.runSet(w.policy(test.today), "web", "", test.pods)
		for _, pod := range pods {
			pod.Labels["pod-template-hash"] = "1"
			pod.OwnerReferences[0].Kind, pod.OwnerReferences[0].Name = "ReplicaSet", "web-1"
		}
		deployment := &appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
			Spec:       appsv1.DeploymentSpec{Replicas: new(int32(len(pods))), Strategy: test.strategy},
		}
		deployment.Spec.Template.Labels = map[string]string{"app": "web"}
		w.objects = append(w.objects, deployment)

		report := w.plan(w.policy(test.today), w.policy(test.rule))
		require.Len(t, report.Effects, 1)
		assert.Equal(t, test.stalls, slices.Contains(report.Effects[0].Notices, stalledRollout), "%+v", test)
		assert.Equal(t, test.stranded, strandedPods(report), "%+v", test)
		if test.rule == moveZone && (test.stalls || test.stranded > 0) {
			assert.NotEqual(t, Restart, w.audit(w.policy(test.rule))[0].Remedy.Action, "%+v", test)
		}
	}
}

// With one pod a node and a skew of 1, every zone holds at most one more than the smallest can.
func TestSpreadWithOnePerNodeIsLimitedByTheSmallestZone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOfN(rapid.IntRange(1, 4), 1, 4).Draw(t, "zone sizes")
		var nodes []string
		smallest, room := 4, 0
		for zone, size := range sizes {
			smallest = min(smallest, size)
			for i := range size {
				nodes = append(nodes, fmt.Sprintf("%c%d", 'a'+zone, i))
			}
		}
		for _, size := range sizes {
			room += min(size, smallest+1)
		}
		pods := rapid.SliceOfN(rapid.SampledFrom(nodes), 1, 12).Draw(t, "pods")
		w := newWorld(t, strings.Join(nodes, " "))
		w.runSet(w.policy(), "db", "", strings.Join(pods, " "))
		require.Equal(t, max(0, len(pods)-room), strandedPods(w.plan(w.policy(), w.policy("topologyPolicy: [spreadAcrossZones, onePerNode]"))))
	})
}

func TestExplainPutsTheDecisiveConstraintFirst(t *testing.T) {
	w := newWorld(t, "a1 a2! a3- b1 b2")
	w.runSet(w.policy("topologyPolicy: onePerNode, peerLabels: [app], nodeSelector: {zone: a, disk: ssd}"), "db", "", "a1 _")
	w.bind("db-1", "a")
	snapshot := w.snapshot()
	got, err := ExplainLive(t.Context(), w.policy(), snapshot, snapshot.Pods[1])
	require.NoError(t, err)
	assert.Equal(t, Obstacles{Nodes: 5, Constraints: []Obstacle{
		{Value{"podAntiAffinity.required", "kubernetes.io/hostname, pods app=db"}, 1},
		{Value{"nodeSelector", "zone=a"}, 2},
		{Value{"volume of claim db-1", "zone In [a]"}, 2},
		{Value{"taint", "dedicated:NoSchedule"}, 1},
		{Value{"nodes", "cordoned"}, 1},
	}}, got.Pending.Obstacles)
}
