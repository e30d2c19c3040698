package placement_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/berth"
)

// poolRule is a whole ruleset that sends the scenario's pods to a pool.
func (s scenario) poolRule(name, pool string) string {
	return rulesetHeader + s.expand(fmt.Sprintf("rules: [{name: %s, match: {namespaces: $NS}, nodeSelector: {pool: %s}}]\n", name, pool))
}

func TestRulesAreCreatedEditedAndRemovedWhileBerthRuns(t *testing.T) {
	s := newScenario(t)
	s.addNamedPools("first", "second")
	probe := newPod("probe", "web", nil)
	write := func(pool string) {
		require.NoError(t, berth.WriteRules(t.Context(), cluster, s.ns, s.poolRule("$NS", pool)))
		s.waitSelects(probe, "pool", pool)
		pod := newPod("", "web", nil)
		pod.GenerateName = "web-"
		assert.Equal(t, pool, s.on("pool", s.schedule(pod)))
	}
	configMaps := cluster.Client.CoreV1().ConfigMaps(berth.Namespace)

	write("first")
	write("second")
	require.NoError(t, configMaps.Delete(t.Context(), s.ns, metav1.DeleteOptions{}))
	s.waitSelects(probe, "pool", "")

	write("first")
	unlabelled := berth.RulesConfigMap(s.ns, s.poolRule("$NS", "first"))
	unlabelled.Labels = nil
	_, err := configMaps.Update(t.Context(), unlabelled, metav1.UpdateOptions{})
	require.NoError(t, err)
	s.waitSelects(probe, "pool", "")
}

func TestARulesetInATenantsNamespaceIsNotRead(t *testing.T) {
	s := newScenario(t)
	configMap := berth.RulesConfigMap("rules", s.poolRule("$NS", "mine"))
	configMap.Namespace = s.ns
	_, err := cluster.Client.CoreV1().ConfigMaps(s.ns).Create(t.Context(), configMap, metav1.CreateOptions{})
	require.NoError(t, err)
	require.NoError(t, berth.Sync(t.Context(), cluster))
	assert.Empty(t, s.admit(newPod("web", "web", nil)).Annotations)
}

func TestValidateRefusesAnInvalidWriteAndTheOldRulesStay(t *testing.T) {
	s := newScenario(t)
	require.NoError(t, berth.SetRules(t.Context(), cluster, s.ns, s.poolRule("$NS", "kept")))

	err := berth.WriteRules(t.Context(), cluster, s.ns, rulesetHeader+`rules:
  - name: broken
    nodeSelecter: {pool: db}
    topologyPolicy: spreadAcrosZones
    tolerations: [{key: spot, operator: Exists, value: "yes"}]
`)
	for _, want := range []string{
		`rules.yaml:5:5: rules\[0\].*nodeSelecter.*nodeSelector`,
		`rules.yaml:6:\d+: rules\[0\].topologyPolicy.*spreadAcrossZones`,
		`rules.yaml:7:\d+: rules\[0\].tolerations\[0\]`,
	} {
		assert.Regexp(t, want, fmt.Sprint(err))
	}

	err = berth.WriteRules(t.Context(), cluster, s.ns+"-clash", s.poolRule("$NS", "stolen"))
	assert.ErrorContains(t, err, s.ns+"/rules.yaml", "a name that another ConfigMap holds")

	require.NoError(t, berth.Sync(t.Context(), cluster))
	assert.Equal(t, "kept", s.admit(newPod("web", "web", nil)).Spec.NodeSelector["pool"])
}

func TestAConfigMapMayHoldSeveralKeysAndDocuments(t *testing.T) {
	s := newScenario(t)
	configMap := berth.RulesConfigMap(s.ns, s.poolRule("$NS-b", "b")+"---\n"+s.poolRule("$NS-c", "c"))
	configMap.Data["first.json"] = s.expand(`{"apiVersion": "berth.dev/v1", "kind": "Ruleset",
		"rules": [{"name": "$NS-a", "match": {"namespaces": "$NS"}, "nodeSelector": {"pool": "a"}}]}`)
	_, err := cluster.Client.CoreV1().ConfigMaps(berth.Namespace).Create(t.Context(), configMap, metav1.CreateOptions{})
	require.NoError(t, err)
	probe := newPod("probe", "web", nil)
	s.waitSelects(probe, "pool", "c")
	assert.Equal(t, s.expand("rule/$NS-a,rule/$NS-b,rule/$NS-c"), s.admit(probe).Annotations[appliedKey])
}
