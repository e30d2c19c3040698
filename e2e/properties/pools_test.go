package properties

import (
	"slices"
	"strings"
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

// rulesetWithPools has them two times in three.
func (g gen) rulesetWithPools() ruleset.Ruleset {
	set := g.ruleset()
	if g.oneIn(2) {
		g.addPools(&set)
	}
	return set
}

// openNodes returns the positions in everyNode of those that the pools of addPools leave to the namespace.
func (f facts) openNodes(set ruleset.Ruleset) (open []int) {
	for i, node := range everyNode() {
		closes := func(pool ruleset.Pool) bool {
			key, fixed, isFixed := strings.Cut(pool.NodeLabel, "=")
			value, labelled := node.Labels[key]
			if isFixed {
				return pool.Reserved && value == fixed && (pool.Allow == nil || !slices.Contains(pool.Allow.Namespaces, f.namespace))
			}
			return pool.Reserved && labelled && value != f.labels[pool.NamespaceLabel]
		}
		if !slices.ContainsFunc(set.Pools, closes) {
			open = append(open, i)
		}
	}
	return open
}

// requireConfined wants a pod on open nodes alone, and within an enforced rule's
// unless those are all closed: only then is the fence at odds with the rule.
func (g gen) requireConfined(pod, enforced corev1.PodSpec, open []int) {
	isOpen := func(node int) bool { _, found := slices.BinarySearch(open, node); return found }
	nodes, wanted := g.accepted(pod), g.accepted(enforced)
	require.False(g, slices.ContainsFunc(nodes, func(node int) bool { return !isOpen(node) }), "reaches a closed node")
	if len(open) == len(everyNode()) || slices.ContainsFunc(wanted, isOpen) {
		require.Equal(g, nodes, g.accepted(pod, enforced), "reaches a node outside the rule")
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
