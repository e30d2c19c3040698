package oracle

import (
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/pkg/assess"
	"github.com/berth-k8s/berth/pkg/cluster"
	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/ruleset"
	"github.com/berth-k8s/berth/pkg/simulate"
)

func (s *stage) compile(rules []string) *engine.Policy {
	rulesets, err := ruleset.Parse("rules.yaml", []byte(rulesetOf(rules)))
	require.NoError(s, err)
	policy, err := engine.Compile(rulesets)
	require.NoError(s, err)
	return policy
}

// plan gives each case two reports, as for "berth plan" with -n and with -A, from one snapshot.
func (b *batch) plan(today, proposed *engine.Policy) {
	client, err := cluster.NewClient(b.Config)
	require.NoError(b, err)
	snapshot, err := client.Snapshot(b.Context(), cluster.Mode{Namespace: berth.Namespace}, cluster.Scan{
		Kinds: []string{kube.KindPod, kube.KindDeployment, kube.KindStatefulSet}, Listing: func(string) {},
	})
	require.NoError(b, err)
	plan := func(scope string) *assess.PlanReport {
		snapshot.Scope = scope
		report, err := assess.Plan(b.Context(), snapshot, today, proposed, simulate.Fixed)
		require.NoError(b, err)
		return report
	}
	whole := plan("")
	for _, c := range b.cases {
		c.plans = []*assess.PlanReport{plan(homeOf(c.slot())), whole}
		b.checkExplain(c, snapshot, today)
	}
}

// checkExplain requires that explain find no node for a pod for which the scheduler found none.
func (b *batch) checkExplain(c *testCase, snapshot *simulate.Snapshot, today *engine.Policy) {
	for _, pod := range snapshot.InScope() {
		if !pod.IsPending() {
			continue
		}
		explanation, err := assess.ExplainLive(b.Context(), today, snapshot, pod)
		require.NoError(b, err)
		if b.count("explain: Pending pods"); explanation.Pending.Fitting > 0 {
			b.report(c, "explain: it finds a node for a Pending pod", c.workloads[slices.IndexFunc(c.workloads, func(w *workload) bool { return w.name == pod.Labels.Get("app") })])
		}
	}
}

func effectOn(w *workload, report *assess.PlanReport) *assess.Effect {
	if i := slices.IndexFunc(report.Effects, func(e *assess.Effect) bool { return e.Name == w.name }); i >= 0 {
		return report.Effects[i]
	}
	return &assess.Effect{}
}

type prophecy string

const (
	bound   prophecy = "bound"
	pending prophecy = "Pending"
	either  prophecy = "the scheduler's choice"
)

func prophecyOf(e *assess.Effect) prophecy {
	said := bound
	for _, s := range []*assess.Stranding{e.Stranded, e.Stalled, e.AtRisk} {
		if s != nil && !s.DependsOnScheduler {
			return pending
		} else if s != nil {
			said = either
		}
	}
	return said
}

// checkPlan holds a case's reports against what the scheduler has done.
func (b *batch) checkPlan(s *stage, c *testCase) {
	var spared []*workload
	for _, w := range c.workloads {
		b.count("check 1: workloads foretold to be " + string(prophecyOf(effectOn(w, c.plans[0]))))
		for _, report := range c.plans {
			switch effect := effectOn(w, report); {
			case len(w.replicas) > 0 && c.changes[w] != (len(effect.Changes) > 0):
				b.report(c, "check 1: plan and admission disagree on whether it changes", w)
			case prophecyOf(effect) == bound && w.refused != nil:
				b.report(c, "check 1: plan calls it fine, and it is Pending", w)
			case prophecyOf(effect) == pending && w.refused == nil && !slices.Contains(spared, w):
				spared = append(spared, w)
			}
		}
	}
	// Old pods count towards a spread, so a rollout can pass and leave pods that could never come back.
	for _, w := range spared {
		if s.outage(c, w); w.refused == nil {
			b.report(c, "check 1: plan calls it stranded, and it is bound", w)
		}
	}
}
