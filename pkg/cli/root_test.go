package cli

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-k8s/berth/pkg/text/version"
)

// outcome is all that a command leaves behind.
type outcome struct {
	code           int
	stdout, stderr string
}

func runBerth(t *testing.T, stdin, commandLine string) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	code := Run(t.Context(), strings.Fields(commandLine), strings.NewReader(stdin), &stdout, &stderr)
	return outcome{code, stdout.String(), stderr.String()}
}

// inDirectoryWith runs the rest of a test beside the given files.
func inDirectoryWith(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, content := range files {
		require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
	}
}

func TestWrongUsageExitsWithTwo(t *testing.T) {
	for commandLine, want := range map[string]string{
		"berth valdate":                      "Did you mean this?\n  validate",
		"berth --nope":                       "unknown flag: --nope",
		"berth completion csh":               `unknown command "csh"`,
		"berth version extra":                `unknown command "extra"`,
		"berth validate":                     "name a file to check",
		"berth validate -o xml rules.yaml":   "use text or json",
		"berth mutate":                       "name the rules with --rules FILE",
		"berth mutate -f app.yaml":           "name the rules with --rules FILE",
		"berth mutate --rules -":             "standard input cannot hold both",
		"berth mutate --rules r.yaml a.yaml": "name manifests with -f",
	} {
		got := runBerth(t, "", commandLine)
		assert.Equal(t, exitUsage, got.code, commandLine)
		assert.Empty(t, got.stdout, commandLine)
		assert.Contains(t, got.stderr, want)
		assert.Contains(t, got.stderr, "--help' for usage")
	}
}

func TestEveryCommandHasHelpWithExamples(t *testing.T) {
	for _, cmd := range newRootCommand().Commands() {
		for program, shown := range map[string]string{"/bin/berth": "berth", "/bin/kubectl-berth": "kubectl berth"} {
			got := runBerth(t, "", program+" "+cmd.Name()+" --help")
			assert.Equal(t, exitOK, got.code)
			assert.Contains(t, got.stdout, "Usage:\n  "+shown+" "+cmd.Name())
			assert.Regexp(t, `(?s)Examples:.*[ |] `+shown+" "+cmd.Name(), got.stdout)
		}
	}
}

func TestCompletion(t *testing.T) {
	assert.Contains(t, runBerth(t, "", "berth completion bash").stdout, "complete -o default -F __start_berth berth")
	assert.Equal(t, "json\n:4\n", strings.TrimPrefix(runBerth(t, "", "kubectl_complete-berth mutate -o j").stdout, "yaml\n"))
}

func TestVersion(t *testing.T) {
	assert.True(t, strings.HasPrefix(runBerth(t, "", "berth version").stdout, "berth "+version.Get()+" (go1."))
	var report struct{ Version string }
	require.NoError(t, json.Unmarshal([]byte(runBerth(t, "", "berth version -o json").stdout), &report))
	assert.Equal(t, version.Get(), report.Version)
}
