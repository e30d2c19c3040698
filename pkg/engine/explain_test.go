package engine_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

func explain(t *testing.T, policy *engine.Policy, facts engine.Facts, object []byte) (*engine.Decision, *engine.Explanation) {
	t.Helper()
	decision, err := policy.Decide(t.Context(), &engine.Input{Purpose: engine.Preview, Facts: facts, Object: read(t, object)})
	require.NoError(t, err)
	explanation, err := decision.Explain()
	require.NoError(t, err)
	return decision, explanation
}

func TestExplain(t *testing.T) {
	policy := compile(t, `rules: [
		{name: far, match: {application: redis, namespaces: [cache, "team-*"]}, nodeSelector: {a: b}},
		{name: near, match: {namespaces: shop, selector: {matchLabels: {tier: api}}}, nodeSelector: {a: b}},
		{name: weak, match: {}, nodeSelector: {pool: weak}, topologyPolicy: spreadAcrossNodes},
		{name: strong, match: {}, nodeSelector: {pool: db}, replace: [tolerations]}]`)
	pod := (&podCase{spec: claim + `, tolerations: [{key: own}]`}).pod(t)
	facts := boundTo(corev1.LabelTopologyZone, "a")
	previewed, got := explain(t, policy, facts, pod)

	decision, _ := admit(t, policy, facts, "", pod)
	assert.JSONEq(t, string(decision.Patch()), string(previewed.Patch()))
	assert.Equal(t, decision.Notices, previewed.Notices)
	assert.True(t, got.Changed)
	assert.Equal(t, scheduling.Typed{Tolerations: []corev1.Toleration{{Key: "own"}}}, got.Before)
	assert.Equal(t, map[string]string{"pool": "db"}, got.After.NodeSelector)
	assert.Equal(t, map[string]string{"tier": "web"}, got.Peers.MatchLabels)

	var entries []string
	for _, e := range got.Entries {
		entries = append(entries, fmt.Sprintf("%s from %s: %s %s", e.Field, e.Source.Name, e.Fate, e.By))
	}
	assert.Equal(t, []string{
		"nodeSelector from rule/weak: overridden rule/strong",
		"nodeSelector from rule/strong: kept ",
		"tolerations from the pod's own spec: replaced rule/strong",
		"topologySpreadConstraints from rule/weak: kept ",
		"topologySpreadConstraints from rule/weak: kept ",
	}, entries)

	require.Len(t, previewed.Presets, 1)
	assert.Equal(t, ruleset.SpreadAcrossNodes, previewed.Presets[0].Chosen)
	assert.Equal(t, ruleset.PreferSpreadAcrossNodes, previewed.Presets[0].Form)

	misses := previewed.Misses()
	require.Len(t, misses, 2)
	assert.Equal(t, []string{`selector: wants tier=api, found "web"`}, misses[0].Failed)
	assert.Equal(t, []string{"application: wants redis, found none", `namespaces: wants cache or team-*, found "shop"`}, misses[1].Failed)
}

func TestExplainGivesAManagedDaemonSetOnlyEnforcedRules(t *testing.T) {
	managed := workload{kind: "DaemonSet", metadata: ownedBy("example.com/v1", "Agent", "a")}.json(t)
	previewed, got := explain(t, compile(t, `rules: [{name: a, match: {kinds: DaemonSet}, nodeSelector: {a: b}}]`), cluster{}, managed)
	assert.False(t, got.Changed)
	assert.Equal(t, []string{"an operator manages it"}, previewed.Misses()[0].Failed)
}

func TestExplainSaysWhyAPodIsLeftAlone(t *testing.T) {
	pod := (&podCase{metadata: ownedBy("apps/v1", "DaemonSet", "agent"), spec: `nodeSelector: {a: b}`}).pod(t)
	previewed, got := explain(t, compile(t, poolerRule), cluster{}, pod)
	assert.Equal(t, "it is a DaemonSet's pod", previewed.Skipped.String())
	assert.False(t, got.Changed)
	assert.Equal(t, map[string]string{"a": "b"}, got.After.NodeSelector)
}

func TestExplainNamesTheTieThatAValueGaveWayTo(t *testing.T) {
	policy := compile(t, oneRule(`nodeSelector: {ZONE: b, kubernetes.io/os: linux, pool: db}, `+nodeTerms(in("ZONE", "b")+", "+in("disk", "ssd"))))
	_, got := explain(t, policy, boundTo(corev1.LabelTopologyZone, "a"), (&podCase{spec: claim + ", os: {name: windows}"}).pod(t))
	var fates []string
	for _, e := range got.Entries {
		fates = append(fates, fmt.Sprint(e.Fate, " ", e.Tie))
	}
	assert.Equal(t, []string{"dropped spec.os windows", "kept ", "dropped volume pv-1", "relaxed volume pv-1"}, fates)
}
