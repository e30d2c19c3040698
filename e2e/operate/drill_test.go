package operate

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/standin"
)

type drillReport struct {
	Losses []struct {
		Selector  string
		Workloads []casualty
	}
}

type casualty struct {
	Name string
	fate
	Why string
}

type fate struct {
	Replicas, Lost, CannotReturn int
	PrimaryLost                  bool
	Verdict                      string
}

const (
	spilo = "application: spilo, cluster-name: orders"
	etcd  = "app.kubernetes.io/managed-by: etcd-operator, etcd-operator.cozystack.io/cluster: %s, app.kubernetes.io/component: %s"
)

func TestADrillForetellsARealOutage(t *testing.T) {
	t.Parallel()
	s := newStage(t, "drill")
	s.setRules(
		"postgres, web, heavy, etcd: topologyPolicy: spreadAcrossZones",
		"strict: topologyPolicy: spreadAcrossZones, topologyOptions: {minZones: 3}")

	// These start while zone a has the only node. Each etcd member is a workload of its own.
	nodes := s.nodes("any", threeZones...)
	s.addNodes(nodes[0])
	s.apply(
		workload{name: "early", replicas: 2}.deployment(),
		workload{name: "files", replicas: 1}.statefulSet(standin.ZonalClass),
		workload{name: "pinned", replicas: 1, spec: "nodeSelector: {topology.kubernetes.io/zone: a}"}.deployment(),
		`{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {containers: [{name: main, image: example.invalid/app}]}}`,
		workload{name: "lopsided-0", replicas: 1, labels: fmt.Sprintf(etcd, "lopsided", "m0")}.statefulSet(""),
		workload{name: "lopsided-1", replicas: 1, labels: fmt.Sprintf(etcd, "lopsided", "m1")}.statefulSet(standin.ZonalClass))
	s.waitReady(7)
	s.addNodes(nodes[1:]...)
	s.apply(
		workload{name: "lopsided-2", replicas: 1, labels: fmt.Sprintf(etcd, "lopsided", "m2")}.statefulSet(""),
		workload{name: "even-0", replicas: 1, labels: fmt.Sprintf(etcd, "even", "m0")}.statefulSet(""),
		workload{name: "even-1", replicas: 1, labels: fmt.Sprintf(etcd, "even", "m1")}.statefulSet(""),
		workload{name: "even-2", replicas: 1, labels: fmt.Sprintf(etcd, "even", "m2")}.statefulSet(""),
		workload{name: "orders", replicas: 3, labels: spilo}.statefulSet(standin.ZonalClass),
		workload{name: "web", replicas: 6}.deployment(),
		workload{name: "strict", replicas: 3}.deployment(),
		workload{name: "heavy", replicas: 3, cpu: 40}.deployment())
	s.waitReady(26)
	for _, pod := range s.pods("application=spilo") {
		if zoneOf(&pod) == "a" {
			s.setRole(pod.Name, "master")
		}
	}

	const zone = "stage=drill,topology.kubernetes.io/zone=a"
	predicted, code := report[drillReport](s, "drill", "--lose", zone)
	assert.Equal(t, 1, code)
	require.Len(t, predicted.Losses, 1)
	fates, why := map[string]fate{}, map[string]string{}
	for _, c := range predicted.Losses[0].Workloads {
		fates[c.Name], why[c.Name] = c.fate, c.Why
	}
	fromFile := s.command("drill", "--lose", zone, "--snapshot", s.file(s.run("snapshot").Stdout))
	fromFile.Env = append(fromFile.Env, "KUBECONFIG=none")
	assert.Equal(t, s.run("drill", "--lose", zone).Stdout, berth.Run(s, fromFile).Stdout)

	assert.Equal(t, s.loseNode(nodes[0].Name), fates)

	// The cluster must be one that puts each case to the test.
	for name, want := range map[string]fate{
		"early":      {2, 2, 0, false, "down"},
		"files":      {1, 1, 1, false, "down"},
		"pinned":     {1, 1, 1, false, "down"},
		"bare":       {1, 1, 1, false, "down"},
		"lopsided-0": {1, 1, 0, false, "quorum"},
		"lopsided-1": {1, 1, 1, false, "quorum"},
		"orders":     {3, 1, 1, true, "degraded"},
		"web":        {6, 2, 0, false, "degraded"},
		"strict":     {3, 1, 1, false, "degraded"},
		"heavy":      {3, 1, 1, false, "degraded"},
	} {
		assert.Equal(t, want, fates[name], name)
	}
	assert.Len(t, fates, 11, "one of the even etcd's members is lost too")
	for name, want := range map[string]string{
		"files": "claim data-files-0", "pinned": "selectors", "bare": "no controller", "strict": "minDomains 3", "heavy": "insufficient cpu",
	} {
		assert.Contains(t, why[name], want)
	}
}

func workloadOf(pod *corev1.Pod) string {
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return pod.Name
	}
	return strings.TrimSuffix(owner.Name, "-"+pod.Labels["pod-template-hash"])
}

// loseNode deletes a node and its pods, and returns what then happens to each workload.
func (s *stage) loseNode(node string) map[string]fate {
	const etcdCluster = "etcd-operator.cozystack.io/cluster"
	peersOf := func(pod *corev1.Pod) string {
		if pod.Labels[etcdCluster] != "" {
			return pod.Labels[etcdCluster]
		}
		return workloadOf(pod)
	}
	before, replicas, members, survivors := s.pods(""), map[string]int{}, map[string]int{}, map[string]int{}
	for _, pod := range before {
		replicas[workloadOf(&pod)]++
		if members[peersOf(&pod)]++; pod.Spec.NodeName != node {
			survivors[peersOf(&pod)]++
		}
	}
	require.NoError(s, cluster.Client.CoreV1().Nodes().Delete(s.Context(), node, atOnce))
	s.syncNodes()

	fates, bare := map[string]fate{}, 0
	for _, pod := range slices.DeleteFunc(slices.Clone(before), func(pod corev1.Pod) bool { return pod.Spec.NodeName != node }) {
		require.NoError(s, cluster.Client.CoreV1().Pods(s.name).Delete(s.Context(), pod.Name, atOnce))
		f, left := fates[workloadOf(&pod)], survivors[peersOf(&pod)]
		f.Replicas, f.Lost, f.PrimaryLost, f.Verdict = replicas[workloadOf(&pod)], f.Lost+1, f.PrimaryLost || pod.Labels["spilo-role"] == "master", "degraded"
		if left == 0 {
			f.Verdict = "down"
		} else if pod.Labels[etcdCluster] != "" && left <= members[peersOf(&pod)]/2 {
			f.Verdict = "quorum"
		}
		if fates[workloadOf(&pod)] = f; len(pod.OwnerReferences) == 0 {
			bare++
		}
	}
	s.waitSettled(len(before) - bare)
	for _, pod := range s.pods("") {
		if controlplane.IsReady(&pod) {
			replicas[workloadOf(&pod)]--
		}
	}
	for name, f := range fates {
		f.CannotReturn = replicas[name]
		fates[name] = f
	}
	return fates
}

// waitSettled waits until there are so many pods, and each is ready or unschedulable.
func (s *stage) waitSettled(count int) {
	s.Helper()
	s.eventually(func() error {
		pods := slices.DeleteFunc(s.pods(""), func(pod corev1.Pod) bool { return !controlplane.IsReady(&pod) && !isUnschedulable(&pod) })
		if len(pods) != count {
			return fmt.Errorf("%d of %d pods have settled", len(pods), count)
		}
		return nil
	})
}

func isUnschedulable(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable })
}

func TestADrillWithRulesThatAreNotApplied(t *testing.T) {
	t.Parallel()
	s := newStage(t, "untried")
	s.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: untried, annotations: {scheduler.alpha.kubernetes.io/node-selector: stage=untried}}}`)
	s.addNodes(s.nodes("any", threeZones...)...)
	s.apply(workload{name: "web", replicas: 3, cpu: 30, spec: `topologySpreadConstraints: [
		{topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}]`}.deployment())
	s.waitReady(3)

	cannotReturn := func(args ...string) int {
		got, code := report[drillReport](s, append([]string{"drill", "--lose", "pool=any,stage=untried,topology.kubernetes.io/zone=b"}, args...)...)
		assert.Zero(t, code)
		return got.Losses[0].Workloads[0].CannotReturn
	}
	assert.Equal(t, 0, cannotReturn())
	rules := s.file(s.rules("web: topologyPolicy: onePerNode"))
	assert.Equal(t, 1, cannotReturn("--rules", rules))
	assert.Equal(t, 1, cannotReturn("--rules", rules, "--snapshot", s.file(s.run("snapshot").Stdout)))

	for args, want := range map[string]berth.Result{
		"--lose zone=a":       {Code: 1, Stderr: "no node matches zone=a"},
		"--lose a==b==c":      {Code: 2, Stderr: "is no label selector"},
		"--lose=":             {Code: 2, Stderr: "is no label selector"},
		"--prune":             {Code: 2, Stderr: "goes with --rules"},
		"--each rack":         {Code: 1, Stderr: `no node has the label "rack"`},
		"--namespace nowhere": {Code: 1, Stderr: "namespace nowhere does not exist"},
		"--namespace default": {Code: 1, Stderr: "nothing was checked"},
	} {
		got := s.run(append([]string{"drill"}, strings.Fields(args)...)...)
		assert.Equal(t, want.Code, got.Code, args)
		assert.Contains(t, got.Stderr, want.Stderr, args)
	}
}
