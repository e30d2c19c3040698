package install_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/tools"
)

func TestARuleSurvivesAMoveAndARenameAndItsAuthorIsWarned(t *testing.T) {
	// Sync vouches only for the replica that answers it.
	r := install(t, tools.Helm4, "--set", "replicas=1")
	run(t)
	kubectl := &release{t: t, tool: tools.Kubectl}
	const moving = "{name: moving, match: {application: moving}, nodeSelector: {pool: general}}"
	configMap := func(name, rules string) string {
		return fmt.Sprintf(`---
apiVersion: v1
kind: ConfigMap
metadata: {name: %s, labels: {berth.dev/ruleset: "true"}}
data: {rules.yaml: "{apiVersion: berth.dev/v1, kind: Ruleset, rules: [%s]}"}
`, name, rules)
	}
	apply := func(manifests string, args ...string) (string, error) {
		return kubectl.tryHelm(append([]string{"apply", "-f", tempFile(t, manifests)}, args...)...)
	}
	requireInForce := func() {
		t.Helper()
		require.NoError(t, berth.Sync(t.Context(), cluster))
		pod, err := cluster.Client.CoreV1().Pods(tenant).Create(t.Context(), controlplane.NewPod("moving", map[string]string{"app": "moving"}),
			metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		require.NoError(t, err)
		require.Equal(t, 1, strings.Count(pod.Annotations["berth.dev/applied"], "rule/moving"))
	}

	eventually(t, func(context.Context) error {
		output, err := apply(configMap("a", "{name: typo, nodeSelector: {pool: genral}, tolerations: [{operator: Exists}]}"), "--dry-run=server")
		if !strings.Contains(output, "rules[0].nodeSelector: no node has pool=genral") || !strings.Contains(output, "Warning: berth: a/rules.yaml:1:51: rules[0].tolerations[0]") {
			return errors.Join(errors.New("want two warnings, got "+output), err)
		}
		return err
	})

	for _, manifests := range []string{configMap("z", moving), configMap("a", moving) + configMap("z", "")} {
		output, err := apply(manifests)
		require.NoError(t, err, output)
		assert.NotContains(t, output, "Warning")
		requireInForce()
	}
	kubectl.helm("delete", "configmap", "a", "z")

	chart := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(chart, "templates"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(chart, "Chart.yaml"), []byte("{apiVersion: v2, name: rules, version: 1.0.0}"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(chart, "templates", "rules.yaml"), []byte(configMap("{{ .Values.name }}", moving)), 0o600))
	for _, name := range []string{"old", "new"} {
		r.helm("upgrade", "--install", "rules", chart, "--set", "name="+name)
		requireInForce()
	}
}
