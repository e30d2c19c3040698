// Package cli tests the commands that need no webhook, as a user runs them.
package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/process"
	"github.com/berth-k8s/berth/e2e/internal/tools"
)

// blockPattern finds a page's headings and fenced blocks.
var blockPattern = regexp.MustCompile("(?ms)^#+ ([^\n]+)$|^```(\\w+)\n(.*?)^```$")

// shell runs commands in a scratch directory that looks like a clone.
type shell struct {
	t        *testing.T
	dir, bin string
	// home differs for each tool, since Helm 3 complains of Helm 4's plugins.
	home string
}

func newShell(t *testing.T) *shell {
	t.Helper()
	s := &shell{t: t, dir: t.TempDir(), bin: t.TempDir()}
	require.NoError(t, os.CopyFS(filepath.Join(s.dir, "chart"), os.DirFS("testdata/chart")))
	require.NoError(t, os.CopyFS(filepath.Join(s.dir, "deploy/helm/post-renderer"), os.DirFS("../../deploy/helm/post-renderer")))
	binary, err := berth.Binary()
	require.NoError(t, err)
	s.link("berth", binary)
	return s
}

func (s *shell) link(name, program string) {
	require.NoError(s.t, os.RemoveAll(filepath.Join(s.bin, name)))
	require.NoError(s.t, os.Symlink(program, filepath.Join(s.bin, name)))
}

func (s *shell) install(name string, tool tools.Tool) {
	program, err := tools.Find(s.t.Context(), tool)
	require.NoError(s.t, err)
	s.link(name, program)
	s.home = filepath.Join(s.dir, "home", tool.Name)
}

func (s *shell) write(name, content string) {
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o600))
}

// run returns what a terminal would show, and whether the command succeeded.
func (s *shell) run(command string) (string, bool) {
	cmd := exec.CommandContext(s.t.Context(), "sh", "-c", command)
	cmd.Dir = s.dir
	cmd.Env = append(process.Environ(), "PATH="+s.bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	for _, name := range []string{"HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"} {
		cmd.Env = append(cmd.Env, name+"="+filepath.Join(s.home, name))
	}
	output, err := cmd.CombinedOutput()
	return string(output), err == nil
}

// follow does what a page says. A YAML block is the file that its first line
// names, and a console block has commands with their exact output.
func (s *shell) follow(page string) {
	text, err := os.ReadFile(filepath.Join("../../docs", page))
	require.NoError(s.t, err)
	commands := 0
	for _, block := range blockPattern.FindAllStringSubmatch(string(text), -1) {
		switch heading, language, body := block[1], block[2], block[3]; {
		case heading == "Helm 3":
			s.install("helm", tools.Helm3)
		case heading == "Helm 4":
			s.install("helm", tools.Helm4)
		case heading == "Kustomize":
			s.install("kustomize", tools.Kustomize)
		case language == "yaml":
			name, _, _ := strings.Cut(body, "\n")
			s.write(strings.TrimPrefix(name, "# "), body)
		case language == "console":
			for _, step := range strings.Split("\n"+body, "\n$ ")[1:] {
				command, want, _ := strings.Cut(step, "\n")
				got, _ := s.run(command)
				assert.Equal(s.t, strings.TrimRight(want, "\n"), strings.TrimRight(got, "\n"), command)
				commands++
			}
		}
	}
	require.Positive(s.t, commands)
}

func TestRulesetPage(t *testing.T) {
	newShell(t).follow("ruleset.md")
}

func TestMutatePage(t *testing.T) {
	s := newShell(t)
	s.follow("mutate.md")

	s.write("bad.yaml", "apiVersion: berth.dev/v1\nkind: Ruleset\nrule: []\n")
	const complaint = `bad.yaml:3:1: rule: unknown field; did you mean "rules"?`
	for name, tc := range map[string]struct {
		tool        tools.Tool
		args, shown string
	}{
		"Helm 3": {tools.Helm3, "--post-renderer-args mutate", complaint},
		"Helm 4": {tools.Helm4, "", `plugin "berth" exited with error`},
	} {
		s.install("helm", tc.tool)
		command := "helm template app ./chart --post-renderer berth " + tc.args + " --post-renderer-args --rules="
		output, ok := s.run(command + "bad.yaml")
		assert.False(t, ok, name)
		assert.Contains(t, output, tc.shown, name)

		output, _ = s.run(command + "rules.yaml --no-hooks")
		assert.Contains(t, output, "# Source: web/templates/deployment.yaml", name)
		assert.NotContains(t, output, "kind: Job", "%s: a hook stays a hook", name)
	}

	const build = "kustomize build --enable-alpha-plugins --enable-exec ."
	inline, _ := s.run(build)
	function := func(rules string) string {
		return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: placement\n  annotations:\n    config.kubernetes.io/function: |\n" +
			"      exec: {path: berth, args: [mutate, --rules, " + rules + "]}\n"
	}
	s.write("placement.yaml", function("rules.yaml"))
	fromFile, _ := s.run(build)
	assert.Equal(t, inline, fromFile)
	s.write("placement.yaml", function("bad.yaml"))
	output, ok := s.run(build)
	assert.False(t, ok)
	assert.Contains(t, output, complaint)
}

func TestKubectlPlugin(t *testing.T) {
	s := newShell(t)
	s.install("kubectl", tools.Kubectl)
	for _, name := range []string{"kubectl-berth", "kubectl_complete-berth"} {
		s.link(name, filepath.Join(s.bin, "berth"))
	}
	output, ok := s.run("kubectl berth validate --help")
	assert.True(t, ok)
	assert.Contains(t, output, "kubectl berth validate FILE...")
	output, _ = s.run("kubectl __complete berth mut")
	assert.Regexp(t, `(?m)^mutate\t`, output)
}
