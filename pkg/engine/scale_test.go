package engine_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/engine/guard"
	"github.com/berth-k8s/berth/pkg/kube"
)

// numbered repeats a list's item, with its number in place of each "#".
func numbered(item string, count int) string {
	items := make([]string, count)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", strconv.Itoa(i))
	}
	return strings.Join(items, ", ")
}

// indexedCluster works its nodes out once, as a server does.
type indexedCluster struct {
	cluster
	index *guard.Nodes
}

func (c indexedCluster) Nodes() *guard.Nodes { return c.index }

func benchmarkDecision(b *testing.B, policy *engine.Policy, facts engine.Facts, pod []byte) {
	in := &engine.Input{Facts: facts, Object: read(b, pod)}
	for b.Loop() {
		decision, err := policy.Decide(b.Context(), in)
		require.NoError(b, err)
		decision.Patch()
		decision.Release()
	}
}

// BenchmarkMatchingRules places one pod under rules that all match it, and that
// each add something of their own. "again" is the second pass of a webhook.
func BenchmarkMatchingRules(b *testing.B) {
	const others = "labelSelector: {matchLabels: {app: a#}}"
	labels := map[string]string{corev1.LabelTopologyZone: "a", corev1.LabelHostname: "n"}
	for i := range 1000 {
		labels[fmt.Sprint("k", i)] = "v"
	}
	facts := indexedCluster{index: guard.NewNodes([]kube.Node{{Name: "n", Labels: kube.LabelsOf(labels)}})}
	for _, c := range [][2]string{
		{"selector", "nodeSelector: {k#: v}"},
		{"enforced-selector", "enforce: true, nodeSelector: {k#: v}"},
		{"rival-selectors", "nodeSelector: {k#: v, pool: p#}"},
		{"toleration", "tolerations: [{key: k#, operator: Exists}]"},
		{"toleration-of-one-key", "tolerations: [{key: dedicated, value: v#}]"},
		{"required-nodes", nodeTerms(in("k#", "v"))},
		{"excluded-nodes", nodeTerms("{key: pool, operator: NotIn, values: [p#]}")},
		{"selector-and-nodes", "nodeSelector: {s#: v}, " + nodeTerms(in("k#", "v"))},
		{"preferred-nodes", "affinity: {nodeAffinity: {PREFERRED: [{weight: 1, preference: {matchExpressions: [" + in("k#", "v") + "]}}]}}"},
		{"affinity", "affinity: {podAffinity: {REQUIRED: [{topologyKey: ZONE, " + others + "}]}}"},
		{"anti-affinity", "affinity: {podAntiAffinity: {REQUIRED: [{topologyKey: HOST, " + others + "}]}}"},
		{"preferred-anti-affinity", "affinity: {podAntiAffinity: {PREFERRED: [{weight: 1, podAffinityTerm: {topologyKey: HOST, " + others + "}}]}}"},
		{"spread", "topologySpreadConstraints: [{topologyKey: k#, HARD}]"},
		{"spread-over-one-key", "topologySpreadConstraints: [{topologyKey: ZONE, HARD, " + others + "}]"},
		{"soft-spread", "topologySpreadConstraints: [{topologyKey: k#, SOFT}]"},
	} {
		for _, count := range []int{100, 1000} {
			policy, pod := compile(b, "rules: ["+numbered("{name: r#, "+c[1]+"}", count)+"]"), new(podCase).pod(b)
			b.Run(fmt.Sprintf("%s/%d", c[0], count), func(b *testing.B) { benchmarkDecision(b, policy, facts, pod) })
			b.Run(fmt.Sprintf("%s/again/%d", c[0], count), func(b *testing.B) {
				_, placed := admit(b, policy, facts, "", pod)
				benchmarkDecision(b, policy, facts, placed)
			})
		}
	}
}

func BenchmarkUnknownProfiles(b *testing.B) {
	c := podCase{metadata: `annotations: {berth.dev/profile: "` + numbered("profile-x#y", 8) + `"}`}
	for _, count := range []int{100, 1000, 10_000} {
		policy := compile(b, "profiles: ["+numbered("{name: profile-#, allow: {}}", count)+"]")
		b.Run(strconv.Itoa(count), func(b *testing.B) { benchmarkDecision(b, policy, cluster{}, c.pod(b)) })
	}
}

func TestManyRulesAddUpAsAFewDo(t *testing.T) {
	const count = 20
	rules := func(placement string) string { return "rules: [" + numbered("{name: r#, "+placement+"}", count) + "]" }
	// The strongest rule's requirements come first.
	fromStrongest := func(item string) string {
		items := strings.Split(numbered(strings.ReplaceAll(item, ", ", ","), count), ", ")
		slices.Reverse(items)
		return strings.ReplaceAll(strings.Join(items, ","), ",", ", ")
	}
	const notSpot, notIn = "{key: spot, operator: DoesNotExist}", "{key: pool, operator: NotIn, values: [p#]}"
	runPodCases(t, map[string]podCase{
		"keys of their own join each of the pod's terms": {
			ruleset: rules(nodeTerms(in("k#", "v"))), spec: nodeTerms(in("a", "b"), in("c", "d")),
			want: nodeTerms(in("a", "b")+", "+fromStrongest(in("k#", "v")), in("c", "d")+", "+fromStrongest(in("k#", "v"))),
		},
		"what all ask is asked once": {ruleset: rules(nodeTerms(notSpot)), want: nodeTerms(notSpot)},
		"exclusions add up":          {ruleset: rules(nodeTerms(notIn)), want: nodeTerms(fromStrongest(notIn))},
		"the pod's own selector still wins": {
			ruleset: rules("nodeSelector: {k#: v}"), spec: "nodeSelector: {k0: mine}",
			want: "nodeSelector: {" + strings.Replace(numbered("k#: v", count), "k0: v", "k0: mine", 1) + "}",
		},
		"tolerations that are alike count once": {
			ruleset: rules("tolerations: [{key: a, effect: NoSchedule}, {key: a, effect: NoExecute, tolerationSeconds: 1#}]"),
			want:    "tolerations: [{key: a, EQUAL, effect: NoSchedule}, {key: a, EQUAL, effect: NoExecute, tolerationSeconds: 119}]",
		},
	})
}

func TestAProfileIsSuggestedFromAmongMany(t *testing.T) {
	runPodCases(t, map[string]podCase{"a late slip": {
		ruleset:  "profiles: [" + numbered("{name: team-#-spot, allow: {}}", 1000) + "]",
		metadata: "annotations: {berth.dev/profile: team-731-sopt}", untouched: true,
		notices: []string{`BadSetting: did you mean "team-731-spot"?`},
	}})
}
