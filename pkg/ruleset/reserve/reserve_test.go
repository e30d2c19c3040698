package reserve

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// reserved takes each pool's fields, less its name, taints and reserved.
func reserved(t *testing.T, bodies ...string) Pools {
	t.Helper()
	text := "apiVersion: berth.dev/v1\nkind: Ruleset\npools:\n"
	for i, body := range bodies {
		text += fmt.Sprintf("- {name: p%d, taints: a:NoSchedule, reserved: true, %s}\n", i, body)
	}
	rulesets, err := ruleset.Parse("rules.yaml", []byte(text))
	require.NoError(t, err)
	pools, err := Of(rulesets)
	require.NoError(t, err)
	return pools
}

// everyLabelSet returns each way to give two keys one of three values, or none.
func everyLabelSet(first, second string) (all []kube.Labels) {
	values := []string{"x", "y", "", "none"}
	for i := range len(values) * len(values) {
		set := map[string]string{first: values[i%4], second: values[i/4]}
		for key, value := range set {
			if value == "none" {
				delete(set, key)
			}
		}
		all = append(all, kube.LabelsOf(set))
	}
	return all
}

func TestAFenceRulesOutExactlyTheClosedNodes(t *testing.T) {
	bodies := []string{
		"nodeLabel: a=x", "nodeLabel: a=y, allow: {namespaceSelector: {matchLabels: {m: x}}}", "nodeLabel: b=, allow: {namespaces: sh*}",
		"nodeLabel: a, namespaceLabel: m", "nodeLabel: a, namespaceLabel: n", "nodeLabel: b, namespaceLabel: n, allow: {namespaces: other}",
	}
	for subset := 1; subset < 1<<len(bodies); subset++ {
		var chosen []string
		for i, body := range bodies {
			if subset&(1<<i) != 0 {
				chosen = append(chosen, body)
			}
		}
		pools := reserved(t, chosen...)
		for _, namespace := range everyLabelSet("m", "n") {
			namespace = namespace.With(corev1.LabelMetadataName, "shop")
			fence, byName := pools.Fence(namespace), pools.FenceByName("shop")
			for _, labels := range everyLabelSet("a", "b") {
				node, open := &kube.Node{Labels: labels}, pools.Closing(labels, namespace) == nil
				require.Equal(t, open, fence == nil || fence.Terms().Match(node), "%v %v %v", chosen, namespace, labels)
				require.True(t, open || !byName.Terms().Match(node), "without the namespace's labels, no more is open")
				if fence != nil && len(labels) > 0 {
					// One selector after another, so that none gets the terms that were remembered for the last.
					terms, _ := fence.Narrow(scheduling.Selection{Selector: labels[:1]})
					require.Equal(t, open, terms.Match(node), "%v %v %v", chosen, namespace, labels)
				}
			}
		}
	}
}

func TestUsers(t *testing.T) {
	node := kube.Labels{{Key: "a", Value: "x"}}
	for body, want := range map[string]string{
		"nodeLabel: a=x": "no namespace",
		"nodeLabel: a=x, allow: {namespaces: [a, b, c, d, e, f, g]}":                                "namespaces a, b, c, d, e and 2 more",
		"nodeLabel: a=x, allow: {namespaces: ml-*, namespaceSelector: {matchLabels: {a: b, c: d}}}": "namespaces ml-* labelled a=b,c=d",
		"nodeLabel: a, namespaceLabel: m, allow: {namespaces: logs}":                                "namespaces labelled m=x, and namespaces logs",
	} {
		assert.Equal(t, want, reserved(t, body)[0].Users(node))
	}
	assert.Empty(t, reserved(t, "nodeLabel: a=x, allow: {}"), "it is closed to nobody")
}

func TestAPolicyTooLongForTheAPIServerIsRefused(t *testing.T) {
	_, _, err := reserved(t, "nodeLabel: a=x, allow: {namespaces: ["+strings.Repeat("some-namespace,", 6000)+"]}").Policy(admissionv1.Deny, nil)
	assert.ErrorContains(t, err, "select namespaces by a label")
}
