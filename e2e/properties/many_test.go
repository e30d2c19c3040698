package properties

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// The engine takes short cuts for a pod that many rules match.
func TestRulesThatSayNothingChangeNothing(t *testing.T) {
	check(t, func(g gen) {
		pod, set := g.pod(), g.ruleset()
		facts := g.facts(pod.Namespace)
		few, want := g.admit(g.compile(set), facts, nil, g.encode(pod))

		crowded := set
		crowded.Rules = slices.Clone(set.Rules)
		for i := range 20 {
			crowded.Rules = append(crowded.Rules, ruleset.Rule{Name: fmt.Sprint("silent-", i)})
		}
		many, got := g.admit(g.compile(crowded), facts, nil, g.encode(pod))
		require.True(g, slices.EqualFunc(few.Notices, many.Notices, func(a, b engine.Notice) bool { return a.Reason == b.Reason }), "%v, then %v", few.Notices, many.Notices)
		wantSpec, gotSpec := decode[corev1.Pod](g, want).Spec, decode[corev1.Pod](g, got).Spec
		require.Equal(g, g.accepted(wantSpec), g.accepted(gotSpec))
		require.Equal(g, wantSpec.NodeSelector, gotSpec.NodeSelector)
	})
}
