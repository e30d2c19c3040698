package engine_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

func TestExplain(t *testing.T) {
	policy := compile(t, `rules: [
		{name: far, match: {application: redis, namespaces: [cache, "team-*"]}, nodeSelector: {a: b}},
		{name: near, match: {namespaces: shop, selector: {matchLabels: {tier: api}}}, nodeSelector: {a: b}},
		{name: weak, match: {}, nodeSelector: {pool: weak}, topologyPolicy: spreadAcrossNodes},
		{name: strong, match: {}, nodeSelector: {pool: db}, replace: [tolerations]}]`)
	pod := (&podCase{spec: claim + `, tolerations: [{key: own}]`}).pod(t)
	facts := boundTo(corev1.LabelTopologyZone, "a")
	got, err := policy.Explain(t.Context(), facts, read(t, pod))
	require.NoError(t, err)

	decision, _ := admit(t, policy, facts, "", pod)
	assert.Equal(t, decision, got.Decision)
	assert.True(t, got.Changed)
	assert.Equal(t, engine.Scheduling{Tolerations: []corev1.Toleration{{Key: "own"}}}, got.Before)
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
	}, entries)

	require.Len(t, got.Presets, 1)
	assert.Equal(t, ruleset.SpreadAcrossNodes, got.Presets[0].Chosen)
	assert.Equal(t, ruleset.PreferSpreadAcrossNodes, got.Presets[0].Form)

	misses := got.Misses()
	require.Len(t, misses, 2)
	assert.Equal(t, []string{`selector: wants tier=api, found "web"`}, misses[0].Failed)
	assert.Equal(t, []string{"application: wants redis, found none", `namespaces: wants cache or team-*, found "shop"`}, misses[1].Failed)
}

func TestExplainGivesAManagedDaemonSetOnlyEnforcedRules(t *testing.T) {
	managed := workload{kind: "DaemonSet", metadata: ownedBy("example.com/v1", "Agent", "a")}.json(t)
	got, err := compile(t, `rules: [{name: a, match: {kinds: DaemonSet}, nodeSelector: {a: b}}]`).Explain(t.Context(), cluster{}, read(t, managed))
	require.NoError(t, err)
	assert.False(t, got.Changed)
	assert.Equal(t, []string{"an operator manages it"}, got.Misses()[0].Failed)
}

func TestExplainSaysWhyAPodIsLeftAlone(t *testing.T) {
	pod := (&podCase{metadata: ownedBy("apps/v1", "DaemonSet", "agent"), spec: `nodeSelector: {a: b}`}).pod(t)
	got, err := compile(t, poolerRule).Explain(t.Context(), cluster{}, read(t, pod))
	require.NoError(t, err)
	assert.Equal(t, "it is a DaemonSet's pod", got.Skipped)
	assert.False(t, got.Changed)
	assert.Equal(t, map[string]string{"a": "b"}, got.After.NodeSelector)
}
