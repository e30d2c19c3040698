package assess

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
)

type planReport struct {
	Changed, Stranded int
	KeptConfigMaps    []string
	Effects           []struct {
		Name     string
		Notices  []struct{ Reason string }
		Stranded *struct{ Pods []string }
	}
}

func TestWhatPlanStrandsIsPendingAndTheRestIsBound(t *testing.T) {
	type pool = controlplane.Pool
	taint := []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}}
	s := newStage(t, slices.Concat(
		pool{Name: "main", Zones: []string{"a"}, PerZone: 3}.Nodes(),
		pool{Name: "main", Zones: []string{"b"}}.Nodes(),
		pool{Name: "tainted", Zones: []string{"c"}, Taints: taint}.Nodes(),
	)...)
	const toTainted = "nodeSelector: {pool: tainted}, tolerations: [{key: dedicated, operator: Exists}]"
	cases := map[string]struct {
		replicas    int
		class, rule string
		stranded    int
	}{
		"no-such-pool":    {2, "", "nodeSelector: {pool: absent}", 2},
		"untolerated":     {1, "", "nodeSelector: {pool: tainted}", 1},
		"tolerated":       {2, "", toTainted, 0},
		"affinity":        {1, "", "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: DoesNotExist}]}]}}}", 1},
		"enough-nodes":    {4, "", "topologyPolicy: onePerNode", 0},
		"too-few-nodes":   {6, "", "topologyPolicy: onePerNode", 2},
		"tainted-zone":    {4, "", "topologyPolicy: spreadAcrossZones", 0},
		"too-few-zones":   {3, "", "topologyPolicy: spreadAcrossZones, topologyOptions: {minZones: 3}", 1},
		"smallest-zone":   {4, "", "topologyPolicy: [spreadAcrossZones, onePerNode]", 1},
		"counts-taints":   {3, "", "topologySpreadConstraints: [{topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}], enforce: true", 1},
		"one-zone":        {3, "", "topologyPolicy: singleZone", 0},
		"guarded-volume":  {1, "local", toTainted, 0},
		"enforced-volume": {1, "zonal", toTainted + ", enforce: true", 1},
	}
	var manifests strings.Builder
	var rules []string
	total, want := 0, map[string]int{}
	for name, c := range cases {
		manifests.WriteString(statefulSet(name, c.replicas, c.class))
		rules = append(rules, fmt.Sprintf("{name: %[1]s, match: {application: %[1]s}, %s}", name, c.rule))
		if total += c.replicas; c.stranded > 0 {
			want[name] = c.stranded
		}
	}
	s.namespace("plan")
	s.apply("plan", manifests.String())
	s.bound("plan", total)

	plan, code := report[planReport](s, rulesetOf(rules...), "plan", "-n", "plan", "--rules", "-")
	assert.Equal(t, 1, code)
	assert.Equal(t, len(cases), plan.Changed)
	foretold := map[string]int{}
	for _, effect := range plan.Effects {
		if effect.Stranded != nil {
			foretold[effect.Name] = len(effect.Stranded.Pods)
		}
	}
	require.Equal(t, want, foretold)

	s.setRules(rulesetOf(rules...))
	s.deletePods("plan")
	s.eventually(func() error {
		pods, pending := s.pods("plan"), map[string]int{}
		for _, pod := range pods {
			if pod.Annotations["berth.dev/applied"] == "" || len(pod.Status.Conditions) == 0 {
				return fmt.Errorf("%s is yet to be placed and scheduled", pod.Name)
			} else if pod.Spec.NodeName == "" {
				pending[pod.Labels["app"]]++
			}
		}
		if len(pods) != total || !maps.Equal(pending, foretold) {
			return fmt.Errorf("of %d pods, Pending are %v", len(pods), pending)
		}
		return nil
	})

	assert.Contains(t, s.run("", "explain", "-n", "plan", "pod/untolerated-0").Stdout, `
Pending: 0 of 5 nodes pass all its constraints
  1 of 5 nodes ruled out by taint: dedicated:NoSchedule (decisive)
  4 of 5 nodes ruled out by nodeSelector: pool=tainted
`)
	plan, code = report[planReport](s, rulesetOf(), "plan", "-n", "plan", "--rules", "-")
	assert.Equal(t, []int{0, 0, len(cases)}, []int{code, plan.Stranded, plan.Changed}, "taking the rules back strands nobody")
}

func TestOnlyTheRolloutThatPlanWarnsOfStalls(t *testing.T) {
	s := newStage(t, controlplane.Pool{Name: "main", Zones: []string{"a"}}.Nodes()...)
	s.namespace("roll")
	web, _, _ := strings.Cut(strings.Replace(webAndAgent, "replicas: 3", "replicas: 1", 1), "---")
	s.apply("roll", web+"---"+strings.ReplaceAll(web, "web", "api"))
	s.bound("roll", 2)
	rules := rulesetOf(
		"{name: web, match: {application: web}, topologyPolicy: onePerNode}",
		"{name: api, match: {application: api}, affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: pool}]}}}",
	)
	plan, code := report[planReport](s, rules, "plan", "-n", "roll", "--rules", "-")
	assert.Equal(t, 1, code)
	var notices []string
	for _, effect := range plan.Effects {
		notices = append(notices, fmt.Sprint(effect.Name, effect.Notices))
	}
	require.Equal(t, []string{"api[{StalledRollout}]", "web[]"}, notices)

	s.setRules(rules)
	for _, name := range []string{"api", "web"} {
		_, err := cluster.Client.AppsV1().Deployments("roll").Patch(t.Context(), name, types.MergePatchType, []byte(restart), metav1.PatchOptions{})
		require.NoError(t, err)
	}
	require.NoError(t, cluster.WaitRolledOut(t.Context(), "roll", "web"))
	s.eventually(func() error {
		for _, pod := range s.pods("roll") {
			if pod.Labels["app"] == "api" && len(pod.Status.Conditions) > 0 && pod.Status.Conditions[0].Reason == corev1.PodReasonUnschedulable {
				return nil
			}
		}
		return errors.New("no pod of api is unschedulable")
	})
}

func TestAFileOfConfigMapsLeavesTheOthersInForce(t *testing.T) {
	s := newStage(t, controlplane.Pool{Name: "main", Zones: []string{"a"}}.Nodes()...)
	rule := rulesetOf("{name: main, match: {}, nodeSelector: {pool: main}}")
	s.setRules(rule)
	s.namespace("overlay")
	s.apply("overlay", statefulSet("idle", 0, ""))
	plan := func(name, rules string, args ...string) berth.Result {
		file := fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, labels: {berth.dev/ruleset: 'true'}}\ndata: {rules.yaml: %q}", name, rules)
		return s.run(file, append(args, "plan", "-n", "overlay", "--rules", "-")...)
	}
	assert.Contains(t, plan("other", rulesetOf()).Stdout, "0 would change and 0 would be stranded.\nConfigMaps that stay in force beside the file: rules.")
	assert.Contains(t, plan("rules", rulesetOf()).Stdout, "- nodeSelector: pool=main")
	assert.Contains(t, plan("other", rulesetOf(), "--prune=true").Stdout, "- nodeSelector: pool=main")
	assert.Contains(t, plan("rules, namespace: overlay", rule).Stderr, `Berth would ignore this ConfigMap in namespace "overlay"`)
	clash := plan("other", strings.Replace(rule, "pool: main", "pool: other", 1))
	assert.Equal(t, 1, clash.Code)
	assert.Contains(t, clash.Stderr, "add --prune")
}
