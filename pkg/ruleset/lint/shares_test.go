package lint

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-k8s/berth/pkg/ruleset"
)

func withShares(t *testing.T, rule string) []ruleset.Ruleset {
	t.Helper()
	rulesets, err := ruleset.Parse("rules.yaml", []byte("apiVersion: berth.dev/v1\nkind: Ruleset\n"+
		"pools: [{name: a, nodeLabel: p=a}, {name: b, nodeLabel: p=b}, {name: shut, nodeLabel: p=c, taints: c:NoSchedule, reserved: true}]\nrules: [{name: r, "+rule+"}]"))
	require.NoError(t, err)
	return rulesets
}

const halves = "shares: [{pool: a, weight: 1}, {pool: b, weight: 1}]"

func TestWarningsAboutShares(t *testing.T) {
	for rule, want := range map[string]string{
		halves:                                               "",
		"shares: [{pool: a, max: 2}, {pool: b}]":             "",
		"shares: [{pool: a}, {pool: b, min: 1}]":             "",
		"shares: [{pool: a}, {pool: b, weight: 1, max: 3}]":  "",
		"shares: [{pool: a}, {pool: b}]":                     "rules[0].shares[1]: never gets a replica: with no weights",
		"shares: [{pool: a, max: 2}, {pool: b, weight: 70}]": "rules[0].shares[0]: never gets a replica: the shares that have a weight",
		"shares: [{pool: a, max: 1}, {pool: shut}]":          "rules[0].shares[1].pool: shut is reserved for no namespace",
		"nodeSelector: {p: a}, " + halves:                    "rules[0].nodeSelector: its p has no effect, since pool b",
		"match: {kinds: DaemonSet}, " + halves:               "rules[0].shares: a DaemonSet or a bare pod always takes the first share",
	} {
		rulesets := withShares(t, rule)
		if warnings := New(nil, rulesets, nil).Check(rulesets); want == "" {
			assert.Empty(t, warnings, rule)
		} else if assert.Len(t, warnings, 1, rule) {
			assert.Contains(t, warnings[0].Error(), want)
		}
	}
}

func TestWhichSharesNeedBalance(t *testing.T) {
	for rule, want := range map[string]int{
		halves: 1, "match: {kinds: [StatefulSet, Job]}, " + halves: 1, "match: {kinds: StatefulSet}, " + halves: 0, "shares: [{pool: a, prefer: true}]": 0,
	} {
		assert.Len(t, NeedBalance(withShares(t, rule)), want, rule)
	}
}
