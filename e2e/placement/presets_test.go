package placement_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

// Left alone, the scheduler would put every pod on the one large node, as the case "none" shows.
func TestPresetsOutweighALargerNode(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		preset string
		// firstZone, if set, pins the first pod away from the large node.
		firstZone        string
		pods             int
		perZone, perNode []int
	}{
		{preset: "none", pods: 6, perZone: []int{6}, perNode: []int{6}},
		{preset: "none", firstZone: "c", pods: 3, perZone: []int{2, 1}},
		{preset: "spreadAcrossZones", pods: 6, perZone: []int{2, 2, 2}, perNode: []int{1, 1, 1, 1, 1, 1}},
		{preset: "preferSpreadAcrossZones", pods: 3, perZone: []int{1, 1, 1}},
		{preset: "singleZone", firstZone: "c", pods: 3, perZone: []int{3}},
		{preset: "preferSingleZone", firstZone: "c", pods: 3, perZone: []int{3}},
		{preset: "spreadAcrossNodes", pods: 8, perNode: []int{2, 2, 1, 1, 1, 1}},
		{preset: "preferSpreadAcrossNodes", pods: 6, perNode: []int{1, 1, 1, 1, 1, 1}},
		{preset: "onePerNode", pods: 6, perNode: []int{1, 1, 1, 1, 1, 1}},
		{preset: "preferOnePerNode", pods: 6, perNode: []int{1, 1, 1, 1, 1, 1}},
		{preset: "[singleZone, onePerNode]", pods: 2, perZone: []int{2}, perNode: []int{1, 1}},
	} {
		t.Run(test.preset, func(t *testing.T) {
			s := newScenario(t)
			nodes := s.nodes(pool{Name: "any", Zones: threeZones, PerZone: 2})
			shrink(nodes[1:])
			s.addNodes(nodes...)
			s.setPreset(test.preset)

			var pods []corev1.Pod
			for i := range test.pods {
				pod := newPod(fmt.Sprint("web-", i), "web", nil)
				if i == 0 && test.firstZone != "" {
					pod.Spec.NodeSelector = set{zoneKey: test.firstZone}
				}
				pods = append(pods, s.schedule(pod))
			}
			if test.perZone != nil {
				assert.Equal(t, test.perZone, s.spread(zoneKey, pods...))
			}
			if test.perNode != nil {
				assert.Equal(t, test.perNode, s.spread(nodeKey, pods...))
			}
		})
	}
}

// There is one node in each of two zones, and the second pod is too large for the node that its preset asks for.
func TestHardPresetsBlockAndSoftOnesYield(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ hard, soft, firstZone, reason string }{
		{"spreadAcrossZones", "preferSpreadAcrossZones", "a", "topology spread constraints"},
		{"spreadAcrossNodes", "preferSpreadAcrossNodes", "a", "topology spread constraints"},
		{"onePerNode", "preferOnePerNode", "a", "pod anti-affinity rules"},
		{"singleZone", "preferSingleZone", "b", "pod affinity rules"},
	} {
		t.Run(test.hard, func(t *testing.T) {
			s := newScenario(t)
			nodes := s.nodes(pool{Name: "any", Zones: threeZones[:2]})
			shrink(nodes[1:])
			s.addNodes(nodes...)
			second := func(preset, app string) *corev1.Pod {
				first := newPod(app+"-0", app, set{policyKey: preset})
				first.Spec.NodeSelector = set{zoneKey: test.firstZone}
				s.schedule(first)
				pod := newPod(app+"-1", app, set{policyKey: preset})
				requestCores(&pod.Spec, "4")
				return pod
			}

			s.waitsFor(s.createPod(second(test.hard, "hard")).Name, test.reason)
			assert.Equal(t, "a", s.on(zoneKey, s.schedule(second(test.soft, "soft"))))
		})
	}
}

func TestATaintedZoneBlocksNothingUnlessMinZonesIsSet(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "up", Zones: threeZones[:2]}, pool{Name: "down", Zones: threeZones[2:], Taints: taint("outage")})
	s.setRules(`
rules:
  - {name: $NS, match: {namespaces: $NS}, topologyPolicy: spreadAcrossZones}
  - {name: $NS-quorum, match: {namespaces: $NS, application: quorum}, topologyOptions: {minZones: 3}}`)

	s.create(newDeployment("web", 6, nil))
	assert.Equal(t, map[string]int{"a": 3, "b": 3}, s.tally(zoneKey, s.bound("app=web", 6)...))

	s.schedule(newPod("quorum-0", "quorum", nil))
	s.schedule(newPod("quorum-1", "quorum", nil))
	s.createPod(newPod("quorum-2", "quorum", nil))
	s.waitsFor("quorum-2", "topology spread constraints")
}

func TestPoolersFollowTheirDatabaseIntoItsZone(t *testing.T) {
	s := newScenario(t)
	nodes := s.nodes(pool{Name: "any", Zones: threeZones})
	shrink(nodes[1:])
	s.addNodes(nodes...)
	s.setPreset("singleZone")

	database, pooler := newPod("database", "", nil), newPod("pooler", "", nil)
	database.Labels = captured[corev1.Pod](t, "zalando-database-pod").Labels
	database.Spec.NodeSelector = set{zoneKey: "c"}
	pooler.Labels = captured[corev1.Pod](t, "zalando-pooler-pod").Labels
	assert.Equal(t, "c", s.on(zoneKey, s.schedule(database), s.schedule(pooler)))
}

func TestAGroupKeepsSeparateWorkloadsApart(t *testing.T) {
	s := newScenario(t)
	nodes := s.nodes(pool{Name: "any", Zones: oneZone, PerZone: 3})
	shrink(nodes[1:])
	s.addNodes(nodes...)
	for _, name := range []string{"red", "green", "blue"} {
		s.create(newDeployment(name, 1, set{policyKey: "onePerNode", "berth.dev/group": "colours"}))
	}
	assert.Equal(t, []int{1, 1, 1}, s.spread(nodeKey, s.bound("berth.dev/group=colours", 3)...))
}
