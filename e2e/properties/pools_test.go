package properties

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// addPools defines two, which may share a key, and has some sources name them.
func (g gen) addPools(set *ruleset.Ruleset) {
	taints := []string{"dedicated:NoSchedule"}
	set.Pools = []ruleset.Pool{
		{Name: "fixed", NodeLabel: pick(g, nodeKeys...) + "=1", Taints: taints, Reserved: !g.oneIn(3), Allow: &ruleset.Allow{Namespaces: []string{"lab"}}},
		{Name: "own", NodeLabel: pick(g, nodeKeys...), NamespaceLabel: "tier", Taints: taints, Reserved: g.oneIn(2)},
	}
	set.Profiles[0].Pool = pick(g, "", "fixed", "own")
	for i := range set.Rules {
		set.Rules[i].Pool = pick(g, "", "fixed", "own")
	}
}

func TestNothingThatATenantWritesLiftsAFence(t *testing.T) {
	check(t, func(g gen) {
		set, pod := g.ruleset(), g.operatorsPod()
		g.addPools(&set)
		set.Pools[0].Reserved, set.Pools[0].Allow = true, nil
		facts := g.facts(pod.Namespace)
		// The record is any that Berth could have written, on the pod as it was left or as it came.
		_, forged := g.admit(g.compile(g.ruleset()), facts, nil, g.encode(pod))
		if g.oneIn(2) {
			pod.Annotations = decode[corev1.Pod](g, forged).Annotations
			forged = g.encode(pod)
		}
		decision, patched := g.admit(g.compile(set), facts, nil, forged)
		require.Equal(g, engine.NotExempt, decision.Skipped)

		closed, placed := set.Pools[0].Label(), nodeaffinity.GetRequiredNodeAffinity(decode[corev1.Pod](g, patched))
		for range 16 {
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1", Labels: map[string]string{}}}
			for _, key := range nodeKeys {
				node.Labels[key] = pick(g, values...)
			}
			node.Labels[closed.Key] = closed.Value
			reaches, _ := placed.Match(node)
			require.False(g, reaches, "%v", node.Labels)
		}
	})
}
