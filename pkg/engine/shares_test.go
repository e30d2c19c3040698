package engine_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

const (
	sharePools = "pools: [{name: od, nodeLabel: cap=od}, {name: spot, nodeLabel: cap=spot, taints: spot:NoSchedule}], "
	halves     = "shares: [{pool: od, weight: 1}, {pool: spot, weight: 1}]"
	spotShare  = "nodeSelector: {cap: spot}, tolerations: [{key: spot, EQUAL, effect: NoSchedule}]"
)

var ofReplicaSet = ownedBy("apps/v1", "ReplicaSet", "web")

func ofStatefulSet(index string) string {
	return `labels: {tier: web, apps.kubernetes.io/pod-index: "` + index + `"}, ` + ownedBy("apps/v1", "StatefulSet", "db")
}

func TestSharesAtAdmission(t *testing.T) {
	rules := sharePools + "rules: [{name: a, " + halves + "}]"
	runPodCases(t, map[string]podCase{
		"by ordinal":              {ruleset: rules, metadata: ofStatefulSet("3"), want: spotShare},
		"by a very large ordinal": {ruleset: rules, metadata: ofStatefulSet("2147483647"), want: spotShare},
		"less the first ordinal": {
			ruleset: rules, metadata: ofStatefulSet("3"), want: "nodeSelector: {cap: od}",
			cluster: cluster{workloads: map[string]*engine.Workload{"StatefulSet/db": {FirstOrdinal: 1}}},
		},
		"by a Job's index": {ruleset: rules, metadata: `labels: {batch.kubernetes.io/job-completion-index: "1"}, ` + ownedBy("batch/v1", "Job", "j"), want: spotShare},
		"a bare pod, whatever it claims": {
			ruleset: rules, metadata: `labels: {apps.kubernetes.io/pod-index: "1"}, annotations: {berth.dev/slot: "1"}`, want: "nodeSelector: {cap: od}",
		},
		"with no controller running": {
			ruleset: rules, metadata: ofReplicaSet, want: "nodeSelector: {cap: od}", notices: []string{"FirstShare: turn on serve --balance"},
		},
		"a stronger pool wins":  {ruleset: sharePools + "rules: [{name: a, " + halves + "}, {name: b, pool: spot}]", metadata: ofReplicaSet, want: spotShare},
		"stronger shares win":   {ruleset: sharePools + "rules: [{name: b, pool: od}, {name: a, " + halves + "}]", metadata: ofStatefulSet("1"), want: spotShare},
		"its own selector wins": {ruleset: rules, metadata: ofStatefulSet("0"), spec: "nodeSelector: {cap: x}", want: "nodeSelector: {cap: x}"},
		"in a profile": {
			ruleset: sharePools + "profiles: [{name: p, allow: {}, " + halves + "}]", metadata: "annotations: {berth.dev/profile: p}, " + ofStatefulSet("1"), want: spotShare,
		},
		"preferred": {
			ruleset: sharePools + "rules: [{name: a, shares: [{pool: spot, prefer: true}]}]", metadata: ofReplicaSet,
			want: "tolerations: [{key: spot, EQUAL, effect: NoSchedule}], affinity: {nodeAffinity: {PREFERRED: [{weight: 100, preference: {matchExpressions: [" + in("cap", "spot") + "]}}]}}",
		},
	})
}

func admitUnder(t *testing.T, balancing engine.Balancing, policy *engine.Policy, facts engine.Facts, data []byte) (*corev1.Pod, []byte) {
	t.Helper()
	decision, err := policy.Decide(t.Context(), &engine.Input{Facts: facts, Object: read(t, data), Balancing: balancing})
	require.NoError(t, err)
	require.Empty(t, decision.Refusal)
	patched := apply(t, data, decision.Patch())
	return decode[*corev1.Pod](t, patched), patched
}

func TestWhoIsGatedAndLabelled(t *testing.T) {
	policy := compile(t, sharePools+`rules: [{name: a, match: {selector: {matchLabels: {tier: web}}}, `+halves+`},
		{name: b, match: {selector: {matchLabels: {tier: spread}}}, topologyPolicy: onePerNode},
		{name: c, match: {selector: {matchLabels: {tier: together}}}, topologyPolicy: singleZone}]`)
	const forged = `annotations: {berth.dev/slot: "1"}, `
	const gates = "schedulingGates: [{name: a}, {name: berth.dev/share}, {name: b}]"
	selecting := cluster{workloads: map[string]*engine.Workload{"ReplicaSet/web": {SelectorKeys: []string{engine.BalanceLabel}}}}
	for name, c := range map[string]struct {
		balancing      engine.Balancing
		cluster        cluster
		metadata, spec string
		gates, label   string
	}{
		"under a leader":            {balancing: engine.Led, metadata: forged + ofReplicaSet, gates: "berth.dev/share", label: "true"},
		"with a role":               {balancing: engine.Led, metadata: "labels: {tier: web, component: head}, " + ownedBy("ray.io/v1", "RayCluster", "r"), gates: "berth.dev/share", label: "head"},
		"behind another gate":       {balancing: engine.Led, metadata: ofReplicaSet, spec: "schedulingGates: [{name: a}]", gates: "a,berth.dev/share", label: "true"},
		"with its own label":        {balancing: engine.Led, metadata: "labels: {tier: web, berth.dev/balance: x}, " + ofReplicaSet, gates: "berth.dev/share", label: "x"},
		"with no leader":            {balancing: engine.Leaderless, metadata: forged + ofReplicaSet, spec: gates, gates: "a,b", label: "true"},
		"with no --balance":         {metadata: ofReplicaSet, spec: gates, gates: "a,b"},
		"with no rule":              {balancing: engine.Led, metadata: "labels: {}, " + forged + ofReplicaSet, spec: gates, gates: "a,b"},
		"a bare pod":                {balancing: engine.Led},
		"a pod that names its node": {balancing: engine.Led, metadata: ofReplicaSet, spec: "nodeName: n1", label: "true"},
		"selected for lacking it":   {balancing: engine.Led, cluster: selecting, metadata: ofReplicaSet},
		"a spreading preset":        {balancing: engine.Leaderless, metadata: "labels: {tier: spread}, " + ofReplicaSet, label: "true"},
		"one in a StatefulSet":      {balancing: engine.Led, metadata: "labels: {tier: spread}, " + ownedBy("apps/v1", "StatefulSet", "db")},
		"a gathering preset":        {balancing: engine.Led, metadata: "labels: {tier: together}, " + ofReplicaSet},
	} {
		t.Run(name, func(t *testing.T) {
			pod, patched := admitUnder(t, c.balancing, policy, c.cluster, (&podCase{metadata: c.metadata, spec: c.spec}).pod(t))
			assert.Equal(t, c.gates, strings.Join(read(t, patched).Spec.Gates, ","))
			assert.Equal(t, c.label, pod.Labels[engine.BalanceLabel])
			assert.NotContains(t, pod.Annotations, engine.SlotAnnotation)
			_, again := admitUnder(t, c.balancing, policy, c.cluster, patched)
			assert.JSONEq(t, string(patched), string(again), "second pass")
		})
	}
}

func TestTheLeaderComesOrGoesBetweenPasses(t *testing.T) {
	policy, data := compile(t, sharePools+"rules: [{name: a, "+halves+"}]"), (&podCase{metadata: ofReplicaSet}).pod(t)
	for first, second := range map[engine.Balancing]engine.Balancing{engine.Led: engine.Leaderless, engine.Leaderless: engine.Led} {
		_, patched := admitUnder(t, first, policy, cluster{}, data)
		got, _ := admitUnder(t, second, policy, cluster{}, patched)
		want, _ := admitUnder(t, second, policy, cluster{}, data)
		assert.Equal(t, want.Spec.NodeSelector, got.Spec.NodeSelector)
		assert.ElementsMatch(t, want.Spec.SchedulingGates, got.Spec.SchedulingGates)
	}
}

// shareNodes has one node in each of two pools and two zones, and a reserved one.
func shareNodes() (c cluster) {
	for _, name := range []string{"od-a", "od-b", "spot-a", "spot-b", "vault-a"} {
		pool, zone, _ := strings.Cut(name, "-")
		node := kube.Node{Name: name, Labels: kube.LabelsOf(map[string]string{"cap": pool, pool: "yes", corev1.LabelTopologyZone: zone, corev1.LabelHostname: name})}
		if pool != "od" {
			node.Taints = []corev1.Taint{{Key: pool, Effect: corev1.TaintEffectNoSchedule}}
		}
		c.nodes = append(c.nodes, node)
	}
	return c
}

func (c cluster) fitting(items scheduling.Items) string {
	var names []string
	for i := range c.nodes {
		if scheduling.NodeFit(items, &c.nodes[i]) == 0 {
			names = append(names, c.nodes[i].Name)
		}
	}
	return strings.Join(names, " ")
}

// assertValidUpdate is the API server's rule for a gated pod.
func assertValidUpdate(t *testing.T, before, after scheduling.Items) {
	t.Helper()
	change := scheduling.Diff(before, after)
	for list := range scheduling.ListCount {
		if list != scheduling.NodeRequired {
			assert.Empty(t, change.Removed[list], list)
		}
		if list > scheduling.NodePreferred {
			assert.Empty(t, change.Added[list], list)
		}
	}
	if was, is := before.In(scheduling.NodeRequired), after.In(scheduling.NodeRequired); len(was) > 0 {
		require.Len(t, is, len(was))
		for i := range was {
			assert.Equal(t, fmt.Sprint(was[i].Term.Requirements), fmt.Sprint(is[i].Term.Requirements[:len(was[i].Term.Requirements)]))
		}
	}
}

func TestAGatedPodIsReleasedByAValidUpdate(t *testing.T) {
	const od, spot, tolerant = "od-a od-b", "spot-a spot-b", "tolerations: [{operator: Exists}]"
	const vault = "{name: vault, nodeLabel: cap=vault, taints: vault:NoSchedule, reserved: true}"
	withVault := strings.Replace(sharePools, "[", "["+vault+", ", 1)
	rule := func(more string) string { return "{name: a, " + halves + ", " + more + "}" }
	for name, c := range map[string]struct {
		pools, rules, labels, spec string
		volume                     string
		// gated and slots name the nodes that fit.
		gated string
		slots [2]string
	}{
		"plain":                       {rules: rule("topologyPolicy: [spreadAcrossZones, onePerNode]"), gated: od, slots: [2]string{od, spot}},
		"over a weaker selector":      {rules: "{name: w, nodeSelector: {cap: od}}, " + rule(""), gated: od, slots: [2]string{od, spot}},
		"over weaker terms":           {rules: "{name: w, " + nodeTerms(in("cap", "od")+", "+in("ZONE", "a")) + "}, " + rule(""), gated: "od-a", slots: [2]string{"od-a", "spot-a"}},
		"beside its own terms":        {rules: rule(""), spec: nodeTerms(in("ZONE", "a"), in("x", "z")), gated: "od-a", slots: [2]string{"od-a", "spot-a"}},
		"under its own selector":      {rules: rule(""), spec: "nodeSelector: {cap: od}", gated: od, slots: [2]string{od, od}},
		"under its own terms":         {rules: rule(""), spec: nodeTerms(in("cap", "od")), gated: od, slots: [2]string{od, od}},
		"enforced":                    {rules: rule("enforce: true"), spec: "nodeSelector: {cap: vault}, " + tolerant, gated: od + " " + spot, slots: [2]string{od, spot}},
		"enforced, over its terms":    {rules: rule("enforce: true"), spec: nodeTerms(in("cap", "od")) + ", " + tolerant, gated: od + " " + spot, slots: [2]string{od, spot}},
		"enforced, on different keys": {pools: "pools: [{name: od, nodeLabel: od=yes}, {name: spot, nodeLabel: spot=yes}], ", rules: rule("enforce: true"), spec: tolerant, gated: od + " " + spot, slots: [2]string{od, spot}},
		"fenced":                      {pools: withVault, rules: rule(""), spec: tolerant, gated: od + " " + spot, slots: [2]string{od, spot}},
		"with replace":                {rules: rule("replace: [nodeSelector, tolerations]"), spec: "nodeSelector: {cap: vault}, " + tolerant, gated: od, slots: [2]string{od, spot}},
		"with a volume on one node":   {rules: rule("topologyPolicy: spreadAcrossZones"), volume: "spot-b", gated: od, slots: [2]string{spot, spot}},
		"where selectors become terms": {
			pools: withVault, rules: rule(""), labels: "labels: {cnpg.io/cluster: db, cnpg.io/podRole: instance}, ", spec: nodeTerms(in("ZONE", "a"), in("ZONE", "b")),
			gated: od, slots: [2]string{od, spot},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if c.pools == "" {
				c.pools = sharePools
			}
			policy, facts := compile(t, c.pools+"rules: ["+c.rules+"]"), shareNodes()
			if c.volume != "" {
				terms := []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: "In", Values: []string{c.volume}}}}}
				facts.claims = map[string]engine.Claim{"data": {Exists: true, Volume: &engine.Volume{Name: "v", Terms: terms}}}
				c.spec = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"
			}
			_, gated := admitUnder(t, engine.Led, policy, facts, (&podCase{metadata: c.labels + ofReplicaSet, spec: c.spec}).pod(t))
			_, again := admitUnder(t, engine.Led, policy, facts, gated)
			assert.JSONEq(t, string(gated), string(again), "second pass")
			assertAsStored(t, policy, facts, gated)

			for slot, want := range c.slots {
				decision, err := policy.Decide(t.Context(), &engine.Input{Purpose: engine.Ungate, Object: read(t, gated), Facts: facts, Slot: &slot})
				require.NoError(t, err)
				before, after, err := decision.Fields()
				require.NoError(t, err)
				assert.Equal(t, c.gated, facts.fitting(before))
				assert.Equal(t, want, facts.fitting(after), "slot %d", slot)
				assertValidUpdate(t, before, after)

				fields, err := after.Decode()
				require.NoError(t, err)
				pod := decode[*corev1.Pod](t, gated)
				pod.Spec.SchedulingGates, pod.Spec.NodeSelector, pod.Spec.Tolerations, pod.Spec.Affinity = nil, fields.NodeSelector, fields.Tolerations, fields.Affinity
				for _, annotation := range decision.Annotations() {
					if annotation.Value != "" {
						pod.Annotations[annotation.Key] = annotation.Value
					}
				}
				released, err := json.Marshal(pod)
				require.NoError(t, err)
				assertAsStored(t, policy, facts, released)
			}
		})
	}
}

// assertAsStored checks that the reports would see no drift.
func assertAsStored(t *testing.T, policy *engine.Policy, facts engine.Facts, pod []byte) {
	t.Helper()
	decision, err := policy.Decide(t.Context(), &engine.Input{Purpose: engine.Preview, Object: read(t, pod), Facts: facts})
	require.NoError(t, err)
	assert.Empty(t, string(decision.Patch()))
}

func TestAKeyTellsSlotsApart(t *testing.T) {
	policy, keys := compile(t, sharePools+"rules: [{name: a, "+halves+"}]"), map[engine.Key]bool{}
	inputs := []engine.Input{{}, {Slot: new(0)}, {Slot: new(1)}, {Balancing: engine.Led}}
	pods := []podCase{
		{metadata: ofStatefulSet("0")}, {metadata: ofStatefulSet("1")}, {metadata: ofReplicaSet},
		{metadata: ofReplicaSet, spec: "schedulingGates: [{name: berth.dev/share}]"}, {metadata: `annotations: {berth.dev/slot: "1"}, ` + ofReplicaSet},
	}
	for _, input := range inputs {
		for _, pod := range pods {
			input.Object, input.Facts = read(t, pod.pod(t)), cluster{}
			key, err := policy.Key(t.Context(), &input)
			require.NoError(t, err)
			keys[key] = true
		}
	}
	assert.Len(t, keys, len(inputs)*len(pods))
}

func TestReplicasThatMustShareANodeShareAPool(t *testing.T) {
	const together = "affinity: {podAffinity: {REQUIRED: [{topologyKey: HOST, labelSelector: {matchLabels: {tier: web}}}]}}"
	rules := sharePools + "rules: [{name: a, " + halves + "}]"
	withShared := func(oneNode bool) cluster {
		return cluster{claims: map[string]engine.Claim{"data": {Exists: true, Volume: &engine.Volume{Name: "pv-1"}, OneNode: oneNode}}}
	}
	runPodCases(t, map[string]podCase{
		"a ReadWriteOnce claim": {
			ruleset: rules, cluster: withShared(true), metadata: ofStatefulSet("1"), spec: claim, want: "nodeSelector: {cap: od}", notices: []string{"ShareTied: share ReadWriteOnce claim data"},
		},
		"a ReadWriteMany claim": {ruleset: rules, cluster: withShared(false), metadata: ofStatefulSet("1"), spec: claim, want: spotShare},
		"affinity to each other": {
			ruleset: rules, metadata: ofStatefulSet("1"), spec: together, want: "nodeSelector: {cap: od}, " + together, notices: []string{"ShareTied: each other's node"},
		},
	})
}
