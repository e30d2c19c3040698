package install_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/tools"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

const everyKindOfPool = `
pools:
  - {name: open, nodeLabel: pool=open, taints: [open:NoSchedule]}
  - {name: to-all, nodeLabel: pool=all, taints: [all:NoSchedule], reserved: true, allow: {namespaceSelector: {}}}
  - {name: to-none, nodeLabel: infra=, taints: "infra:NoExecute", reserved: true}
  - name: tenant
    nodeLabel: acme.io/tenant
    namespaceLabel: acme.io/owner
    taints: [dedicated:NoSchedule, "kind=tenant:NoExecute", soft:PreferNoSchedule]
    reserved: true
    allow: {namespaces: monitoring}
  - name: gpu
    nodeLabel: pool=gpu
    taints: [nvidia.com/gpu=present:NoSchedule]
    reserved: true
    allow:
      namespaces: [ml-*, lab]
      namespaceSelector:
        matchLabels: {team: ml, env: ""}
        matchExpressions:
          - {key: a, operator: In, values: [z, "1", z]}
          - {key: b, operator: NotIn, values: [x]}
          - {key: c, operator: Exists}
          - {key: d, operator: DoesNotExist}
`

func TestChartInstallsThePolicyThatTheCommandPrints(t *testing.T) {
	t.Parallel()
	const policy, binding = "ValidatingAdmissionPolicy/berth-reserved-pools", "ValidatingAdmissionPolicyBinding/berth-reserved-pools"
	assert.NotContains(t, objects(t, render(t, tools.Helm4, everyKindOfPool)), policy, "it is off by default")

	for action, pools := range map[string]string{"deny": everyKindOfPool, "warn": "\npools: []\nrules: [{name: a, topologyPolicy: onePerNode}]\n"} {
		for _, helm := range []tools.Tool{tools.Helm3, tools.Helm4} {
			manifests := render(t, helm, "excludeNamespaces: [cni, berth-system]\npolicy: {enabled: true, action: "+action+"}"+pools)
			// The command reads the pools from the chart's own ConfigMap.
			cmd, err := berth.Command(t.Context(), "policy", "--rules", tempFile(t, manifests), "--action", action, "--exclude-namespaces", "cni")
			require.NoError(t, err)
			printed, err := cmd.Output()
			require.NoError(t, err)
			want, got := objects(t, string(printed)), objects(t, manifests)
			for _, key := range []string{policy, binding} {
				require.Contains(t, want, key)
				assert.Equal(t, want[key].Object["spec"], got[key].Object["spec"], "files/policy.yaml is a copy of pkg/ruleset/reserve/policy.yaml")
			}
		}
	}
}

func TestChartRefusesPoolsThatWouldMakeAWrongPolicy(t *testing.T) {
	t.Parallel()
	var many []string
	for i := range ruleset.MaxReservedPools + 1 {
		many = append(many, fmt.Sprintf("{name: p%d, nodeLabel: pool=p%[1]d, taints: [a:NoSchedule], reserved: true}", i))
	}
	render(t, tools.Helm4, "policy: {enabled: true}\npools: ["+strings.Join(many[1:], ",")+"]")
	for pools, want := range map[string]string{
		strings.Join(many, ","):                                               fmt.Sprintf("more than %d pools are reserved", ruleset.MaxReservedPools),
		"{name: a, nodeLabel: a=b, reserved: true}":                           "needs a NoSchedule or NoExecute taint",
		"{name: a, nodeLabel: a, reserved: true, taints: [a:NoSchedule]}":     "nodeLabel",
		"{name: a, nodeLabel: a=b, reserved: true, taints: [a]}":              "taints",
		"{name: a, nodeLabel: a=b, reserved: true, allow: {namespace: team}}": "namespace",
	} {
		_, err := tryRender(t, tools.Helm4, "policy: {enabled: true}\npools: ["+pools+"]")
		assert.ErrorContains(t, err, want)
	}
}
