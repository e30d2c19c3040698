package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

func TestRemediesForAnotherClusterThanTheCurrentOneAreWarnedOf(t *testing.T) {
	const current, other = "https://127.0.0.1:1", "https://127.0.0.1:2"
	kubeconfig := filepath.Join(t.TempDir(), "config")
	t.Setenv("KUBECONFIG", kubeconfig)
	require.NoError(t, os.WriteFile(kubeconfig,
		[]byte(`{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "`+current+`"}}]}`), 0o600))
	for name, tc := range map[string]struct {
		read               *rest.Config
		hasRemedies, warns bool
	}{
		"another cluster": {&rest.Config{Host: other}, true, true},
		"no remedy":       {&rest.Config{Host: other}, false, false},
		"the current one": {&rest.Config{Host: current}, true, false},
		"a snapshot":      {nil, true, false},
	} {
		var stderr strings.Builder
		c := &connection{cmd: &cobra.Command{}, config: tc.read, progress: newProgress(&stderr), warned: map[string]bool{}}
		c.cmd.SetErr(&stderr)
		c.warnOfOtherCluster(tc.hasRemedies)
		assert.Equal(t, tc.warns, strings.Contains(stderr.String(), "your current one, "+current), name)
	}
}
