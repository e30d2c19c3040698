package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func start(t *testing.T, cmd *exec.Cmd) *Process {
	t.Helper()
	p, err := Start(cmd, filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	t.Cleanup(p.Kill)
	return p
}

func TestChildEndsWhenItsParentIsKilled(t *testing.T) {
	if log := os.Getenv("CHILD_LOG"); log != "" {
		child, err := Start(exec.Command("sleep", "600"), log)
		require.NoError(t, err)
		fmt.Println(child.PID())
		<-child.Done()
		return
	}
	cmd := exec.Command(os.Args[0], "-test.run="+t.Name())
	cmd.Env = append(os.Environ(), "CHILD_LOG="+filepath.Join(t.TempDir(), "log"))
	parent := start(t, cmd)
	var pid int
	require.NoError(t, parent.WaitReady(t.Context(), func(context.Context) error {
		_, err := fmt.Sscanln(parent.Log(), &pid)
		return err
	}))
	gone := func(context.Context) error {
		// An orphan stays a zombie where nothing reaps it.
		if stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); len(stat) > 0 && !strings.Contains(string(stat), ") Z ") {
			return errors.New("the child is running")
		}
		return nil
	}
	require.Error(t, gone(t.Context()))

	parent.Kill()
	assert.NoError(t, Eventually(t.Context(), gone))
}

func TestACrashIsReportedWithItsLog(t *testing.T) {
	p := start(t, exec.Command("sh", "-c", "echo WARNING: DATA RACE; exit 66"))
	never := func(context.Context) error { return errors.New("not yet") }
	for _, err := range []error{p.WaitReady(t.Context(), never), p.Stop()} {
		assert.ErrorContains(t, err, "exit status 66")
		assert.ErrorContains(t, err, "DATA RACE")
	}
}

func TestEnvironLeadsNowhere(t *testing.T) {
	for _, name := range []string{"KUBECONFIG", "KUBERNETES_SERVICE_HOST", "HELM_KUBEAPISERVER", "https_proxy"} {
		t.Setenv(name, "the-users-own")
	}
	assert.NotContains(t, strings.Join(Environ(), "\n"), "the-users-own")
	assert.Contains(t, Environ(), "KUBECONFIG="+os.DevNull)
}
