package install_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/e2e/internal/tools"
)

// enforceAsAKS imitates AKS's admissionsenforcer, which adds to the namespace
// selectors of every configuration that does not opt out.
func enforceAsAKS(t *testing.T, heedOptOut bool) {
	t.Helper()
	const patch = `[{"op":"add","path":"/webhooks/0/namespaceSelector","value":{"matchExpressions":[{"key":"control-plane","operator":"DoesNotExist"}]}}]`
	for _, resource := range []string{"mutatingwebhookconfigurations", "validatingwebhookconfigurations"} {
		client := cluster.Dynamic.Resource(schema.GroupVersionResource{Group: "admissionregistration.k8s.io", Version: "v1", Resource: resource})
		config, err := client.Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		if !heedOptOut || config.GetAnnotations()["admissions.enforcer/disabled"] != "true" {
			_, err = client.Patch(t.Context(), name, types.JSONPatchType, []byte(patch), metav1.PatchOptions{FieldManager: "admissionsenforcer"})
			require.NoError(t, err)
		}
	}
}

func TestHelm4UpgradesOnAKS(t *testing.T) {
	r := install(t, tools.Helm4)
	enforceAsAKS(t, true)
	r.upgrade()

	// A release that did not opt out needs the changelog's flag, once.
	enforceAsAKS(t, false)
	output, err := r.tryHelm("upgrade", name, chartDir, "--reuse-values")
	require.Error(t, err)
	require.Contains(t, output, "admissionsenforcer")
	r.upgrade("--force-conflicts")
	enforceAsAKS(t, true)
	r.upgrade()
}
