package serve

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/e2e/internal/berth"
)

// comesToStore waits until the last good copies hold exactly these rulesets.
func (s site) comesToStore(want ...string) {
	s.t.Helper()
	s.eventually(func() error {
		copies, err := cluster.Client.CoreV1().ConfigMaps(s.home).List(s.t.Context(), metav1.ListOptions{LabelSelector: "berth.dev/last-good"})
		if err != nil {
			return err
		}
		var got []string
		for _, cm := range copies.Items {
			got = append(got, cm.Data["rules.yaml"])
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("the copies hold %q, want %q", got, want)
		}
		return nil
	})
}

func TestTheLastGoodRulesHoldOnEveryReplicaAndAcrossRestarts(t *testing.T) {
	t.Parallel()
	s := newSite(t, "last-good")
	pod := s.pod(nil)
	replicas := []replica{s.serve(), s.serve()}
	require.NoError(t, replicas[0].selects(pod, ""), "having no ruleset is valid")

	s.writeRules("other", poolRule("other", "old"))
	for i := range 30 {
		s.writeRules("main", poolRule("main", fmt.Sprint("v", i)))
	}
	s.writeRules("main", "rules: [")
	s.writeRules("other", poolRule("other", "new"))
	for _, r := range replicas {
		r.comesToSelect(pod, "main=v29,other=new")
		r.comesToReport(`berth_ruleset_valid{configmap="main"} 0`)
		r.comesToReport(`berth_ruleset_valid{configmap="other"} 1`)
	}
	event := s.warnings(s.home, "main")[0]
	assert.Equal(t, "InvalidRuleset", event.Reason)
	assert.Contains(t, event.Message, "main/rules.yaml:")

	s.comesToStore(poolRule("main", "v29"), poolRule("other", "new"))
	for _, r := range replicas {
		require.NoError(t, r.Stop())
		assert.NotContains(t, r.Log(), "Cannot store")
	}
	restarted := s.serve()
	require.NoError(t, restarted.selects(pod, "main=v29,other=new"))

	configMaps := cluster.Client.CoreV1().ConfigMaps(s.home)
	require.NoError(t, configMaps.Delete(t.Context(), "main", metav1.DeleteOptions{}))
	_, err := configMaps.Patch(t.Context(), "other", types.MergePatchType, []byte(`{"metadata": {"labels": null}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	restarted.comesToSelect(pod, "")
	s.comesToStore()
	s.eventually(func() error {
		if left := slices.Concat(restarted.series("berth_rule_hits_total"), restarted.series("berth_ruleset_valid")); len(left) > 0 {
			return fmt.Errorf("/metrics still has %q", left)
		}
		return nil
	})
}

func TestTheHolderOfANameKeepsItUntilItGoes(t *testing.T) {
	t.Parallel()
	s := newSite(t, "clash")
	first := s.serve()
	s.writeRules("z", poolRule("shared", "from-z"))
	s.writeRules("a", poolRule("shared", "from-a"))
	first.comesToReport(`berth_ruleset_valid{configmap="a"} 0`)
	s.comesToStore(poolRule("shared", "from-z"))

	replicas := []replica{first, s.serve()}
	for _, r := range replicas {
		require.NoError(t, r.selects(s.pod(nil), "shared=from-z"))
	}
	require.NoError(t, cluster.Client.CoreV1().ConfigMaps(s.home).Delete(t.Context(), "z", metav1.DeleteOptions{}))
	for _, r := range replicas {
		r.comesToSelect(s.pod(nil), "shared=from-a")
	}
}

func TestValidateSeesTheWriteJustBeforeIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, "validate")
	r := s.serve()
	refusal := func(name, rules string) string {
		response, err := r.validate(berth.RulesConfigMap(name, rules))
		require.NoError(t, err)
		if response.Allowed {
			return ""
		}
		return response.Result.Message
	}
	assert.Contains(t, refusal("a", "rules: ["), "a/rules.yaml:")
	for range 20 {
		s.writeRules("z", poolRule("moving", "db"))
		require.Contains(t, refusal("a", poolRule("moving", "other")), "z/rules.yaml:")
		s.writeRules("z", poolRule("staying", "db"))
		require.Empty(t, refusal("a", poolRule("moving", "other")))
	}
}

func TestServingGoesOnWhenNothingCanBeWritten(t *testing.T) {
	t.Parallel()
	s := newSite(t, "read-only")
	r := s.serve(s.account())
	s.writeRules("main", poolRule("main", "db"))
	s.writeRules("main", "rules: [")
	r.comesToReport("berth_events_dropped_total 1")
	require.NoError(t, r.selects(s.pod(nil), "main=db"))
	r.eventually(func() error {
		if !strings.Contains(r.Log(), "Cannot store the last good rules") {
			return fmt.Errorf("the log does not say so: %s", r.Log())
		}
		return nil
	})
}

// This test is not parallel, so it runs while the others wait.
func TestItRecoversFromARestartOfTheAPIServer(t *testing.T) {
	s := newSite(t, "restart")
	s.writeRules("main", poolRule("main", "before"))
	s.writeRules("gone", poolRule("gone", "before"))
	r := s.serve()
	require.NoError(t, cluster.RestartAPIServer(t.Context()))

	s.writeRules("main", poolRule("main", "after"))
	require.NoError(t, cluster.Client.CoreV1().ConfigMaps(s.home).Delete(t.Context(), "gone", metav1.DeleteOptions{}))
	s.apply("", "apiVersion: v1\nkind: Namespace\nmetadata: {name: %s, annotations: {berth.dev/node-selector: ns=after}}", s.apps)
	r.comesToSelect(s.pod(nil), "main=after,ns=after")
	s.comesToStore(poolRule("main", "after"))
}
