package properties

import (
	"cmp"
	"crypto/rand"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// rulesetWithShares has one rule with shares that matches every pod, among others of any strength.
func (g gen) rulesetWithShares() ruleset.Ruleset {
	set := g.ruleset()
	rule := ruleset.Rule{Name: "shares", Enforce: g.oneIn(3), Placement: g.placement()}
	for _, value := range values {
		pool := ruleset.Pool{Name: "share-" + value, NodeLabel: pick(g, nodeKeys...) + "=" + value, Taints: []string{"dedicated=" + value + ":NoSchedule"}, Reserved: g.oneIn(6)}
		set.Pools, rule.Shares = append(set.Pools, pool), append(rule.Shares, ruleset.Share{Pool: pool.Name, Weight: 1, Prefer: g.oneIn(5)})
	}
	set.Rules = append(set.Rules, rule)
	return set
}

func TestTheAPIServerAcceptsEveryRelease(t *testing.T) {
	t.Parallel()
	cluster, err := controlplane.Start(t.Context(), controlplane.Options{APIServerOnly: true})
	require.NoError(t, err)
	defer cluster.Stop()
	for _, name := range namespaces {
		require.NoError(t, cluster.CreateNamespace(t.Context(), name, nil))
	}
	releases := 0
	check(t, func(g gen) {
		pod := g.operatorsPod()
		pod.Name, pod.OwnerReferences = strings.ToLower(rand.Text()), []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "owner-1", UID: "1", Controller: new(true)}}
		policy, facts, pods := g.compile(g.rulesetWithShares()), g.facts(pod.Namespace), cluster.Client.CoreV1().Pods(pod.Namespace)
		decide := func(purpose engine.Purpose, pod *corev1.Pod, slot *int) *engine.Decision {
			decision, err := policy.Decide(g.Context(), &engine.Input{Purpose: purpose, Object: g.read(g.encode(pod)), Facts: facts, User: creator, Balancing: engine.Led, Slot: slot})
			require.NoError(g, err)
			return decision
		}
		admitted := decide(engine.Admit, pod, nil)
		if admitted.Split == nil || admitted.Split.Basis != engine.Gated || admitted.Refusal != "" {
			return
		}
		gated := decode[corev1.Pod](g, g.apply(g.encode(pod), admitted.Patch()))
		require.Empty(g, string(decide(engine.Admit, gated, nil).Patch()), "second pass")

		release := func(pod *corev1.Pod, slot int) *corev1.Pod {
			decision, pod := decide(engine.Ungate, pod, &slot), pod.DeepCopy()
			_, after, err := decision.Fields()
			require.NoError(g, err)
			fields, err := after.Decode()
			require.NoError(g, err)
			pod.Spec.SchedulingGates, pod.Spec.NodeSelector, pod.Spec.Tolerations = nil, fields.NodeSelector, fields.Tolerations
			if fields.Affinity != nil && fields.Affinity.NodeAffinity != nil {
				pod.Spec.Affinity = cmp.Or(pod.Spec.Affinity, &corev1.Affinity{})
				pod.Spec.Affinity.NodeAffinity = fields.Affinity.NodeAffinity
			}
			for _, annotation := range decision.Annotations() {
				if annotation.Value != "" {
					pod.Annotations[annotation.Key] = annotation.Value
				}
			}
			return pod
		}
		stored, err := pods.Create(g.Context(), gated, metav1.CreateOptions{})
		require.NoError(g, err)
		stored.TypeMeta = pod.TypeMeta
		for slot := range values {
			_, err := pods.Update(g.Context(), release(stored, slot), metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
			require.NoError(g, err, "slot %d", slot)
			previewed := decide(engine.Preview, release(gated, slot), nil)
			before, after, err := previewed.Fields()
			require.NoError(g, err)
			require.True(g, before.Same(after), "the reports see drift in slot %d: %s", slot, previewed.Patch())
			releases++
		}
	})
	require.Positive(t, releases)
}
