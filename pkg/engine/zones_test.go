package engine_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

func TestKeysThatRepeatTheZoneContradictEachOther(t *testing.T) {
	drivers := zonesWith(func(c *cluster) {
		for i, node := range c.nodes {
			c.nodes[i].Labels = node.Labels.With("disk/zone", node.Name).With("file/zone", node.Name).With("net/zone", "dmz")
		}
		c.runtimeClasses = map[string]scheduling.Items{"in-b": {scheduling.PairItem(kube.Label{Key: "disk/zone", Value: "b"})}}
	})
	const (
		zoneA, diskA, diskB = "nodeSelector: {ZONE: a}", "nodeSelector: {disk/zone: a}", "nodeSelector: {disk/zone: b}"
		notInA              = "{key: %s, operator: NotIn, values: [a]}"
		apart               = "affinity: {podAntiAffinity: {REQUIRED: [{topologyKey: ZONE, WEB_PEERS}]}}"
	)
	dropped := func(key string) []string { return []string{"NodeConflict: " + key + " dropped: it contradicts"} }
	many := numbered("{name: r#, match: {}, nodeSelector: {net/zone: dmz}}", 20)
	runPodCases(t, map[string]podCase{
		"the pod has the driver's key":  {ruleset: oneRule(zoneA), cluster: drivers, spec: diskB, want: diskB, notices: dropped(corev1.LabelTopologyZone)},
		"the rule has the driver's key": {ruleset: oneRule(diskB), cluster: drivers, spec: zoneA, want: zoneA, notices: dropped("disk/zone")},
		"two drivers' keys":             {ruleset: oneRule("nodeSelector: {file/zone: a}"), cluster: drivers, spec: diskB, want: diskB, notices: dropped("file/zone")},
		"they agree":                    {ruleset: oneRule(zoneA), cluster: drivers, spec: diskA, want: "nodeSelector: {ZONE: a, disk/zone: a}"},
		"an enforced rule wins":         {ruleset: oneRule(zoneA + ", enforce: true"), cluster: drivers, spec: diskB, want: zoneA, notices: dropped("disk/zone")},
		"affinity": {
			ruleset: oneRule(nodeTerms(fmt.Sprintf(notInA, "ZONE"))), cluster: drivers, spec: nodeTerms(in("disk/zone", "a")),
			want: nodeTerms(in("disk/zone", "a")), notices: dropped(corev1.LabelTopologyZone),
		},
		"the pod rules the zone out by the driver's key": {
			ruleset: oneRule(zoneA), cluster: drivers, spec: nodeTerms(fmt.Sprintf(notInA, "disk/zone")),
			want: nodeTerms(fmt.Sprintf(notInA, "disk/zone")), notices: dropped(corev1.LabelTopologyZone),
		},
		"pods that are one to a zone": {ruleset: oneRule(diskA), cluster: drivers, spec: apart, want: apart, notices: dropped("disk/zone")},
		"the same, against a zone's ID": {
			ruleset: oneRule("nodeSelector: {cloud/zone-id: az1}"), cluster: drivers, spec: apart, want: apart, notices: dropped("cloud/zone-id"),
		},
		"a key that only sounds like a zone": {
			ruleset: oneRule(zoneA), cluster: drivers, spec: "nodeSelector: {net/zone: dmz}", want: "nodeSelector: {ZONE: a, net/zone: dmz}",
		},
		"a RuntimeClass": {
			ruleset: oneRule(zoneA), cluster: drivers, spec: "runtimeClassName: in-b, " + diskB, want: diskB, notices: []string{"TieConflict: RuntimeClass in-b"},
		},
		"two rules among many": {
			ruleset: "rules: [{name: weak, match: {}, " + zoneA + "}, " + many + ", {name: strong, match: {}, " + diskB + "}]", cluster: drivers,
			want: "nodeSelector: {disk/zone: b, net/zone: dmz}", notices: []string{"NodeConflict: it contradicts rule/strong"},
		},
	})

	decision, _ := admit(t, compile(t, oneRule(zoneA)), drivers, "", (&podCase{spec: diskB}).pod(t))
	assert.Equal(t, ruleset.FieldNodeSelector, decision.Overrulings()[0].By)
}

func TestAZoneContradictsAnotherRegionAndAnotherZonesID(t *testing.T) {
	const region, id = corev1.LabelTopologyRegion, "topology.k8s.aws/zone-id"
	regions := zonesWith(func(c *cluster) {
		for i, node := range c.nodes {
			c.nodes[i].Labels = node.Labels.With("pool", "x").With(id, "id-"+node.Name).With(region, map[string]string{"a": "east", "b": "east", "c": "west"}[node.Name])
		}
	})
	selecting := func(pairs ...string) string { return "nodeSelector: {" + strings.Join(pairs, ", ") + "}" }
	const zoneA, zoneC, idA, idC, east, west = "ZONE: a", "ZONE: c", id + ": id-a", id + ": id-c", region + ": east", region + ": west"
	loses := func(rule, own, key string) podCase {
		return podCase{ruleset: oneRule(rule), cluster: regions, spec: own, want: own, notices: []string{"NodeConflict: " + key + " dropped: it contradicts the pod's own spec"}}
	}
	addsUp := func(rule, own string, notices ...string) podCase {
		return podCase{ruleset: oneRule(selecting(rule)), cluster: regions, spec: selecting(own), want: selecting(rule, own), notices: notices}
	}
	notInB := nodeTerms("{key: ZONE, operator: NotIn, values: [b]}")
	many := numbered("{name: r#, match: {}, nodeSelector: {pool: x}}", 20)
	runPodCases(t, map[string]podCase{
		"the rule's region":            loses(selecting(west), selecting(zoneA), region),
		"the rule's zone":              loses(selecting(zoneA), selecting(west), corev1.LabelTopologyZone),
		"the rule's zones":             loses(nodeTerms(in("ZONE", "a, b")), selecting(west), corev1.LabelTopologyZone),
		"the rule's ID":                loses(selecting(idA), selecting(zoneC), id),
		"the pod's ID":                 loses(selecting(zoneC), selecting(idA), corev1.LabelTopologyZone),
		"an ID and a region":           loses(selecting(idC), selecting(east), id),
		"the pod rules the region out": loses(selecting(zoneA), nodeTerms("{key: "+region+", operator: NotIn, values: [east]}"), corev1.LabelTopologyZone),
		"a zone and its region":        addsUp(east, zoneA),
		"a zone and its ID":            addsUp(idC, zoneC),
		"a zone that has no node yet":  addsUp("ZONE: d", west, "NoUsableNode: rule/a"),
		"an enforced rule wins": {
			ruleset: oneRule(selecting(west) + ", enforce: true"), cluster: regions, spec: selecting(zoneA), want: selecting(west), notices: []string{"NodeConflict: it contradicts rule/a"},
		},
		"only the key at fault goes": {
			ruleset: oneRule(selecting(west) + ", " + notInB), cluster: regions, spec: selecting(zoneA),
			want: selecting(zoneA) + ", " + notInB, notices: []string{"NodeConflict: " + region + " dropped"},
		},
		"two rules among many": {
			ruleset: "rules: [{name: weak, match: {}, " + selecting(zoneA) + "}, " + many + ", {name: strong, match: {}, " + selecting(west) + "}]", cluster: regions,
			want: selecting("pool: x", west), notices: []string{"NodeConflict: it contradicts rule/strong"},
		},
	})
}

func TestAGatedPodKeepsNoOtherZoneKeyAgainstItsShares(t *testing.T) {
	drivers := zonesWith(func(c *cluster) {
		for i, node := range c.nodes {
			c.nodes[i].Labels = node.Labels.With("disk/zone", node.Name)
		}
	})
	policy := compile(t, `pools: [{name: a, nodeLabel: ZONE=a}, {name: b, nodeLabel: ZONE=b}],
		rules: [{name: weak, nodeSelector: {disk/zone: a}}, {name: split, shares: [{pool: a, weight: 1}, {pool: b, weight: 1}]}]`)
	pod, _ := admitUnder(t, engine.Led, policy, drivers, (&podCase{metadata: ofReplicaSet}).pod(t))
	assert.NotEmpty(t, pod.Spec.SchedulingGates)
	assert.Empty(t, pod.Spec.NodeSelector)
}
