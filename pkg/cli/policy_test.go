package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPolicy(t *testing.T) {
	const reserved = rulesetHeader + "pools: [{name: gpu, nodeLabel: pool=gpu, taints: gpu:NoSchedule, reserved: true}]"
	for _, c := range []struct {
		rules, args    string
		code           int
		stdout, stderr string
	}{
		{reserved, "", exitOK, "validationActions:\n  - Deny", ""},
		{reserved, "--action warn", exitOK, "validationActions:\n  - Warn", ""},
		{reserved, "--berth-namespace ops --exclude-namespaces cni,ops", exitOK, "- cni\n        - kube-system\n        - ops\n    resourceRules", ""},
		{reserved, "-o json", exitOK, `"kind": "List"`, ""},
		{webRules, "", exitOK, "expression: '[]'", "no pool is reserved"},
		{reserved, "--action audit", exitUsage, "", "use deny or warn"},
		{reserved, "--exclude-namespaces a/b", exitUsage, "", "is not a namespace name"},
		{rulesetHeader + "rules: [{name: a, pool: gpu}]", "", exitFailure, "", `stdin:3:25: rules[0].pool: no pool is named "gpu"`},
	} {
		got := runBerth(t, c.rules, "berth policy --rules - "+c.args)
		assert.Equal(t, c.code, got.code, c.args)
		assert.Contains(t, got.stdout, c.stdout)
		assert.Contains(t, got.stderr, c.stderr)
		assert.Equal(t, c.stdout == "", got.stdout == "", c.args)
	}
}
