package cli

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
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
