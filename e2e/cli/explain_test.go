package cli

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/e2e/internal/berth"
)

func TestOfflineExplainAgreesWithServe(t *testing.T) {
	objects := allObjects(t)
	var input []byte
	for _, o := range objects {
		input = append(input, mustJSON(t, o.Object)...)
	}
	fields := func(o object) corev1.PodSpec {
		spec := placementOf(t, o).Spec
		// A patch edits a default toleration where it stands; explain lists it with its source's.
		slices.SortStableFunc(spec.Tolerations, func(a, b corev1.Toleration) int { return strings.Compare(a.Key, b.Key) })
		return corev1.PodSpec{
			NodeSelector: spec.NodeSelector, Tolerations: spec.Tolerations, Affinity: spec.Affinity, TopologySpreadConstraints: spec.TopologySpreadConstraints,
		}
	}
	for _, rules := range rulesForAnyNamespace(t) {
		t.Run(filepath.Base(filepath.Dir(rules)), func(t *testing.T) {
			server, err := berth.ServeIn(t.Context(), t.TempDir(), "--rules", rules)
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, server.Stop()) })

			cmd, err := berth.Command(t.Context(), "explain", "--rules", rules, "-f", "-", "-o", "json")
			require.NoError(t, err)
			cmd.Stdin = bytes.NewReader(input)
			output, err := cmd.Output()
			require.NoError(t, err)
			var report struct {
				Objects []struct{ After json.RawMessage }
			}
			require.NoError(t, json.Unmarshal(output, &report))
			require.Len(t, report.Objects, len(objects))

			for i, o := range objects {
				explained := object{Object: map[string]any{"kind": "Pod", "spec": report.Objects[i].After}}
				want := fields(review(t, server, admitted(t, o)))
				if want.Affinity != nil && *want.Affinity == (corev1.Affinity{}) {
					want.Affinity = nil
				}
				assert.JSONEq(t, string(mustJSON(t, want)), string(mustJSON(t, fields(explained))), "%s %s%s", o.GetKind(), o.GetName(), o.GetGenerateName())
			}
		})
	}
}
