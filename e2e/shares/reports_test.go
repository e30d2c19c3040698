package shares

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-k8s/berth/e2e/internal/berth"
)

func TestSharesComeToARunningWorkload(t *testing.T) {
	t.Parallel()
	s := newStage(t, "adopting")
	const rules = `{"apiVersion": "berth.dev/v1", "kind": "Ruleset", "rules": [{"name": "late", "match": {"application": "late"}, PLACEMENT}]}`
	withShares := func(second string) string {
		return strings.Replace(rules, "PLACEMENT", `"shares": [{"pool": "on-demand", "weight": 1}, {"pool": "`+second+`", "weight": 1}]`, 1)
	}
	want := func(code int, pattern string, args ...string) {
		t.Helper()
		output, got := s.run(append(args, "--balance")...)
		assert.Equal(t, code, got, output)
		assert.Regexp(t, pattern, output)
	}
	require.NoError(t, berth.SetRules(t.Context(), cluster, "late", strings.Replace(rules, "PLACEMENT", `"pool": "on-demand"`, 1)))
	s.deploy(workload{app: "late", replicas: 4})
	s.rolledOut("late", 4)

	proposal := filepath.Join(t.TempDir(), "rules.yaml")
	require.NoError(t, os.WriteFile(proposal, []byte(strings.Replace(withShares("absent"), `"rules"`, `"pools": [
		{"name": "on-demand", "nodeLabel": "karpenter.sh/capacity-type=on-demand"}, {"name": "absent", "nodeLabel": "karpenter.sh/capacity-type=absent"}], "rules"`, 1)), 0o600))
	want(1, `capacity-type=absent`, "plan", "--rules", proposal)

	require.NoError(t, berth.SetRules(t.Context(), cluster, "late", withShares("spot")))
	want(0, `warning: shares\s+these have pods from before`, "status")
	want(0, `on-demand +- +1 +- +2\n +spot +- +1 +- +2\n`, "explain", "deployment/late")
	want(1, `capacity-type=spot`, "audit")
	want(0, `(?s)\[1/4\] Evicted .*needs a slot.*Moved 4 pods`, "rebalance", "--execute")

	pods := s.ready("late", 4)
	assert.Equal(t, counts{"on-demand": 2, "spot": 2}, tally(pods, poolOf))
	assertSlots(t, pods)
	want(0, `all follow today's rules`, "audit")
	want(0, `"cannotReturn": 2`, "drill", "--lose", "karpenter.sh/capacity-type=spot", "-o", "json")
	for _, pod := range pods {
		if poolOf(&pod) == "spot" {
			want(0, `Its slot is `+pod.Annotations[slotKey]+`, which gives pool spot\.`, "explain", "pod/"+pod.Name)
		}
	}
}
