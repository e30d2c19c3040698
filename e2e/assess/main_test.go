// Package assess holds berth explain, plan and audit against real admission and
// the real scheduler. Tests take turns, each with its own nodes and rules.
package assess

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/process"
)

var cluster *controlplane.Cluster

func TestMain(m *testing.M) {
	var err error
	if cluster, err = controlplane.Start(context.Background(), controlplane.Options{}); err != nil {
		log.Fatal(err)
	}
	defer cluster.Stop()
	m.Run()
}

// stage is the cluster as one test has it.
type stage struct {
	*testing.T
	server *berth.Server
}

func newStage(t *testing.T, nodes ...*corev1.Node) *stage {
	s, core := &stage{T: t}, cluster.Client.CoreV1()
	require.NoError(t, core.Nodes().DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	require.NoError(t, core.ConfigMaps(berth.Namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	require.NoError(t, cluster.AddNodes(t.Context(), nodes...))
	s.startBerth()
	s.install("--namespaces=labelled")
	return s
}

func (s *stage) startBerth() {
	server, err := berth.Serve(s.Context(), cluster)
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, server.Stop()) })
	require.NoError(s, server.Register(s.Context(), berth.Registration{FailOpen: true}))
	s.server = server
}

// install stands in for the chart's Deployment, which the commands read.
func (s *stage) install(arg string) {
	s.apply(berth.Namespace, `
apiVersion: apps/v1
kind: Deployment
metadata: {name: berth, labels: {app.kubernetes.io/name: berth}}
spec:
  replicas: 0
  selector: {matchLabels: {app: berth}}
  template:
    metadata: {labels: {app: berth}}
    spec: {containers: [{name: berth, image: example.invalid/berth, args: [serve, "--listen=:9443", `+arg+`, --cozystack=false]}]}`)
}

func (s *stage) apply(namespace, manifests string) {
	s.Helper()
	require.NoError(s, cluster.Apply(s.Context(), namespace, manifests))
}

func (s *stage) namespace(name string) {
	require.NoError(s, cluster.CreateNamespace(s.Context(), name, berth.Enabled()))
}

func rulesetOf(rules ...string) string {
	return "apiVersion: berth.dev/v1\nkind: Ruleset\nrules: [" + strings.Join(rules, ", ") + "]\n"
}

func (s *stage) setRules(rules string) {
	require.NoError(s, berth.SetRules(s.Context(), cluster, "rules", rules))
}

// statefulSet has a claim of the storage class, unless that is empty.
func statefulSet(name string, replicas int, class string) string {
	manifest := fmt.Sprintf(`---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: %[1]s}
spec:
  replicas: %d
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec: {containers: [{name: main, image: example.invalid/app}]}
`, name, replicas)
	if class != "" {
		manifest += "  volumeClaimTemplates:\n    - {metadata: {name: data}, spec: {storageClassName: " + class +
			", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}\n"
	}
	return manifest
}

func (s *stage) bound(namespace string, count int) []corev1.Pod {
	s.Helper()
	pods, err := cluster.WaitBound(s.Context(), namespace, "", count)
	require.NoError(s, err)
	return pods
}

func (s *stage) pods(namespace string) []corev1.Pod {
	list, err := cluster.Client.CoreV1().Pods(namespace).List(s.Context(), metav1.ListOptions{})
	require.NoError(s, err)
	return list.Items
}

func (s *stage) deletePods(namespace string) {
	now := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}
	require.NoError(s, cluster.Client.CoreV1().Pods(namespace).DeleteCollection(s.Context(), now, metav1.ListOptions{}))
}

func (s *stage) eventually(check func() error) {
	s.Helper()
	require.NoError(s, process.Eventually(s.Context(), func(context.Context) error { return check() }))
}

func (s *stage) run(stdin string, args ...string) berth.Result {
	cmd := berth.CommandOn(s, cluster, args...)
	cmd.Stdin = strings.NewReader(stdin)
	return berth.Run(s, cmd)
}

// report runs a command with -o json, and returns what it printed and its exit code.
func report[T any](s *stage, stdin string, args ...string) (parsed T, code int) {
	s.Helper()
	got := s.run(stdin, append(args, "-o", "json")...)
	require.NoError(s, json.Unmarshal([]byte(got.Stdout), &parsed), got.Stderr)
	return parsed, got.Code
}
