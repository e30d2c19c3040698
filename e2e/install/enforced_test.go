package install_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/tools"
)

const enforcedRule = `
  - {name: confine, match: {namespaces: [confined]}, enforce: true, nodeSelector: {topology.kubernetes.io/zone: a}}
`

func newDaemonSet(name string) *appsv1.DaemonSet {
	pod := controlplane.NewPod("", map[string]string{"app": name})
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec},
		},
	}
}

// Ignore is the harder case: there, any error that a tenant can cause admits the object.
func TestNoObjectGetsPastAnEnforcedRule(t *testing.T) {
	useCluster(t)
	const namespace = "confined"
	ctx, daemonSets, pods := t.Context(), cluster.Client.AppsV1().DaemonSets(namespace), cluster.Client.CoreV1().Pods(namespace)
	require.NoError(t, cluster.CreateNamespace(ctx, namespace, berth.Enabled()))
	t.Cleanup(func() {
		assert.NoError(t, daemonSets.DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	})
	confined := map[string]string{corev1.LabelTopologyZone: "a"}
	dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}

	// These two are stored before Berth is there. The second has no node, and so no pods.
	outgrown := newDaemonSet("outgrown")
	outgrown.Spec.Template.Spec.NodeName = "nowhere"
	for i := range 20_001 {
		outgrown.Spec.Template.Spec.Tolerations = append(outgrown.Spec.Template.Spec.Tolerations, corev1.Toleration{Key: fmt.Sprint("k", i)})
	}
	for _, early := range []*appsv1.DaemonSet{newDaemonSet("missed"), outgrown} {
		_, err := daemonSets.Create(ctx, early, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	_, err := cluster.WaitBound(ctx, namespace, "app=missed", 2)
	require.NoError(t, err)
	install(t, tools.Helm4, "-f", tempFile(t, rules(1)+enforcedRule), "--set", "webhook.failurePolicy=Ignore")
	run(t)

	t.Run("a review of 7.5 MB, and one of 15 MB", func(t *testing.T) {
		large := newDaemonSet("escapes")
		large.Spec.Template.Spec.NodeName = "nowhere"
		large.Spec.Template.Spec.Containers[0].Args = []string{strings.Repeat("<", 1_250_000)}
		created, err := daemonSets.Create(ctx, large, metav1.CreateOptions{})
		require.NoError(t, err)
		assert.Equal(t, confined, created.Spec.Template.Spec.NodeSelector)
		_, err = daemonSets.Patch(ctx, large.Name, types.MergePatchType, []byte(`{"metadata":{"labels":{"a":"b"}}}`), metav1.PatchOptions{})
		require.NoError(t, err)
		replaced, err := daemonSets.Update(ctx, newDaemonSet(large.Name), metav1.UpdateOptions{})
		require.NoError(t, err)
		assert.Equal(t, confined, replaced.Spec.Template.Spec.NodeSelector)
	})
	t.Run("a template nested 9,993 deep", func(t *testing.T) {
		deep := newDaemonSet("deep")
		nested := strings.Repeat(`{"f:a":`, 9_992) + "{}" + strings.Repeat("}", 9_992)
		deep.Spec.Template.ManagedFields = []metav1.ManagedFieldsEntry{{FieldsV1: metav1.NewFieldsV1(nested)}}
		created, err := daemonSets.Create(ctx, deep, dryRun)
		require.NoError(t, err)
		assert.Equal(t, confined, created.Spec.Template.Spec.NodeSelector)
	})
	t.Run("too many entries are refused, but do not wedge what is stored", func(t *testing.T) {
		_, err := pods.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "many"}, Spec: outgrown.Spec.Template.Spec}, dryRun)
		require.ErrorContains(t, err, "the Pod is too large to place")
		_, err = daemonSets.Patch(ctx, outgrown.Name, types.MergePatchType, []byte(`{"spec":{"template":{"spec":{"nodeName":null}}}}`), metav1.PatchOptions{})
		require.ErrorContains(t, err, "the DaemonSet is too large to place")
		_, err = daemonSets.Patch(ctx, outgrown.Name, types.MergePatchType, []byte(`{"metadata":{"labels":{"a":"b"}}}`), metav1.PatchOptions{})
		require.NoError(t, err)
		replaced, err := daemonSets.Update(ctx, newDaemonSet(outgrown.Name), metav1.UpdateOptions{})
		require.NoError(t, err)
		assert.Equal(t, confined, replaced.Spec.Template.Spec.NodeSelector)
	})
	t.Run("audit's remedy confines a DaemonSet that was missed", func(t *testing.T) {
		audit, err := berth.Command(ctx, "audit", "--kubeconfig", cluster.Kubeconfig, "-n", namespace)
		require.NoError(t, err)
		report, err := audit.CombinedOutput()
		require.Error(t, err, "%s", report)
		const remedy = "rollout restart -n confined daemonset/missed"
		require.Contains(t, string(report), "kubectl "+remedy)

		kubectl, err := cluster.Command(ctx, tools.Kubectl, strings.Fields(remedy)...)
		require.NoError(t, err)
		output, err := kubectl.CombinedOutput()
		require.NoError(t, err, "%s", output)
		eventually(t, func(ctx context.Context) error {
			bound, err := cluster.WaitBound(ctx, namespace, "app=missed", 1)
			if err == nil && (bound[0].Spec.NodeName != "general-a1" || bound[0].Spec.NodeSelector == nil) {
				return fmt.Errorf("an unplaced pod runs on %s", bound[0].Spec.NodeName)
			}
			return err
		})
	})
}
