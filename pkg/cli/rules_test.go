package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRulesComeFromSeveralFilesAndFolders(t *testing.T) {
	bare := func(name string) string {
		return rulesetHeader + fmt.Sprintf("rules: [{name: %s, nodeSelector: {pool: %[1]s}}]", name)
	}
	configMap := func(name, rule string) string {
		return fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": %q, "labels": {"berth.dev/ruleset": "true"}}, "data": {"k": %q}}`, name, bare(rule))
	}
	inDirectoryWith(t, nil)
	for name, text := range map[string]string{
		"a.yaml": bare("a"), "b.yaml": bare("b"),
		"rules/1.yaml": configMap("z", "last"), "rules/team/2.JSON": configMap("m", "first"), "rules/team/moved.yml": configMap("n", "first"),
		"rules/pod.yaml": webPod, "rules/kustomization.yaml": "resources: [1.yaml]", "rules/README.md": "# Rules", "rules/..data/1.yaml": "rules: [",
		"pods/pod.yaml": webPod, "cut/rules.yaml": "", "again.yaml": configMap("z", "other"),
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	}
	require.NoError(t, os.Mkdir("links", 0o700))
	for link, target := range map[string]string{"links/team": "../rules/team", "links/again.json": "team/2.JSON", "links/loop": "."} {
		require.NoError(t, os.Symlink(target, link))
	}
	for args, strongest := range map[string]string{
		"a.yaml b.yaml": "b", "b.yaml a.yaml": "a", "a.yaml ./a.yaml": "a",
		"rules a.yaml": "last", "rules/1.yaml rules/team": "last", "rules/1.yaml rules": "last",
		"links": "first", "rules links": "last",
	} {
		got := runBerth(t, webPod, "berth mutate --rules "+strings.ReplaceAll(args, " ", " --rules "))
		assert.Contains(t, got.stdout, "pool: "+strongest+"\n", "%s: %s", args, got.stderr)
	}
	assert.Equal(t, outcome{stdout: "valid: 2 rules, 0 profiles\n"}, runBerth(t, "", "berth validate rules"))
	for _, command := range []string{"mutate", "plan", "serve"} {
		assert.Contains(t, runBerth(t, "", "berth "+command+" --rules a.yaml b.yaml").stderr, "give --rules before each", command)
	}
	for args, want := range map[string]string{
		"pods":                 "pods: no .yaml, .yml or .json file in this folder holds a ruleset",
		"cut":                  "cut/rules.yaml:1:1: holds no ruleset",
		"rules rules/pod.yaml": "rules/pod.yaml:1:1: holds no ruleset",
		"rules again.yaml":     `again.yaml:1:1: metadata.name: "z" is already the name of the ConfigMap at rules/1.yaml:1:1`,
	} {
		got := runBerth(t, "", "berth validate "+args)
		assert.Equal(t, exitFailure, got.code, args)
		assert.Contains(t, got.stderr, want, args)
	}
}
