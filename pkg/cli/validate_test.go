package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

const (
	rulesetHeader = "apiVersion: berth.dev/v1\nkind: Ruleset\n"
	webRules      = rulesetHeader + "rules: [{name: web, match: {application: web}, nodeSelector: {pool: web}}]\n"
)

func TestValidate(t *testing.T) {
	inDirectoryWith(t, map[string]string{
		"web.yaml":  webRules,
		"idle.yaml": rulesetHeader + "rules: [{name: idle}]",
		"bad.yaml":  rulesetHeader + "rule: []",
	})
	const (
		idle = "warning: idle.yaml:3:9: rules[0]: has no placement, so it moves no pod; add one, such as nodeSelector or topologyPolicy\n"
		bad  = "bad.yaml:3:1: rule: unknown field; did you mean \"rules\"?\n"
	)
	for args, want := range map[string]outcome{
		"web.yaml":           {exitOK, "valid: 1 rule, 0 profiles\n", ""},
		"--strict -":         {exitOK, "valid: 1 rule, 0 profiles\n", ""},
		"web.yaml idle.yaml": {exitOK, "valid: 2 rules, 0 profiles; 1 warning\n", idle},
		"--strict idle.yaml": {exitFailure, "valid: 1 rule, 0 profiles; 1 warning\n", idle},
		"bad.yaml gone.yaml": {exitFailure, "", bad + "gone.yaml: no such file or directory\n"},
		".":                  {exitFailure, "", bad},
		"web.yaml -":         {exitFailure, "", "stdin:3:9: rules[0].name: \"web\" is already the name of the rule at web.yaml:3:9; rename one of them\n"},
	} {
		assert.Equal(t, want, runBerth(t, webRules, "berth validate "+args), args)
	}

	got := runBerth(t, "", "berth validate -o json web.yaml bad.yaml")
	assert.Equal(t, exitFailure, got.code)
	assert.JSONEq(t, `{"valid": false, "rules": 1, "profiles": 0, "applications": 0, "warnings": [], "errors": [{
		"position": {"source": "bad.yaml", "line": 3, "column": 1}, "field": "rule", "detail": "unknown field; did you mean \"rules\"?"}]}`, got.stdout)
}
