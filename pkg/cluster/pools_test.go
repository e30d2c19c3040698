package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-k8s/berth/pkg/ruleset"
)

func TestAPoolInUseOutlivesItsConfigMap(t *testing.T) {
	w := newWorld()
	write := func(name, body string) {
		cm := w.draft(name, "")
		cm.Data = map[string]string{"rules.yaml": "apiVersion: berth.dev/v1\nkind: Ruleset\n" + body}
		w.put(cm)
		w.write("other: x")
	}
	labels := func(s *ruleState) (labels []string) {
		for _, pool := range ruleset.Pools(s.set.Rulesets()) {
			labels = append(labels, pool.NodeLabel)
		}
		return labels
	}
	write("nodes", "pools: [{name: gpu, nodeLabel: pool=gpu}, {name: db, nodeLabel: pool=db}]")
	write("team", "rules: [{name: train, pool: gpu}]")
	copyName := lastGoodName("nodes", w.configMaps["nodes"].UID)
	assert.Contains(t, w.configMaps[copyName].OwnerReferences, ownerReference(w.configMaps["team"]), "or the garbage collector would take the copy")

	w.write("nodes: -", "other: y")
	for _, state := range []*ruleState{w.replica, w.restarted()} {
		assert.Equal(t, "other: y; team: train", summary(state))
		assert.Equal(t, []string{"pool=gpu"}, labels(state))
	}
	require.Contains(t, w.configMaps, copyName)

	write("renamed", "pools: [{name: gpu, nodeLabel: pool=accelerated}]")
	assert.Equal(t, []string{"pool=accelerated"}, labels(w.replica))
	assert.NotContains(t, w.configMaps, copyName)
}
