package shares

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
)

// waitUntilGating waits until the registered replica gates a controller's pod, or until it does not.
func (s *stage) waitUntilGating(want bool) {
	s.Helper()
	probe := controlplane.NewPod("probe", map[string]string{"app": "split"})
	probe.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Thing", Name: "thing", UID: "1", Controller: new(true)}}
	s.eventually(func() error {
		pod, err := cluster.Client.CoreV1().Pods(s.name).Create(s.Context(), probe, dryRun)
		if err == nil && isGated(pod) != want {
			return fmt.Errorf("a new pod has the gates %v", pod.Spec.SchedulingGates)
		}
		return err
	})
}

// waitForSlots returns once so many pods have one.
func (s *stage) waitForSlots(app string, least int) {
	s.Helper()
	s.eventually(func() error {
		if len(slices.DeleteFunc(s.pods(app), func(pod corev1.Pod) bool { return pod.Annotations[slotKey] == "" })) < least {
			return errors.New("too few pods have a slot")
		}
		return nil
	})
}

// splitPool is the pool of a slot under the rule "split".
func splitPool(slot int) string {
	if slot < 2 || slot >= 8 && slices.Contains([]int{1, 4, 8}, slot%10) {
		return "on-demand"
	}
	return "spot"
}

// assertNoSlotTwice returns the slots that are held, in order. There can be gaps: a ReplicaSet that was
// not told of a pod makes another, and then deletes one that is not ready, whatever its slot.
func assertNoSlotTwice(t *testing.T, pods []corev1.Pod) (slots []int) {
	t.Helper()
	for _, pod := range pods {
		// A pod that came while there was no leader has none, and takes the first share.
		slot, err := strconv.Atoi(pod.Annotations[slotKey])
		if err == nil {
			assert.NotContains(t, slots, slot)
			slots = append(slots, slot)
		}
		assert.Equal(t, splitPool(slot), poolOf(&pod), "pod %s has the slot %q", pod.Name, pod.Annotations[slotKey])
		assert.Equal(t, poolOf(&pod), pod.Spec.NodeSelector["karpenter.sh/capacity-type"], "pod %s went without a share", pod.Name)
	}
	slices.Sort(slots)
	return slots
}

func TestTheLeaderIsKilledInABurst(t *testing.T) {
	s := newStage(t, "killed")
	leader := s.replaceServer("--balance")
	s.waitUntilGating(true)
	s.deploy(workload{app: "split", replicas: 100})
	s.waitForSlots("split", 3)
	leader.Kill()
	assertNoSlotTwice(t, s.ready("split", 100))
	require.NoError(t, waitToLead(t.Context(), server))
	s.scale("split", 0)
}

func TestTheAPIServerRestartsInABurst(t *testing.T) {
	s := newStage(t, "restarted")
	s.deploy(workload{app: "split", replicas: 60})
	s.waitForSlots("split", 3)
	require.NoError(t, cluster.RestartAPIServer(t.Context()))
	s.rolledOut("split", 60)
	assertNoSlotTwice(t, s.waitFor("split", 60, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" && costOf(pod) != "" }))
	require.NoError(t, waitToLead(t.Context(), server))
	s.waitUntilGating(true)

	t.Log("Pods that have no slot go first, and new pods fill any gap.")
	s.rolledOut("split", 60)
	kept := assertNoSlotTwice(t, s.scale("split", 3))
	require.Len(t, kept, 3)
	assertSlots(t, s.scale("split", slices.Max(kept)+4))
}

// holdLease plays a leader that releases nothing, so that pods wait as they would for one that has died.
func (s *stage) holdLease() (stop func()) {
	renew := func(ctx context.Context) error {
		return cluster.Apply(ctx, berth.Namespace, fmt.Sprintf(
			`{"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "berth-balance"}, "spec": {"holderIdentity": "idler", "leaseDurationSeconds": 600, "renewTime": %q}}`,
			time.Now().UTC().Format(metav1.RFC3339Micro)))
	}
	require.NoError(s, renew(s.Context()))
	ctx, cancel := context.WithCancel(s.Context())
	var renewing sync.WaitGroup
	renewing.Go(func() { wait.UntilWithContext(ctx, func(ctx context.Context) { _ = renew(ctx) }, time.Second) })
	return func() {
		cancel()
		renewing.Wait()
	}
}

func TestWithNoController(t *testing.T) {
	s := newStage(t, "uncontrolled")
	require.NoError(t, s.replaceServer().Stop())
	stopHolding := s.holdLease()
	require.NoError(t, s.replaceServer("--balance").Stop())
	s.waitUntilGating(true)
	s.deploy(workload{app: "split", replicas: 3, podSpec: "schedulingGates: [{name: example.com/queue}]"})
	s.deploy(workload{app: "enforced", replicas: 6, podSpec: "tolerations: [{operator: Exists}]"})
	s.waitFor("split", 3, isGated)
	enforced := s.waitFor("enforced", 6, isGated)
	require.NoError(t, s.replaceServer().Stop())
	stopHolding()

	t.Log("A tenant who takes the gate off stays within an enforced rule's pools.")
	for _, pod := range enforced {
		s.patchPod(pod.Name, `{"spec": {"schedulingGates": null}}`)
	}
	for _, pod := range s.ready("enforced", 6) {
		assert.Contains(t, []string{"on-demand", "spot"}, poolOf(&pod))
	}

	t.Log("berth status finds the rest, and berth release frees them.")
	output, code := s.run("status")
	assert.Equal(t, 1, code, output)
	assert.Regexp(t, `problem: gated pods\s+3 pods cannot run`, output)
	s.patchPod(s.pods("split")[0].Name, `{"metadata": {"labels": {"berth.dev/balance": null}}}`)
	output, code = s.run("release")
	assert.Zero(t, code, output)
	assert.Regexp(t, `^(pod uncontrolled/split-\S+: released to pool on-demand\n){3}Released 3 of 3 gated pods in namespace uncontrolled.\n$`, output)
	for _, pod := range s.pods("split") {
		assert.Equal(t, []corev1.PodSchedulingGate{{Name: "example.com/queue"}}, pod.Spec.SchedulingGates)
		s.patchPod(pod.Name, `{"spec": {"schedulingGates": null}}`)
	}
	assert.Equal(t, counts{"on-demand": 3}, tally(s.ready("split", 3), poolOf))
	output, code = s.run("release", "-o", "json")
	assert.Zero(t, code, output)
	assert.JSONEq(t, `{"pods": []}`, output)

	t.Log("Ordinals need no controller, and other pods take the first share.")
	ordinals := newStage(t, "ordinals")
	ordinals.apply(workload{app: "split", replicas: 12, extra: "podManagementPolicy: Parallel, ordinals: {start: 10}"}.as("StatefulSet"))
	ordinals.apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: job}, spec: {completionMode: Indexed, completions: 10, parallelism: 10,
		template: {metadata: {labels: {app: enforced}}, spec: {restartPolicy: Never, containers: [{name: main, image: example.invalid/app}]}}}}`)
	ordinals.deploy(workload{app: "prefers-spot", replicas: 4})
	initials := func(pods []corev1.Pod) (text string) {
		for _, pod := range pods {
			text += poolOf(&pod)[:1]
		}
		return text
	}
	assert.Equal(t, "oossssssosso", initials(ordinals.ready("split", 12)))
	assert.Equal(t, "oossssssos", initials(ordinals.waitFor("enforced", 10, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })))
	assert.Equal(t, "oooo", initials(ordinals.ready("prefers-spot", 4)))
	assert.Contains(t, ordinals.waitForEvent("FirstShare"), "the pod takes the first share, pool on-demand: to split such pods, turn on serve --balance")
	output, code = ordinals.run("status")
	assert.Equal(t, 1, code, output)
	assert.Regexp(t, `the shares of rule/prefers-spot need serve --balance`, output)
	assert.NotContains(t, output, "the shares of rule/split")
	output, code = ordinals.run("audit")
	assert.Zero(t, code, output)

	require.NoError(t, cluster.Client.CoordinationV1().Leases(berth.Namespace).Delete(t.Context(), "berth-balance", metav1.DeleteOptions{}))
	require.NoError(t, s.replaceServer("--balance").Stop())
	require.NoError(t, waitToLead(t.Context(), server))
}
