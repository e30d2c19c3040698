package engine_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/engine/guard"
)

var tenBytes = guard.Storage{Bytes: 10}

func localVolume(node string, storage guard.Storage) guard.StaticVolume {
	return guard.StaticVolume{Storage: storage, Terms: termsOn(corev1.LabelHostname, node)}
}

// withStaticVolumes has an unbound claim for ten bytes, whose class has a volume on the nodes a and b, and more.
func withStaticVolumes(more ...guard.StaticVolume) cluster {
	c := withClaim(engine.Claim{Exists: true, Class: "disks", Request: tenBytes})
	volumes := append([]guard.StaticVolume{localVolume("a", tenBytes), localVolume("b", tenBytes)}, more...)
	c.storageClasses["disks"] = &engine.StorageClass{Name: "disks", WaitsForPod: true, Static: &guard.StaticVolumes{Class: "disks", Volumes: volumes}}
	return c
}

func TestAClaimOfAStaticClassNeedsAVolumeThatSuitsIt(t *testing.T) {
	spread, softened := withPolicy("spreadAcrossZones"), []string{"UnusableDomain: not every zone or node has a volume of storage class disks"}
	tainted := withStaticVolumes()
	for i := range 2 {
		tainted.nodes[i].Taints = []corev1.Taint{{Key: "disks", Effect: corev1.TaintEffectNoSchedule}}
	}
	const tolerant = "tolerations: [{key: disks, operator: Exists}]"
	runPodCases(t, map[string]podCase{
		"every zone has one":  {ruleset: spread, cluster: withStaticVolumes(localVolume("c", guard.Storage{Bytes: 11})), spec: claim, want: hardSpread},
		"one reaches all":     {ruleset: spread, cluster: withStaticVolumes(guard.StaticVolume{Storage: tenBytes}), spec: claim, want: hardSpread},
		"a zone has none":     {ruleset: spread, cluster: withStaticVolumes(), spec: claim, want: softSpread, notices: softened},
		"only a smaller one":  {ruleset: spread, cluster: withStaticVolumes(localVolume("c", guard.Storage{Bytes: 9})), spec: claim, want: softSpread, notices: softened},
		"only a block device": {ruleset: spread, cluster: withStaticVolumes(localVolume("c", guard.Storage{Bytes: 10, Block: true})), spec: claim, want: softSpread, notices: softened},
		"a selector waits for one": {
			ruleset: oneRule("nodeSelector: {ZONE: c}"), cluster: withStaticVolumes(), spec: claim, want: "nodeSelector: {ZONE: c}",
			notices: []string{"NoUsableNode: in reach of a volume of storage class disks"},
		},
		"replace keeps the way to them": {
			ruleset: oneRule("replace: [tolerations]"), cluster: tainted, spec: claim + ", " + tolerant, want: tolerant, notices: []string{"TieKept: a volume of storage class disks needs it"},
		},
		"a share that has none": {
			ruleset: "pools: [{name: a, nodeLabel: ZONE=a}, {name: c, nodeLabel: ZONE=c}], rules: [{name: a, shares: [{pool: a, weight: 1}, {pool: c, weight: 1}]}]",
			cluster: withStaticVolumes(), metadata: ofStatefulSet("1"), spec: claim, want: "nodeSelector: {ZONE: a}", notices: []string{"ShareTied: takes pool a in place of c"},
		},
	})
}

func TestAZoneIsOnlyPreferredWhileAClaimMayBindInAny(t *testing.T) {
	binding, waiting := withClaim(engine.Claim{Exists: true, Class: "now"}), withClaim(engine.Claim{Exists: true, Class: "late"})
	prefers := func(zones string) string {
		return "affinity: {nodeAffinity: {PREFERRED: [{weight: 100, preference: {matchExpressions: [" + in("ZONE", zones) + "]}}]}}"
	}
	const zoneA, softened = "nodeSelector: {ZONE: a}", "PendingClaim: zone softened: claim data will bind"
	runPodCases(t, map[string]podCase{
		"a selector": {ruleset: oneRule(zoneA), cluster: binding, spec: claim, want: prefers("a"), notices: []string{softened}},
		"affinity":   {ruleset: oneRule(nodeTerms(in("ZONE", "a, b"))), cluster: binding, spec: claim, want: prefers("a, b"), notices: []string{softened}},
		"other keys stay": {
			ruleset: oneRule("nodeSelector: {ZONE: a, HOST: a}"), cluster: binding, spec: claim, want: "nodeSelector: {HOST: a}, " + prefers("a"), notices: []string{softened},
		},
		"the stronger of two rules": {
			ruleset: "rules: [{name: a, " + zoneA + "}, {name: b, nodeSelector: {ZONE: b}}]", cluster: binding, spec: claim, want: prefers("b"), notices: []string{softened, softened},
		},
		"a claim that waits for the pod": {ruleset: oneRule(zoneA), cluster: waiting, spec: claim, want: zoneA},
		"an enforced rule":               {ruleset: oneRule(zoneA + ", enforce: true"), cluster: binding, spec: claim, want: zoneA},
	})
}

func TestAClassThatReachesAllThePodsZonesSoftensNothing(t *testing.T) {
	c := withClaim(engine.Claim{Exists: true, Class: "two"})
	c.storageClasses["two"] = &engine.StorageClass{Name: "two", WaitsForPod: true, Terms: termsOn(corev1.LabelTopologyZone, "a", "b")}
	for i := range 2 {
		c.nodes[i].Labels = c.nodes[i].Labels.With("pool", "db")
	}
	runPodCases(t, map[string]podCase{
		"singleZone": {ruleset: oneRule("nodeSelector: {pool: db}, topologyPolicy: singleZone"), cluster: c, spec: claim, want: "nodeSelector: {pool: db}, " + hardZone},
	})
}
