package placement_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
)

// reviewOf returns the request that would create the pod in that namespace.
func reviewOf(t *testing.T, namespace string, pod *corev1.Pod) string {
	t.Helper()
	var review admissionv1.AdmissionReview
	require.NoError(t, json.Unmarshal(capturedReview(t, "bare-pod"), &review))
	review.Request.Namespace, review.Request.Name = namespace, pod.Name
	review.Request.Object.Raw, review.Request.Object.Object = nil, pod
	encoded, err := json.Marshal(review)
	require.NoError(t, err)
	return string(encoded)
}

// serveRestricted starts a second Berth, which the API server does not call. It may use no custom resource.
func (s scenario) serveRestricted(args ...string) *berth.Server {
	s.Helper()
	s.apply(`
apiVersion: v1
kind: ServiceAccount
metadata: {name: berth}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: $NS}
rules:
  - {apiGroups: ["", apps, batch], resources: ["*"], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events, configmaps], verbs: [create, patch, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: $NS}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NS}
subjects: [{kind: ServiceAccount, name: berth, namespace: $NS}]`)
	kubeconfig, err := cluster.ServiceAccountKubeconfig(s.Context(), s.ns, "berth")
	require.NoError(s, err)
	restricted, err := berth.Serve(s.Context(), cluster, append(args, "--kubeconfig="+kubeconfig)...)
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, restricted.Stop()) })
	return restricted
}

func TestASecondBerthForAllNamespacesWithLessAccess(t *testing.T) {
	s := newScenario(t)
	s.setRules("rules: [{name: $NS, match: {instance: $NS}, nodeSelector: {pool: by-rule}}]")
	clusters := schema.GroupVersionResource{Group: "postgresql.cnpg.io", Version: "v1", Resource: "clusters"}
	require.NoError(t, cluster.InstallCRD(t.Context(), clusters, "Cluster"))
	s.apply("apiVersion: postgresql.cnpg.io/v1\nkind: Cluster\nmetadata: {name: $NS, annotations: {" + selectKey + ": pool=by-object}}")
	require.NoError(t, cluster.CreateNamespace(t.Context(), s.ns+"-out", set{"berth.dev/enabled": "false"}))
	second := s.serveRestricted("--namespaces=all")
	pod := controlplane.NewPod("db", postgresLabels(s.ns, "db"))

	s.run("a forbidden application object means no settings", func(s scenario) {
		assert.Contains(s, patchFrom(s.T, second, reviewOf(s.T, s.ns, pod)), "by-rule")
		metrics, err := second.Get(s.Context(), "/metrics")
		require.NoError(s, err)
		assert.Regexp(s, `berth_application_objects_forbidden\{resource="[^"]*cnpg[^"]*"\} 1`, metrics)
		assert.Contains(s, second.Log(), "postgresql.cnpg.io")
	})

	s.run("namespaces take part unless they opt out", func(s scenario) {
		assert.Contains(s, patchFrom(s.T, second, reviewOf(s.T, "default", pod)), "by-rule")
		assert.Empty(s, patchFrom(s.T, server, reviewOf(s.T, "default", pod)), "the first Berth needs the label")
		for _, namespace := range []string{s.ns + "-out", "kube-system", berth.Namespace} {
			assert.Empty(s, patchFrom(s.T, second, reviewOf(s.T, namespace, pod)), namespace)
		}
	})

	s.run("a fact that cannot be read is left to failurePolicy", func(s scenario) {
		s.apply("apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: $NS}\nrules: []")
		review := call{body: reviewOf(s.T, s.ns+"-uncached", pod)}
		s.eventually(func(ctx context.Context) error {
			status, body, err := review.send(ctx, second.URL+"/mutate", second.CABundle)
			if err == nil && status != http.StatusInternalServerError {
				return fmt.Errorf("status %d: %s", status, body)
			}
			return err
		})
	})
}
