package pools_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/example"
)

// labelNode sets a label until the test ends.
func labelNode(t *testing.T, name, key, value string) {
	t.Helper()
	patch := func(ctx context.Context, value string) {
		_, err := cluster.Client.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, []byte(`{"metadata":{"labels":{"`+key+`":`+value+`}}}`), metav1.PatchOptions{})
		require.NoError(t, err)
	}
	patch(t.Context(), `"`+value+`"`)
	t.Cleanup(func() { patch(context.WithoutCancel(t.Context()), "null") })
}

func TestOneRulesetServesTheWholeCluster(t *testing.T) {
	files, err := example.Read("pools")
	require.NoError(t, err)
	require.NoError(t, cluster.Apply(t.Context(), "", files.Rules))
	require.NoError(t, berth.Sync(t.Context(), cluster))
	applyPolicy(t)
	require.NoError(t, cluster.Apply(t.Context(), "", files.Workloads))

	assert.Equal(t, "general", on(t, "pool", nodesOf(t, "research", "notebook", 2)))
	assert.Equal(t, "gpu", on(t, "pool", nodesOf(t, "research", "trainer", 2)))
	billing := nodesOf(t, "research", "billing", 2)
	assert.Equal(t, []string{"general", "amd64"}, []string{on(t, "pool", billing), on(t, corev1.LabelArchStable, billing)})
	for _, tenant := range []string{"red", "blue"} {
		assert.Equal(t, tenant, on(t, example.TenantKey, nodesOf(t, tenant, "store", 2)))
	}

	// The reports see what admission saw, images and requests included, also through a snapshot.
	snapshot, code := berthCommand(t, "", "snapshot", "-n", "research")
	require.Zero(t, code)
	file := filepath.Join(t.TempDir(), "snapshot.json")
	require.NoError(t, os.WriteFile(file, []byte(snapshot), 0o600))
	for _, source := range [][]string{nil, {"--snapshot", file}} {
		output, code := berthCommand(t, "", append([]string{"audit", "-n", "research"}, source...)...)
		assert.Zero(t, code)
		assert.Contains(t, output, "all follow today's rules")
	}
	output, _ := berthCommand(t, "", "explain", "deployment/trainer", "-n", "research")
	assert.Regexp(t, `- pool=general\n.*pool general\); overridden by rule/gpus`, output)

	// A third tenant needs no rule and no new policy.
	labelNode(t, "general-a1", example.TenantKey, "green")
	green := newNamespace(t, "green", set{example.TenantKey: "green"})
	_, err = cluster.Client.CoreV1().Pods(green).Create(t.Context(), podWith(t, "store", ""), metav1.CreateOptions{})
	require.NoError(t, err)
	assert.Equal(t, "general-a1", nodesOf(t, green, "store", 1)[0].Name)
	_, err = cluster.Client.CoreV1().Pods("research").Create(t.Context(), podWith(t, "late", prefers(example.TenantKey, "green")), metav1.CreateOptions{})
	require.NoError(t, err)
	assert.Empty(t, on(t, example.TenantKey, nodesOf(t, "research", "late", 1)))
}

func TestAPoolInUseCannotBeLost(t *testing.T) {
	const pool = "pools: [{name: spot, nodeLabel: capacity=spot}]"
	ctx, configMaps := t.Context(), cluster.Client.CoreV1().ConfigMaps(berth.Namespace)
	namespace, rules := newNamespace(t, "batch", nil), header+"rules: [{name: batch, match: {namespaces: batch}, pool: spot}]"
	assert.ErrorContains(t, berth.WriteRules(ctx, cluster, "team", rules), `rules[0].pool: no pool is named "spot"`)
	require.NoError(t, berth.WriteRules(ctx, cluster, "nodes", header+pool))
	require.NoError(t, berth.SetRules(ctx, cluster, "team", rules))
	assert.ErrorContains(t, berth.WriteRules(ctx, cluster, "nodes", header+"pools: []"), `lacks the pool "spot", which is in use at team/rules.yaml`)

	copyIsOwnedBy := func(owners int) {
		eventually(t, func(ctx context.Context) error {
			list, err := configMaps.List(ctx, metav1.ListOptions{LabelSelector: "berth.dev/last-good"})
			for _, cm := range list.Items {
				if cm.Data["rules.yaml"] == header+pool && len(cm.OwnerReferences) == owners {
					return nil
				}
			}
			return errors.Join(errors.New("the pool has no such last good copy"), err)
		})
	}
	copyIsOwnedBy(2)
	require.NoError(t, configMaps.Delete(ctx, "nodes", metav1.DeleteOptions{}))
	copyIsOwnedBy(1)

	require.NoError(t, berth.Sync(ctx, cluster))
	pod, err := cluster.Client.CoreV1().Pods(namespace).Create(ctx, podWith(t, "job", ""), dryRun)
	require.NoError(t, err)
	assert.Equal(t, "spot", pod.Spec.NodeSelector["capacity"])
	// A command reads the rules as a replica that starts does.
	output, _ := berthCommand(t, "{apiVersion: v1, kind: Pod, metadata: {name: job}, spec: {containers: [{name: main}]}}", "explain", "-n", namespace, "-f", "-")
	assert.Contains(t, output, "+ capacity=spot")
	output, _ = berthCommand(t, "", "status", "-n", namespace)
	assert.Contains(t, output, "Remedy: apply that ConfigMap again")
	require.NoError(t, configMaps.Delete(ctx, "team", metav1.DeleteOptions{}))
}
