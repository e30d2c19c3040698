package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-k8s/berth/pkg/assess"
)

func TestADiffShortensSelectorsButHidesNoDifference(t *testing.T) {
	const (
		others = ",!app.kubernetes.io/name,!batch.kubernetes.io/job-name,!release"
		chart  = "app.kubernetes.io/instance=prod,app.kubernetes.io/name=storefront"
	)
	values := func(texts ...string) (all []assess.Value) {
		for _, text := range texts {
			all = append(all, assess.Value{Field: "f", Text: text})
		}
		return all
	}
	for name, c := range map[string]struct {
		removed, added []assess.Value
		want           string
	}{
		"the labels that it lacks": {nil, values("zone, pods app=web" + others + ", weight 100"), "+ f: zone, pods app=web,..., weight 100\n"},
		"a user's own":             {nil, values("zone, pods app=web,!canary,!debug"), "+ f: zone, pods app=web,!canary,!debug\n"},
		"a long one again":         {nil, values("zone, pods "+chart, "host, pods "+chart), "+ f: zone, pods " + chart + "\n+ f: host, the same pods\n"},
		"a short one again":        {nil, values("zone, pods app=web", "host, pods app=web"), "+ f: zone, pods app=web\n+ f: host, pods app=web\n"},
		"a change in the tail": {
			values("zone, pods app=web" + others), values("zone, pods app=web" + others + ",!shard"),
			"- f: zone, pods app=web" + others + "\n+ f: zone, pods app=web" + others + ",!shard\n",
		},
	} {
		var text strings.Builder
		p := newPage(&text)
		p.diff(0, assess.Diff{Removed: c.removed, Added: c.added})
		require.NoError(t, p.Flush())
		assert.Equal(t, c.want, text.String(), name)
	}
}
