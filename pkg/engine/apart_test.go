package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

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
