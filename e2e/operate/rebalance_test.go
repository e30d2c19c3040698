package operate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/process"
	"github.com/berth-k8s/berth/e2e/internal/standin"
)

type rebalanceReport struct {
	Moved, Moves []struct{ Name, Pod, From, To string }
	Left         []struct {
		Name string
		Hold struct{ Reason, Message string }
	}
	Stopped string
}

// left returns each workload's reason.
func (r *rebalanceReport) left() map[string]string {
	reasons := map[string]string{}
	for _, left := range r.Left {
		reasons[left.Name] += left.Hold.Reason
	}
	return reasons
}

// audit returns the remedy for each workload that has a finding.
func (s *stage) audit() map[string]string {
	got, _ := report[struct {
		Findings []struct{ Name, Remedy string }
	}](s, "audit")
	remedies := map[string]string{}
	for _, f := range got.Findings {
		remedies[f.Name] = f.Remedy
	}
	return remedies
}

func (s *stage) addBudget(name, labels, limit string, allowed int32) {
	s.apply(fmt.Sprintf("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %s}, spec: {selector: {matchLabels: {%s}}, %s}}", name, labels, limit))
	s.eventually(func() error {
		b, err := cluster.Client.PolicyV1().PodDisruptionBudgets(s.name).Get(s.Context(), name, metav1.GetOptions{})
		if err == nil && (b.Status.ExpectedPods == 0 || b.Status.CurrentHealthy != b.Status.ExpectedPods || b.Status.DisruptionsAllowed != allowed) {
			err = fmt.Errorf("the budget has %+v", b.Status)
		}
		return err
	})
}

// changePool starts workloads in the pool "old", and then gives the applications a rule for the pool "new".
func changePool(t *testing.T, name, applications string, pods int, manifests ...string) (*stage, *watcher) {
	s := newStage(t, name)
	w := s.watch()
	s.addNodes(s.nodes("old", threeZones...)...)
	s.setRules(applications + ": nodeSelector: {pool: old}")
	s.apply(manifests...)
	w.begin(pods, nil)
	s.addNodes(s.nodes("new", threeZones...)...)
	s.setRules(applications + ": nodeSelector: {pool: new}, topologyPolicy: spreadAcrossZones")
	return s, w
}

// writesBy returns what a user has asked the API server to write, dry runs included.
func (s *stage) writesBy(user string) (requests []string) {
	log, err := os.ReadFile(cluster.AuditLog())
	require.NoError(s, err)
	for line := range strings.Lines(string(log)) {
		var event struct {
			Verb, RequestURI string
			ImpersonatedUser struct{ Username string }
		}
		// The last line may be half written.
		if json.Unmarshal([]byte(line), &event) == nil && event.ImpersonatedUser.Username == user {
			requests = append(requests, event.Verb+" "+event.RequestURI)
		}
	}
	return requests
}

func TestRebalanceAfterAPoolChange(t *testing.T) {
	t.Parallel()
	s, w := changePool(t, "pool", "postgres, web, files, lone, scratch, frozen, bare", 14,
		workload{name: "orders", replicas: 3, labels: spilo, spec: slow}.statefulSet(""),
		workload{name: "web", replicas: 3, spec: slow}.deployment(),
		workload{name: "files", replicas: 2}.statefulSet(standin.LocalClass),
		workload{name: "lone", replicas: 1}.deployment(),
		workload{name: "scratch", replicas: 2, spec: "volumes: [{name: scratch, emptyDir: {}}]"}.deployment(),
		workload{name: "frozen", replicas: 2}.deployment(),
		`{apiVersion: v1, kind: Pod, metadata: {name: bare, labels: {app: bare}}, spec: {containers: [{name: main, image: example.invalid/app}]}}`)
	s.setRole("orders-1", "master")
	s.addBudget("web", "app: web", "minAvailable: 2", 1)
	s.addBudget("frozen", "app: frozen", "maxUnavailable: 0", 0)
	left := map[string]string{"orders": "primary", "files": "volume", "lone": "loneReplica", "scratch": "emptyDir", "frozen": "disruptionBudget", "bare": "barePod"}
	assert.Equal(t, "berth rebalance --execute -n pool", s.audit()["web"])

	user := s.grant("snapshot.md", "rebalance.md")
	planned, code := report[rebalanceReport](s, "rebalance", user)
	assert.Equal(t, []any{1, 5, left}, []any{code, len(planned.Moves), planned.left()})
	require.Empty(t, s.writesBy(s.name))

	done, code := report[rebalanceReport](s, "rebalance", "--execute", user)
	assert.Equal(t, []any{1, "", 5, 0, left}, []any{code, done.Stopped, len(done.Moved), len(done.Moves), done.left()})
	assert.Len(t, w.check(map[string]int{"orders": 2, "web": 2, "files": 2, "lone": 1, "scratch": 2, "frozen": 2, "bare": 1}), 5)
	for _, moved := range done.Moved {
		assert.Contains(t, moved.To, "-new-")
	}
	for _, request := range s.writesBy(s.name) {
		assert.Regexp(t, `^create .*/pods(\?dryRun=All|/.*/eviction)$|/namespaces/berth-system/leases`, request)
	}
	assert.Contains(t, strings.Join(s.writesBy(s.name), "\n"), "/pods/orders-0/eviction")
	findings := s.audit()
	assert.Len(t, findings, len(left))
	for name := range left {
		assert.Contains(t, findings, name)
		assert.NotContains(t, findings[name], "berth rebalance")
	}

	text := s.run("rebalance", "--execute", "--allow-downtime", "--delete-emptydir-data").Stdout
	assert.Contains(t, text, "[3/3] Evicted pool/scratch-")
	assert.Contains(t, text, "kubectl annotate pod -n pool -l application=spilo,cluster-name=orders zalando-postgres-operator-rolling-update-required=true\n")
	assert.Contains(t, text, "\nMoved 3 pods in namespace pool; 4 workloads left to mend.\n")
}

func TestTwoRunsAtOnceAfterALopsidedScaleDown(t *testing.T) {
	t.Parallel()
	s := newStage(t, "lopsided")
	w := s.watch()
	s.addNodes(s.nodes("any", threeZones...)...)
	s.setRules("web: topologyPolicy: spreadAcrossZones")
	s.apply(workload{name: "web", replicas: 8, spec: slow}.deployment())
	s.waitReady(8)
	// The ninth pod goes to the zone that has two, and one that has three is to be emptied.
	emptied := "a"
	if s.zones()[emptied] < 3 {
		emptied = "b"
	}
	for _, pod := range s.pods("") {
		if zoneOf(&pod) == emptied {
			s.patch(pod.Name, `{"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-1"}}}`)
		}
	}
	// Once the controller counts the ninth as ready, it has seen those costs.
	for _, replicas := range []int{9, 6} {
		s.apply(workload{name: "web", replicas: replicas, spec: slow}.deployment())
		require.NoError(t, cluster.WaitRolledOut(t.Context(), s.name, "web"))
	}
	w.begin(6, nil)
	require.NotContains(t, s.zones(), emptied)

	var runs sync.WaitGroup
	for range 2 {
		runs.Go(func() {
			got := s.run("rebalance", "--execute")
			assert.Zero(t, got.Code, got)
		})
	}
	runs.Wait()
	assert.Len(t, w.check(map[string]int{"web": 5}), 2)
	assert.Equal(t, map[string]int{"a": 2, "b": 2, "c": 2}, s.zones())
	assert.Empty(t, s.audit())
}

func (s *stage) zones() map[string]int {
	zones := map[string]int{}
	for _, pod := range s.pods("") {
		zones[zoneOf(&pod)]++
	}
	return zones
}

func TestAFailoverBetweenTwoMoves(t *testing.T) {
	t.Parallel()
	s, w := changePool(t, "failover", "postgres", 3, workload{name: "orders", replicas: 3, labels: spilo, spec: slow}.statefulSet(""))
	s.setRole("orders-2", "master")
	planned, _ := report[rebalanceReport](s, "rebalance")
	require.Equal(t, "orders-1", planned.Moves[1].Pod)

	w.begin(3, func(pod *corev1.Pod) {
		if pod.Name == "orders-0" {
			s.setRole("orders-2", "")
			s.setRole("orders-1", "master")
		}
	})
	done, _ := report[rebalanceReport](s, "rebalance", "--execute")
	assert.Equal(t, []string{"orders-0", "orders-2"}, w.check(map[string]int{"orders": 2}))
	assert.Equal(t, []any{"", map[string]string{"orders": "primary"}}, []any{done.Stopped, done.left()})
}

// background starts a command, whose output goes to its log.
func (s *stage) background(args ...string) *process.Process {
	p, err := process.Start(s.command(args...), filepath.Join(s.TempDir(), "log"))
	require.NoError(s, err)
	s.Cleanup(p.Kill)
	return p
}

func (s *stage) waitForText(p *process.Process, text string) {
	s.Helper()
	require.NoError(s, p.WaitReady(s.Context(), func(context.Context) error {
		if !strings.Contains(p.Log(), text) {
			return errors.New("it has not printed " + text)
		}
		return nil
	}))
}

func TestAReplacementThatStaysPending(t *testing.T) {
	t.Parallel()
	s, w := changePool(t, "pending", "db", 3, workload{name: "db", replicas: 3}.statefulSet(""))
	cordon := func(cordoned bool) {
		for _, node := range s.nodes("new", threeZones...) {
			patch := fmt.Appendf(nil, `{"spec": {"unschedulable": %t}}`, cordoned)
			_, err := cluster.Client.CoreV1().Nodes().Patch(t.Context(), node.Name, types.MergePatchType, patch, metav1.PatchOptions{})
			require.NoError(t, err)
		}
		s.syncNodes()
	}
	// The new pool closes while the first pod is ending.
	s.patch("db-0", `{"metadata": {"finalizers": ["example.com/ending"]}}`)
	run := s.background("rebalance", "--execute", "--pending-timeout=500ms")
	s.waitForText(run, "[1/3] Evicted pending/db-0")
	cordon(true)
	s.patch("db-0", `{"metadata": {"finalizers": null}}`)
	<-run.Done()
	assert.ErrorContains(t, run.Stop(), "exit status 1")
	assert.Regexp(t, `Stopped after evicting 1 pod: a replacement stays Pending: pending/db-0: .*were unschedulable`, run.Log())

	assert.Equal(t, 1, s.run("rebalance", "--execute", "--pending-timeout=500ms").Code)
	assert.Equal(t, []string{"db-0"}, w.check(map[string]int{"db": 2}))

	cordon(false)
	s.waitReady(3)
	assert.Zero(t, s.run("rebalance", "--execute").Code)
	assert.Equal(t, []string{"db-0", "db-1", "db-2"}, w.check(map[string]int{"db": 2}))
}

// interrupt signals a run while its first replacement is starting, and has a second one finish. It returns how the first one ended.
func interrupt(t *testing.T, name string, signal os.Signal, between func()) string {
	s, w := changePool(t, name, "web", 2, workload{name: "web", replicas: 2, spec: slow}.deployment())
	released := make(chan struct{})
	w.begin(2, func(*corev1.Pod) { <-released })

	first := s.background("rebalance", "--execute", patient)
	s.waitForText(first, "[1/2] Evicted")
	require.NoError(t, first.Signal(signal))
	<-first.Done()
	between()

	second := s.background("rebalance", "--execute", patient)
	s.waitForText(second, "Waiting for deployment "+name+"/web to settle")
	close(released)
	<-second.Done()
	require.NoError(t, second.Stop())
	assert.Contains(t, second.Log(), "Moved 1 pod in namespace "+name+": all follow today's rules.")
	assert.Len(t, w.check(map[string]int{"web": 1}), 2)
	return first.Stop().Error()
}

// patient gives a slow machine's scheduler time.
const patient = "--pending-timeout=3m"

func TestCtrlCAndASecondRun(t *testing.T) {
	t.Parallel()
	assert.Regexp(t, "(?s)exit status 1.*Stopped after evicting 1 pod: interrupted", interrupt(t, "interrupted", os.Interrupt, func() {}))
}

// It reads the Lease, which all runs share, so it does not run in parallel.
func TestAKilledRunAndASecond(t *testing.T) {
	assert.Contains(t, interrupt(t, "killed", os.Kill, func() {
		// The Lease is still held. Cut short, it lapses as it would after the whole time.
		lease, err := cluster.Client.CoordinationV1().Leases(berth.Namespace).Get(t.Context(), "berth-rebalance", metav1.GetOptions{})
		require.NoError(t, err)
		require.NotEmpty(t, *lease.Spec.HolderIdentity)
		_, err = cluster.Client.CoordinationV1().Leases(berth.Namespace).Patch(t.Context(), lease.Name, types.MergePatchType, []byte(`{"spec": {"leaseDurationSeconds": 1}}`), metav1.PatchOptions{})
		require.NoError(t, err)
	}), "signal: killed")
}

func TestAFullQuotaLeavesTheWorkload(t *testing.T) {
	t.Parallel()
	s, w := changePool(t, "quota", "web", 2, workload{name: "web", replicas: 2}.deployment())
	// No controller keeps a quota's status here.
	quotas, two := cluster.Client.CoreV1().ResourceQuotas(s.name), corev1.ResourceList{corev1.ResourcePods: resource.MustParse("2")}
	quota, err := quotas.Create(t.Context(), &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "full"}, Spec: corev1.ResourceQuotaSpec{Hard: two}}, metav1.CreateOptions{})
	require.NoError(t, err)
	quota.Status = corev1.ResourceQuotaStatus{Hard: two, Used: two}
	_, err = quotas.UpdateStatus(t.Context(), quota, metav1.UpdateOptions{})
	require.NoError(t, err)
	s.untilAPod(func(err error) bool { return err != nil && strings.Contains(err.Error(), "exceeded quota") })

	done, code := report[rebalanceReport](s, "rebalance", "--execute")
	require.Equal(t, []any{1, map[string]string{"web": "refused"}}, []any{code, done.left()})
	assert.Regexp(t, "exceeded quota: full.*; raise the quota", done.Left[0].Hold.Message)
	assert.Empty(t, w.check(map[string]int{"web": 2}))
}

// untilAPod waits for the API server to treat one so.
func (s *stage) untilAPod(holds func(error) bool) {
	s.eventually(func() error {
		_, err := cluster.Client.CoreV1().Pods(s.name).Create(s.Context(), controlplane.NewPod("probe", map[string]string{"app": "web"}), metav1.CreateOptions{DryRun: []string{"All"}})
		if !holds(err) {
			return errors.Join(errors.New("not yet"), err)
		}
		return nil
	})
}

func TestNothingIsEvictedUnlessItsReplacementWouldBePlaced(t *testing.T) {
	s, w := changePool(t, "down", "web", 2, workload{name: "web", replicas: 2}.deployment())
	defer s.registerAfresh()
	stops := func(want string) {
		t.Helper()
		done, code := report[rebalanceReport](s, "rebalance", "--execute")
		assert.Equal(t, []int{1, 0, 2}, []int{code, len(done.Moved), len(done.Moves)})
		assert.Regexp(t, "^the webhook is not placing pods by today's rules: "+want, done.Stopped)
	}
	s.reregister(s.nobodyListens)
	s.untilAPod(func(err error) bool { return err != nil })
	stops(".*connection refused")
	s.reregister(failOpen)
	s.untilAPod(func(err error) bool { return err == nil })
	stops("a dry run of the replacement of down/web-")
	s.unregister()
	stops("see berth status")
	s.registerAfresh()

	s.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: down, labels: {berth.dev/enabled: "true", pod-security.kubernetes.io/enforce: restricted},
		annotations: {scheduler.alpha.kubernetes.io/node-selector: stage=down}}}`)
	s.untilAPod(func(err error) bool { return err != nil })
	done, _ := report[rebalanceReport](s, "rebalance", "--execute")
	require.Equal(t, map[string]string{"web": "refused"}, done.left())
	assert.Contains(t, done.Left[0].Hold.Message, "violates PodSecurity")
	assert.Empty(t, w.check(map[string]int{"web": 2}))
}
