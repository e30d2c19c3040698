package install_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/process"
	"github.com/berth-k8s/berth/e2e/internal/standin"
	"github.com/berth-k8s/berth/e2e/internal/tools"
)

const balanceValues = `
balance: {enabled: true}
podAnnotations: {` + standin.KeepRunning + `: "true"}
pools: [{name: even, nodeLabel: pool=even, taints: "dedicated=even:NoSchedule"}, {name: odd, nodeLabel: pool=odd, taints: "dedicated=odd:NoSchedule"}]
rules:
  - {name: halves, match: {application: halves}, shares: [{pool: even, weight: 1}, {pool: odd, weight: 1}]}
  - {name: load, match: {application: load}, pool: odd, tolerations: [{key: select, value: "1"}, {key: tolerate, value: "1"}]}
`

func TestOnlyBalancingBringsHooksAndPodRights(t *testing.T) {
	t.Parallel()
	for values, hooks := range map[string]string{
		"balance: {enabled: true}":                            "pre-delete,post-delete",
		"balance: {enabled: true}\nwebhook: {enabled: false}": "pre-delete,post-delete,post-upgrade",
	} {
		job := objects(t, render(t, tools.Helm3, values))["Job/berth-release"]
		assert.Equal(t, hooks, job.GetAnnotations()["helm.sh/hook"])
	}
	// An upgrade that reuses an older release's values has no such key.
	for _, values := range []string{"", "balance: null"} {
		assert.NotRegexp(t, `helm.sh/hook|--balance|resources: \[(pods|leases)\]\s+verbs`, render(t, tools.Helm4, values))
	}
}

func TestTurningBalancingOffLeavesNoPodGated(t *testing.T) {
	patchPods := access{Verb: "patch", Resource: "pods", Namespace: tenant}
	r := install(t, tools.Helm4, "-f", tempFile(t, balanceValues))
	d := run(t)
	eventually(t, func(ctx context.Context) error {
		probe := controlplane.NewPod("probe", map[string]string{"app": "halves"})
		probe.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Thing", Name: "thing", UID: "1", Controller: new(true)}}
		pod, err := cluster.Client.CoreV1().Pods(tenant).Create(ctx, probe, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		gated := pod.Spec.SchedulingGates != nil
		if pod, err = cluster.WaitScheduled(ctx, pod); err != nil {
			return err
		}
		if err = cluster.Client.CoreV1().Pods(tenant).Delete(ctx, pod.Name, metav1.DeleteOptions{}); !gated {
			return errors.Join(err, errors.New("no replica leads yet"))
		}
		assert.Equal(t, "0", pod.Annotations["berth.dev/slot"], "the chart's rights are enough to release a pod")
		return err
	})
	d.kill()

	pod := leaveGated(t, "turned-off")
	r.withHooks(1, "upgrade", name, chartDir, "--reuse-values", "--set", "balance.enabled=false")
	assertOnFirstShare(t, pod)
	requireAccess(t, false, patchPods)

	r.upgrade("--set", "balance.enabled=true")
	requireAccess(t, true, patchPods)
	pod = leaveGated(t, "uninstalled")
	r.withHooks(2, "uninstall", name)
	assertOnFirstShare(t, pod)
	_, err := cluster.Client.RbacV1().ClusterRoles().Get(t.Context(), "berth-release", metav1.GetOptions{})
	assert.ErrorContains(t, err, "not found", "the hook's rights end with it")
}

// leaveGated makes a pod that no replica will release, in a new namespace that then takes part.
func leaveGated(t *testing.T, namespace string) *corev1.Pod {
	t.Helper()
	require.NoError(t, cluster.CreateNamespace(t.Context(), namespace, nil))
	pod := controlplane.NewPod("left", map[string]string{"app": "halves"})
	pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "berth.dev/share"}}
	pod, err := cluster.Client.CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = cluster.Client.CoreV1().Namespaces().Patch(t.Context(), namespace, types.MergePatchType, []byte(`{"metadata": {"labels": {"berth.dev/enabled": "true"}}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	return pod
}

func assertOnFirstShare(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	pod, err := cluster.WaitScheduled(t.Context(), pod)
	require.NoError(t, err)
	assert.True(t, strings.HasPrefix(pod.Spec.NodeName, "even-"), pod.Spec.NodeName)
	require.NoError(t, cluster.Client.CoreV1().Pods(pod.Namespace).Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))
}

// withHooks runs Helm, and the pods of so many hooks as their kubelet would.
func (r *release) withHooks(count int, args ...string) {
	r.t.Helper()
	running, ctx := errgroup.WithContext(r.t.Context())
	running.Go(func() error {
		if output, err := r.tryHelm(args...); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	})
	for range count {
		assert.NoError(r.t, runHook(ctx))
	}
	require.NoError(r.t, running.Wait())
}

func runHook(ctx context.Context) error {
	pods := cluster.Client.CoreV1().Pods(berth.Namespace)
	var pod *corev1.Pod
	err := process.Eventually(ctx, func(ctx context.Context) error {
		list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=berth-release", FieldSelector: "status.phase=Running"})
		if err != nil || len(list.Items) == 0 {
			return errors.Join(err, errors.New("no hook is running"))
		}
		pod = &list.Items[0]
		return nil
	})
	if err != nil {
		return err
	}
	kubeconfig, err := cluster.ServiceAccountKubeconfig(ctx, berth.Namespace, pod.Spec.ServiceAccountName)
	if err != nil {
		return err
	}
	cmd, err := berth.Command(ctx, append(slices.Clone(pod.Spec.Containers[0].Args), "--kubeconfig="+kubeconfig, "--for=0s")...)
	if err != nil {
		return err
	}
	output, runErr := cmd.CombinedOutput()
	if runErr != nil {
		runErr = fmt.Errorf("%w: %s", runErr, output)
	}
	_, err = pods.Patch(ctx, pod.Name, types.MergePatchType, []byte(`{"status": {"phase": "Succeeded"}}`), metav1.PatchOptions{}, "status")
	return errors.Join(runErr, err)
}
