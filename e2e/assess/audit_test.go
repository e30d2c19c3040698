package assess

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/e2e/internal/controlplane"
)

type auditReport struct {
	Pods     int
	Findings []struct {
		Kind, Name       string
		Missed, Outdated []struct{ Pods []string }
		Breaches         []struct{ Preset string }
	}
	NoRestartNeeded []struct {
		Kind, Name string
		Changes    []struct{ Pods []string }
	}
}

func (s *stage) requireClean(namespace string, pods int) {
	s.Helper()
	got, code := report[auditReport](s, "", "audit", "-n", namespace)
	require.Empty(s, got.Findings)
	require.Empty(s, got.NoRestartNeeded)
	require.Equal(s, []int{0, pods}, []int{code, got.Pods})
}

const (
	webAndAgent = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: main, image: example.invalid/app}]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {containers: [{name: main, image: example.invalid/app}]}
`
	restart   = `{"spec": {"template": {"metadata": {"annotations": {"restarted": "yes"}}}}}`
	keyedRule = `{name: web, match: {application: web}, topologyPolicy: onePerNode,
  topologySpreadConstraints: [{topologyKey: pool, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, matchLabelKeys: [pod-template-hash]}],
  affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {topologyKey: pool, mismatchLabelKeys: [pod-template-hash]}}]}}}`
)

func TestAuditNamesWhatWasMadeWhileBerthWasDown(t *testing.T) {
	s := newStage(t, controlplane.Pool{Name: "main", Zones: []string{"a", "b", "c"}}.Nodes()...)
	s.setRules(rulesetOf(
		keyedRule,
		"{name: all, match: {}, nodeSelector: {pool: main}}",
		"{name: db, match: {application: db}, topologyPolicy: spreadAcrossZones}",
		"{name: leader, match: {selector: {matchLabels: {leader: 'yes'}}}, tolerations: [{key: leader, operator: Exists}]}",
		"{name: replica, match: {selector: {matchLabels: {state: replica}}}, tolerations: [{key: replica, operator: Exists}]}",
		"{name: agents, match: {kinds: DaemonSet}, tolerations: [{key: agent, operator: Exists}]}",
	))
	s.namespace("up")
	s.apply("up", webAndAgent+strings.Replace(statefulSet("db", 3, "zonal"), "{labels: {app: db", "{labels: {state: replica, app: db", 1))
	pinned := controlplane.NewPod("pinned", nil)
	pinned.Spec.NodeName = "main-a1"
	pods := cluster.Client.CoreV1().Pods("up")
	_, err := pods.Create(t.Context(), pinned, metav1.CreateOptions{})
	require.NoError(t, err)
	s.bound("up", 10)
	_, err = pods.Patch(t.Context(), "db-0", types.MergePatchType, []byte(`{"metadata": {"labels": {"leader": "yes"}}}`), metav1.PatchOptions{FieldManager: "patroni"})
	require.NoError(t, err)
	// An overwritten label, as at a failover: its template still has the one that the rule matches.
	_, err = pods.Patch(t.Context(), "db-1", types.MergePatchType, []byte(`{"metadata": {"labels": {"state": "primary"}}}`), metav1.PatchOptions{FieldManager: "patroni"})
	require.NoError(t, err)
	s.requireClean("up", 7)

	require.NoError(t, s.server.Stop())
	s.namespace("down")
	s.apply("down", webAndAgent+statefulSet("cache", 2, "zonal"))
	var want []string
	for _, pod := range s.bound("down", 8) {
		if pod.Labels["app"] != "agent" {
			want = append(want, pod.Name)
		}
	}
	got, code := report[auditReport](s, "", "audit", "-n", "down")
	assert.Equal(t, 1, code)
	var named, workloads []string
	for _, finding := range got.Findings {
		workloads = append(workloads, finding.Kind+"/"+finding.Name)
		for _, missed := range finding.Missed {
			named = append(named, missed.Pods...)
		}
	}
	assert.Contains(t, workloads, "DaemonSet/agent")
	// The scheduler may have put the others where the rules want them.
	for _, workload := range got.NoRestartNeeded {
		named = append(named, workload.Changes[0].Pods...)
	}
	assert.ElementsMatch(t, want, named)
	assert.Contains(t, s.run("", "explain", "-n", "down", "cache-0").Stdout, "If made again it would get\n  + nodeSelector: pool=main")

	s.startBerth()
	_, err = cluster.Client.AppsV1().DaemonSets("down").Patch(t.Context(), "agent", types.MergePatchType, []byte(restart), metav1.PatchOptions{})
	require.NoError(t, err)
	s.deletePods("down")
	s.bound("down", 8)
	s.requireClean("down", 5)
}

func TestAuditFindsASpreadThatANewZoneBroke(t *testing.T) {
	nodes := controlplane.Pool{Name: "main", Zones: []string{"a", "b"}}.Nodes()
	s := newStage(t, nodes[0])
	s.setRules(rulesetOf("{name: db, match: {}, topologyPolicy: spreadAcrossZones}"))
	s.namespace("skew")
	s.apply("skew", statefulSet("db", 2, ""))
	require.NoError(t, cluster.WaitReady(t.Context(), "skew", "", 2))
	s.requireClean("skew", 2)

	require.NoError(t, cluster.AddNodes(t.Context(), nodes[1]))
	got := s.run("", "audit", "-n", "skew")
	assert.Equal(t, 1, got.Code)
	assert.Contains(t, got.Stdout, "a |## 2\n    b | 0\n")
	assert.Contains(t, s.rebalanceAsAdvised(got.Stdout), "Moved 1 pod")
	s.requireClean("skew", 2)
}

func TestCommandsLearnTheModeFromTheDeployment(t *testing.T) {
	s := newStage(t, controlplane.Pool{Name: "main", Zones: []string{"a"}}.Nodes()...)
	s.setRules(rulesetOf("{name: all, match: {}, nodeSelector: {pool: other}}"))
	require.NoError(t, cluster.CreateNamespace(t.Context(), "plain", nil))
	s.apply("plain", statefulSet("db", 1, ""))
	s.bound("plain", 1)
	for _, test := range []struct {
		installed, given string
		want             string
	}{
		{"--namespaces=labelled", "--cozystack", "plain takes no part; label it"},
		{"--namespaces=labelled", "--namespaces=all", "Missed the webhook"},
		{"--namespaces=all", "--cozystack", "namespaceSelector leaves out plain"},
		{"--namespaces=all", "--namespaces=labelled", "plain takes no part; label it"},
		{"--namespaces=all, --exclude-namespaces=plain", "--cozystack", "Berth excludes it"},
		{"--namespaces=all", "--namespace=absent", "absent does not exist"},
	} {
		s.install(test.installed)
		got := s.run("", "audit", "-n", "plain", test.given)
		assert.Equal(t, 1, got.Code, fmt.Sprint(test, got))
		assert.Contains(t, got.Stdout+got.Stderr, test.want, test)
	}
	assert.Contains(t, s.run("", "audit", "-A", "--berth-namespace=elsewhere").Stderr, "cannot find Berth's Deployment in elsewhere")
}
