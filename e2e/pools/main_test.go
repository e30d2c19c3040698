// Package pools_test checks pools on the real scheduler and API server. Pools and
// their admission policy hold for a whole cluster, so the tests take turns in one.
package pools_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/example"
	"github.com/berth-k8s/berth/e2e/internal/process"
)

const header = "apiVersion: berth.dev/v1\nkind: Ruleset\n"

type set = map[string]string

var (
	cluster *controlplane.Cluster
	server  *berth.Server
	dryRun  = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
)

func TestMain(m *testing.M) {
	if err := run(context.Background(), m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// To search further: go test ./e2e/pools -run Agree -rapid.seed=0 -rapid.checks=5000
func run(ctx context.Context, m *testing.M) (err error) {
	for name, value := range (set{"test.parallel": "8", "rapid.seed": "1", "rapid.checks": "150", "rapid.nofailfile": "true"}) {
		if err := flag.Set(name, value); err != nil {
			return err
		}
	}
	if cluster, err = controlplane.Start(ctx, controlplane.Options{}); err != nil {
		return err
	}
	defer cluster.Stop()
	general := controlplane.Pool{Name: "general", Zones: []string{"a", "b", "c"}, PerZone: 2}.Nodes()
	for _, node := range general[:4] {
		node.Labels[corev1.LabelArchStable] = "arm64"
	}
	if err := cluster.AddNodes(ctx, append(general, example.ReservedNodes()...)...); err != nil {
		return err
	}
	if server, err = berth.Serve(ctx, cluster); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	if err := server.Register(ctx, berth.Registration{}); err != nil {
		return err
	}
	if m.Run() != 0 {
		fmt.Fprintf(os.Stderr, "Berth's log:\n%s", server.Log())
	}
	return nil
}

func eventually(t *testing.T, check func(context.Context) error) {
	t.Helper()
	require.NoError(t, process.Eventually(t.Context(), check))
}

// setRules replaces the ruleset that the tests share, given all but its header.
func setRules(t *testing.T, body string) {
	t.Helper()
	require.NoError(t, berth.SetRules(t.Context(), cluster, "pools", header+body))
}

// newNamespace makes one that takes part, unless its labels say otherwise.
func newNamespace(t *testing.T, name string, labels set) string {
	t.Helper()
	all := berth.Enabled()
	for key, value := range labels {
		all[key] = value
	}
	require.NoError(t, cluster.CreateNamespace(t.Context(), name, all))
	// An admission policy reads the namespace from a cache, and fails until it is there.
	eventually(t, func(ctx context.Context) error {
		if _, err := cluster.Client.CoreV1().Pods(name).Create(ctx, controlplane.NewPod("probe", nil), dryRun); apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
	return name
}

// berthCommand runs berth against the cluster, and returns its output and exit code.
func berthCommand(t *testing.T, stdin string, args ...string) (string, int) {
	t.Helper()
	cmd, err := berth.Command(t.Context(), append(args, "--kubeconfig", cluster.Kubeconfig)...)
	require.NoError(t, err)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	output, _ := cmd.Output()
	t.Logf("berth %s\n%s", strings.Join(args, " "), &stderr)
	return string(output), cmd.ProcessState.ExitCode()
}

// probe is a pod that any policy for a reserved pool refuses, in a namespace that takes no part.
func probe(ctx context.Context) error {
	pod := controlplane.NewPod("probe", nil)
	pod.Spec.NodeName = "any"
	_, err := cluster.Client.CoreV1().Pods(metav1.NamespaceDefault).Create(ctx, pod, dryRun)
	return err
}

// applyPolicy applies what berth policy prints for the rules in force, until the test ends.
func applyPolicy(t *testing.T, args ...string) {
	t.Helper()
	manifests, code := berthCommand(t, "", append([]string{"policy"}, args...)...)
	require.Zero(t, code)
	require.NoError(t, cluster.Apply(t.Context(), "", manifests))
	t.Cleanup(func() {
		ctx, api := context.WithoutCancel(t.Context()), cluster.Client.AdmissionregistrationV1()
		require.NoError(t, api.ValidatingAdmissionPolicyBindings().Delete(ctx, "berth-reserved-pools", metav1.DeleteOptions{}))
		require.NoError(t, api.ValidatingAdmissionPolicies().Delete(ctx, "berth-reserved-pools", metav1.DeleteOptions{}))
		require.NoError(t, process.Eventually(ctx, probe))
	})
	eventually(t, func(ctx context.Context) error {
		if err := probe(ctx); !refusedByPolicy(err) {
			return errors.Join(errors.New("the policy is not in force"), err)
		}
		return nil
	})
}

func refusedByPolicy(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "it could run on nodes of the reserved pool")
}

// unregister takes Berth out of admission until the test ends.
func unregister(t *testing.T) {
	t.Helper()
	require.NoError(t, cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Delete(t.Context(), "berth", metav1.DeleteOptions{}))
	t.Cleanup(func() { require.NoError(t, server.Register(context.WithoutCancel(t.Context()), berth.Registration{})) })
	eventually(t, func(ctx context.Context) error {
		pod, err := cluster.Client.CoreV1().Pods("berth-probe").Create(ctx, controlplane.NewPod("probe", nil), dryRun)
		if err == nil && pod.Spec.Affinity != nil {
			return errors.New("pods are still fenced")
		}
		return err
	})
}

// podWith returns a pod with more of its spec given as the body of a YAML mapping.
func podWith(t *testing.T, name, spec string) *corev1.Pod {
	t.Helper()
	pod := controlplane.NewPod(name, set{"app": name})
	require.NoError(t, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &pod.Spec))
	return pod
}

// required is the YAML of required node affinity.
func required(terms ...string) string {
	return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + strings.Join(terms, ", ") + "]}}}"
}

func in(key, value string) string {
	return "{matchExpressions: [{key: " + key + ", operator: In, values: [" + value + "]}]}"
}

// nodesOf waits for some pods to be bound, and returns their nodes.
func nodesOf(t *testing.T, namespace, app string, count int) (nodes []*corev1.Node) {
	t.Helper()
	pods, err := cluster.WaitBound(t.Context(), namespace, "app="+app, count)
	require.NoError(t, err)
	for _, pod := range pods {
		node, err := cluster.Client.CoreV1().Nodes().Get(t.Context(), pod.Spec.NodeName, metav1.GetOptions{})
		require.NoError(t, err)
		nodes = append(nodes, node)
	}
	return nodes
}

// on returns the one value that a label has on all the nodes.
func on(t *testing.T, key string, nodes []*corev1.Node) string {
	t.Helper()
	for _, node := range nodes {
		require.Equal(t, nodes[0].Labels[key], node.Labels[key], "%s of %s and %s", key, nodes[0].Name, node.Name)
	}
	return nodes[0].Labels[key]
}

func daemonSetOf(pod *corev1.Pod) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DaemonSet"}, ObjectMeta: metav1.ObjectMeta{Name: pod.Name},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec},
		},
	}
}
