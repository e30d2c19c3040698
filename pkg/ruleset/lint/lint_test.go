package lint

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

const recognisers = `apiVersion: berth.dev/v1
kind: Ruleset
applications:
  - {application: postgres, selector: {matchLabels: {a: b}}, roles: [{name: witness}]}
  - {application: queue, selector: {matchLabels: {a: c}}, roles: [{name: broker}]}
  - {application: redis, selector: {matchLabels: {a: d}}, roleLabel: role}
`

var builtIn = Roles{"postgres": {"database", "pooler"}, "mongodb": {"config", "shard"}}

func TestCheck(t *testing.T) {
	nodes := []kube.Node{
		{Labels: kube.LabelsOf(map[string]string{"pool": "db", "disk": "ssd"}), Unschedulable: true},
		{Labels: kube.LabelsOf(map[string]string{"pool": "web"})},
	}
	const spread = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule"
	const repel = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {}"
	const placed = ", topologyPolicy: onePerNode"
	required := func(terms string) string {
		return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + terms + "]}}}"
	}
	const inDB = "{matchExpressions: [{key: pool, operator: In, values: [db]}]}"
	for _, tc := range []struct{ rule, want string }{
		{"match: {application: postgres, role: [pooler, witness]}" + placed, ""},
		{"match: {application: postgres, role: poolers}" + placed, `.match.role: "poolers" is not a known role of postgres; did you mean "pooler"?`},
		{"match: {application: queue, role: primary}" + placed, `.match.role: "primary" is not a known role of queue; use one of broker`},
		{"match: {application: [queue, postgres], role: broker}" + placed, ""},
		{"match: {application: [postgres, nginx], role: front}" + placed, ""},
		{"match: {application: redis, role: anything}" + placed, ""},
		{"match: {application: postgres, role: master}" + placed, ""},
		{"match: {application: mongodb, role: [configsvr, shardsvr, mongos]}" + placed, ""},
		{"match: {role: anything}" + placed, ""},

		{"match: {selector: {matchLabels: {a: b}, matchExpressions: [{key: a, operator: In, values: [c]}]}}" + placed, ".match.selector: can never match: its conditions on a"},
		{"match: {namespaces: a, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: b}}}" + placed, ".match.namespaceSelector: can never match"},
		{"match: {namespaces: a*, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ab}}}" + placed, ""},
		{"match: {namespaces: kube-system}" + placed, ".match: can never match in a cluster"},
		{"match: {namespaces: [kube-system, a]}" + placed, ""},

		{"enforce: true, match: {role: a, selector: {matchLabels: {a: b}}}" + placed, ".enforce: a tenant can evade this rule, since pod labels decide its role and selector"},
		{"enforce: true, match: {namespaces: a, selector: {}}" + placed, ""},

		{"match: {kinds: DaemonSet}" + placed, ".topologyPolicy: never applies"},
		{"match: {kinds: [DaemonSet, Job]}" + placed, ""},

		{"tolerations: [{operator: Exists}]", ".tolerations[0]: has no key, so it tolerates every taint"},
		{"tolerations: [{key: a, operator: Exists}, {operator: Exists, effect: NoSchedule}]", ".tolerations[1]: has no key"},
		{"tolerations: [{operator: Exists, effect: NoExecute}]", ".tolerations[0]: has no key and no tolerationSeconds"},
		{"tolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: 60}, {operator: Exists, effect: PreferNoSchedule}]", ""},
		{"tolerations: [{key: node.kubernetes.io/unschedulable, operator: Exists}]", ".tolerations[0]: lets pods land on nodes that are cordoned; remove it"},
		{"tolerations: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]", ".tolerations[0]: lets pods land on nodes that are cordoned"},
		{"tolerations: [{key: ToBeDeletedByClusterAutoscaler, operator: Exists}]", ".tolerations[0]: lets pods land on nodes that are being removed"},
		{"tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists}]", ".tolerations[0]: lets pods land on nodes that are not ready; to delay eviction only"},
		{"tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 900}]", ""},
		{"tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]", ""},
		{"match: {kinds: DaemonSet}, tolerations: [{operator: Exists}]", ""},

		{spread + ", labelSelector: {}}]", ".topologySpreadConstraints[0].labelSelector: is empty, so the scheduler counts no pods"},
		{spread + ", labelSelector: {matchLabels: {}}}]", ".topologySpreadConstraints[0].labelSelector: is empty"},
		{spread + ", labelSelector: {}, matchLabelKeys: [app]}]", ""},
		{spread + ", labelSelector: {matchExpressions: []}}]", ".topologySpreadConstraints[0].labelSelector: is empty"},
		{spread + ", labelSelector: {matchLabels: {a: b}, matchExpressions: [{key: a, operator: DoesNotExist}]}}]", ".topologySpreadConstraints[0].labelSelector: selects no pod"},
		{spread + "}]", ""},
		{repel + "}]}}", ".affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].labelSelector: is empty, so it selects every pod"},
		{repel + ", mismatchLabelKeys: [tenant]}]}}", ""},

		{"nodeSelector: {pool: db}", ""},
		{"nodeSelector: {pool: web, disk: ssd}", ".nodeSelector: no node has disk=ssd,pool=web"},
		{required("{matchExpressions: [{key: gpu, operator: Exists}]}"), ".affinity.nodeAffinity: no node meets it"},

		{"match: {}", ": has no placement"},
		{"dryRun: true", ""},

		{"nodeSelector: {pool: web}, " + required(inDB), ".affinity.nodeAffinity: no node can fit: the conditions on pool"},
		{required("{}"), ".affinity.nodeAffinity: no node can fit: a term with no conditions"},
		{required("{}, " + inDB), ""},
	} {
		rulesets, err := ruleset.Parse("f", []byte(recognisers+"rules: [{name: a, "+tc.rule+"}]"))
		require.NoError(t, err)
		if warnings := New(builtIn, rulesets, nodes).Check(rulesets); tc.want == "" {
			assert.Empty(t, warnings, tc.rule)
		} else if assert.Len(t, warnings, 1, tc.rule) {
			assert.Contains(t, warnings[0].Error(), "f:7:9: rules[0]"+tc.want)
		}
	}
}

func TestContradictionAgreesWithTryingEveryValue(t *testing.T) {
	operators := []metav1.LabelSelectorOperator{
		metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn, metav1.LabelSelectorOpExists, metav1.LabelSelectorOpDoesNotExist,
	}
	rapid.Check(t, func(t *rapid.T) {
		var selector metav1.LabelSelector
		for _, operator := range rapid.SliceOfN(rapid.SampledFrom(operators), 0, 4).Draw(t, "operators") {
			r := metav1.LabelSelectorRequirement{Key: "k", Operator: operator}
			if operator == metav1.LabelSelectorOpIn || operator == metav1.LabelSelectorOpNotIn {
				r.Values = rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 1, 3).Draw(t, "values")
			}
			selector.MatchExpressions = append(selector.MatchExpressions, r)
		}
		parsed, err := metav1.LabelSelectorAsSelector(&selector)
		require.NoError(t, err)
		satisfiable := parsed.Matches(labels.Set{})
		for _, value := range []string{"a", "b", "c", "other"} {
			satisfiable = satisfiable || parsed.Matches(labels.Set{"k": value})
		}
		_, found := contradiction(requirementsOf(&selector))
		require.Equal(t, !satisfiable, found)
	})
}

// BenchmarkManyRecognisers has a role and a rule for each, and half the rules misspelt.
func BenchmarkManyRecognisers(b *testing.B) {
	for _, count := range []int{1000, 10_000} {
		var rs ruleset.Ruleset
		for i := range count {
			rs.Applications = append(rs.Applications, ruleset.Application{Application: "a", Roles: []ruleset.Role{{Name: fmt.Sprint("role-", 2*i)}}})
			rs.Rules = append(rs.Rules, ruleset.Rule{DryRun: true, Match: ruleset.Match{Application: []string{"a"}, Role: []string{fmt.Sprint("role-", i)}}})
		}
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			for b.Loop() {
				require.Len(b, New(builtIn, []ruleset.Ruleset{rs}, nil).Check([]ruleset.Ruleset{rs}), count/2)
			}
		})
	}
}
