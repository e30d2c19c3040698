package pools_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/e2e/internal/example"
)

func TestReservingAPoolInUseEvictsNobody(t *testing.T) {
	const reserved = "pools: [{name: gpu, nodeLabel: pool=gpu, taints: [nvidia.com/gpu=present:NoSchedule], reserved: true, allow: {namespaces: ml}}]"
	setRules(t, "rules: []")
	ctx, tolerates := t.Context(), "tolerations: [{key: "+example.GPU+", operator: Exists}]"
	web, agents, data, apart := newNamespace(t, "web", nil), newNamespace(t, "agents", nil), newNamespace(t, "data", nil), newNamespace(t, "apart", set{"berth.dev/enabled": "false"})
	bindVolume(t, data, "gpu-a1")
	for _, pod := range []struct{ namespace, name, spec string }{
		{web, "free", prefers("pool", "gpu")}, {apart, "free", prefers("pool", "gpu")},
		{data, "held", "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"}, {data, "named", "nodeName: gpu-b1"},
	} {
		_, err := cluster.Client.CoreV1().Pods(pod.namespace).Create(ctx, podWith(t, pod.name, tolerates+", "+pod.spec), metav1.CreateOptions{})
		require.NoError(t, err)
		require.Equal(t, "gpu", on(t, "pool", nodesOf(t, pod.namespace, pod.name, 1)))
	}
	_, err := cluster.Client.AppsV1().DaemonSets(agents).Create(ctx, daemonSetOf(podWith(t, "logs", tolerates)), metav1.CreateOptions{})
	require.NoError(t, err)
	nodesOf(t, agents, "logs", 8)

	for _, c := range []struct {
		namespace string
		code      int
		says      []string
	}{
		{web, 0, []string{"Runs on nodes that would be closed to it: 1 pod (free on gpu-", "The reserved pool gpu is for namespaces ml."}},
		{agents, 1, []string{"It would leave them at its next change", "1 DaemonSet would leave"}},
		{data, 1, []string{"its volume data is on nodes of the reserved pool gpu", "Stranded", "Its new pods would be refused"}},
	} {
		output, code := berthCommand(t, header+reserved, "plan", "--rules", "-", "-n", c.namespace)
		assert.Equal(t, c.code, code, c.namespace)
		for _, text := range c.says {
			assert.Contains(t, output, text)
		}
	}

	setRules(t, reserved)
	applyPolicy(t)
	patchAgent := func(patch string) {
		_, err := cluster.Client.AppsV1().DaemonSets(agents).Patch(context.WithoutCancel(ctx), "logs", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		require.NoError(t, err)
	}
	patchAgent(`{"metadata":{"labels":{"owner":"ops"}},"spec":{"updateStrategy":{"rollingUpdate":{"maxUnavailable":"100%"}}}}`)

	output, code := berthCommand(t, "", "audit", "-A", "-o", "json")
	assert.Equal(t, 1, code)
	var audit struct {
		Findings []struct {
			Namespace, Name, Remedy string
			OnClosedNodes           []struct{ Pool string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(output), &audit))
	remedies := set{}
	for _, f := range audit.Findings {
		if len(f.OnClosedNodes) > 0 {
			remedies[f.Namespace+"/"+f.Name] = f.Remedy
		}
	}
	for workload, remedy := range (set{
		"web/free": "evict pod free", "agents/logs": "kubectl rollout restart", "apart/free": "takes no part",
		"data/held": "its volume data is on nodes of the reserved pool gpu", "data/named": "it names node gpu-b1",
	}) {
		assert.Contains(t, remedies[workload], remedy, workload)
	}
	nodesOf(t, agents, "logs", 8)

	patchAgent(`{"spec":{"template":{"metadata":{"annotations":{"restarted":"now"}}}}}`)
	assert.Equal(t, "general", on(t, "pool", nodesOf(t, agents, "logs", 6)))
}

func TestStatusFindsAPolicyThatIsStale(t *testing.T) {
	const pool = "pools: [{name: gpu, nodeLabel: pool=gpu, taints: [nvidia.com/gpu=present:NoSchedule], reserved: true, allow: {namespaces: [%s]}}]"
	policyChecks := func() (found []string) {
		output, _ := berthCommand(t, "", "status", "-n", "berth-probe", "-o", "json")
		var report struct {
			Checks []struct{ Subject, Severity, Reason string }
		}
		require.NoError(t, json.Unmarshal([]byte(output), &report))
		for _, check := range report.Checks {
			if check.Subject == "policy" {
				found = append(found, check.Severity+" "+check.Reason)
			}
		}
		return found
	}
	setRules(t, fmt.Sprintf(pool, "ml"))
	assert.Empty(t, policyChecks())
	applyPolicy(t)
	for rules, want := range (set{
		fmt.Sprintf(pool, "ml, lab"): "problem StalePolicy", "rules: []": "problem StalePolicy",
		fmt.Sprintf(pool, "ml") + "\nrules: [{name: gpus, match: {requests: nvidia.com/gpu}, pool: gpu}]": "ok ",
	}) {
		setRules(t, rules)
		assert.Equal(t, []string{want}, policyChecks(), rules)
	}
}
