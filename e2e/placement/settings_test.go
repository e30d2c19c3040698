package placement_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
)

// addNamedPools adds a pool of one node for each name.
func (s scenario) addNamedPools(names ...string) {
	s.Helper()
	var pools []pool
	for _, name := range names {
		pools = append(pools, pool{Name: name, Zones: oneZone})
	}
	s.addPools(pools...)
}

// setNamespace replaces the namespace's settings, given as the body of its metadata.
func (s scenario) setNamespace(metadata string) {
	s.Helper()
	s.apply("apiVersion: v1\nkind: Namespace\nmetadata: {name: $NS, " + metadata + "}")
}

func TestADeploymentsAnnotationReachesItsFirstPodAndEndsWhenRemoved(t *testing.T) {
	s := newScenario(t)
	s.addNamedPools("usual", "chosen")
	s.setRules("rules: [{name: $NS, match: {namespaces: $NS}, nodeSelector: {pool: usual}}]")

	// Several tries, because each pod races with its owners' arrival in Berth's cache.
	const tries = 10
	for i := range tries {
		s.create(newDeployment(fmt.Sprint("web-", i), 1, set{selectKey: "pool=chosen"}))
	}
	assert.Equal(t, "chosen", s.on("pool", s.bound("", tries)...))

	// The ReplicaSet keeps its copy of the annotation.
	require.NoError(t, s.patch("deployments", "web-0", `{"metadata":{"annotations":{"`+selectKey+`":null}}}`))
	sibling := newPod("sibling", "web-0", nil)
	sibling.OwnerReferences = s.bound("app=web-0", 1)[0].OwnerReferences
	s.waitSelects(sibling, "pool", "usual")
	s.restart("app=web-0")
	assert.Equal(t, "usual", s.on("pool", s.bound("app=web-0", 1)...))
}

func TestEachSourceBeatsTheOneBefore(t *testing.T) {
	s := newScenario(t)
	s.addNamedPools("rule", "namespace", "priority", "workload", "role", "pod", "own", "enforced")
	const rules = `
rules:
  - {name: $NS-enforced, enforce: true, priority: -5, match: {namespaces: $NS, application: enforced}, nodeSelector: {pool: enforced}}
  - {name: $NS-high, priority: 1, match: {namespaces: $NS, selector: {matchExpressions: [{key: app, operator: NotIn, values: [rule, namespace]}]}}, nodeSelector: {pool: priority}}
  - {name: $NS-plain, match: {namespaces: $NS}, nodeSelector: {pool: rule}}`
	s.setRules(rules)
	assert.Equal(t, "rule", s.on("pool", s.schedule(newPod("rule", "rule", nil))))

	s.setNamespace("annotations: {" + selectKey + ": pool=namespace}")
	s.waitSelects(newPod("probe", "namespace", nil), "pool", "namespace")

	// Each workload has all the settings of the one before, and one more.
	next := newDeployment("", 1, set{})
	template := &next.Spec.Template
	template.Labels["component"] = "api"
	for _, step := range []struct {
		winner string
		add    func()
	}{
		{"namespace", func() {}},
		{"priority", func() {}},
		{"workload", func() { next.Annotations[selectKey] = "pool=workload" }},
		{"role", func() { next.Annotations[selectKey+".api"] = "pool = role" }},
		{"pod", func() { template.Annotations = set{selectKey: "pool=pod"} }},
		{"own", func() { template.Spec.NodeSelector = set{"pool": "own"} }},
		{"enforced", func() {}},
	} {
		step.add()
		next.Name, next.Spec.Selector.MatchLabels["app"], template.Labels["app"] = step.winner, step.winner, step.winner
		s.create(next)
		assert.Equal(t, step.winner, s.on("pool", s.bound("app="+step.winner, 1)...))
	}
	assert.Equal(t, s.expand("rule/$NS-plain,namespace,rule/$NS-high,workload,pod,rule/$NS-enforced"),
		s.bound("app=enforced", 1)[0].Annotations[appliedKey])
}

func TestAPreferredProfileAttractsPodsAndBlocksNone(t *testing.T) {
	s := newScenario(t)
	nodes := s.nodes(pool{Name: "usual", Zones: oneZone}, pool{Name: "cheap", Zones: oneZone})
	shrink(nodes[1:])
	s.addNodes(nodes...)
	s.setRules(`
rules: []
profiles:
  - name: $NS
    allow: {namespaces: $NS}
    affinity:
      nodeAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 100, preference: {matchExpressions: [{key: pool, operator: In, values: [cheap]}]}}`)
	assert.Equal(t, "usual", s.on("pool", s.schedule(newPod("plain", "plain", nil))))

	// The cheap node has room for two.
	web := newDeployment("web", 3, set{profileKey: s.ns})
	requestCores(&web.Spec.Template.Spec, "800m")
	s.create(web)
	assert.Equal(t, map[string]int{"cheap": 2, "usual": 1}, s.tally("pool", s.bound("app=web", 3)...))
}

func TestOnlyANamespaceCanChooseAProfileWithoutAllow(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "usual", Zones: oneZone}, pool{Name: "reserved", Zones: oneZone, Taints: taint("reserved")})
	s.setRules("rules: []\nprofiles: [{name: $NS, nodeSelector: {pool: reserved}, tolerations: [{key: reserved, operator: Exists}]}]")

	intruder := s.schedule(newPod("intruder", "web", set{profileKey: s.ns}))
	assert.Equal(t, "usual", s.on("pool", intruder))
	assert.NotContains(t, tolerationKeys(&intruder.Spec), "reserved")

	s.setNamespace("labels: {" + profileKey + ": $NS}")
	s.waitSelects(newPod("probe", "web", nil), "pool", "reserved")
	assert.Equal(t, "reserved", s.on("pool", s.schedule(newPod("tenant", "web", nil))))
}

func TestANamespaceMadeAMomentAgoCounts(t *testing.T) {
	s := newScenario(t)
	s.setRules("rules: [{name: $NS, match: {namespaceSelector: {matchLabels: {team: $NS}}}, nodeSelector: {pool: team}}]")
	inNewNamespace := func(name string, labels set) *corev1.Pod {
		labels["team"] = s.ns
		require.NoError(t, cluster.CreateNamespace(t.Context(), name, labels))
		return scenario{t, name}.admit(newPod("first", "web", nil))
	}
	for i := range 10 {
		assert.Equal(t, set{"pool": "team"}, inNewNamespace(fmt.Sprint(s.ns, "-", i), berth.Enabled()).Spec.NodeSelector)
	}
	assert.Empty(t, inNewNamespace(s.ns+"-not-enabled", set{}).Spec.NodeSelector)
}

func TestIgnoreAndForgedMarksLiftNoEnforcedRule(t *testing.T) {
	s := newScenario(t)
	s.setRules(`
rules:
  - {name: $NS-plain, match: {namespaces: $NS}, nodeSelector: {disktype: ssd}}
  - {name: $NS-enforced, enforce: true, match: {namespaces: $NS}, nodeSelector: {pool: tenant}}`)
	placed := s.admit(newPod("placed", "web", nil))
	require.Equal(t, set{siteKey: s.ns, "disktype": "ssd", "pool": "tenant"}, placed.Spec.NodeSelector)

	ignored := s.admit(newPod("ignored", "web", set{"berth.dev/ignore": "true"}))
	assert.Equal(t, set{siteKey: s.ns, "pool": "tenant"}, ignored.Spec.NodeSelector)

	daemon, mirror := newPod("daemon", "web", nil), newPod("mirror", "web", set{corev1.MirrorPodAnnotationKey: "hash"})
	daemon.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "absent", UID: "absent", Controller: new(true)}}
	mirror.Spec.NodeName = "some-node"
	for _, pod := range []*corev1.Pod{
		daemon, mirror,
		controlplane.NewPod("hotplug", set{"kubevirt.io": "hotplug-disk"}),
		newPod("copied-record", "web", placed.Annotations),
		newPod("unreadable-record", "web", set{"berth.dev/record": "{"}),
	} {
		assert.Equal(t, "tenant", s.admit(pod).Spec.NodeSelector["pool"], pod.Name)
	}
}

func TestADryRunRuleIsNamedAndMovesNothing(t *testing.T) {
	s := newScenario(t)
	s.addNamedPools("usual")
	s.setRules("rules: [{name: $NS, dryRun: true, match: {namespaces: $NS, application: web}, nodeSelector: {pool: absent}}]")
	assert.Equal(t, s.ns, s.schedule(newPod("web", "web", nil)).Annotations["berth.dev/dry-run"])
	assert.Empty(t, s.schedule(newPod("unmatched", "other", nil)).Annotations)
}

func TestRequiredNodeAffinityNarrowsThePodsOwn(t *testing.T) {
	s := newScenario(t)
	nodes := s.nodes(pool{Name: "any", Zones: threeZones})
	shrink(nodes[1:2])
	s.addNodes(nodes...)
	const inZones = "{nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" +
		"{matchExpressions: [{key: " + zoneKey + ", operator: In, values: [%s]}]}]}}}"
	s.setRules("rules: [{name: $NS, match: {namespaces: $NS}, affinity: " + fmt.Sprintf(inZones, "a, b") + "}]")
	s.apply(`
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  containers: [{name: web, image: web}]
  affinity: ` + fmt.Sprintf(inZones, "b, c"))
	assert.Equal(t, "b", s.on(zoneKey, s.bound("", 1)...))
}

func TestABadSettingOnANamespaceIsSkippedWithOneEvent(t *testing.T) {
	s := newScenario(t)
	s.addNamedPools("usual", "chosen")
	s.setNamespace("annotations: {" + policyKey + ": spreadAcrosZones, " + selectKey + ": pool=chosen}")
	s.waitSelects(newPod("probe", "web", nil), "pool", "chosen")

	s.create(newStatefulSet("idle", 0, "none"))
	idle, err := cluster.Client.AppsV1().StatefulSets(s.ns).Get(t.Context(), "idle", metav1.GetOptions{})
	require.NoError(t, err)
	trial := newPod("idle-0", "idle", nil)
	trial.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "StatefulSet", Name: idle.Name, UID: idle.UID, Controller: new(true)}}
	warnings := cluster.Client.CoreV1().RESTClient().Post().Namespace(s.ns).Resource("pods").
		Param("dryRun", metav1.DryRunAll).Body(trial).Do(t.Context()).Warnings()
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0].Text, "spreadAcrosZones")

	s.create(newDeployment("web", 10, nil))
	assert.Equal(t, "chosen", s.on("pool", s.bound("app=web", 10)...))
	assert.Equal(t, corev1.EventTypeWarning, s.waitEvent("web", "spreadAcrosZones").Type)

	// Once a later Event has arrived, earlier ones have had their chance.
	s.create(newDeployment("later", 1, nil))
	s.waitEvent("later", "spreadAcrosZones")
	assert.Len(t, s.events("web"), 1, "ten pods, one Event")
	assert.Empty(t, s.events("idle"), "a dry run has no side effects")
	assert.Empty(t, s.events("probe"), "a dry run has no side effects")
}
