package properties

import (
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// everyNode holds a node for each case that the vocabulary can tell apart.
var everyNode = sync.OnceValue(func() []*corev1.Node {
	sets := []map[string]string{{}}
	for _, key := range nodeKeys {
		for _, set := range sets {
			// "02" is 2 to Gt and Lt, and another value to In and NotIn.
			for _, value := range slices.Concat(values, []string{"0", "02", "4"}) {
				with := maps.Clone(set)
				with[key] = value
				sets = append(sets, with)
			}
		}
	}
	var nodes []*corev1.Node
	for _, name := range []string{"n1", "n2", "n3"} {
		for _, set := range sets {
			nodes = append(nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: set}})
		}
	}
	return nodes
})

// accepted returns the positions of the nodes that the scheduler's own code
// finds to fit all the specs.
func (g gen) accepted(specs ...corev1.PodSpec) []int {
	var affinities []nodeaffinity.RequiredNodeAffinity
	for _, spec := range specs {
		affinities = append(affinities, nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: spec}))
	}
	var fitting []int
	for i, node := range everyNode() {
		refuses := func(affinity nodeaffinity.RequiredNodeAffinity) bool {
			fits, err := affinity.Match(node)
			if err != nil {
				g.Fatal(err)
			}
			return !fits
		}
		if !slices.ContainsFunc(affinities, refuses) {
			fitting = append(fitting, i)
		}
	}
	return fitting
}

func (g gen) nodeConstraint() corev1.PodSpec {
	return corev1.PodSpec{
		NodeSelector: maybe(g, 3, func() map[string]string { return g.labels(nodeKeys) }),
		Affinity:     &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: g.requiredNodes()}},
	}
}

func TestNodeFitSelectsTheNodesThatTheSchedulerDoes(t *testing.T) {
	check(t, func(g gen) {
		spec := g.nodeConstraint()
		items, err := (&scheduling.Typed{NodeSelector: spec.NodeSelector, Affinity: spec.Affinity}).Encode()
		require.NoError(g, err)
		var fitting []int
		for i, node := range everyNode() {
			if scheduling.NodeFit(items, kube.NodeOf(node)) == 0 {
				fitting = append(fitting, i)
			}
		}
		require.Equal(g, g.accepted(spec), fitting)
	})
}

func TestMergedNodeAffinityAcceptsTheNodesThatAllSidesAccept(t *testing.T) {
	check(t, func(g gen) {
		sides := append(upTo(g, 1, g.nodeConstraint), g.nodeConstraint(), g.nodeConstraint())
		own := sides[0]
		if terms := own.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms; g.oneIn(8) {
			terms[0] = corev1.NodeSelectorTerm{}
		}
		var rules []ruleset.Rule
		for _, side := range sides[1:] {
			rules = append(rules, ruleset.Rule{Enforce: g.oneIn(2), Placement: ruleset.Placement{NodeSelector: side.NodeSelector, Affinity: side.Affinity}})
		}
		pod := corev1.Pod{TypeMeta: metav1.TypeMeta{Kind: "Pod"}, Spec: own}
		decision, patched := g.admit(g.compile(rulesetOf(rules...)), engine.Offline{}, nil, g.encode(pod))
		got := g.accepted(decode[corev1.Pod](g, patched).Spec)

		if want := g.accepted(sides...); want != nil {
			require.Equal(g, want, got)
			require.Empty(g, decision.Notices)
		} else if !slices.ContainsFunc(sides, func(side corev1.PodSpec) bool { return g.accepted(side) == nil }) {
			require.NotEmpty(g, got, "each side fits some node, so the weaker must give way")
		}
	})
}

func TestNothingThatATenantWritesLiftsAnEnforcedRule(t *testing.T) {
	check(t, func(g gen) {
		enforced, set := g.nodeConstraint(), g.rulesetWithPools()
		set.Rules = append(set.Rules, ruleset.Rule{
			Name: "enforced", Enforce: true, Priority: 2, Placement: ruleset.Placement{NodeSelector: enforced.NodeSelector, Affinity: enforced.Affinity},
		})
		pod := g.operatorsPod()
		_, other := g.admit(g.compile(g.ruleset()), g.facts(pod.Namespace), nil, g.encode(g.pod()))
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, engine.RecordAnnotation, g.read(other).Annotations.Get(engine.RecordAnnotation))

		facts := g.facts(pod.Namespace)
		if decision, patched := g.admit(g.compile(set), facts, nil, g.encode(pod)); decision.Refusal == "" {
			g.requireConfined(decode[corev1.Pod](g, patched).Spec, enforced, facts.openNodes(set))
		}
	})
}
