package install_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/process"
	"github.com/berth-k8s/berth/e2e/internal/tools"
)

// testValues give a port that needs no privilege, a short drain, and patience
// with a busy machine.
const testValues = `
service: {port: 8443}
shutdownDelaySeconds: 3
webhook: {timeoutSeconds: 30}
`

// A release is the installed chart. It is uninstalled when the test ends.
type release struct {
	t    *testing.T
	tool tools.Tool
}

// install installs revision 1 of the rules. No replica runs yet.
func install(t *testing.T, helm tools.Tool, args ...string) *release {
	t.Helper()
	useCluster(t)
	r := &release{t: t, tool: helm}
	t.Cleanup(r.uninstall)
	r.helm(append([]string{"install", name, chartDir, "-f", tempFile(t, testValues), "-f", tempFile(t, rules(1))}, args...)...)
	return r
}

func (r *release) helm(args ...string) {
	r.t.Helper()
	output, err := r.tryHelm(args...)
	require.NoError(r.t, err, output)
}

func (r *release) tryHelm(args ...string) (string, error) {
	cmd, err := cluster.Command(context.Background(), r.tool, append(args, "--namespace", berth.Namespace)...)
	if err != nil {
		return "", err
	}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (r *release) upgrade(args ...string) {
	r.t.Helper()
	r.helm(append([]string{"upgrade", name, chartDir, "--reuse-values"}, args...)...)
}

func (r *release) uninstall() {
	r.helm("uninstall", name, "--ignore-not-found")

	ctx, all := context.Background(), metav1.ListOptions{}
	mutating, err := cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().List(ctx, all)
	require.NoError(r.t, err)
	assert.Empty(r.t, mutating.Items, "left behind")
	validating, err := cluster.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().List(ctx, all)
	require.NoError(r.t, err)
	assert.Empty(r.t, validating.Items, "left behind")

	// The next test may need the API server to have stopped calling Berth.
	require.NoError(r.t, process.Eventually(ctx, func(ctx context.Context) error {
		_, err := probe(ctx, tenant)
		return err
	}))

	core := cluster.Client.CoreV1()
	require.NoError(r.t, core.Secrets(berth.Namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, all))
	require.NoError(r.t, core.ConfigMaps(berth.Namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, all))
}

// upgradeAndRollBack changes the rules, the pods and the registration, and
// then changes them back.
func (r *release) upgradeAndRollBack(d *deployment, load *traffic) {
	r.t.Helper()
	before := registration(r.t)

	r.upgrade("-f", tempFile(r.t, rules(2)), "--set", "webhook.timeoutSeconds=29,shutdownDelaySeconds=4")
	d.roll()
	load.waitForRevision(2)

	r.helm("rollback", name)
	d.roll()
	load.waitForRevision(1)

	after := registration(r.t)
	assert.Equal(r.t, before.Webhooks, after.Webhooks)
	assert.Equal(r.t, before.Generation+2, after.Generation, "a further write means that the bundle needed repair")
}

func getRegistration(ctx context.Context) (*admissionv1.MutatingWebhookConfiguration, error) {
	return cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(ctx, name, metav1.GetOptions{})
}

func registration(t *testing.T) *admissionv1.MutatingWebhookConfiguration {
	t.Helper()
	config, err := getRegistration(t.Context())
	require.NoError(t, err)
	return config
}

// rules are both chart values and the body of a ruleset. Revisions alternate
// between the pools, and a pod needs both rules of one revision to get there.
func rules(revision int) string {
	return fmt.Sprintf(`
rules:
  - name: select
    match: {application: load}
    nodeSelector: {pool: %[1]s}
    tolerations: [{key: select, value: "%[2]d"}]
  - name: tolerate
    match: {application: load}
    tolerations: [{key: dedicated, value: %[1]s}, {key: tolerate, value: "%[2]d"}]
`, poolOf(revision), revision)
}

var pools = []string{"even", "odd"}

func poolOf(revision int) string { return pools[revision%2] }

func tempFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
