package match

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/kube"
)

// The agreement of the index with labels.Selector is a property in e2e/properties.

func TestIndexFilesEachMatcherUnderItsRarestCondition(t *testing.T) {
	var matchers []Matcher
	for i := range 100 {
		own := fmt.Sprint("own-", i)
		postgres := func() Matcher { return Matcher{}.WithValues(Application, []string{"postgres"}) }
		matchers = append(matchers,
			postgres().WithValues(Instance, []string{own}),
			postgres().WithNamespaces([]string{own + "*"}),
			postgres().WithSelector(PodLabel, kube.Selector{{Key: "team", Op: kube.Exists}, kube.OneOf("shard", own, own+"b")}),
			postgres().WithSelector(NamespaceLabel, kube.Selector{{Key: own, Op: kube.Exists}}),
		)
	}
	index := NewIndex(matchers)

	assert.Empty(t, index.unanchored)
	assert.Empty(t, index.byKey[Application])
	assert.NotContains(t, index.byKey[PodLabel], "team")
	subject := &Subject{
		Application: "postgres", Instance: "own-3", Namespace: "own-12",
		Labels: kube.LabelsOf(map[string]string{"team": "", "shard": "own-0b"}), NamespaceLabels: kube.LabelsOf(map[string]string{"own-99": ""}),
	}
	assert.Equal(t, []int{2, 5, 12, 49, 399}, index.Append(nil, subject))
}

func TestSelectorJSON(t *testing.T) {
	for written, want := range map[string]string{
		"":                          "<none>",
		"b=2,a=1":                   "a=1,b=2",
		"a in (2,1),b notin (3),!c": "a in (1,2),b notin (3),!c",
		"a,a=1,a in (1,2),b,b":      "a=1,b",
	} {
		parsed, err := metav1.ParseToLabelSelector(written)
		require.NoError(t, err)
		selector, err := kube.SelectorOf(parsed)
		require.NoError(t, err)
		selector = selector.Normalize()
		var decoded metav1.LabelSelector
		require.NoError(t, json.Unmarshal(selector.AppendJSON(nil), &decoded))
		if len(selector) > 0 {
			assert.Equal(t, &decoded, selector.LabelSelector())
		}
		assert.Equal(t, want, metav1.FormatLabelSelector(&decoded))
	}
}
