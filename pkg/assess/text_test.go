package assess

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryFieldHasOneTextInDiffsAndExplanations(t *testing.T) {
	const nodes = "{matchExpressions: [{key: a, operator: In, values: [b, c]}, {key: d, operator: Exists}]}"
	const pods = "{topologyKey: zone, labelSelector: {matchLabels: {a: b}}, matchLabelKeys: [c], mismatchLabelKeys: [d], namespaces: [e], namespaceSelector: {}}"
	const podsText = "zone, pods a=b with the same c with another d in e in namespaces (all)"
	terms := func(required, preferred string) string {
		return "{requiredDuringSchedulingIgnoredDuringExecution: " + required + ", preferredDuringSchedulingIgnoredDuringExecution: [{weight: 5, " + preferred + "}]}"
	}
	w := newWorld(t, "a1")
	w.run(w.policy(), w.replica("db", 0, strings.Join([]string{
		"nodeSelector: {a: b}",
		"tolerations: [{key: a, operator: Equal, value: b, effect: NoExecute, tolerationSeconds: 30}, {operator: Exists}]",
		"affinity: {nodeAffinity: " + terms("{nodeSelectorTerms: ["+nodes+", {}]}", "preference: "+nodes),
		"podAffinity: " + terms("["+pods+"]", "podAffinityTerm: "+pods),
		"podAntiAffinity: " + terms("["+pods+"]", "podAffinityTerm: "+pods) + "}",
		"topologySpreadConstraints: [{topologyKey: zone, maxSkew: 2, minDomains: 3, whenUnsatisfiable: DoNotSchedule, nodeAffinityPolicy: Ignore, nodeTaintsPolicy: Honor}]",
	}, ", ")), "a1")
	explanation, err := Explain(t.Context(), w.policy(), w, w.snapshot().Pods[0].Object)
	require.NoError(t, err)

	want := []Value{
		{"nodeSelector", "a=b"},
		{"tolerations", "a=b:NoExecute for 30s"},
		{"tolerations", "op=Exists"},
		{"nodeAffinity.required", "a In [b, c] and d Exists"},
		{"nodeAffinity.required", "no node (an empty term)"},
		{"nodeAffinity.preferred", "a In [b, c] and d Exists, weight 5"},
		{"podAffinity.required", podsText},
		{"podAffinity.preferred", podsText + ", weight 5"},
		{"podAntiAffinity.required", podsText},
		{"podAntiAffinity.preferred", podsText + ", weight 5"},
		{"topologySpreadConstraints", "zone, DoNotSchedule, maxSkew 2, minDomains 3, ignoring node affinity, honouring taints, pods (none)"},
	}
	items, err := explanation.After.Encode()
	require.NoError(t, err)
	assert.Equal(t, want, diffOf(nil, items).Added)
	var entries []Value
	for _, entry := range explanation.Entries {
		entries = append(entries, Value{entry.Field.String(), FieldText(entry.Field, entry.Value)})
	}
	assert.Equal(t, want, entries)
}
