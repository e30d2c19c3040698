package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// stricter matches the errors for what an API server may take. The reference
// page lists them.
const stricter = `topologySpreadConstraints\[\d\]\.topologyKey: .* is not a label key|is listed twice|is also in labelSelector`

var (
	texts = []any{
		"", "a", "A_b", "a.b/c", "a b", "-1", "7", strings.Repeat("a", 64), "app", "tier", "shard", "tenant",
		"In", "Exists", "DoesNotExist", "Gt", "Equal", "NoSchedule", "NoExecute", "DoNotSchedule", "ScheduleAnyway", "Ignore",
	}
	numbers = []any{-1, 0, 1, 100, 101}
)

// variantsOf returns every value that differs from v in one place.
func variantsOf(v any) []any {
	var variants []any
	switch v := v.(type) {
	case string:
		return texts
	case float64:
		return numbers
	case []any:
		for i, item := range v {
			variants = append(variants, slices.Concat(v[:i], v[i+1:], []any{}), append(slices.Clone(v), item))
			for _, variant := range variantsOf(item) {
				variants = append(variants, slices.Concat(v[:i], []any{variant}, v[i+1:]))
			}
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			without, renamed := maps.Clone(v), maps.Clone(v)
			delete(without, key)
			variants = append(variants, without)
			if key == "pool" || key == "app" {
				renamed["not a key"] = v[key]
				variants = append(variants, renamed)
			}
			for _, variant := range variantsOf(v[key]) {
				changed := maps.Clone(v)
				changed[key] = variant
				variants = append(variants, changed)
			}
		}
	}
	return variants
}

// withPeers gives a selector to what has none, as the engine does.
func withPeers(v any) any {
	switch v := v.(type) {
	case []any:
		filled := make([]any, len(v))
		for i, item := range v {
			filled[i] = withPeers(item)
		}
		return filled
	case map[string]any:
		filled := map[string]any{}
		for key, value := range v {
			filled[key] = withPeers(value)
		}
		if v["topologyKey"] != nil && v["labelSelector"] == nil {
			filled["labelSelector"] = metav1.LabelSelector{MatchLabels: map[string]string{"peer": "yes"}}
		}
		return filled
	default:
		return v
	}
}

func mustJSON(t *testing.T, v any) []byte {
	t.Helper()
	data, err := json.Marshal(v)
	require.NoError(t, err)
	return data
}

// schedulerError parses node affinity with the scheduler's own code.
func schedulerError(affinity *corev1.Affinity) error {
	if affinity == nil || affinity.NodeAffinity == nil {
		return nil
	}
	_, err := nodeaffinity.NewPreferredSchedulingTerms(affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	if required := affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil && err == nil {
		_, err = nodeaffinity.NewNodeSelector(required)
	}
	return err
}

func TestValidationAgreesWithTheAPIServer(t *testing.T) {
	cluster, err := controlplane.Start(t.Context(), controlplane.Options{APIServerOnly: true})
	require.NoError(t, err)
	t.Cleanup(cluster.Stop)
	require.NoError(t, cluster.CreateNamespace(t.Context(), "validation", nil))

	complete, err := os.ReadFile("../../pkg/ruleset/testdata/complete.yaml")
	require.NoError(t, err)
	var sample struct{ Rules []map[string]any }
	require.NoError(t, kubeyaml.Unmarshal(complete, &sample))

	accepted, refused := 0, 0
	for _, field := range []string{"nodeSelector", "tolerations", "affinity", "topologySpreadConstraints"} {
		for _, variant := range variantsOf(sample.Rules[0][field]) {
			text := fmt.Appendf(nil, `{"apiVersion": "berth.dev/v1", "kind": "Ruleset", "rules": [{"name": "a", %q: %s}]}`, field, mustJSON(t, variant))
			_, ours := ruleset.Parse("rules.json", text)

			// The API server merges the labels that matchLabelKeys names into the selector.
			pod := controlplane.NewPod("pod", map[string]string{"app": "a", "tier": "a", "shard": "a", "version": "a", "tenant": "a"})
			require.NoError(t, json.Unmarshal(mustJSON(t, map[string]any{field: withPeers(variant)}), &pod.Spec))
			_, theirs := cluster.Client.CoreV1().Pods("validation").Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			require.True(t, theirs == nil || apierrors.IsInvalid(theirs), "%v", theirs)

			switch theirs = errors.Join(theirs, schedulerError(pod.Spec.Affinity)); {
			case ours == nil:
				accepted++
				assert.NoError(t, theirs, "%s", text)
			case theirs == nil:
				assert.Regexp(t, stricter, ours.Error())
			default:
				refused++
			}
		}
	}
	t.Logf("both accept %d placements, and both refuse %d", accepted, refused)
	assert.Greater(t, min(accepted, refused), 300)
}
