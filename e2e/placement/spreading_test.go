package placement_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/e2e/internal/controlplane"
)

// Berth never spreads worse than the scheduler alone.

// The case "none" shows what the scheduler does by itself.
func TestANodePresetKeepsTheSchedulersZoneSpreading(t *testing.T) {
	t.Parallel()
	for name, rule := range (set{
		"none":                    "topologyPolicy: none",
		"spreadAcrossNodes":       "topologyPolicy: spreadAcrossNodes",
		"preferSpreadAcrossNodes": "topologyPolicy: preferSpreadAcrossNodes",
		"a rule's own constraint": "topologySpreadConstraints: [{topologyKey: " + nodeKey + ", maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]",
	}) {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t)
			small := s.nodes(pool{Name: "small", Zones: threeZones[1:]})
			shrink(small)
			s.addNodes(append(small, s.nodes(pool{Name: "large", Zones: oneZone, PerZone: 3})...)...)
			s.setRule(rule)
			// The scheduler spreads by default only once it has seen the pods' ReplicaSet.
			s.create(newDeployment("web", 1, nil))
			s.rolledOut("web")
			require.NoError(t, s.patch("deployments", "web", `{"spec":{"replicas":3}}`))
			assert.Equal(t, []int{1, 1, 1}, s.spread(zoneKey, s.bound("app=web", 3)...))
		})
	}
}

func TestAnArbiterOnAnotherPoolTakesTheZoneThatItsMembersLeave(t *testing.T) {
	s := newScenario(t)
	nodes := s.nodes(pool{Name: "arbiter", Zones: threeZones}, pool{Name: "data", Zones: threeZones[:2]})
	shrink(nodes[1:3])
	s.addNodes(nodes...)
	s.setRules(`
rules:
  - {name: $NS-data, match: {namespaces: $NS, role: database}, nodeSelector: {pool: data}, topologyPolicy: spreadAcrossZones}
  - {name: $NS-arbiter, match: {namespaces: $NS, role: arbiter}, nodeSelector: {pool: arbiter}, topologyPolicy: spreadAcrossZones}`)
	member := func(name, review string) corev1.Pod {
		pod := controlplane.NewPod(name, captured[corev1.Pod](t, review).Labels)
		pod.Labels["app.kubernetes.io/instance"] = "docs"
		return s.schedule(pod)
	}
	assert.Equal(t, map[string]int{"a": 1, "b": 1}, s.tally(zoneKey, member("rs0-0", "percona-database-pod"), member("rs0-1", "percona-database-pod")))
	assert.Equal(t, "c", s.on(zoneKey, member("arbiter-0", "percona-arbiter-pod")))
}

func TestAConstraintThatSelectsNoPodDoesNotSilenceAPreset(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "any", Zones: threeZones, PerZone: 3})
	s.setPreset("spreadAcrossZones")
	for app, selector := range (set{"absent": "", "empty": ", labelSelector: {}"}) {
		var pods []corev1.Pod
		for i := range 3 {
			pod := s.podWith(fmt.Sprint(app, i), app, "topologySpreadConstraints: [{topologyKey: "+zoneKey+", maxSkew: 1, whenUnsatisfiable: DoNotSchedule"+selector+"}]")
			pods = append(pods, s.schedule(lure(pod, zoneKey, "a")))
		}
		assert.Equal(t, []int{1, 1, 1}, s.spread(zoneKey, pods...), app)
	}
}
