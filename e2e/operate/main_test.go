// Package operate proves berth list, status, drill and rebalance on the real scheduler.
// Each test has a namespace whose pods can run only on the nodes that it adds.
package operate

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/process"
)

var (
	cluster *controlplane.Cluster
	server  *berth.Server
)

func TestMain(m *testing.M) {
	if err := runTests(context.Background(), m); err != nil {
		log.Fatal(err)
	}
}

func runTests(ctx context.Context, m *testing.M) (err error) {
	cluster, err = controlplane.Start(ctx, controlplane.Options{AuditPolicy: "testdata/writes.yaml"})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	if server, err = berth.Serve(ctx, cluster); err != nil {
		return err
	}
	if err = server.Register(ctx, berth.Registration{}); err == nil {
		m.Run()
	}
	return errors.Join(err, server.Stop())
}

// stage is a test's namespace. Its nodes have the label stage=NAME.
type stage struct {
	*testing.T
	name string
}

var threeZones = []string{"a", "b", "c"}

func newStage(t *testing.T, name string) *stage {
	s := &stage{t, name}
	s.apply(fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s, labels: {berth.dev/enabled: "true"},
		annotations: {scheduler.alpha.kubernetes.io/node-selector: stage=%[1]s}}}`, name))
	return s
}

// nodes returns some that are named STAGE-POOL-ZONE1, and labelled pool=POOL.
func (s *stage) nodes(pool string, zones ...string) []*corev1.Node {
	return controlplane.Pool{Name: s.name + "-" + pool, Zones: zones, Labels: map[string]string{"stage": s.name, "pool": pool}}.Nodes()
}

func (s *stage) addNodes(nodes ...*corev1.Node) {
	s.Helper()
	require.NoError(s, cluster.AddNodes(s.Context(), nodes...))
	s.syncNodes()
}

// syncNodes waits until the scheduler and Berth have seen each change to nodes so far. A watch is in order, so it adds one more.
func (s *stage) syncNodes() {
	s.Helper()
	ctx, core, key := s.Context(), cluster.Client.CoreV1(), "marker-"+strings.ToLower(rand.Text())
	marker, pod := controlplane.Pool{Name: key, Zones: []string{""}}.Nodes()[0], controlplane.NewPod(key, nil)
	marker.Spec.Taints = []corev1.Taint{{Key: key, Effect: corev1.TaintEffectNoSchedule}}
	require.NoError(s, cluster.AddNodes(ctx, marker))
	pod.Spec.NodeSelector, pod.Spec.Tolerations = map[string]string{corev1.LabelHostname: marker.Name}, []corev1.Toleration{{Key: key, Operator: corev1.TolerationOpExists}}
	pod, err := core.Pods(metav1.NamespaceSystem).Create(ctx, pod, metav1.CreateOptions{})
	require.NoError(s, err)
	_, err = cluster.WaitScheduled(ctx, pod)
	require.NoError(s, errors.Join(err, berth.SyncNodes(ctx, cluster, marker.Name), core.Pods(pod.Namespace).Delete(ctx, pod.Name, atOnce), core.Nodes().Delete(ctx, marker.Name, atOnce)))
}

var atOnce = metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}

func (s *stage) apply(manifests ...string) {
	s.Helper()
	require.NoError(s, cluster.Apply(s.Context(), s.name, "---\n"+strings.ReplaceAll(strings.Join(manifests, "\n---\n"), "\t", " ")))
}

// rules returns a ruleset for the stage. Each rule is an application's name, a colon, and a placement.
func (s *stage) rules(rules ...string) string {
	text := "apiVersion: berth.dev/v1\nkind: Ruleset\nrules:\n"
	for i, rule := range rules {
		application, placement, _ := strings.Cut(rule, ":")
		text += fmt.Sprintf("  - {name: %[1]s-%[2]d, match: {namespaces: %[1]s, application: [%[3]s]}, %[4]s}\n", s.name, i, application, placement)
	}
	return text
}

func (s *stage) setRules(rules ...string) {
	s.Helper()
	require.NoError(s, berth.SetRules(s.Context(), cluster, s.name, s.rules(rules...)))
}

// workload is a Deployment or a StatefulSet. Its labels, annotations and spec are the members of YAML mappings.
type workload struct {
	name                      string
	replicas                  int
	labels, annotations, spec string
	cpu                       int
}

func (w workload) manifest(kind, more string) string {
	if w.labels == "" {
		w.labels = "app: " + w.name
	}
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %[1]s, metadata: {name: %[2]s}, spec: {replicas: %[3]d, selector: {matchLabels: {%[4]s}},
		template: {metadata: {labels: {%[4]s}, annotations: {%[5]s}},
		spec: {containers: [{name: main, image: example.invalid/app, resources: {requests: {cpu: %[6]d}}}], %[7]s}}, %[8]s}}`,
		kind, w.name, w.replicas, w.labels, w.annotations, w.cpu, w.spec, more)
}

func (w workload) deployment() string { return w.manifest("Deployment", "") }

// statefulSet has a claim of the storage class, unless that is empty.
func (w workload) statefulSet(class string) string {
	more := "podManagementPolicy: Parallel, updateStrategy: {type: OnDelete}"
	if class != "" {
		more += ", volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: " + class + ", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]"
	}
	return w.manifest("StatefulSet", more)
}

func (s *stage) waitReady(pods int) {
	s.Helper()
	require.NoError(s, cluster.WaitReady(s.Context(), s.name, "", pods))
}

func (s *stage) pods(selector string) []corev1.Pod {
	s.Helper()
	list, err := cluster.Client.CoreV1().Pods(s.name).List(s.Context(), metav1.ListOptions{LabelSelector: selector})
	require.NoError(s, err)
	return list.Items
}

// zoneOf reads a pod's zone from the name of its node.
func zoneOf(pod *corev1.Pod) string {
	node := pod.Spec.NodeName
	return strings.TrimRight(node[strings.LastIndexByte(node, '-')+1:], "0123456789")
}

func (s *stage) eventually(check func() error) {
	s.Helper()
	require.NoError(s, process.Eventually(s.Context(), func(context.Context) error { return check() }))
}

// command looks at the stage's namespace, unless the arguments say otherwise.
func (s *stage) command(args ...string) *exec.Cmd {
	return berth.CommandOn(s, cluster, append([]string{args[0], "--namespace=" + s.name, "--namespaces=labelled"}, args[1:]...)...)
}

func (s *stage) run(args ...string) berth.Result { return berth.Run(s, s.command(args...)) }

// report runs a command with -o json, and returns what it printed and its exit code.
func report[T any](s *stage, args ...string) (parsed T, code int) {
	s.Helper()
	got := s.run(append(args, "-o", "json")...)
	require.NoError(s, json.Unmarshal([]byte(got.Stdout), &parsed), got.Stderr)
	return parsed, got.Code
}

func (s *stage) file(content string) string {
	path := filepath.Join(s.TempDir(), "file")
	require.NoError(s, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// setRole sets or, given "", removes the label that Patroni would.
func (s *stage) setRole(pod, value string) {
	s.Helper()
	encoded := "null"
	if value != "" {
		encoded = `"` + value + `"`
	}
	s.patch(pod, fmt.Sprintf(`{"metadata": {"labels": {"spilo-role": %s}}}`, encoded))
}

func (s *stage) patch(pod, patch string) {
	s.Helper()
	_, err := cluster.Client.CoreV1().Pods(s.name).Patch(s.Context(), pod, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "operator"})
	require.NoError(s, err)
}
