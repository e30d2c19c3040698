package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

func TestARuleLeavesAPodTheDomainsThatItsOwnConstraintsNeed(t *testing.T) {
	const (
		own       = "labelSelector: {matchLabels: {tier: web}}"
		apart     = "podAntiAffinity: {REQUIRED: [{topologyKey: ZONE, " + own + "}]}"
		ownApart  = "affinity: {" + apart + "}"
		fromOther = "affinity: {podAntiAffinity: {REQUIRED: [{topologyKey: ZONE, labelSelector: {matchLabels: {tier: db}}}]}}"
		zoneA     = "nodeSelector: {ZONE: a}"
	)
	spread := func(more string) string {
		return "topologySpreadConstraints: [{topologyKey: ZONE, HARD, " + own + more + "}]"
	}
	dropped, three := []string{"NodeConflict: zone dropped: it contradicts the pod's own spec"}, spread(", minDomains: 3")
	runPodCases(t, map[string]podCase{
		"one zone, for pods that are one to a zone": {ruleset: oneRule(zoneA), spec: ownApart, want: ownApart, notices: dropped},
		"two zones, for pods that insist on three":  {ruleset: oneRule(nodeTerms(in("ZONE", "a, b"))), spec: three, want: three, notices: dropped},
		"one zone, for a spread that counts all":    {ruleset: oneRule(zoneA), spec: spread(", nodeAffinityPolicy: Ignore"), want: spread(", nodeAffinityPolicy: Ignore"), notices: dropped},
		"a plain spread counts only that zone":      {ruleset: oneRule(zoneA), spec: spread(""), want: zoneA + ", " + spread("")},
		"the term is about other pods":              {ruleset: oneRule(zoneA), spec: fromOther, want: zoneA + ", " + fromOther},
		"an enforced rule wins":                     {ruleset: oneRule(zoneA + ", enforce: true"), spec: ownApart, want: zoneA + ", " + ownApart},
		"replace chooses the rule":                  {ruleset: oneRule(zoneA + ", replace: [podAntiAffinity]"), spec: ownApart, want: zoneA},
		"pods that are one to a zone cannot share a node": {
			ruleset: oneRule("affinity: {podAffinity: {REQUIRED: [{topologyKey: HOST}]}}"), cluster: threeZones(), spec: ownApart,
			want:    "affinity: {" + apart + ", podAffinity: {PREFERRED: [{weight: 100, podAffinityTerm: {topologyKey: HOST, WEB_PEERS}}]}}",
			notices: []string{"ZoneConflict: softened"},
		},
	})

	decision, _ := admit(t, compile(t, oneRule(zoneA)), cluster{}, "", (&podCase{spec: ownApart}).pod(t))
	assert.Equal(t, ruleset.FieldPodAntiAffinity, decision.Overrulings()[0].By)
}

func TestARuleSendsNoPodToNodesThatLackItsOwnTopologyKey(t *testing.T) {
	const (
		spread = "topologySpreadConstraints: [{topologyKey: ZONE, HARD, WEB_PEERS}]"
		soft   = "topologySpreadConstraints: [{topologyKey: ZONE, SOFT, WEB_PEERS}]"
		joins  = "affinity: {podAffinity: {REQUIRED: [{topologyKey: ZONE, WEB_PEERS}]}}"
		toEdge = "nodeSelector: {pool: edge}"
	)
	mixed := cluster{nodes: []kube.Node{
		{Name: "edge", Labels: kube.LabelsOf(map[string]string{"arch": "arm", "disk": "ssd", "pool": "edge"})},
		{Name: "core", Labels: kube.LabelsOf(map[string]string{"disk": "ssd", corev1.LabelTopologyZone: "a"})},
		{Name: "new", Labels: kube.Labels{{Key: "pool", Value: "grown"}}, Taints: []corev1.Taint{{Key: "node.cloudprovider.kubernetes.io/uninitialized", Effect: corev1.TaintEffectNoSchedule}}},
	}}
	skipped := []string{"NoZones: on pool skipped: its nodes lack the label topology.kubernetes.io/zone"}
	runPodCases(t, map[string]podCase{
		"a hard spread":      {ruleset: oneRule(toEdge), cluster: mixed, spec: spread, want: spread, notices: skipped},
		"required affinity":  {ruleset: oneRule(nodeTerms(in("pool", "edge"))), cluster: mixed, spec: joins, want: joins, notices: skipped},
		"other keys stay":    {ruleset: oneRule("nodeSelector: {disk: ssd, pool: edge}"), cluster: mixed, spec: spread, want: "nodeSelector: {disk: ssd}, " + spread, notices: skipped},
		"a soft spread":      {ruleset: oneRule(toEdge), cluster: mixed, spec: soft, want: toEdge + ", " + soft},
		"an enforced rule":   {ruleset: oneRule(toEdge + ", enforce: true"), cluster: mixed, spec: spread, want: toEdge + ", " + spread},
		"a rule's replace":   {ruleset: oneRule(toEdge + ", replace: [topologySpreadConstraints]"), cluster: mixed, spec: spread, want: toEdge},
		"its own nodes lack": {ruleset: oneRule("nodeSelector: {arch: arm}"), cluster: mixed, spec: toEdge + ", " + spread, want: "nodeSelector: {arch: arm, pool: edge}, " + spread},
		"two keys that each lead there": {
			ruleset: oneRule("nodeSelector: {arch: arm, pool: edge}"), cluster: mixed, spec: spread, want: spread, notices: []string{"NoZones: on arch", "NoZones: on pool"},
		},
		"a pool whose first node is not labelled yet": {
			ruleset: oneRule("nodeSelector: {pool: grown}"), cluster: mixed, spec: spread, want: "nodeSelector: {pool: grown}, " + spread, notices: []string{"NoUsableNode: "},
		},
		"a pool that is scaled to zero": {
			ruleset: oneRule("nodeSelector: {pool: new}"), cluster: mixed, spec: spread, want: "nodeSelector: {pool: new}, " + spread, notices: []string{"NoUsableNode: "},
		},
	})

	decision, _ := admit(t, compile(t, oneRule(toEdge)), mixed, "", (&podCase{spec: joins}).pod(t))
	assert.Equal(t, ruleset.FieldPodAffinity, decision.Overrulings()[0].By)
}

func TestASpreadThatThePodOverridesIsNotSoftened(t *testing.T) {
	const (
		byZone = "{topologyKey: ZONE, HARD, labelSelector: {matchLabels: {tier: web}}}"
		own    = "topologySpreadConstraints: [" + byZone + "]"
		want   = "topologySpreadConstraints: [" + byZone + ", {topologyKey: HOST, SOFT, WEB_PEERS}]"
	)
	tied := boundTo(corev1.LabelTopologyZone, "a")
	runPodCases(t, map[string]podCase{
		"a preset":     {ruleset: withPolicy("spreadAcrossZones"), cluster: tied, spec: claim + ", " + own, want: want},
		"a constraint": {ruleset: oneRule("topologySpreadConstraints: [{topologyKey: ZONE, HARD}]"), cluster: tied, spec: claim + ", " + own, want: want},
	})
}

func TestReplaceAndThePodsOwnConstraints(t *testing.T) {
	c := zonesWith(func(c *cluster) {
		c.nodes[2].Taints = []corev1.Taint{{Key: "spot", Effect: corev1.TaintEffectNoSchedule}}
	})
	const (
		tolerant = "tolerations: [{key: spot, operator: Exists}]"
		onSpot   = "nodeSelector: {ZONE: c}, " + tolerant
		spread   = "topologySpreadConstraints: [{topologyKey: HOST, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, WEB_PEERS}]"
	)
	runPodCases(t, map[string]podCase{
		"a rule that loses its selector leaves the toleration": {
			ruleset: oneRule("nodeSelector: {ZONE: a}, replace: [tolerations]"), cluster: c, spec: onSpot, want: onSpot, notices: []string{"TieKept: own choice of nodes"},
		},
		"one that replaces the selector too does not": {
			ruleset: oneRule("nodeSelector: {ZONE: a}, replace: [nodeSelector, tolerations]"), cluster: c, spec: onSpot, want: "nodeSelector: {ZONE: a}",
		},
		"a spread comes to count a tainted node": {
			ruleset: oneRule("replace: [tolerations]"), cluster: c, spec: tolerant + ", " + spread, want: spread, notices: []string{"UnusableDomain: nodeTaintsPolicy: Honor"},
		},
		"it counted that node before": {ruleset: oneRule("replace: [tolerations]"), cluster: c, spec: spread, want: spread},
	})
}
