package install_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/tools"
)

const (
	refusal = `failed calling webhook "pods.berth.dev"`

	networkPlugin = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: network}
spec:
  selector: {matchLabels: {app: network}}
  template:
    metadata: {labels: {app: network}}
    spec: {containers: [{name: agent, image: example.invalid/agent}]}
`
)

func TestWithBerthDownOnlyTheNewPodsOfTenantsWait(t *testing.T) {
	useCluster(t)
	ctx, pods := t.Context(), cluster.Client.CoreV1().Pods(tenant)
	running, err := pods.Create(ctx, controlplane.NewPod("database", nil), metav1.CreateOptions{})
	require.NoError(t, err)
	require.NoError(t, cluster.Apply(ctx, tenant, networkPlugin))
	storeRecordedWorkloads(t)
	require.NoError(t, cluster.CreateNamespace(ctx, "excluded", berth.Enabled()))
	for _, namespace := range []string{berth.Namespace, metav1.NamespaceSystem} {
		labelNamespace(t, namespace, "true")
	}
	r := install(t, tools.Helm4, "--set", "excludeNamespaces={excluded}")
	waitUntilRefusing(t, tenant)

	t.Run("its own pods start, restricted and on two nodes", func(t *testing.T) {
		r.upgrade("--set", "podLabels.made=while-down", "--wait")
		own, err := cluster.WaitBound(ctx, berth.Namespace, "made=while-down", 2)
		require.NoError(t, err)
		assert.NotEqual(t, own[0].Spec.NodeName, own[1].Spec.NodeName)
		assert.EqualValues(t, 1_000_000_000, *own[0].Spec.Priority)
		_, err = probe(ctx, berth.Namespace)
		assert.ErrorContains(t, err, `violates PodSecurity "restricted`, "the profile is enforced")
	})
	t.Run("namespaces that take no part are open", func(t *testing.T) {
		for _, namespace := range []string{metav1.NamespaceSystem, metav1.NamespaceDefault, "excluded"} {
			_, err := probe(ctx, namespace)
			assert.NoError(t, err, namespace)
		}
	})
	t.Run("a DaemonSet's template waits, and nothing else of it does", func(t *testing.T) {
		const refusal = `failed calling webhook "daemonsets.berth.dev"`
		require.ErrorContains(t, cluster.Apply(ctx, tenant, strings.ReplaceAll(networkPlugin, "network", "new")), refusal)
		require.ErrorContains(t, cluster.Apply(ctx, tenant, strings.Replace(networkPlugin, "invalid/agent", "invalid/agent:2", 1)), refusal)
		require.NoError(t, cluster.Apply(ctx, "excluded", networkPlugin))
		require.NoError(t, cluster.Apply(ctx, tenant, strings.Replace(networkPlugin, "{name: network}", "{name: network, labels: {a: b}}", 1)))

		require.NoError(t, pods.DeleteCollection(ctx, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}, metav1.ListOptions{LabelSelector: "app=network"}))
		_, err := cluster.WaitBound(ctx, tenant, "app=network", 2)
		require.NoError(t, err)

		// The garbage collector must update it, to remove the finalizer.
		daemonSets := cluster.Client.AppsV1().DaemonSets(tenant)
		require.NoError(t, daemonSets.Delete(ctx, "network", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)}))
		eventually(t, func(ctx context.Context) error {
			if _, err := daemonSets.Get(ctx, "network", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
				return errors.Join(errors.New("it is still there"), err)
			}
			return nil
		})
	})
	t.Run("a workload waits only if it brings a record", onlyANewRecordWaits)
	t.Run("the exemption takes both the requester and the owner", func(t *testing.T) {
		const controller = "system:serviceaccount:kube-system:daemon-set-controller"
		for _, tc := range []struct {
			user, owner string
			controls    *bool
			exempt      bool
		}{
			{controller, "DaemonSet", new(true), true},
			{"system:kube-controller-manager", "DaemonSet", new(true), true},
			{"tenant", "DaemonSet", new(true), false},
			{"system:kube-controller-manager", "ReplicaSet", new(true), false},
			{controller, "DaemonSet", nil, false},
			{controller, "", nil, false},
		} {
			pod := controlplane.NewPod("agent", nil)
			if tc.owner != "" {
				pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: tc.owner, Name: "x", UID: "1", Controller: tc.controls}}
			}
			config := rest.CopyConfig(cluster.Config)
			config.Impersonate = rest.ImpersonationConfig{UserName: tc.user, Groups: []string{"system:masters"}}
			_, err := kubernetes.NewForConfigOrDie(config).CoreV1().Pods(tenant).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			if tc.exempt {
				assert.NoError(t, err, "%+v", tc)
			} else {
				assert.ErrorContains(t, err, refusal, "%+v", tc)
			}
		}
	})
	t.Run("a running pod can be relabelled, as in a failover", func(t *testing.T) {
		_, err := pods.Patch(ctx, running.Name, types.MergePatchType, []byte(`{"metadata":{"labels":{"role":"primary"}}}`), metav1.PatchOptions{})
		assert.NoError(t, err)
	})
	t.Run("with namespaces=all, only a label or an exclusion opts out", func(t *testing.T) {
		r.upgrade("--set", "namespaces=all,webhook.failurePolicy=Fail")
		waitUntilRefusing(t, metav1.NamespaceDefault)
		require.NoError(t, cluster.CreateNamespace(ctx, "opted-out", map[string]string{"berth.dev/enabled": "false"}))
		for _, namespace := range []string{metav1.NamespaceSystem, "excluded", "opted-out"} {
			_, err := probe(ctx, namespace)
			assert.NoError(t, err, namespace)
		}
	})
	t.Run("namespaces=all fails open, and the API server counts what the alerts read", func(t *testing.T) {
		r.upgrade("--set", "webhook.failurePolicy=")
		waitUntilAdmittingUnplaced(t)
		metrics, err := cluster.Client.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
		require.NoError(t, err)
		names := metricNames(t, "apiserver_")
		require.NotEmpty(t, names)
		for _, metric := range names {
			assert.True(t, regexp.MustCompile(metric+`\{[^}]*name="pods.berth.dev"`).Match(metrics), metric)
		}
	})
}

func TestOffSwitchHoldsUntilTheNextUpgrade(t *testing.T) {
	r := install(t, tools.Helm4)
	d := run(t)

	require.NoError(t, cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Delete(t.Context(), name, metav1.DeleteOptions{}))
	d.roll()
	waitUntilAdmittingUnplaced(t)
	r.upgrade()
	waitUntilPlacing(t)

	r.upgrade("--set", "webhook.enabled=false")
	waitUntilAdmittingUnplaced(t)
	r.upgrade("--set", "webhook.enabled=true")
	waitUntilPlacing(t)
}

func labelNamespace(t *testing.T, namespace, enabled string) {
	t.Helper()
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{"berth.dev/enabled":%q}}}`, enabled)
	_, err := cluster.Client.CoreV1().Namespaces().Patch(t.Context(), namespace, types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(t, err)
}

func waitUntilRefusing(t *testing.T, namespace string) {
	t.Helper()
	eventually(t, func(ctx context.Context) error {
		_, err := probe(ctx, namespace)
		if err == nil {
			return errors.New("a pod was admitted")
		}
		require.ErrorContains(t, err, refusal)
		return nil
	})
}

func waitUntilAdmittingUnplaced(t *testing.T) {
	t.Helper()
	eventually(t, func(ctx context.Context) error {
		pod, err := probe(ctx, tenant)
		if err == nil && revisionOf(pod) != 0 {
			return errors.New("a pod was placed")
		}
		return err
	})
}
