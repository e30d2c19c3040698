package assess

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/simulate"
)

const toZoneB = "nodeSelector: {zone: b}"

func asking(resources string) string {
	return "containers: [{name: main, resources: {requests: {" + resources + "}}}]"
}

func near(app string) string {
	return "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, namespaces: [shop], labelSelector: {matchLabels: {app: " + app + "}}}]}}"
}

// verdicts gives each workload of which a plan says more than that it changes.
func verdicts(report *PlanReport) string {
	var all []string
	for _, e := range report.Effects {
		switch s := e.Stranded; {
		case s != nil && s.Anyway:
			all = append(all, e.Name+" already")
		case s != nil && s.DependsOnScheduler:
			all = append(all, e.Name+" likely")
		case s != nil:
			all = append(all, fmt.Sprint(e.Name, " stranded ", len(s.Pods), " by ", s.Constraints[0].Field))
		case e.Stalled != nil && !e.Stalled.Anyway:
			all = append(all, e.Name+" stalls")
		case e.Stalled != nil:
			all = append(all, e.Name+" stalled already")
		case e.AtRisk != nil && !e.AtRisk.Anyway:
			all = append(all, e.Name+" at risk")
		case e.NeedsRoom != nil:
			all = append(all, e.Name+" needs room")
		}
	}
	return strings.Join(all, "; ")
}

func TestPlanForetellsTheScheduler(t *testing.T) {
	for name, test := range map[string]struct {
		nodes, rule    string
		run            func(w *world, today *engine.Policy)
		fixed, elastic string
	}{
		"three large pods go to one node": {
			nodes: "a1 a2 a3 b1", rule: toZoneB, fixed: "db stranded 2 by resources", elastic: "db needs room",
			run: func(w *world, today *engine.Policy) { w.runSet(today, "db", asking("cpu: 40"), "a1 a2 a3") },
		},
		"another namespace has taken the room": {
			nodes: "a1 b1", rule: "match: {application: db}, " + toZoneB, fixed: "db stranded 1 by resources", elastic: "db needs room",
			run: func(w *world, today *engine.Policy) {
				w.runSet(today, "db", asking("cpu: 40"), "a1")
				w.runSet(today, "other", asking("cpu: 40"), "b1")[0].Namespace = "elsewhere"
			},
		},
		"the pool has no such device": {
			nodes: "a1 b1", rule: toZoneB, fixed: "trainer stranded 1 by resources", elastic: "trainer stranded 1 by resources",
			run: func(w *world, today *engine.Policy) {
				w.nodes[0].Allocatable = append(w.nodes[0].Allocatable, simulate.Resource{Name: "example.com/gpu", Amount: 1})
				w.runSet(today, "trainer", asking("example.com/gpu: 1"), "a1")
			},
		},
		"no new node can stand in for the one that a pod names": {
			nodes: "a1 b1", rule: "match: {application: db}, nodeSelector: {kubernetes.io/hostname: b1}", fixed: "db stranded 1 by resources", elastic: "db stranded 1 by resources",
			run: func(w *world, today *engine.Policy) {
				w.runSet(today, "db", asking("cpu: 40"), "a1")
				w.runSet(today, "other", asking("cpu: 40"), "b1")
			},
		},
		"two workloads swap full nodes": {
			nodes: "a1 b1", rule: "match: {application: db}, " + toZoneB + "}, {name: back, match: {application: other}, nodeSelector: {zone: a}",
			run: func(w *world, today *engine.Policy) {
				w.runSet(today, "db", asking("cpu: 40"), "a1")
				w.runSet(today, "other", asking("cpu: 40"), "b1")
			},
		},
		"a harmless change in a full cluster": {
			nodes: "a1 b1", rule: "tolerations: [{key: spot, operator: Exists}]",
			run: func(w *world, today *engine.Policy) {
				w.runSet(today, "large", asking("cpu: 44"), "a1 b1")
				w.runSet(today, "small", asking("cpu: 10"), "a1 a1 b1 b1")
			},
		},
		"replicas want one host port": {
			nodes: "a1 b1", rule: toZoneB, fixed: "proxy stranded 1 by hostPort", elastic: "proxy stranded 1 by hostPort",
			run: func(w *world, today *engine.Policy) {
				w.runSet(today, "proxy", "containers: [{name: main, ports: [{containerPort: 80, hostPort: 80}]}]", "a1 b1")
			},
		},
		"a group of three workloads has two nodes": {
			nodes: "a1 b1", rule: "topologyPolicy: onePerNode", fixed: "y likely", elastic: "y likely",
			run: func(w *world, today *engine.Policy) {
				for i, app := range []string{"x", "y", "z"} {
					w.runSet(today, app, "", []string{"a1", "a1", "b1"}[i])[0].Labels["berth.dev/group"] = "all"
				}
			},
		},
		"a pod of another namespace cannot follow the one that it needs": {
			nodes: "a1 b1!", rule: "match: {application: db}, " + toZoneB + ", tolerations: [{key: dedicated, operator: Exists}]",
			fixed: "cache stranded 1 by podAffinity.required", elastic: "cache stranded 1 by podAffinity.required",
			run: func(w *world, today *engine.Policy) {
				w.scope = "shop"
				w.runSet(today, "db", "", "a1")
				w.runSet(today, "cache", near("db"), "a1")[0].Namespace = "elsewhere"
			},
		},
		"a pod can follow the one that it needs": {
			nodes: "a1 b1", rule: "match: {application: db}, " + toZoneB,
			run: func(w *world, today *engine.Policy) {
				w.runSet(today, "db", "", "a1")
				w.runSet(today, "cache", near("db"), "a1")
			},
		},
		"a pod can follow only to one of the nodes": {
			nodes: "a1 b1 b2 b3 b4!", rule: "match: {application: db}, " + toZoneB + ", tolerations: [{key: dedicated, operator: Exists}]", fixed: "cache at risk", elastic: "cache at risk",
			run: func(w *world, today *engine.Policy) {
				w.runSet(today, "db", "", "a1")
				w.runSet(today, "cache", near("db"), "a1")
			},
		},
		"the rollout fits, and the next has no room to surge": {
			nodes: "a1 a2 b1", rule: toZoneB, fixed: "web stalls", elastic: "web needs room",
			run: func(w *world, today *engine.Policy) {
				w.deploy("web", 2, "25%", w.runSet(today, "web", asking("cpu: 30"), "a1 a2")...)
			},
		},
		"a newcomer takes the room that a Deployment surges into": {
			nodes: "a1 b1", rule: "match: {application: db}, " + toZoneB, fixed: "web stalls", elastic: "web needs room",
			run: func(w *world, today *engine.Policy) {
				w.runSet(today, "db", asking("cpu: 20"), "a1")
				w.deploy("web", 1, "25%", w.runSet(today, "web", toZoneB+", "+asking("cpu: 30"), "b1")...)
			},
		},
		"whether a Deployment can surge depends on where a newcomer lands": {
			nodes: "a1 b1 b2 b3 b4", rule: "match: {application: db}, replace: [nodeSelector], " + toZoneB, fixed: "web at risk", elastic: "web at risk",
			run: func(w *world, today *engine.Policy) {
				w.runSet(today, "db", "nodeSelector: {zone: a}, "+asking("cpu: 20"), "a1")
				w.deploy("web", 1, "25%", w.runSet(today, "web", "nodeSelector: {kubernetes.io/hostname: b1}, "+asking("cpu: 30"), "b1")...)
			},
		},
		"a Deployment surges once another workload has left": {
			nodes: "a1 b1 c1", rule: "match: {application: web}, " + toZoneB + "}, {name: away, match: {application: db}, nodeSelector: {zone: c}",
			run: func(w *world, today *engine.Policy) {
				w.runSet(today, "db", asking("cpu: 40"), "b1")
				w.deploy("web", 1, "25%", w.runSet(today, "web", asking("cpu: 30"), "a1")...)
			},
		},
		"a Deployment has no room to surge already": {
			nodes: "a1", rule: "match: {application: none}, " + toZoneB, fixed: "web stalled already", elastic: "web needs room",
			run: func(w *world, today *engine.Policy) {
				w.deploy("web", 1, "25%", w.runSet(today, "web", asking("cpu: 40"), "a1")...)
			},
		},
		"a claim's class makes no volume where an enforced rule wants the pod": {
			nodes: "a1 b1", rule: toZoneB + ", enforce: true", fixed: "db stranded 1 by volume", elastic: "db stranded 1 by volume",
			run: func(w *world, today *engine.Policy) {
				w.classTerms = []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "zone", Operator: "In", Values: []string{"a"}}}}}
				w.runSet(today, "db", "", "a1")
			},
		},
		"a CronJob's limit is more than the pool has free": {
			nodes: "a1 b1", rule: "match: {kinds: CronJob}, " + toZoneB, fixed: "report stranded 0 by resources", elastic: "report needs room",
			run: func(w *world, today *engine.Policy) {
				job := &batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "report"}}
				job.Spec.JobTemplate.Spec.Template.Spec = w.replica("report", 0, "containers: [{name: main, resources: {limits: {cpu: 40}}}]").Spec
				w.objects = append(w.objects, job)
				w.runSet(today, "other", asking("cpu: 40"), "b1")
			},
		},
		"a DaemonSet's pods tolerate a cordon": {
			nodes: "a1 b1-", rule: "match: {kinds: DaemonSet}, " + toZoneB,
			run: func(w *world, _ *engine.Policy) { w.objects = append(w.objects, daemonSet(corev1.PodSpec{})) },
		},
		"a DaemonSet gains a node that is full": {
			nodes: "a1 b1!", rule: "match: {kinds: DaemonSet}, tolerations: [{key: dedicated, operator: Exists}]",
			fixed: "agent stranded 0 by resources", elastic: "agent stranded 0 by resources",
			run: func(w *world, today *engine.Policy) {
				w.objects = append(w.objects, daemonSet(w.replica("agent", 0, asking("cpu: 1")).Spec))
				w.runSet(today, "other", "tolerations: [{operator: Exists}], "+asking("cpu: 64"), "b1")
			},
		},
		"a Pending pod that the change lets in takes the room only if it is made again first": {
			nodes: "a1 b1!", rule: toZoneB + ", tolerations: [{key: dedicated, operator: Exists}]", fixed: "db likely", elastic: "needs room",
			run: func(w *world, today *engine.Policy) {
				w.runSet(today, "db", asking("cpu: 25"), "a1 a1")
				w.runSet(today, "other", toZoneB+", "+asking("cpu: 25"), "_")
			},
		},
		"pods compete for room already": {
			nodes: "a1", rule: "match: {application: none}, " + toZoneB, fixed: "y already", elastic: "y needs room",
			run: func(w *world, today *engine.Policy) {
				w.runSet(today, "x", asking("cpu: 40"), "_")
				w.runSet(today, "y", asking("cpu: 30"), "_")
			},
		},
	} {
		for capacity, want := range map[simulate.Capacity]string{simulate.Fixed: test.fixed, simulate.Elastic: test.elastic} {
			t.Run(name+"/"+string(capacity), func(t *testing.T) {
				w := newWorld(t, test.nodes)
				w.capacity = capacity
				test.run(w, w.policy())
				report := w.plan(w.policy(), w.policy(test.rule))
				assert.Contains(t, verdicts(report), want)
				assert.Equal(t, want == "", verdicts(report) == "", verdicts(report))
				fails := strings.Contains(want, "stranded") || strings.Contains(want, "likely") || strings.Contains(want, "stalls")
				assert.Equal(t, fails, report.Fails(false), verdicts(report))
			})
		}
	}
}

func daemonSet(spec corev1.PodSpec) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "agent"}, Spec: appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{Spec: spec}}}
}

func TestPlanWarnsOfRulesThatLoseTheirEffect(t *testing.T) {
	const (
		enforced = "nodeSelector: {disk: ssd}, enforce: true"
		inZoneA  = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]}}}"
	)
	for name, test := range map[string]struct {
		spec            string
		today, proposed []string
		want            engine.Reason
	}{
		"an enforced rule no longer matches": {today: []string{enforced}, proposed: []string{"match: {application: bd}, " + enforced}, want: EnforcedRuleLost},
		"a rule is no longer enforced":       {today: []string{enforced}, proposed: []string{"nodeSelector: {disk: ssd}"}, want: EnforcedRuleLost},
		"an enforced rule is renamed":        {today: []string{enforced}, proposed: []string{"", enforced}},
		"a rule loses to the pod's selector": {spec: "nodeSelector: {zone: a}", proposed: []string{toZoneB}, want: RuleOverridden},
		"a rule loses to the pod's affinity": {spec: inZoneA, proposed: []string{toZoneB}, want: engine.NodeConflict},
		"a new rule loses to another":        {proposed: []string{toZoneB, "nodeSelector: {zone: a}"}, want: RuleOverridden},
		"a new rule takes over from an old":  {today: []string{toZoneB}, proposed: []string{toZoneB, "nodeSelector: {zone: a}"}},
		"a rule loses as it has always done": {spec: "nodeSelector: {zone: a}", today: []string{toZoneB}, proposed: []string{toZoneB}},
	} {
		w := newWorld(t, "a1 b1")
		w.runSet(w.policy(test.today...), "db", test.spec, "a1")
		report := w.plan(w.policy(test.today...), w.policy(test.proposed...))
		assert.False(t, report.Fails(false), name)
		if assert.Equal(t, test.want != "", report.Fails(true), name) && test.want != "" {
			assert.Equal(t, test.want, report.Effects[0].Notices[0].Reason, name)
		}
	}
}

func TestPlanListsTheRulesThatMatchNothing(t *testing.T) {
	w := newWorld(t, "a1 b1")
	w.runSet(w.policy(), "trainer", "", "a1")
	report := w.plan(w.policy(), w.policy("match: {application: trainer}, dryRun: true, "+toZoneB, "match: {application: traner}, "+toZoneB))
	assert.Equal(t, []string{"r1"}, report.UnmatchedRules)
}

func TestOneUnreadablePodDoesNotHideTheOthers(t *testing.T) {
	w := newWorld(t, "a1")
	w.runSet(w.policy(), "db", "", "a1")
	w.runSet(w.policy(), "huge", "", "a1")[0].Spec.Tolerations = make([]corev1.Toleration, 20_001)
	report := w.plan(w.policy(), w.policy(toZoneB))
	require.Len(t, report.Effects, 2)
	assert.Equal(t, 1, report.Stranded)
	assert.Contains(t, report.Effects[1].Notices[0].Message, "not checked")
}
