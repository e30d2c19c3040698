// Package shares proves shares and the controller behind serve --balance on the real scheduler.
// The tests that disturb the control plane or Berth run one by one, before the others run together.
package shares

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/example"
	"github.com/berth-k8s/berth/e2e/internal/process"
)

const (
	gate    = "berth.dev/share"
	slotKey = "berth.dev/slot"
)

var (
	cluster *controlplane.Cluster
	// server is the registered replica. It runs with --balance, and leads.
	server *berth.Server
	// auditLog has the writes to pods in the namespace "writes".
	auditLog string
)

func TestMain(m *testing.M) {
	if err := runTests(context.Background(), m); err != nil {
		log.Fatal(err)
	}
}

func runTests(ctx context.Context, m *testing.M) (err error) {
	cluster, err = controlplane.Start(ctx, controlplane.Options{AuditPolicy: "testdata/audit.yaml"})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	auditLog = cluster.AuditLog()
	if err := furnish(ctx); err != nil {
		return err
	}
	if err := applyPolicy(ctx); err != nil {
		return err
	}
	if server, err = berth.Serve(ctx, cluster, "--balance"); err != nil {
		return err
	}
	if err = errors.Join(server.Register(ctx, berth.Registration{}), waitToLead(ctx, server)); err == nil {
		m.Run()
	}
	return errors.Join(err, server.Stop())
}

func furnish(ctx context.Context) error {
	karpenter, err := example.Read("karpenter")
	if err != nil {
		return err
	}
	rules, err := os.ReadFile("testdata/rules.yaml")
	if err != nil {
		return err
	}
	nodes := func(name, taint string, perZone int, zones ...string) []*corev1.Node {
		pool := controlplane.Pool{Name: name, Zones: zones, PerZone: perZone, Labels: map[string]string{"karpenter.sh/capacity-type": name}}
		if taint != "" {
			pool.Taints = []corev1.Taint{{Key: taint, Effect: corev1.TaintEffectNoSchedule}}
		}
		return pool.Nodes()
	}
	return errors.Join(
		cluster.AddNodes(ctx, slices.Concat(
			nodes("on-demand", "", 1, "a", "b", "c"), nodes("spot", "example.com/spot", 2, "a", "b", "c"), nodes("vault", "vault", 1, "a"),
			nodes("uneven", "uneven", 1, "a"), nodes("uneven", "uneven", 3, "b", "c"), nodes("zoneless", "zoneless", 1, ""), nodes("other", "", 1, "a"),
		)...),
		cluster.CreateNamespace(ctx, berth.Namespace, nil), cluster.Apply(ctx, "", karpenter.Rules), berth.WriteRules(ctx, cluster, "rules", string(rules)))
}

// applyPolicy makes every gated pod, and every release, pass the admission policy for the reserved pool.
func applyPolicy(ctx context.Context) error {
	cmd, err := berth.Command(ctx, "policy", "--rules=testdata/rules.yaml", "--rules=../../examples/karpenter/rules.yaml")
	if err != nil {
		return err
	}
	policy, err := cmd.Output()
	if err != nil {
		return err
	}
	return cluster.Apply(ctx, "", string(policy))
}

func waitToLead(ctx context.Context, s *berth.Server) error {
	return s.WaitReady(ctx, func(ctx context.Context) error {
		metrics, err := s.Get(ctx, "/metrics")
		if err == nil && !strings.Contains(metrics, "\nberth_balance_leader 1\n") {
			return errors.New("the replica does not lead")
		}
		return err
	})
}

// stage is a test's namespace.
type stage struct {
	testing.TB
	name string
}

func newStage(t testing.TB, name string) *stage {
	require.NoError(t, cluster.CreateNamespace(t.Context(), name, berth.Enabled()))
	return &stage{t, name}
}

// replaceServer registers a new replica, and returns the old one, which still runs.
func (s *stage) replaceServer(args ...string) (old *berth.Server) {
	s.Helper()
	next, err := berth.Serve(s.Context(), cluster, args...)
	require.NoError(s, err)
	old, server = server, next
	require.NoError(s, server.Register(s.Context(), berth.Registration{}))
	s.eventually(func() error {
		_, err := cluster.Client.CoreV1().Pods(s.name).Create(s.Context(), controlplane.NewPod("probe", nil), dryRun)
		if metrics, _ := server.Get(s.Context(), "/metrics"); err == nil && strings.Contains(metrics, `berth_admission_duration_seconds_count{resource="pod"} 0`) {
			return errors.New("the API server still calls the old replica")
		}
		return err
	})
	return old
}

var dryRun = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}

func (s *stage) eventually(check func() error) {
	s.Helper()
	require.NoError(s, process.Eventually(s.Context(), func(context.Context) error { return check() }))
}

func (s *stage) apply(manifest string) {
	s.Helper()
	require.NoError(s, cluster.Apply(s.Context(), s.name, "---\n"+strings.ReplaceAll(manifest, "\t", " ")))
}

// workload is named after its application, which picks its rule. The other fields are members of YAML mappings.
type workload struct {
	app                                 string
	replicas                            int
	labels, annotations, podSpec, extra string
}

func (w workload) as(kind string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %[1]s, metadata: {name: %[2]s}, spec: {replicas: %[3]d, selector: {matchLabels: {app: %[2]s}},
		template: {metadata: {labels: {app: %[2]s, %[4]s}, annotations: {%[5]s}}, spec: {containers: [{name: main, image: example.invalid/app}], %[6]s}}, %[7]s}}`,
		kind, w.app, w.replicas, w.labels, w.annotations, w.podSpec, w.extra)
}

func (s *stage) deploy(w workload) { s.apply(w.as("Deployment")) }

func (s *stage) patchDeployment(name, patch string) {
	s.Helper()
	_, err := cluster.Client.AppsV1().Deployments(s.name).Patch(s.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(s, err)
}

func (s *stage) patchPod(name, patch string) {
	s.Helper()
	_, err := cluster.Client.CoreV1().Pods(s.name).Patch(s.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "tenant"})
	require.NoError(s, err)
}

// scale returns the pods once all are ready.
func (s *stage) scale(app string, replicas int) []corev1.Pod {
	s.Helper()
	s.patchDeployment(app, fmt.Sprintf(`{"spec": {"replicas": %d}}`, replicas))
	return s.rolledOut(app, replicas)
}

// rolledOut waits for the Deployment's status too, so that its ReplicaSet is known to see each pod as ready.
func (s *stage) rolledOut(app string, replicas int) []corev1.Pod {
	s.Helper()
	require.NoError(s, cluster.WaitRolledOut(s.Context(), s.name, app))
	return s.ready(app, replicas)
}

func (s *stage) ready(app string, replicas int) []corev1.Pod {
	s.Helper()
	require.NoError(s, cluster.WaitReady(s.Context(), s.name, "app="+app, replicas))
	return s.pods(app)
}

func (s *stage) pods(app string) []corev1.Pod {
	s.Helper()
	list, err := cluster.Client.CoreV1().Pods(s.name).List(s.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
	require.NoError(s, err)
	return list.Items
}

// waitFor returns the pods once there are so many, and each passes a test.
func (s *stage) waitFor(app string, count int, test func(*corev1.Pod) bool) (pods []corev1.Pod) {
	s.Helper()
	s.eventually(func() error {
		pods = s.pods(app)
		if i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return !test(&pod) }); i >= 0 {
			return fmt.Errorf("pod %s has the gates %v and the annotations %v", pods[i].Name, pods[i].Spec.SchedulingGates, pods[i].Annotations)
		} else if len(pods) != count {
			return fmt.Errorf("there are %d pods, and not %d", len(pods), count)
		}
		return nil
	})
	return pods
}

func (s *stage) delete(pod *corev1.Pod) {
	s.Helper()
	require.NoError(s, cluster.Client.CoreV1().Pods(s.name).Delete(s.Context(), pod.Name, metav1.DeleteOptions{}))
}

func (s *stage) waitForEvent(reason string) (message string) {
	s.Helper()
	s.eventually(func() error {
		events, err := cluster.Client.CoreV1().Events(s.name).List(s.Context(), metav1.ListOptions{FieldSelector: "reason=" + reason})
		if err != nil || len(events.Items) == 0 {
			return errors.Join(err, errors.New("there is no Event "+reason))
		}
		message = events.Items[0].Message
		return nil
	})
	return message
}

// run returns a command's output and exit code.
func (s *stage) run(args ...string) (string, int) {
	s.Helper()
	got := berth.Run(s, berth.CommandOn(s, cluster, append([]string{args[0], "--namespace=" + s.name, "--namespaces=labelled"}, args[1:]...)...))
	return got.String(), got.Code
}

func isGated(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: gate})
}

// A node is named POOL-ZONE1 and so on.

func poolOf(pod *corev1.Pod) string {
	return pod.Spec.NodeName[:max(strings.LastIndexByte(pod.Spec.NodeName, '-'), 0)]
}

func zoneOf(pod *corev1.Pod) string { return pod.Spec.NodeName[:len(pod.Spec.NodeName)-1] }

func nodeOf(pod *corev1.Pod) string { return pod.Spec.NodeName }

type counts = map[string]int

func tally(pods []corev1.Pod, key func(*corev1.Pod) string) counts {
	found := counts{}
	for i := range pods {
		found[key(&pods[i])]++
	}
	return found
}

// assertSlots checks that the pods hold the slots from 0 up, each once.
func assertSlots(t testing.TB, pods []corev1.Pod) {
	t.Helper()
	want := counts{}
	for slot := range pods {
		want[strconv.Itoa(slot)] = 1
	}
	assert.Equal(t, want, tally(pods, func(pod *corev1.Pod) string { return pod.Annotations[slotKey] }))
}
