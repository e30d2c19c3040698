package assess

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/ruleset"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// misplace runs ready pods of db that missed a rule, which wants them in zone b. It returns them, and what audit advises.
func (w *world) misplace(nodes string) ([]*corev1.Pod, func() Remedy) {
	pods := w.runSet(w.policy(), "db", "", nodes)
	for _, pod := range pods {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	return pods, func() Remedy {
		findings := w.audit(w.policy("nodeSelector: {zone: b}"))
		require.Len(w.t, findings, 1)
		return findings[0].Remedy
	}
}

func (w *world) addBudget(name string, allowed int32) {
	w.objects = append(w.objects, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
		Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed},
	})
}

func TestNoRemedyEvictsAPrimary(t *testing.T) {
	const (
		zalando = "application=spilo,cluster-name=db"
		cnpg    = "cnpg.io/cluster=db,cnpg.io/podRole=instance,cnpg.io/instanceName=any"
		mongo   = "app.kubernetes.io/part-of=percona-server-mongodb,app.kubernetes.io/instance=db,app.kubernetes.io/component=mongod"
	)
	for _, test := range []struct {
		all, first, on string
		action         Action
		primary, says  string
	}{
		{zalando, "spilo-role=master", "a1 a1", Rebalance, "db-0", "kubectl annotate pod -n shop -l application=spilo,cluster-name=db zalando-postgres"},
		{zalando, "spilo-role=master", "b1 a1", Rebalance, "", "berth rebalance --execute -n shop"},
		{zalando, "spilo-role=master", "a1 b1", SwitchOver, "db-0", "db-0 is the primary"},
		{zalando, "", "a1 a1", AskOperator, "", "no label tells which pod is the primary"},
		{cnpg, "cnpg.io/instanceRole=primary", "a1 a1", Rebalance, "db-0", "kubectl cnpg promote -n shop db"},
		{"app.kubernetes.io/name=mariadb,app.kubernetes.io/instance=db", "k8s.mariadb.com/role=primary", "a1", SwitchOver, "db-0", "as its operator documents"},
		{mongo, "", "a1 a1", AskOperator, "", "change the PerconaServerMongoDB db"},
		{"application=db-connection-pooler,cluster-name=db", "spilo-role=master", "a1", Evict, "", "pods/db-0/eviction"},
		{"kubevirt.io=virt-launcher", "", "a1", Migrate, "", "could shut it down"},
	} {
		pods, advice := newWorld(t, "a1 b1").misplace(test.on)
		for i, pod := range pods {
			text := test.all
			if i == 0 && test.first != "" {
				text += "," + test.first
			}
			set, err := labels.ConvertSelectorToLabelsMap(text)
			require.NoError(t, err)
			maps.Copy(pod.Labels, set)
		}
		r := advice()
		assert.Equal(t, []any{test.action, test.primary}, []any{r.Action, r.Primary}, "%+v", test)
		assert.Contains(t, r.String(), test.says)
		assert.Equal(t, test.action == Evict, strings.Contains(r.String(), "/eviction"), r)
		assert.NotContains(t, r.String(), "pods/"+test.primary+"/eviction")
	}
}

func TestABreachIsMendedByMovingAReplica(t *testing.T) {
	w := newWorld(t, "a1 b1")
	policy := w.policy("topologyPolicy: spreadAcrossZones")
	for i, role := range []string{"replica", "master"} {
		pod := w.replica("db", i, "")
		pod.Labels["application"], pod.Labels["cluster-name"], pod.Labels["spilo-role"] = "spilo", "db", role
		w.run(policy, pod, "a1")
	}
	r := w.audit(policy)[0].Remedy
	assert.Equal(t, []any{Evict, "db-0"}, []any{r.Action, r.Pod})

	w.nodes[1].Allocatable = nil
	assert.Equal(t, MendFirst, w.audit(policy)[0].Remedy.Action, "the empty zone has no room")
}

func TestTheRemedySaysWhatAnEvictionWouldMeet(t *testing.T) {
	w := newWorld(t, "a1 b1")
	pods, advice := w.misplace("a1 a1")
	assert.Equal(t, Rebalance, advice().Action)

	w.addBudget("one", 0)
	assert.Contains(t, advice().String(), "refused until disruption budget one allows")
	w.addBudget("two", 1)
	assert.Contains(t, advice().String(), "two disruption budgets")

	pods[1].Status.Conditions = nil
	assert.Equal(t, "db-1", advice().Pod, "a pod that is not ready goes first")
	pods[1].Spec.NodeName = "b1"
	pods[0].Annotations = map[string]string{simulate.DoNotDisrupt: "true"}
	pods[0].Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	for _, caution := range []string{"expect downtime", simulate.DoNotDisrupt, "emptyDir"} {
		assert.Contains(t, advice().String(), caution)
	}
}

func TestTheRemedyWarnsOfLosingAMajority(t *testing.T) {
	for on, warns := range map[string]bool{"a1 b1": true, "a1 b1 b1": false} {
		pods, advice := newWorld(t, "a1 b1").misplace(on)
		for _, pod := range pods {
			maps.Copy(pod.Labels, map[string]string{"redis_setup_type": "sentinel", "role": "sentinel"})
		}
		assert.Equal(t, warns, strings.Contains(advice().String(), "no majority"), on)
	}
}

func TestADeploymentIsRestartedOnlyIfThatKeepsItUp(t *testing.T) {
	for _, test := range []struct {
		maxUnavailable   string
		budget, recreate bool
		want             Action
	}{
		{"0", true, false, Restart},
		{"1", false, false, Restart},
		{"1", true, false, Evict},
		{"100%", false, false, Evict},
		{"0", false, true, Evict},
	} {
		w := newWorld(t, "a1 b1")
		pods, advice := w.misplace("a1 a1")
		pods[0].Status.Conditions = nil // Else rebalance would do it.
		if deployment := w.deploy("db", 2, test.maxUnavailable, pods...); test.recreate {
			deployment.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
		}
		if test.budget {
			w.addBudget("db", 0)
		}
		assert.Equal(t, test.want, advice().Action, "%+v", test)
	}
}

func TestNoRemedyLeavesAReplacementUnableToStart(t *testing.T) {
	for name, test := range map[string]struct {
		on     string
		change func(*world, []*corev1.Pod)
		want   Action
		says   string
	}{
		"a lone replica": {"a1", func(w *world, pods []*corev1.Pod) { w.deploy("db", 1, "0", pods...) }, Restart, "rollout restart"},
		"with a ReadWriteOnce claim": {"a1", func(w *world, pods []*corev1.Pod) {
			w.deploy("db", 1, "0", pods...)
			w.readWriteOnce = true
		}, Evict, "expect downtime"},
		"paused":           {"a1", func(w *world, pods []*corev1.Pod) { w.deploy("db", 1, "0", pods...).Spec.Paused = true }, Evict, "expect downtime"},
		"two on one claim": {"a1 a1", sharing(true), HoldBack, "do not evict db-0: it shares the ReadWriteOnce claim db-0"},
		"a newer template": {"a1 a1", revised("none", 0), HoldBack, "no node passes nodeSelector: disk=none"},
	} {
		w := newWorld(t, "a1 b1")
		pods, advice := w.misplace(test.on)
		test.change(w, pods)
		assert.Equal(t, test.want, advice().Action, name)
		assert.Contains(t, advice().String(), test.says, name)
	}
}

func TestARestartSaysWhatItWouldCost(t *testing.T) {
	w := newWorld(t, "a1 b1")
	pods, advice := w.misplace("a1")
	w.deploy("db", 1, "0", pods...)
	pods[0].Annotations = map[string]string{simulate.DoNotDisrupt: "true"}
	pods[0].Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	assert.Regexp(t, "^kubectl rollout restart .*\n.*ask its owner first.\n.*emptyDir", advice().String())
}

func TestANameInACommandStaysOneWord(t *testing.T) {
	const name = "web; echo X #'"
	w := newWorld(t, "a1 b1")
	pods, advice := w.misplace("a1")
	pods[0].OwnerReferences[0].Kind, pods[0].OwnerReferences[0].Name = "Deployment", name
	assert.NotContains(t, advice().String(), "echo X", "there is no such Deployment")

	// Only a snapshot that was edited has objects of such names, or such a label.
	w.objects = append(w.objects, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}})
	assert.Equal(t, `kubectl rollout restart -n shop 'deployment/web; echo X #'\'''`, advice().String())
	pods[0].OwnerReferences, pods[0].Name = nil, name
	assert.Equal(t, `echo '{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":"web; echo X #'\''"}}' | `+
		`kubectl create -f - --raw '/api/v1/namespaces/shop/pods/web%3B%20echo%20X%20%23%27/eviction'`, advice().Lines()[1])
	pods[0].Name, pods[0].Labels = "db-0", map[string]string{"application": "spilo", "spilo-role": "master", "cluster-name": name}
	assert.NotContains(t, advice().String(), "echo")
}

func TestNothingIsReplacedWhileBerthWouldNotPlaceIt(t *testing.T) {
	for _, hook := range []simulate.Webhook{
		{State: simulate.Unregistered}, {State: simulate.NoReadyReplica}, {State: simulate.WebhookUp, Namespaces: kube.Selector{{Key: "absent", Op: kube.Exists}}},
	} {
		w := newWorld(t, "a1 b1")
		w.misplace("a1")
		snapshot := w.snapshot()
		snapshot.Webhook = hook
		report, err := Audit(t.Context(), snapshot, w.policy("nodeSelector: {zone: b}"), simulate.Fixed)
		require.NoError(t, err)
		assert.Equal(t, MendBerth, report.Findings[0].Remedy.Action)

		report, err = Audit(t.Context(), snapshot, w.policy(), simulate.Fixed)
		require.NoError(t, err)
		assert.Empty(t, report.Findings)
		assert.True(t, report.Fails())
	}
}

func TestARestartSaysThatADaemonSetWouldLeaveClosedNodes(t *testing.T) {
	w := newWorld(t, "a1 b1")
	rulesets, err := ruleset.Parse("rules.yaml", []byte("{apiVersion: berth.dev/v1, kind: Ruleset, pools: [{name: b, nodeLabel: zone=b, taints: b:NoSchedule, reserved: true, allow: {namespaces: [other]}}]}"))
	require.NoError(t, err)
	policy, err := engine.Compile(rulesets)
	require.NoError(t, err)
	w.runSet(w.policy(), "agent", "", "b1")[0].OwnerReferences[0].Kind = "DaemonSet"
	w.objects = append(w.objects, &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "agent"}})
	assert.Regexp(t, "^kubectl rollout restart .*\n.*To keep it there, add namespace shop to the allow of pool b", w.audit(policy)[0].Remedy.String())
}
