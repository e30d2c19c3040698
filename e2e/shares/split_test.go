package shares

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/example"
	"github.com/berth-k8s/berth/e2e/internal/standin"
)

func TestKarpenterExample(t *testing.T) {
	t.Parallel()
	karpenter, err := example.Read("karpenter")
	require.NoError(t, err)
	s := &stage{t, "storefront"}
	s.apply(karpenter.Workloads)
	assertSplit := func(pods []corev1.Pod, onDemand int) {
		t.Helper()
		assert.Equal(t, counts{"on-demand": onDemand, "spot": len(pods) - onDemand}, tally(pods, poolOf))
		assertSlots(t, pods)
		zones := tally(pods, zoneOf)
		for _, pool := range []string{"on-demand", "spot"} {
			spread := []int{zones[pool+"-a"], zones[pool+"-b"], zones[pool+"-c"]}
			assert.LessOrEqual(t, slices.Max(spread)-slices.Min(spread), 1, "of %d replicas, %s has %v", len(pods), pool, spread)
		}
	}
	assertSplit(s.rolledOut("web", 10), 3)
	assertSplit(s.scale("web", 40), 12)
	assertSplit(s.scale("web", 10), 3)
	assertSplit(s.scale("web", 3), 2)
	assertSplit(s.scale("web", 12), 4)

	s.patchDeployment("web", `{"spec": {"template": {"metadata": {"annotations": {"revision": "2"}}}}}`)
	pods := s.rolledOut("web", 12)
	assertSplit(pods, 4)

	random := rand.New(rand.NewPCG(1, 2))
	for range 3 {
		for _, i := range random.Perm(len(pods))[:5] {
			s.delete(&pods[i])
		}
		pods = s.ready("web", 12)
		assertSplit(pods, 4)
	}
	output, code := s.run("audit", "--balance")
	assert.Zero(t, code, output)
}

func TestPreferredShares(t *testing.T) {
	t.Parallel()
	s := newStage(t, "prefer")
	s.deploy(workload{app: "prefers-spot", replicas: 10})
	s.deploy(workload{app: "prefers-absent", replicas: 10})
	assert.Equal(t, counts{"on-demand": 3, "spot": 7}, tally(s.ready("prefers-spot", 10), poolOf))
	pods := s.ready("prefers-absent", 10)
	assertSlots(t, pods)
	assert.GreaterOrEqual(t, tally(pods, poolOf)["on-demand"], 3)
}

func TestAPresetHoldsInEveryShare(t *testing.T) {
	t.Parallel()
	s := newStage(t, "preset")
	s.deploy(workload{app: "zoneless", replicas: 6})
	assert.Equal(t, counts{"spot": 3, "zoneless": 3}, tally(s.ready("zoneless", 6), poolOf))
	assert.Contains(t, s.waitForEvent("NoZones"), "spreadAcrossZones softened")
}

func TestScaleDownStaysEven(t *testing.T) {
	t.Parallel()
	s := newStage(t, "even")
	s.deploy(workload{app: "even", replicas: 18})
	assert.Equal(t, counts{"uneven-a": 6, "uneven-b": 6, "uneven-c": 6}, tally(s.rolledOut("even", 18), zoneOf))
	waitForRanks := func(perZone int) {
		s.eventually(func() error {
			for cost, pods := range tally(s.pods("even"), costOf) {
				if cost == "" || pods != 3 {
					return fmt.Errorf("%d pods have the cost %q, with %d in each zone", pods, cost, perZone)
				}
			}
			return nil
		})
	}
	waitForRanks(6)
	pods := s.scale("even", 9)
	assert.Equal(t, counts{"uneven-a": 3, "uneven-b": 3, "uneven-c": 3}, tally(pods, zoneOf))
	assert.Len(t, tally(pods, nodeOf), 7, "each node keeps a pod")
	waitForRanks(3)
	assert.Equal(t, counts{"uneven-a": 1, "uneven-b": 1, "uneven-c": 1}, tally(s.scale("even", 3), zoneOf))
}

func costOf(pod *corev1.Pod) string { return pod.Annotations[corev1.PodDeletionCost] }

func TestOthersCostsStay(t *testing.T) {
	t.Parallel()
	s := newStage(t, "costs")
	s.deploy(workload{app: "split", replicas: 3, annotations: corev1.PodDeletionCost + `: "7"`})
	s.deploy(workload{app: "even", replicas: 2})
	assert.Equal(t, counts{"7": 3}, tally(s.ready("split", 3), costOf))

	hasCost := func(pod *corev1.Pod) bool { return costOf(pod) != "" }
	s.patchPod(s.waitFor("even", 2, hasCost)[0].Name, `{"metadata": {"annotations": {"`+corev1.PodDeletionCost+`": "9"}}}`)
	s.scale("even", 4)
	assert.Equal(t, 1, tally(s.waitFor("even", 4, hasCost), costOf)["9"])
	assert.Equal(t, counts{"7": 3}, tally(s.pods("split"), costOf))
}

func TestAVolumeHoldsAPodInItsPool(t *testing.T) {
	t.Parallel()
	s := newStage(t, "volumes")
	for _, app := range []string{"split", "enforced"} {
		set := workload{app: app, replicas: 3, extra: "podManagementPolicy: Parallel, " +
			"volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: " + standin.LocalClass + ", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]"}
		s.apply(set.as("StatefulSet"))
		onSpot := s.ready(app, 3)[2]
		require.Equal(t, "spot", poolOf(&onSpot))

		// Counted from 2, the pod has slot 0, which is an on-demand one.
		set.replicas, set.extra = 1, "ordinals: {start: 2}, "+set.extra
		s.apply(set.as("StatefulSet"))
		s.eventually(func() error {
			if pod := s.ready(app, 1)[0]; pod.Annotations[slotKey] != "0" {
				s.delete(&pod)
				return fmt.Errorf("pod %s has slot %s", pod.Name, pod.Annotations[slotKey])
			}
			return nil
		})
		assert.Equal(t, onSpot.Spec.NodeName, s.ready(app, 1)[0].Spec.NodeName)
	}
	assert.Contains(t, s.waitForEvent("ShareTied"), "the pod takes pool spot in place of on-demand: it is tied to volume pvc-")
}

func TestAReleaseIsOneWrite(t *testing.T) {
	t.Parallel()
	s := newStage(t, "writes")
	s.deploy(workload{app: "split", replicas: 30})
	s.ready("split", 30)
	// Costs are written in order of time, so by these any for the first workload have been.
	s.deploy(workload{app: "even", replicas: 1})
	s.waitFor("even", 1, func(pod *corev1.Pod) bool { return costOf(pod) != "" })

	log, err := os.ReadFile(auditLog)
	require.NoError(t, err)
	writes := counts{}
	for line := range strings.Lines(string(log)) {
		var event struct {
			UserAgent, Verb string
			ObjectRef       struct{ Name string }
		}
		if json.Unmarshal([]byte(line), &event) == nil && strings.HasPrefix(event.UserAgent, "berth/") && strings.HasPrefix(event.ObjectRef.Name, "split-") {
			writes[event.Verb]++
		}
	}
	assert.Equal(t, counts{"patch": 30}, writes)
}

func TestAQuotaAndAnotherGate(t *testing.T) {
	t.Parallel()
	s := newStage(t, "quota")
	s.apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: pods}, spec: {hard: {pods: "5"}}}`)
	// The API server enforces the status, which no controller writes here.
	quotas := cluster.Client.CoreV1().ResourceQuotas(s.name)
	_, err := quotas.Patch(t.Context(), "pods", types.MergePatchType, []byte(`{"status": {"hard": {"pods": "5"}, "used": {"pods": "0"}}}`), metav1.PatchOptions{}, "status")
	require.NoError(t, err)
	s.deploy(workload{app: "split", replicas: 12, podSpec: "schedulingGates: [{name: example.com/queue}]"})
	released := func(pod *corev1.Pod) bool { return !isGated(pod) }
	assertSlots(t, s.waitFor("split", 5, released))
	s.waitForEvent("FailedCreate")

	require.NoError(t, quotas.Delete(t.Context(), "pods", metav1.DeleteOptions{}))
	// A change spares the test the ReplicaSet's back-off.
	s.patchDeployment("split", `{"spec": {"replicas": 13}}`)
	pods := s.waitFor("split", 13, released)
	assertSlots(t, pods)
	for _, pod := range pods {
		assert.Equal(t, []corev1.PodSchedulingGate{{Name: "example.com/queue"}}, pod.Spec.SchedulingGates)
		s.patchPod(pod.Name, `{"spec": {"schedulingGates": null}}`)
	}
	assert.Equal(t, counts{"on-demand": 4, "spot": 9}, tally(s.ready("split", 13), poolOf))
}

func TestARefusedReleaseLetsThePodGo(t *testing.T) {
	t.Parallel()
	s := newStage(t, "refusing")
	s.apply(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: no-spot}, spec: {
		matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}]},
		validations: [{message: no spot here, expression: "object.spec.?nodeSelector[?'karpenter.sh/capacity-type'].orValue('') != 'spot'"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: no-spot}, spec: {
		policyName: no-spot, validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: refusing}}}}}`)
	s.eventually(func() error {
		if _, err := cluster.Client.CoreV1().Pods(s.name).Create(t.Context(), controlplane.NewPod("probe", map[string]string{"app": "plain"}), dryRun); err == nil {
			return errors.New("the policy is not in force")
		}
		return nil
	})
	s.deploy(workload{app: "split", replicas: 4})
	assert.Zero(t, tally(s.ready("split", 4), poolOf)["spot"])
	assert.Contains(t, s.waitForEvent("ReleasedWithoutShare"), "no spot here")
}

func TestAReservedShareIsForInsiders(t *testing.T) {
	t.Parallel()
	bank := newStage(t, "bank")
	bank.deploy(workload{app: "vault", replicas: 6})
	assert.Equal(t, counts{"on-demand": 2, "vault": 2, "spot": 2}, tally(bank.ready("vault", 6), poolOf))
}

func TestHandWrittenMarks(t *testing.T) {
	t.Parallel()
	victim := newStage(t, "victim")
	victim.deploy(workload{app: "split", replicas: 2})
	owner := victim.ready("split", 2)[0].OwnerReferences[0]

	s, everywhere := newStage(t, "tenant"), "tolerations: [{operator: Exists}]"
	marks := workload{replicas: 6, labels: "berth.dev/balance: x", annotations: slotKey + `: "1"`, podSpec: "schedulingGates: [{name: " + gate + "}], " + everywhere}
	for _, marks.app = range []string{"vault", "unmatched"} {
		s.deploy(marks)
	}
	pods := s.ready("vault", 6)
	assert.Equal(t, counts{"on-demand": 3, "spot": 3}, tally(pods, poolOf), "the closed share is left out")
	assertSlots(t, pods)
	for _, pod := range s.ready("unmatched", 6) {
		assert.NotEqual(t, "vault", poolOf(&pod))
		assert.NotContains(t, pod.Annotations, slotKey)
	}

	// Slots that are rewritten, and pods that name another namespace's owner, are the tenant's own trouble.
	for i, slot := range []string{"2", "-1", "99999999999999999999", "x"} {
		s.patchPod(pods[i].Name, fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, slotKey, slot))
	}
	assert.Zero(t, tally(s.scale("vault", 9), poolOf)["vault"])
	for i := range 3 {
		s.apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: forged-%d, labels: {app: split},
			ownerReferences: [{apiVersion: example.com/v1, kind: Thing, name: %s, uid: %s, controller: true}]},
			spec: {containers: [{name: main, image: example.invalid/app}]}}`, i, owner.Name, owner.UID))
	}
	s.ready("split", 3)
	assertSlots(t, victim.scale("split", 6))

	// Admission never sees this one, which the controller lets go as it is.
	outside := &stage{t, "outside"}
	require.NoError(t, cluster.CreateNamespace(t.Context(), outside.name, nil))
	marks.app, marks.replicas, marks.podSpec = "vault", 2, "schedulingGates: [{name: "+gate+"}]"
	outside.deploy(marks)
	for _, pod := range outside.ready("vault", 2) {
		assert.Empty(t, pod.Spec.NodeSelector)
		assert.Len(t, pod.Spec.Tolerations, 2, "only the API server's own")
	}
}
