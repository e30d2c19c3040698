package properties

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

func TestTheIndexAgreesWithAPlainScan(t *testing.T) {
	check(t, func(g gen) {
		rule := func() ruleset.Rule { return ruleset.Rule{Match: g.match(), DryRun: true} }
		set := rulesetOf(append(upTo(g, 30, rule), rule())...)
		pod, namespaceLabels := g.pod(), g.labels(podKeys)
		pod.Annotations = nil
		facts := engine.Offline{Namespaces: map[string]*engine.Namespace{pod.Namespace: engine.NewNamespace(pod.Namespace, namespaceLabels, nil)}}
		decision, _ := g.admit(g.compile(set), facts, nil, g.encode(pod))

		among := func(choices []string, value string) bool { return choices == nil || slices.Contains(choices, value) }
		selects := func(from *metav1.LabelSelector, set labels.Set) bool {
			selector, err := metav1.LabelSelectorAsSelector(from)
			require.NoError(g, err)
			return from == nil || selector.Matches(set)
		}
		fits := func(pattern string) bool {
			prefix, wild := strings.CutSuffix(pattern, "*")
			return pattern == pod.Namespace || wild && strings.HasPrefix(pod.Namespace, prefix)
		}
		var want []string
		for _, r := range set.Rules {
			m := r.Match
			if among(m.Application, pod.Labels["app"]) && among(m.Role, pod.Labels["component"]) && among(m.Instance, pod.Labels["release"]) &&
				among(m.Kinds, decision.Identity.Kind) && (m.Namespaces == nil || slices.ContainsFunc(m.Namespaces, fits)) &&
				selects(m.Selector, pod.Labels) && selects(m.NamespaceSelector, namespaceLabels) {
				want = append(want, r.Name)
			}
		}
		require.Equal(g, want, decision.Rules)
	})
}
