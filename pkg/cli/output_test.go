package cli

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

func TestJSONOutputEscapesWhatATerminalWouldObey(t *testing.T) {
	const name = `a\u009b31m\u202eb`
	inDirectoryWith(t, map[string]string{
		"rules.yaml": "apiVersion: berth.dev/v1\nkind: Ruleset\nrules: [{name: all, nodeSelector: {a: b}}]",
		"bad.yaml":   "apiVersion: berth.dev/v1\nkind: Ruleset\n\"" + name + "\": 1",
		"pod.json":   `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "` + name + `"}, "spec": {}}`,
	})
	for _, command := range []string{"explain --rules rules.yaml -f pod.json", "mutate --rules rules.yaml -f pod.json", "validate bad.yaml"} {
		got := runBerth(t, "", "berth "+command+" -o json")
		assert.True(t, json.Valid([]byte(got.stdout)), got)
		assert.Contains(t, got.stdout, "u009b31m", command)
		assert.NotRegexp(t, "[\u009b\u202e]", got.stdout, command)
	}
}

func TestLargeJSONOutputIsThatOfTheStandardLibrary(t *testing.T) {
	type row struct {
		Text   string
		None   []string
		Empty  []string
		Counts map[string]int `json:"counts,omitempty"`
	}
	report := slices.Repeat([]row{{Text: "<é\u202e>", Empty: []string{}, Counts: map[string]int{"b": 1, "a": 2}}, {}}, 2000)
	var want, got bytes.Buffer
	encoder := json.NewEncoder(&want)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	require.NoError(t, encoder.Encode(report))
	require.NoError(t, writeJSON(&got, report))
	assert.Equal(t, string(rawjson.EscapeUnprintable(want.Bytes())), got.String())
}
