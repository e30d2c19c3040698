package balance

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"pgregory.net/rapid"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
)

// newPod returns one that has a slot, or with "" one that is gated.
func newPod(name, role, slot string) corev1.Pod {
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Name: name, UID: types.UID(name), ResourceVersion: "1", Labels: map[string]string{engine.BalanceLabel: role}, Annotations: map[string]string{engine.SlotAnnotation: slot},
	}}
	if slot == "" {
		pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: engine.ShareGate}}
	}
	return pod
}

func members(pods ...corev1.Pod) (members []*member) {
	for i := range pods {
		members = append(members, memberOf(&pods[i]))
	}
	return members
}

func slotsDue(promised promises, due []*corev1.Pod) map[string]int {
	slots := map[string]int{}
	for _, pod := range due {
		slots[pod.Name] = promised[pod.UID].slot
	}
	return slots
}

func TestGatedPodsGetTheLowestFreeSlots(t *testing.T) {
	ending, failed, forged := newPod("ending", "web", "1"), newPod("failed", "web", "3"), newPod("c", "web", "")
	ending.DeletionTimestamp, failed.Status.Phase, forged.Annotations[engine.SlotAnnotation] = new(metav1.Now()), corev1.PodFailed, "7"
	pods := []corev1.Pod{
		newPod("zero", "web", "0"), newPod("two", "web", "2"), newPod("odd", "web", "-1"), ending, failed,
		newPod("b", "web", ""), newPod("a", "web", ""), forged, newPod("head", "head", ""),
	}
	assert.Equal(t, map[string]int{"a": 1, "b": 3, "c": 4, "head": 0}, slotsDue(promises(nil).renew(members(pods...))))
}

func TestAPromiseHoldsUntilTheCacheShowsItsOutcome(t *testing.T) {
	pods := []corev1.Pod{newPod("b", "web", ""), newPod("c", "web", "")}
	promised, _ := promises(nil).renew(members(pods...))
	promised["b"].spent = "1"

	pods = append(pods, newPod("a", "web", ""))
	promised, due := promised.renew(members(pods...))
	assert.Equal(t, map[string]int{"c": 1, "a": 2}, slotsDue(promised, due), "b's write is on its way, and c's may have been made")

	promised, due = promised.renew(members(pods[0], pods[1], newPod("d", "web", "")))
	assert.Equal(t, map[string]int{"c": 1, "d": 2}, slotsDue(promised, due), "a has been deleted")

	promised, _ = promised.renew(members(newPod("b", "web", "0")))
	assert.Empty(t, promised)
}

func TestCosts(t *testing.T) {
	running := func(name, slot, node string) corev1.Pod {
		pod := newPod(name, "web", slot)
		pod.Spec = corev1.PodSpec{NodeName: node, TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{TopologyKey: "hall"}}}
		return pod
	}
	costs := func(pods ...corev1.Pod) map[string]int {
		byName := map[string]int{}
		for pod, cost := range costsOf(members(pods...), func(name string) *kube.Node { return &kube.Node{Labels: kube.Labels{{Key: "hall", Value: name[:1]}}} }) {
			byName[pod.Name] = cost
		}
		return byName
	}
	theirs := running("theirs", "1", "a1")
	theirs.Annotations[corev1.PodDeletionCost] = "-1"
	assert.Equal(t, map[string]int{"p": 0, "q": -2, "r": -1, "s": 0},
		costs(running("p", "", "a1"), running("q", "", "a1"), running("r", "", "a2"), running("s", "", "b1"), running("unbound", "", "")))
	assert.Equal(t, map[string]int{"slotted": -5, "p": surplusCost}, costs(running("slotted", "5", "a1"), running("p", "", "a1"), theirs, newPod("gated", "web", "")))
}

func TestTheCacheKeepsWhoseCostItIs(t *testing.T) {
	for manager, ours := range map[string]bool{fieldManager: true, "kubectl": false} {
		pod := newPod("a", "web", "")
		pod.Annotations[corev1.PodDeletionCost] = "-1"
		pod.ManagedFields = []metav1.ManagedFieldsEntry{
			{Manager: fieldManager, FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:annotations":{"f:berth.dev/slot":{}}}}`)},
			{Manager: manager, FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:annotations":{"f:` + corev1.PodDeletionCost + `":{}}}}`)},
		}
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname}},
		}}
		m := memberOf(&pod)
		assert.Equal(t, ours, m.mayWriteCost)
		assert.Equal(t, ours, mayWriteCost(m.gated))
		assert.Equal(t, []string{corev1.LabelHostname, corev1.LabelTopologyZone}, m.spreadKeys)
	}
}

func rerank(replicas []*replica) (writes int) {
	rank(replicas)
	for _, r := range replicas {
		if r.was != r.rank {
			r.was = r.rank
			writes++
		}
	}
	return writes
}

func TestEveryScaleDownIsEven(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var replicas []*replica
		for i := range rapid.IntRange(1, 40).Draw(t, "replicas") {
			zone := strconv.Itoa(rapid.IntRange(0, 2).Draw(t, "zone"))
			node := zone + strconv.Itoa(rapid.IntRange(0, 3).Draw(t, "node"))
			replicas = append(replicas, &replica{name: strconv.Itoa(i), domains: []string{zone, node}, was: rapid.IntRange(0, 20).Draw(t, "was")})
		}
		rerank(replicas)
		require.Zero(t, rerank(replicas), "ranks must settle")

		// No domain may lose a replica while another, beside it, is two behind.
		left := slices.SortedFunc(slices.Values(replicas), func(a, b *replica) int { return a.rank - b.rank })
		for ; len(left) > 0; left = left[:len(left)-1] {
			next, among := left[len(left)-1], left
			for level, domain := range next.domains {
				domains := byDomain(among, level)
				fullest := slices.MaxFunc(slices.Collect(maps.Values(domains)), func(a, b []*replica) int { return len(a) - len(b) })
				require.Len(t, domains[domain], len(fullest), "level %d", level)
				among = domains[domain]
			}
		}
	})
}

func TestALostPodCostsFewWrites(t *testing.T) {
	var replicas []*replica
	for i := range 900 {
		replicas = append(replicas, &replica{name: strconv.Itoa(i), domains: []string{strconv.Itoa(i % 3), strconv.Itoa(i % 300)}, was: unranked})
	}
	rerank(replicas)
	assert.LessOrEqual(t, rerank(replicas[1:]), 5)
}

// recordedLock answers each read with one record.
type recordedLock struct {
	resourcelock.Interface
	record resourcelock.LeaderElectionRecord
	err    error
}

func (l *recordedLock) Get(context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	return &l.record, fmt.Append(nil, l.record), l.err
}

func TestAReplicaKnowsWhetherThereIsALeader(t *testing.T) {
	lock := &recordedLock{}
	l := &lease{Interface: lock}
	read := func(holder string, age time.Duration, err error) bool {
		lock.record, lock.err = resourcelock.LeaderElectionRecord{HolderIdentity: holder, RenewTime: metav1.NewTime(time.Unix(1e9, 0).Add(-age))}, err
		_, _, _ = l.Get(t.Context())
		return l.held()
	}
	assert.False(t, l.held(), "before the first read")
	assert.False(t, read("a", time.Hour, nil), "a lease from long ago")
	assert.False(t, read("a", time.Hour, nil), "and not renewed")
	assert.True(t, read("a", time.Minute, nil), "renewed, whatever the leader's clock says")
	assert.True(t, read("a", time.Minute, assert.AnError), "a failed read")
	assert.False(t, read("a", time.Minute, apierrors.NewForbidden(corev1.Resource("leases"), leaseName, nil)), "balancing has been turned off")
	assert.True(t, read("b", 0, nil))
	assert.False(t, read("", 0, nil), "given up")
}

func TestAnOutageDoesNotCountAgainstTheLeader(t *testing.T) {
	for name, tc := range map[string]struct {
		err  error
		want time.Duration
	}{
		"the lease is not renewed": {nil, leaseDuration},
		"the API server is away":   {assert.AnError, maxOutage - retryPeriod + leaseDuration},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				lock := &recordedLock{record: resourcelock.LeaderElectionRecord{HolderIdentity: "a", RenewTime: metav1.Now()}}
				l := &lease{Interface: lock}
				for _, _, _ = l.Get(t.Context()); l.held() && time.Since(start) < time.Hour; _, _, _ = l.Get(t.Context()) {
					lock.err = tc.err
					time.Sleep(retryPeriod)
				}
				assert.Equal(t, tc.want, time.Since(start))
			})
		})
	}
}
