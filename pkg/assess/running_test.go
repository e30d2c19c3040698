package assess

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/ruleset"
	"github.com/berth-k8s/berth/pkg/simulate"
)

func podsOf(changes ...[]Change) string {
	var names []string
	for _, c := range slices.Concat(changes...) {
		names = append(names, c.Pods...)
	}
	return strings.Join(names, " ")
}

func TestOnlyAPodThatIsNotWhereTheRulesWantItNeedsARestart(t *testing.T) {
	const (
		tolerant  = "tolerations: [{key: dedicated, operator: Exists}]"
		apart     = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}}"
		near      = "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {matchLabels: {app: cache}}}]}}"
		preferred = "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: zone, operator: In, values: [%s]}]}}]}}"
	)
	for _, test := range []struct{ was, is, on, restart, inPlace string }{
		{"", "nodeSelector: {zone: a}", "a1 b1", "db-1", "db-0"},
		{"nodeSelector: {zone: a}", "", "a1", "", "db-0"},
		{"", tolerant, "a1", "", "db-0"},
		{tolerant, "", "a1 c1", "db-1", "db-0"},
		{"", "nodeSelector: {disk: ssd}", "c1", "", "db-0"},
		{"", apart, "a1 a2 b1", "db-0 db-1", "db-2"},
		{"", near, "a1 b1", "db-0", "db-1"},
		{"", "topologyPolicy: spreadAcrossZones", "a1 a2 b1", "", "db-0 db-1 db-2"},
		{"", "topologyPolicy: spreadAcrossZones", "a1 a2", "db-0 db-1", ""},
		{"", "topologyPolicy: singleZone", "a1 a2 b1", "db-2", "db-0 db-1"},
		{"", "topologyPolicy: preferSpreadAcrossZones", "a1 b1", "", "db-0 db-1"},
		{"", "topologyPolicy: preferSpreadAcrossZones", "a1 a2", "db-0 db-1", ""},
		{"", "topologyPolicy: preferSingleZone", "a1 a2 b1", "db-2", "db-0 db-1"},
		{"", "topologyPolicy: preferOnePerNode", "a1 a1", "db-0 db-1", ""},
		{"", "topologyPolicy: preferOnePerNode", "a1 a1 a2 b1", "", "db-0 db-1 db-2 db-3"},
		{"topologyPolicy: preferOnePerNode", "topologyPolicy: preferOnePerNode, " + tolerant, "a1 a1", "", "db-0 db-1"},
		{"", fmt.Sprintf(preferred, "a"), "a1 b1", "db-1", "db-0"},
		{"", fmt.Sprintf(preferred, "c"), "a1", "", "db-0"},
	} {
		w, match := newWorld(t, "a1 a2 b1 c1!"), "match: {application: db}, "
		w.runSet(w.policy(), "cache", "", "b1")
		w.runSet(w.policy(match+test.was), "db", "", test.on)
		report := w.report(w.policy(match + test.is))
		var restart, inPlace string
		for _, f := range report.Findings {
			restart += podsOf(f.Missed, f.Outdated)
		}
		for _, in := range report.InPlace {
			inPlace += podsOf(in.Changes)
		}
		assert.Equal(t, []string{test.restart, test.inPlace}, []string{restart, inPlace}, "%+v", test)
		assert.Equal(t, test.restart != "", report.Fails(), "%+v", test)
	}
}

func TestAuditFindsARelabelledNode(t *testing.T) {
	for rule, want := range map[string]Value{
		"nodeSelector: {disk: ssd, zone: a}": {"nodeSelector", "disk=ssd"},
		ownAffinity("disk", "ssd"):           {"nodeAffinity.required", "disk In [ssd]"},
	} {
		w := newWorld(t, "a1 a2")
		w.runSet(w.policy(rule), "db", "", "a1 a2")
		w.nodes[1].Labels = w.nodes[1].Labels.With("disk", "hdd")
		findings := w.audit(w.policy(rule))
		require.Len(t, findings, 1)
		assert.Equal(t, []Mismatch{{"db-1", "a2", want}}, findings[0].Relabelled)
		assert.Equal(t, []any{Evict, "db-1"}, []any{findings[0].Remedy.Action, findings[0].Remedy.Pod})

		w.nodes[0].Labels = w.nodes[0].Labels.Without("disk")
		assert.Equal(t, MendFirst, w.audit(w.policy(rule))[0].Remedy.Action)
	}
}

func ownAffinity(key, value string) string {
	return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: " + key + ", operator: In, values: [" + value + "]}]}]}}}"
}

func TestAuditFindsARuleThatLosesToThePodsOwnField(t *testing.T) {
	const toB, ownSelector = "nodeSelector: {zone: b}", "nodeSelector: {zone: a}"
	for _, test := range []struct {
		own   string
		rules []string
		want  engine.Overruling
	}{
		{ownAffinity("zone", "a"), []string{toB}, engine.Overruling{Source: "rule/r0", Key: "zone", By: ruleset.FieldNodeAffinity}},
		{ownAffinity("zone", "a"), []string{ownAffinity("zone", "b")}, engine.Overruling{Source: "rule/r0", Key: "zone", By: ruleset.FieldNodeAffinity}},
		{ownSelector, []string{toB + ", tolerations: [{key: b}]"}, engine.Overruling{Source: "rule/r0", Key: "zone", By: ruleset.FieldNodeSelector}},
		{ownSelector, []string{"nodeSelector: {zone: c}", ownAffinity("zone", "b")}, engine.Overruling{Source: "rule/r1", Key: "zone", By: ruleset.FieldNodeSelector}},
		{ownSelector, []string{"match: {except: {selectsOn: zone}}, " + toB}, engine.Overruling{}},
		// A stronger rule agrees with the pod.
		{ownSelector, []string{toB, ownSelector}, engine.Overruling{}},
		{ownAffinity("zone", "a"), []string{toB, ownSelector}, engine.Overruling{}},
		{ownAffinity("disk", "ssd"), []string{ownSelector}, engine.Overruling{}},
	} {
		for _, placed := range []bool{true, false} {
			w := newWorld(t, "a1 b1")
			today, was := w.policy(test.rules...), w.policy()
			if placed {
				was = today
			}
			w.runSet(was, "db", test.own, "a1")
			report := w.report(today)
			if test.want == (engine.Overruling{}) {
				assert.Empty(t, report.Findings, "%+v", test)
				continue
			}
			require.Len(t, report.Findings, 1, "%+v", test)
			assert.Equal(t, []Overruled{{test.want, []string{"db-0"}}}, report.Findings[0].Overruled)
			assert.Contains(t, report.Findings[0].Remedy.String(), fmt.Sprintf(`a restart will not help; add "replace: [%s]" to %s`, test.want.By, test.want.Source))
			assert.Empty(t, report.InPlace)
		}
	}
}

func TestAuditFindsAPodThatItsVolumeKeepsFromTheRulesNodes(t *testing.T) {
	w := newWorld(t, "a1 b1")
	w.runSet(w.policy("nodeSelector: {zone: a}"), "db", "", "a1")
	w.bind("db-0", "a")
	today := w.policy("nodeSelector: {zone: b}")
	// A restart changes its fields, and not its node.
	for range 2 {
		report := w.report(today)
		require.Len(t, report.Findings, 1)
		assert.Equal(t, []Mismatch{{"db-0", "a1", Value{"nodeSelector", "zone=b"}}}, report.Findings[0].Held)
		assert.Equal(t, Rebuild, report.Findings[0].Remedy.Action)
		assert.Empty(t, report.InPlace)
		w.objects = nil
		w.runSet(today, "db", "", "a1")
	}
}

func TestAuditFindsAPodThatBerthKeepsPending(t *testing.T) {
	const big = "containers: [{name: main, resources: {requests: {cpu: 40}}}]"
	for _, test := range []struct{ rule, spec, on, decisive string }{
		{"nodeSelector: {zone: a, disk: hdd}", "", "_", "nodeSelector: disk=hdd"},
		{"nodeSelector: {zone: c}", "", "_", "taint: dedicated:NoSchedule"},
		{"nodeSelector: {zone: a}", big, "a1 _", "resources: insufficient cpu for a request of 40"},
		{"topologyPolicy: onePerNode", "", "a1 b1 _", "podAntiAffinity.required: kubernetes.io/hostname, pods app=db"},
		{"replace: [tolerations]", "nodeSelector: {zone: c}, tolerations: [{operator: Exists}]", "_", "taint: dedicated:NoSchedule"},
		// These would wait without Berth too, or only until the scheduler gets to them.
		{"nodeSelector: {disk: ssd}", big, "a1 b1 _", ""},
		{"nodeSelector: {disk: ssd}", "nodeSelector: {zone: z}", "_", ""},
		{"nodeSelector: {disk: ssd}", "", "_", ""},
	} {
		w := newWorld(t, "a1 b1 c1!")
		pods := w.runSet(w.policy(test.rule), "db", test.spec, test.on)
		report, name := w.report(w.policy(test.rule)), pods[len(pods)-1].Name
		if test.decisive == "" {
			assert.Empty(t, report.Findings, "%+v", test)
			assert.Equal(t, []simulate.Ref{{Namespace: "shop", Kind: "Pod", Name: name}}, report.OtherPending)
			continue
		}
		require.Len(t, report.Findings, 1, "%+v", test)
		f := report.Findings[0]
		assert.Equal(t, []any{[]string{name}, AddNode}, []any{f.Pending.Pods, f.Remedy.Action})
		assert.Contains(t, f.Pending.Constraints[0].String(), test.decisive)
	}
}

func TestAPendingPodIsReplacedOnceThatWouldHelp(t *testing.T) {
	w := newWorld(t, "a1 b1")
	w.runSet(w.policy("nodeSelector: {zone: z}"), "db", "", "_")
	assert.Equal(t, Rebalance, w.audit(w.policy("nodeSelector: {zone: a}"))[0].Remedy.Action)
	assert.Equal(t, MendFirst, w.audit(w.policy("nodeSelector: {zone: y}"))[0].Remedy.Action)

	// Its volume was bound after its admission, and the rule would now give way.
	w.objects = nil
	w.runSet(w.policy("nodeSelector: {zone: a}"), "db", "", "_")
	w.bind("db-0", "b")
	assert.Equal(t, Rebalance, w.audit(w.policy("nodeSelector: {zone: a}"))[0].Remedy.Action)
}

func TestAnAutoscalerIsLeftToAddRoom(t *testing.T) {
	w := newWorld(t, "a1 b1")
	w.capacity = simulate.Elastic
	w.runSet(w.policy("nodeSelector: {zone: a}"), "db", "containers: [{name: main, resources: {requests: {cpu: 40}}}]", "a1 _")
	report := w.report(w.policy("nodeSelector: {zone: a}"))
	assert.Empty(t, report.Findings)
	assert.Len(t, report.OtherPending, 1)
}

func TestAnObjectThatCannotBeReadIsAFinding(t *testing.T) {
	w := newWorld(t, "a1 b1")
	w.runSet(w.policy(), "big", "", "a1")[0].Spec.Tolerations = make([]corev1.Toleration, 20_001)
	w.runSet(w.policy(), "db", "", "a1")
	findings := w.audit(w.policy("nodeSelector: {zone: b}"))
	require.Len(t, findings, 2)
	assert.Contains(t, findings[0].Unchecked, kube.ErrMalformed.Error())
	assert.Equal(t, []Action{Simplify, Evict}, []Action{findings[0].Remedy.Action, findings[1].Remedy.Action})
}

func TestAuditMindsAStorageClassOfSomeZones(t *testing.T) {
	w := newWorld(t, "a1 b1 c1")
	w.classTerms = []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "zone", Operator: "In", Values: []string{"a", "b"}}}}}
	policy := w.policy("topologyPolicy: spreadAcrossZones")
	for _, pod := range w.runSet(policy, "db", "", "a1 a1 b1 b1") {
		w.bind(pod.Name, pod.Spec.NodeName[:1])
	}
	assert.Empty(t, w.audit(policy), "no volume can be made in the empty zone")

	f := w.audit(w.policy("nodeSelector: {zone: c}"))[0]
	assert.Equal(t, []any{"storage class zonal", Untie}, []any{f.Overruled[0].Tie, f.Remedy.Action})
}

func TestAuditFindsARulesOwnConstraintBroken(t *testing.T) {
	const (
		spread = "topologySpreadConstraints: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: db}}}]"
		apart  = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}}"
	)
	for _, test := range []struct {
		rule, own, on string
		unmet         int
	}{
		{spread, "", "a1 a2 b1", 0},
		{spread, "", "a1 a2", 2},
		{apart, "", "a1 b1", 0},
		{apart, "", "a1 a2", 2},
		{"nodeSelector: {disk: ssd}", spread, "a1 a2", 0},
	} {
		w := newWorld(t, "a1 a2 b1")
		w.runSet(w.policy(test.rule), "db", test.own, test.on)
		var unmet []Mismatch
		for _, f := range w.audit(w.policy(test.rule)) {
			unmet = append(unmet, f.Unmet...)
			assert.Equal(t, Evict, f.Remedy.Action)
		}
		assert.Len(t, unmet, test.unmet, "%+v", test)
	}
}

// The first release placed these. Their peers, tolerations and soft constraints are written otherwise now.
func TestAnUpgradeAloneNeedsNoRestart(t *testing.T) {
	w := newWorld(t, "a1 b1")
	var stored struct {
		Pod       corev1.Pod
		DaemonSet appsv1.DaemonSet
	}
	text, err := os.ReadFile("testdata/placed-by-first-release.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &stored))
	w.objects = append(w.objects, &stored.Pod, &stored.DaemonSet)
	stored.Pod.Spec.NodeName = "a1"
	report := w.report(w.policy(
		"topologyPolicy: spreadAcrossNodes, tolerations: [{key: a, value: b}, {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30}]",
		"match: {kinds: DaemonSet}, nodeSelector: {pool: db}, tolerations: [{key: dedicated, value: db}, {key: dedicated, operator: Exists}]"))
	assert.Empty(t, report.Findings)
	require.Len(t, report.InPlace, 1)
	for _, changed := range slices.Concat(report.InPlace[0].Changes[0].Added, report.InPlace[0].Changes[0].Removed) {
		assert.Equal(t, "topologySpreadConstraints", changed.Field)
	}
}
