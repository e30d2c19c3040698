package assess

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/ruleset"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// sharing takes shares of the pools a, b and z, which are zones.
func (w *world) sharing(shares, more string) *engine.Policy {
	rulesets, err := ruleset.Parse("rules.yaml", []byte("{apiVersion: berth.dev/v1, kind: Ruleset, "+
		"pools: [{name: a, nodeLabel: zone=a}, {name: b, nodeLabel: zone=b}, {name: z, nodeLabel: zone=z}], rules: [{name: r, shares: ["+shares+"], "+more+"}]}"))
	require.NoError(w.t, err)
	policy, err := engine.Compile(rulesets)
	require.NoError(w.t, err)
	return policy
}

const evenly = "{pool: a, weight: 1}, {pool: b, weight: 1}"

// runSlotless runs a Deployment's pods as they are admitted with no controller.
func (w *world) runSlotless(policy *engine.Policy, nodes string) (pods []*corev1.Pod) {
	for i, node := range strings.Fields(nodes) {
		pod := w.replica("web", i, "")
		pod.Spec.Volumes, pod.OwnerReferences[0].Kind = nil, "ReplicaSet"
		pods = append(pods, w.run(policy, pod, node))
	}
	return pods
}

func (w *world) balanced() *simulate.Snapshot {
	snapshot := w.snapshot()
	snapshot.Balance()
	return snapshot
}

func TestAuditJudgesAPodByItsSlot(t *testing.T) {
	w := newWorld(t, "a1 b1")
	policy := w.sharing(evenly, "")
	pods := w.runSlotless(policy, "a1 a1 a1 a1")
	assert.Empty(t, w.audit(policy), "with no controller, the first share is right")

	misplaced := func() (names []string) {
		report, err := Audit(t.Context(), w.balanced(), policy, simulate.Fixed)
		require.NoError(t, err)
		for _, f := range report.Findings {
			for _, pod := range f.misplaced {
				names = append(names, pod.Name)
			}
		}
		return names
	}
	assert.Equal(t, []string{"web-1", "web-3"}, misplaced())
	pods[3].Annotations[engine.SlotAnnotation] = "0"
	assert.Equal(t, []string{"web-0", "web-2"}, misplaced(), "the others would get 1, 2 and 3")
	for i, pod := range pods {
		pod.Annotations[engine.SlotAnnotation] = strconv.Itoa(2 * i)
	}
	assert.Empty(t, misplaced())
}

func TestExplainJudgesAPodByTheSameSlotAsAudit(t *testing.T) {
	w := newWorld(t, "a1 b1")
	policy := w.sharing(evenly, "")
	w.runSlotless(policy, "a1 a1")
	explain := func(snapshot *simulate.Snapshot) *Explanation {
		got, err := ExplainLive(t.Context(), policy, snapshot, w.snapshot().Pods[1])
		require.NoError(t, err)
		return got
	}
	assert.Nil(t, explain(w.snapshot()).Outdated, "with no controller, the first share is right")

	report, err := Audit(t.Context(), w.balanced(), policy, simulate.Fixed)
	require.NoError(t, err)
	got := explain(w.balanced())
	assert.Equal(t, []Change{{[]string{"web-1"}, *got.Outdated}}, report.Findings[0].Outdated)
	assert.Equal(t, "It has no slot. Its replacement's would be 1, which gives pool b.", got.Split.Verdict(got.Kind))
}

func TestAuditChecksASpreadInEachShare(t *testing.T) {
	w := newWorld(t, "a1 a2 b1 b2")
	policy := w.sharing(evenly, "topologyPolicy: spreadAcrossNodes")
	for i, node := range strings.Fields("a1 b1 a2 b1") {
		pod := w.replica("db", i, "")
		pod.Labels[appsv1.PodIndexLabel] = strconv.Itoa(i)
		w.run(policy, pod, node)
	}
	findings := w.audit(policy)
	require.Len(t, findings, 1)
	require.Len(t, findings[0].Breaches, 1)
	assert.Equal(t, "db-3", findings[0].Breaches[0].Move)
}

func TestPlanTriesEveryShare(t *testing.T) {
	w := newWorld(t, "a1 b1")
	today, proposed := w.policy(), w.sharing("{pool: a, weight: 1}, {pool: z, weight: 1}", "")
	w.runSlotless(today, "a1 a1 b1 b1")
	report, err := Plan(t.Context(), w.balanced(), today, proposed, simulate.Fixed)
	require.NoError(t, err)
	require.Equal(t, 1, report.Stranded)
	assert.Equal(t, []string{"web-1", "web-3"}, report.Effects[0].Stranded.Pods)

	report = w.plan(today, proposed)
	assert.Zero(t, report.Stranded)
	require.Len(t, report.Effects[0].Notices, 1)
	assert.Contains(t, report.Effects[0].Notices[0].Message, "turn on serve --balance")
}

func TestStatusOfShares(t *testing.T) {
	w, now := newWorld(t, "a1 b1"), time.Unix(1e9, 0)
	policy := w.sharing(evenly, "")
	pods := w.runSlotless(policy, "a1 _")
	summary := func(snapshot *simulate.Snapshot) (text string) {
		checks, err := checkShares(t.Context(), snapshot, policy)
		require.NoError(t, err)
		for _, check := range append(checks, checkGates(snapshot, now)...) {
			text += fmt.Sprintf("%s %s;", check.Severity, check.Reason)
		}
		return text
	}
	assert.Equal(t, "problem BalanceNeeded;", summary(w.snapshot()))
	assert.Equal(t, "warning PodsWithoutSlot;ok ;", summary(w.balanced()))

	pods[0].Annotations[engine.SlotAnnotation] = "0"
	pods[1].Spec.SchedulingGates, pods[1].CreationTimestamp = []corev1.PodSchedulingGate{{Name: engine.ShareGate}}, metav1.NewTime(now)
	assert.Equal(t, "problem GatedPods;", summary(w.snapshot()))
	assert.Equal(t, "warning GatedPods;", summary(w.balanced()))
	now = now.Add(time.Minute)
	assert.Equal(t, "problem GatedPods;", summary(w.balanced()))
}
