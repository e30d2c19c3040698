package berth

import (
	"errors"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-k8s/berth/e2e/internal/controlplane"
)

// A Result is all that a command leaves behind.
type Result struct {
	Code           int
	Stdout, Stderr string
}

func (r Result) String() string { return r.Stdout + r.Stderr }

// CommandOn is Command, as a cluster's administrator.
func CommandOn(t testing.TB, cluster *controlplane.Cluster, args ...string) *exec.Cmd {
	t.Helper()
	cmd, err := Command(t.Context(), args...)
	require.NoError(t, err)
	cmd.Env = append(cmd.Env, "KUBECONFIG="+cluster.Kubeconfig)
	return cmd
}

// progressLine is what only a slow machine gets.
var progressLine = regexp.MustCompile(`(?m)^Listing .*\n`)

// Run waits for a command to end, with any exit code.
func Run(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(t, err)
	}
	return Result{cmd.ProcessState.ExitCode(), stdout.String(), progressLine.ReplaceAllString(stderr.String(), "")}
}
