package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/process"
)

// TestMain lets the test binary stand in for the demo's, which saves linking another.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_DEMO") != "" {
		main()
		return
	}
	m.Run()
}

type demo struct {
	*process.Process
	temp string
}

func startDemo(t *testing.T, args ...string) demo {
	t.Helper()
	_, err := berth.Binary()
	require.NoError(t, err)
	temp := t.TempDir()
	cmd := exec.Command(os.Args[0], args...)
	// Whatever read the user's kubeconfig would fail on this one.
	unreadable := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(unreadable, []byte("{not a kubeconfig"), 0o600))
	cmd.Env = append(os.Environ(), "RUN_AS_DEMO=1", "TMPDIR="+temp, "KUBECONFIG="+unreadable)
	p, err := process.Start(cmd, filepath.Join(t.TempDir(), "output"))
	require.NoError(t, err)
	t.Cleanup(p.Kill)
	return demo{p, temp}
}

func (d demo) waitFor(t *testing.T, text string) {
	t.Helper()
	require.NoError(t, d.WaitReady(t.Context(), func(context.Context) error {
		if !strings.Contains(d.Log(), text) {
			return errors.New("it has not printed " + text)
		}
		return nil
	}))
}

// end waits for the demo to exit, checks that it left no files, and returns its failure.
func (d demo) end(t *testing.T) error {
	t.Helper()
	<-d.Done()
	left, err := os.ReadDir(d.temp)
	require.NoError(t, err)
	assert.Empty(t, left)
	return d.Stop()
}

func TestDemoMovesThePoolersAndCleansUp(t *testing.T) {
	t.Parallel()
	demo := startDemo(t)
	require.NoError(t, demo.end(t))

	tables := strings.Split(demo.Log(), "POD ")[1:]
	require.Len(t, tables, 3, demo.Log())
	column := func(table, row string) (values []string) {
		for _, match := range regexp.MustCompile(row).FindAllStringSubmatch(table, -1) {
			values = append(values, match[1])
		}
		return values
	}
	for i, pool := range []string{"db", "pooler", "general"} {
		assert.Equal(t, []string{pool, pool}, column(tables[i], `acid-\S+ +pooler +(\w+)-`), tables[i])
	}
	assert.ElementsMatch(t, []string{"a", "b", "c"}, column(tables[1], `database +db-\S+ +(\w) +arm64 +rule/databases`), tables[1])
	assert.Regexp(t, `degraded +statefulset/acid-orders +1 of 3, with the primary +0\n(?s:.*)Tried \d+ outages in namespace shop`, tables[2])
	for _, scene := range []string{`notebook +general-\S+ general-`, `trainer +gpu-\S+ gpu-`, `blue/store +blue-\S+ blue-`, `denied the request: .* reserved pool tenant`} {
		assert.Regexp(t, scene, tables[2])
	}
}

func TestKeptClusterServesUntilCtrlC(t *testing.T) {
	t.Parallel()
	demo := startDemo(t, "--keep")
	demo.waitFor(t, "Press Ctrl-C")

	printed := regexp.MustCompile(`export KUBECONFIG="(.+)"`).FindStringSubmatch(demo.Log())
	require.NotNil(t, printed, demo.Log())
	config, err := clientcmd.BuildConfigFromFlags("", printed[1])
	require.NoError(t, err)
	pods := kubernetes.NewForConfigOrDie(config).CoreV1().Pods(namespace)
	_, err = pods.Get(t.Context(), "acid-orders-0", metav1.GetOptions{})
	require.NoError(t, err)

	require.NoError(t, demo.Signal(os.Interrupt))
	require.NoError(t, demo.end(t))
	_, err = pods.Get(t.Context(), "acid-orders-0", metav1.GetOptions{})
	assert.ErrorContains(t, err, "connection refused")
}

func TestCtrlCDuringTheStartCleansUp(t *testing.T) {
	t.Parallel()
	demo := startDemo(t)
	demo.waitFor(t, "Starting etcd")
	require.NoError(t, demo.Signal(os.Interrupt))
	assert.ErrorContains(t, demo.end(t), "exit status 130")
}
