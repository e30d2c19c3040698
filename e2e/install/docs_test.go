package install_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/tools"
)

// commandsOf returns a page's shell blocks, but for those that build an image.
func commandsOf(t *testing.T, page string) []string {
	t.Helper()
	var blocks []string
	for _, match := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(readFile(t, "../../docs/"+page), -1) {
		if !strings.HasPrefix(match[1], "make image") {
			blocks = append(blocks, match[1])
		}
	}
	require.NotEmpty(t, blocks)
	return blocks
}

// The pages create and delete Berth's namespace, so they get a cluster of their own.
func TestCommandsInTheDocsRun(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	fresh, err := controlplane.Start(ctx, controlplane.Options{})
	require.NoError(t, err)
	defer fresh.Stop()
	require.NoError(t, fresh.AddNodes(ctx, controlplane.Pool{Name: "general", Zones: []string{"a", "b"}}.Nodes()...))
	require.NoError(t, fresh.CreateNamespace(ctx, tenant, nil))
	for resource, kind := range map[string]string{"servicemonitors": "ServiceMonitor", "prometheusrules": "PrometheusRule"} {
		require.NoError(t, fresh.InstallCRD(ctx, schema.GroupVersionResource{Group: "monitoring.coreos.com", Version: "v1", Resource: resource}, kind))
	}
	installCertManagerCRDs(t, fresh)

	dir := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, "deploy"), os.DirFS("../../deploy")))
	pair, ca := ownPair(t)
	pair["ca.crt"] = []byte(ca)
	for file, content := range pair {
		require.NoError(t, os.WriteFile(filepath.Join(dir, file), content, 0o600))
	}
	helm, err := fresh.Command(ctx, tools.Helm4)
	require.NoError(t, err)
	kubectl, err := tools.Find(ctx, tools.Kubectl)
	require.NoError(t, err)
	binary, err := berth.Binary()
	require.NoError(t, err)
	bin := t.TempDir()
	for _, program := range []string{helm.Path, kubectl, binary} {
		require.NoError(t, os.Symlink(program, filepath.Join(bin, filepath.Base(program))))
	}

	// Operating comes between installing and the rest of that page.
	installing := commandsOf(t, "install.md")
	for _, block := range slices.Concat(installing[:1], commandsOf(t, "operations.md"), installing[1:]) {
		cmd := exec.CommandContext(ctx, "sh", "-ec", block)
		cmd.Dir, cmd.Env = dir, append(slices.Clone(helm.Env), "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"))
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s\n%s", block, output)
	}
	left, err := fresh.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().List(ctx, metav1.ListOptions{})
	require.NoError(t, err)
	assert.Empty(t, left.Items)
}
