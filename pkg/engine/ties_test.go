package engine_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

const gpu = `containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]`

func oneRule(body string) string { return `rules: [{name: a, match: {}, ` + body + `}]` }

func termsOn(key string, values ...string) []corev1.NodeSelectorTerm {
	return []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}}}}
}

func boundIn(zones ...string) engine.Claim {
	return engine.Claim{Exists: true, Volume: &engine.Volume{Name: "pv-1", Terms: termsOn(corev1.LabelTopologyZone, zones...)}}
}

// zonesWith returns threeZones after an edit.
func zonesWith(edit func(*cluster)) cluster {
	c := threeZones()
	edit(&c)
	return c
}

func withClaim(claim engine.Claim) cluster {
	return zonesWith(func(c *cluster) {
		c.claims = map[string]engine.Claim{"data": claim}
		c.storageClasses = map[string]*engine.StorageClass{
			"now": {Name: "now"}, "late": {Name: "late", WaitsForPod: true},
			"late-in-a": {Name: "late-in-a", WaitsForPod: true, Terms: termsOn(corev1.LabelTopologyZone, "a")},
		}
	})
}

func TestTies(t *testing.T) {
	onTainted := func(taints ...corev1.Taint) cluster {
		c := withClaim(engine.Claim{Exists: true, Volume: &engine.Volume{Name: "pv-1", Terms: termsOn(corev1.LabelHostname, "a")}})
		c.nodes[0].Taints = taints
		return c
	}
	old := corev1.Taint{Key: "dedicated", Value: "old", Effect: corev1.TaintEffectNoSchedule}
	sandboxed := cluster{runtimeClasses: map[string]scheduling.Items{"sandbox": {scheduling.PairItem(kube.Label{Key: "pool", Value: "sandbox"})}}}
	runPodCases(t, map[string]podCase{
		"a named node keeps the keys that it passes": {
			ruleset: oneRule(`nodeSelector: {pool: apps, ZONE: a}`), cluster: threeZones(), spec: `nodeSelector: {HOST: a}`,
			want: `nodeSelector: {HOST: a, ZONE: a}`, notices: []string{"TieConflict: on pool skipped: the pod is tied to node a"},
		},
		"replace removes a list of nodes": {
			ruleset: oneRule(`replace: [nodeAffinity], nodeSelector: {ZONE: c}`), cluster: threeZones(), spec: nodeTerms(in("HOST", "a, b")),
			want: `nodeSelector: {ZONE: c}`,
		},
		"replace cuts a term down to its one node": {
			ruleset: oneRule(`replace: [nodeAffinity]`), cluster: threeZones(), spec: nodeTerms(in("HOST", "a") + ", " + in("disk", "ssd")),
			want: nodeTerms(in("HOST", "a")), notices: []string{"TieKept: node a needs it"},
		},
		"a RuntimeClass keeps its key through replace": {
			ruleset: oneRule(`replace: [nodeSelector], nodeSelector: {pool: apps}`), cluster: sandboxed,
			spec: `runtimeClassName: sandbox, nodeSelector: {pool: sandbox, disk: ssd}`, want: `nodeSelector: {pool: sandbox}`,
			notices: []string{"TieKept: RuntimeClass sandbox", "TieConflict: RuntimeClass sandbox"},
		},
		"a storage class that provisions in one zone": {
			ruleset: oneRule(`nodeSelector: {ZONE: b}`), cluster: withClaim(engine.Claim{Exists: true, Class: "late-in-a"}), spec: claim,
			notices: []string{"TieConflict: storage class late-in-a"},
		},
		"a selector that yields to a volume opens the way to it": {
			ruleset: oneRule(`nodeSelector: {pool: new}`), cluster: onTainted(old), spec: claim,
			want:    `tolerations: [{key: dedicated, EQUAL, value: old, effect: NoSchedule}]`,
			notices: []string{"TieKept: tolerating dedicated=old:NoSchedule to reach volume pv-1", "VolumeConflict: on pool"},
		},
		"but not past an autoscaler's taint": {
			ruleset: oneRule(`nodeSelector: {pool: new}`), spec: claim,
			cluster: onTainted(corev1.Taint{Key: "karpenter.sh/disrupted", Effect: corev1.TaintEffectNoSchedule}),
			notices: []string{"VolumeConflict: on pool"},
		},
		"nor past an enforced replace": {
			ruleset: `rules: [{name: a, nodeSelector: {pool: new}}, {name: b, enforce: true, replace: [tolerations]}]`, cluster: onTainted(old),
			spec: claim + `, tolerations: [{key: dedicated, operator: Exists}]`, notices: []string{"VolumeConflict: on pool", "NoUsableNode: volume pv-1"},
		},
		"a toleration that the namespace forbids takes its selector along": {
			ruleset: oneRule(`nodeSelector: {ZONE: a}, tolerations: [{key: dedicated, value: old}]`),
			cluster: zonesWith(func(c *cluster) {
				c.nodes[0].Taints = []corev1.Taint{old}
				c.annotations = map[string]string{"scheduler.alpha.kubernetes.io/tolerationsWhitelist": `[{"key":"other","operator":"Exists"}]`}
			}),
			notices: []string{"ForbiddenToleration: nodeSelector", "ForbiddenToleration: tolerations dedicated"},
		},
	})
}

func TestHardWhereItCanBeMet(t *testing.T) {
	withGPUs := func(nodes int) cluster {
		return zonesWith(func(c *cluster) {
			for i := range nodes {
				c.nodes[i].Devices = kube.Amounts{{Resource: "nvidia.com/gpu", Value: 1}}
			}
		})
	}
	spread := withPolicy("spreadAcrossZones")
	ofDeployment := ownedBy("apps/v1", "ReplicaSet", "web-abc")
	runPodCases(t, map[string]podCase{
		"a volume that reaches every zone": {ruleset: spread, cluster: withClaim(boundIn("a", "b", "c")), spec: claim, want: hardSpread},
		"a volume that reaches two":        {ruleset: spread, cluster: withClaim(boundIn("a", "b")), spec: claim, want: softSpread, notices: []string{"BoundVolume: pv-1"}},
		"a claim that waits for its pod":   {ruleset: spread, cluster: withClaim(engine.Claim{Exists: true, Class: "late"}), spec: claim, want: hardSpread},
		"a claim that does not": {
			ruleset: spread, cluster: withClaim(engine.Claim{Exists: true, Class: "now"}), spec: claim, want: softSpread, notices: []string{"PendingClaim: claim data"},
		},
		"a device in every zone": {ruleset: spread, cluster: withGPUs(3), spec: gpu, want: hardSpread},
		"a device in two":        {ruleset: spread, cluster: withGPUs(2), spec: gpu, want: softSpread, notices: []string{"UnusableDomain: nvidia.com/gpu"}},
		"a device outside the rule's nodes only warns": {
			ruleset: oneRule(`nodeSelector: {ZONE: c}`), cluster: withGPUs(2), spec: gpu,
			want: `nodeSelector: {ZONE: c}`, notices: []string{"NoUsableNode: device nvidia.com/gpu"},
		},
		"a rule's own constraint softens as a preset does": {
			ruleset: oneRule(`topologySpreadConstraints: [{topologyKey: ZONE, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]`),
			cluster: withClaim(boundIn("a")), spec: claim, want: softSpread, notices: []string{"BoundVolume: pv-1"},
		},
		"minZones is capped": {
			ruleset: withPolicy("spreadAcrossZones, topologyOptions: {minZones: 3}"), cluster: threeZones(), metadata: ofDeployment, spec: nodeTerms(in("ZONE", "a, b")),
			want:    nodeTerms(in("ZONE", "a, b")) + `, topologySpreadConstraints: [{topologyKey: ZONE, minDomains: 2, HARD, WEB_PEERS}, {topologyKey: HOST, SOFT, WEB_PEERS}]`,
			notices: []string{"FewerZones: lowered to 2"},
		},
		"replicas that share a claim stay together": {
			ruleset: spread, cluster: withClaim(engine.Claim{Exists: true, Class: "late", OneNode: true}), metadata: ofDeployment, spec: claim,
			want:    `affinity: {podAffinity: {PREFERRED: [{weight: 100, podAffinityTerm: {topologyKey: HOST, WEB_PEERS}}]}}`,
			notices: []string{"SharedClaim: claim data"},
		},
	})
}
