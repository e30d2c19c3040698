package placement_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/e2e/internal/standin"
)

// A hard preset stays hard exactly where it can be met.

func TestASpreadCountsOnlyTheDomainsThatHaveThePodsDevice(t *testing.T) {
	t.Parallel()
	for _, preset := range []string{"spreadAcrossZones", "spreadAcrossNodes"} {
		t.Run(preset, func(t *testing.T) {
			s := newScenario(t)
			nodes := s.nodes(pool{Name: "any", Zones: threeZones})
			withGPUs(nodes[:2])
			s.addNodes(nodes...)
			s.setPreset(preset)
			trainer := newDeployment("trainer", 4, nil)
			requestGPU(&trainer.Spec.Template.Spec)
			s.create(trainer)
			assert.Equal(t, map[string]int{"a": 2, "b": 2}, s.tally(zoneKey, s.bound("app=trainer", 4)...))
			s.waitEvent("trainer", preset)
		})
	}
}

func TestAPodBoundForNodesWithNoZoneIsNotHeldToOne(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "any", Zones: threeZones}, pool{Name: "virtual", Zones: []string{""}})
	for name, preset := range (set{"apart": "spreadAcrossZones", "together": "singleZone"}) {
		own, chosen := newDeployment(name, 2, set{policyKey: preset}), newDeployment(name+"-chosen", 2, set{policyKey: preset, selectKey: "pool=virtual"})
		own.Spec.Template.Spec.NodeSelector = set{"pool": "virtual"}
		s.create(own)
		s.create(chosen)
		assert.Equal(t, "virtual", s.on("pool", append(s.bound("app="+own.Name, 2), s.bound("app="+chosen.Name, 2)...)...))
		s.waitEvent(name, preset)
	}
}

func TestAPodThatNeedsZonesIsNotSentToNodesWithNone(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "any", Zones: threeZones}, pool{Name: "virtual", Zones: []string{""}})
	s.setRule("nodeSelector: {pool: virtual}")
	const byZone = "topologyKey: " + zoneKey + ", labelSelector: {matchLabels: {app: web}}"
	for name, spec := range (set{
		"spread": "topologySpreadConstraints: [{" + byZone + ", maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]",
		"joined": "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{" + byZone + "}]}}",
	}) {
		assert.Equal(t, "any", s.on("pool", s.schedule(s.podWith(name, "web", spec))))
		s.waitEvent(name, zoneKey)
	}
	assert.Equal(t, "virtual", s.on("pool", s.schedule(newPod("plain", "plain", nil))))
}

func TestClaimsThatBindBeforeSchedulingCountAsTies(t *testing.T) {
	t.Parallel()
	for _, preset := range []string{"spreadAcrossZones", "singleZone", "onePerNode"} {
		t.Run(preset, func(t *testing.T) {
			s := newScenario(t)
			s.addPools(pool{Name: "any", Zones: threeZones})
			s.apply("apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: $NS}\nprovisioner: example.com/slow\nvolumeBindingMode: Immediate")
			s.setPreset(preset)
			var pods []*corev1.Pod
			for i := range 3 {
				name := fmt.Sprint("db-", i)
				s.create(newClaim(name, s.ns))
				pods = append(pods, s.createPod(s.podWith(name, "db", mounts(name))))
			}
			for i, zone := range []string{"a", "a", "b"} {
				s.provision(volume{name: pods[i].Name, class: s.ns, term: in(standin.ZoneKey, zone)})
			}
			assert.Equal(t, map[string]int{"a": 2, "b": 1}, s.tally(zoneKey, s.bound("app=db", 3)...))
		})
	}
}

func TestSingleZoneWithANodeSpreadFillsOneZone(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "any", Zones: threeZones[:2], PerZone: 2})
	s.setPreset("[singleZone, spreadAcrossNodes]")
	s.create(newDeployment("web", 4, nil))
	pods := s.bound("app=web", 4)
	assert.Equal(t, []int{4}, s.spread(zoneKey, pods...))
	assert.Equal(t, []int{2, 2}, s.spread(nodeKey, pods...))
}

func TestMinZonesIsCappedAtTheZonesThatThePodAllows(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "any", Zones: threeZones})
	s.setRule("topologyPolicy: spreadAcrossZones, topologyOptions: {minZones: 3}")
	for name, test := range map[string]struct {
		spec string
		want map[string]int
	}{
		"one": {"nodeSelector: {" + zoneKey + ": a}", map[string]int{"a": 4}},
		"two": {nodeAffinity(in(zoneKey, "a, b")), map[string]int{"a": 2, "b": 2}},
	} {
		web := newDeployment(name, 4, nil)
		web.Spec.Template.Spec = lure(s.podWith("", "", test.spec), zoneKey, "a").Spec
		s.create(web)
		assert.Equal(t, test.want, s.tally(zoneKey, s.bound("app="+name, 4)...))
		s.waitEvent(name, "rule/"+s.ns)
	}
}

// Only zone a has room at first. A soft spread would put all three pods there.
func TestASpreadThatCanBeMetStaysHard(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(s scenario, pod *corev1.Pod){
		"volumes that reach every zone": func(s scenario, pod *corev1.Pod) {
			s.addBound(volume{name: pod.Name, term: in(standin.ZoneKey, "a, b, c")})
			pod.Spec = s.podWith("", "", mounts(pod.Name)).Spec
		},
		"claims that wait for their pods": func(s scenario, pod *corev1.Pod) {
			s.create(newClaim(pod.Name, standin.ZonalClass))
			pod.Spec = s.podWith("", "", mounts(pod.Name)).Spec
		},
		"a device that every zone has": func(_ scenario, pod *corev1.Pod) { requestGPU(&pod.Spec) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t)
			nodes := withGPUs(s.nodes(pool{Name: "any", Zones: threeZones}))
			shrink(nodes[1:])
			s.addNodes(nodes...)
			var pods []*corev1.Pod
			for i := range 3 {
				pods = append(pods, newPod(fmt.Sprint("db-", i), "db", nil))
				prepare(s, pods[i])
				requestCores(&pods[i].Spec, "4")
			}
			s.setPreset("spreadAcrossZones")
			s.schedule(pods[0])
			for _, pod := range pods[1:] {
				s.waitsFor(s.createPod(pod).Name, "topology spread constraints")
			}

			s.addNodes(withGPUs(s.nodes(pool{Name: "added", Zones: threeZones[1:]}))...)
			assert.Equal(t, []int{1, 1, 1}, s.spread(zoneKey, s.bound("app=db", 3)...))
		})
	}
}

func TestAPoolScaledToZeroKeepsItsSelectorAndItsSpread(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "other", Zones: threeZones})
	s.setRule("nodeSelector: {pool: apps}, topologyPolicy: spreadAcrossZones")
	for i := range 2 {
		pod := s.createPod(newPod(fmt.Sprint("web-", i), "web", nil))
		s.unschedulable(pod.Name)
		assert.Equal(t, corev1.DoNotSchedule, pod.Spec.TopologySpreadConstraints[0].WhenUnsatisfiable)
	}
	s.addNamedPools("apps")
	assert.Equal(t, "apps", s.on("pool", s.bound("app=web", 2)...))
}

func TestAnEnforcedPresetStaysHardWhereItCannotBeMet(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "virtual", Zones: []string{""}})
	s.setRule("enforce: true, topologyPolicy: spreadAcrossZones")
	s.waitsFor(s.createPod(newPod("web", "web", nil)).Name, "topology spread constraints")
}

// The pool is all in the volume's zone, so the volume seems to rule out nothing. Yet no added node would help.
func TestAVolumeSoftensATermOnZonesThoughItReachesTheWholePool(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ rule, peersZone string }{
		"joining":   {"topologyPolicy: singleZone", "a"},
		"repelling": {"affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: " + zoneKey + "}]}}", "b"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t)
			s.addPools(pool{Name: "old", Zones: threeZones[:2]}, pool{Name: "new", Zones: threeZones[1:2]})
			s.schedule(s.podWith("db-0", "db", "nodeSelector: {pool: old, "+zoneKey+": "+test.peersZone+"}"))
			s.addBound(volume{name: "db-1", term: in(standin.ZoneKey, "b")})
			s.setRule("nodeSelector: {pool: new}, " + test.rule)
			assert.Equal(t, "new", s.on("pool", s.schedule(s.podWith("db-1", "db", mounts("db-1")))))
			s.waitEvent("db-1", "tied to volume")
		})
	}
}

func TestAZoneGivesWayToAClaimThatBindsAfterAdmission(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "any", Zones: threeZones})
	s.apply("apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: $NS}\nprovisioner: example.com/slow\nvolumeBindingMode: Immediate")
	s.setRule("nodeSelector: {" + zoneKey + ": a}")
	for name, test := range map[string]struct{ term, want string }{"zonal": {in(standin.ZoneKey, "b"), "b"}, "network": {"", "a"}} {
		s.create(newClaim(name, s.ns))
		s.createPod(s.podWith(name, name, mounts(name)))
		s.provision(volume{name: name, class: s.ns, term: test.term})
		assert.Equal(t, test.want, s.on(zoneKey, s.bound("app="+name, 1)...), name)
	}
}
