package placement_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/standin"
)

// A tie is what already fixes where a pod can run. volumes_test.go has those of storage.

func TestAPodThatNamesItsNodeRunsThere(t *testing.T) {
	const node = "$NS-other-a1"
	s := newScenario(t)
	s.addNamedPools("apps", "other")
	for i, rule := range []string{"nodeSelector: {pool: apps}", nodeAffinity(in("pool", "apps")), "replace: [nodeSelector, nodeAffinity], nodeSelector: {pool: apps}"} {
		s.setRule(rule)
		for how, spec := range (set{
			"selector": "nodeSelector: {" + nodeKey + ": " + node + "}",
			"affinity": nodeAffinity(in(nodeKey, node)),
			"field":    nodeAffinity("matchFields: [{key: metadata.name, operator: In, values: [" + node + "]}]"),
		}) {
			pod := s.schedule(s.podWith(fmt.Sprint(how, i), "debug", spec))
			assert.Equal(t, "other", s.on("pool", pod), "%s under %s", how, rule)
			s.waitEvent(pod.Name, "rule/"+s.ns)
		}
	}
}

func TestASelectorGivesWayToANamedNodeNoMoreThanItMust(t *testing.T) {
	s := newScenario(t)
	s.addNamedPools("apps", "other")
	s.setRule("nodeSelector: {pool: apps, kubernetes.io/arch: amd64}")
	outside := "nodeSelector: {" + nodeKey + ": $NS-other-a1}"

	assert.Contains(t, s.schedule(s.podWith("outside", "a", outside)).Spec.NodeSelector, corev1.LabelArchStable)
	either := s.podWith("either", "a", nodeAffinity(in(nodeKey, "$NS-apps-a1, $NS-other-a1")))
	assert.Equal(t, "apps", s.on("pool", s.schedule(lure(either, "pool", "other"))))

	s.setRule("enforce: true, nodeSelector: {pool: apps}")
	s.waitsFor(s.createPod(s.podWith("enforced", "a", outside)).Name, "selector")
}

func TestAWindowsPodIsNotForcedOntoLinux(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "linux", Zones: oneZone}, pool{Name: "windows", Zones: oneZone, Labels: set{corev1.LabelOSStable: "windows"}})
	for i, rule := range []string{"nodeSelector: {kubernetes.io/os: linux}", nodeAffinity(in(corev1.LabelOSStable, "linux"))} {
		s.setRule(rule)
		for _, os := range []string{"windows", "linux"} {
			pod := lure(s.podWith(fmt.Sprint(os, i), os, "os: {name: "+os+"}"), "pool", "windows")
			assert.Equal(t, os, s.on("pool", s.schedule(pod)), rule)
		}
		s.waitEvent(fmt.Sprint("windows", i), "rule/"+s.ns)
	}
}

func TestAPodRunsWhereItsRuntimeClassSays(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "apps", Zones: oneZone}, pool{Name: "sandbox", Zones: oneZone, Taints: taint("sandbox")})
	s.apply(`
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: $NS}
handler: runsc
scheduling:
  nodeSelector: {pool: sandbox}
  tolerations: [{key: sandbox, operator: Exists}]`)
	for i, replace := range []string{"nodeSelector", "tolerations", "nodeSelector, tolerations"} {
		s.setRule("replace: [" + replace + "], nodeSelector: {pool: apps}")
		pod := s.schedule(s.podWith(fmt.Sprint("sandboxed-", i), "a", "runtimeClassName: $NS"))
		assert.Equal(t, "sandbox", s.on("pool", pod), replace)
		s.waitEvent(pod.Name, "rule/"+s.ns)
	}
	own := s.podWith("own", "a", "nodeSelector: {pool: sandbox}")
	assert.Equal(t, "apps", s.on("pool", s.schedule(own)), "the same selector, written by the pod's owner, is replaced")
}

func TestReplaceKeepsTheNamespacesNodeSelector(t *testing.T) {
	s := newScenario(t)
	s.addNamedPools("any")
	for i, rule := range []string{"replace: [nodeSelector]", "replace: [nodeSelector], nodeSelector: {" + siteKey + ": " + examplesSite + "}"} {
		s.setRule(rule)
		pod := s.podWith(fmt.Sprint("web-", i), "web", "nodeSelector: {pool: gone}")
		assert.Equal(t, s.ns, s.on(siteKey, s.schedule(lure(pod, siteKey, examplesSite))), rule)
	}
}

func TestReplaceKeepsTheTolerationOfADevice(t *testing.T) {
	s := newScenario(t)
	s.addNodes(withGPUs(s.nodes(pool{Name: "gpu", Zones: oneZone, Taints: taint(gpu)}))...)
	s.setRule("replace: [tolerations]")
	pod := s.podWith("trainer", "trainer", "tolerations: [{key: spot, operator: Exists}]")
	requestGPU(&pod.Spec)

	placed := s.schedule(pod)
	assert.NotContains(t, tolerationKeys(&placed.Spec), "spot")
	idle := s.createPod(s.podWith("idle", "idle", "tolerations: [{key: "+gpu+", operator: Exists}]"))
	s.waitsFor(idle.Name, "taint") // A pod that asks for no device loses it.
}

func TestPodsThatRequireAnothersNodeAllJoinIt(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ preset, key string }{
		{"spreadAcrossZones", nodeKey}, {"spreadAcrossZones", zoneKey}, {"spreadAcrossNodes", nodeKey}, {"spreadAcrossNodes", zoneKey}, {"onePerNode", nodeKey},
	} {
		t.Run(test.preset+" "+test.key, func(t *testing.T) {
			s := newScenario(t)
			s.addPools(pool{Name: "any", Zones: threeZones})
			s.setPreset(test.preset)
			pods := []corev1.Pod{s.schedule(newPod("workspace", "workspace", nil))}
			for i := range 3 {
				pods = append(pods, s.schedule(s.podWith(fmt.Sprint("task-", i), "task", "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "+
					"[{topologyKey: "+test.key+", labelSelector: {matchLabels: {app: workspace}}}]}}")))
			}
			assert.Equal(t, []int{4}, s.spread(nodeKey, pods...))
			s.waitEvent("task-2", test.preset)
		})
	}
}

func TestReplaceKeepsWhatKubeVirtNeeds(t *testing.T) {
	const model = "cpu-model.node.kubevirt.io/EPYC"
	s := newScenario(t)
	nodes := s.nodes(
		pool{Name: "plain", Zones: oneZone, Labels: set{model: "true"}},
		pool{Name: "other-cpu", Zones: oneZone, Labels: set{"kubevirt.io/schedulable": "true"}},
		pool{Name: "virt", Zones: oneZone, Labels: set{"kubevirt.io/schedulable": "true", model: "true"}})
	shrink(nodes[2:])
	s.addNodes(nodes...)
	s.setRule("replace: [nodeSelector, nodeAffinity, podAntiAffinity]")
	launcher := s.podWith("vm", "", `nodeSelector: {kubevirt.io/schedulable: "true", pool: gone}, `+nodeAffinity(in(model, `"true"`)))
	launcher.Labels = set{"kubevirt.io": "virt-launcher", createdBy: "uid-vm", "vmi.kubevirt.io/id": "vm"}
	source := s.schedule(launcher)
	assert.Equal(t, "virt", s.on("pool", source))

	// The migration's target fits only the source's node, so it must wait.
	target := migrationTwin(&source)
	target.Spec.NodeSelector = set{nodeKey: source.Spec.NodeName}
	s.waitsFor(s.createPod(target).Name, "anti-affinity")
}

func TestARulesZoneGivesWayToThePodsOwnUnderAnotherKey(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "any", Zones: threeZones})
	for i, keys := range [][2]string{{zoneKey, standin.ZoneKey}, {standin.ZoneKey, zoneKey}} {
		s.setRule("nodeSelector: {" + keys[0] + ": a}")
		name := fmt.Sprint("web-", i)
		assert.Equal(t, "b", s.on(zoneKey, s.schedule(s.podWith(name, "web", "nodeSelector: {"+keys[1]+": b}"))))
		s.waitEvent(name, "contradicts the pod's own spec")
	}
}

func TestARulesRegionGivesWayToThePodsZoneInAnother(t *testing.T) {
	s := newScenario(t)
	s.addPools(
		pool{Name: "east", Zones: []string{"east-1"}, Labels: set{corev1.LabelTopologyRegion: "east"}},
		pool{Name: "west", Zones: []string{"west-1"}, Labels: set{corev1.LabelTopologyRegion: "west"}},
	)
	s.setRule("nodeSelector: {" + corev1.LabelTopologyRegion + ": east}")
	assert.Equal(t, "west", s.on("pool", s.schedule(s.podWith("web", "web", "nodeSelector: {"+zoneKey+": west-1}"))))
	s.waitEvent("web", "contradicts the pod's own spec")
}

func TestARestartPlacesATemplateAgainAfterItsRuntimeClassChanged(t *testing.T) {
	s := newScenario(t)
	s.addNamedPools("apps", "sandbox")
	const class = "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: $NS}, handler: runsc%s}"
	s.apply(fmt.Sprintf(class, ""))
	s.setRule("target: template, nodeSelector: {pool: apps}")
	web := newDeployment("web", 1, nil)
	web.Spec.Template.Spec.RuntimeClassName = &s.ns
	s.create(web)
	assert.Equal(t, "apps", s.on("pool", s.bound("app=web", 1)...))

	s.apply(fmt.Sprintf(class, ", scheduling: {nodeSelector: {pool: sandbox}}"))
	s.eventually(func(ctx context.Context) error {
		probe := web.DeepCopy()
		probe.Name = "probe"
		probe, err := cluster.Client.AppsV1().Deployments(s.ns).Create(ctx, probe, metav1.CreateOptions{DryRun: dryRun})
		if err == nil && probe.Spec.Template.Spec.NodeSelector["pool"] != "" {
			return errors.New("the new RuntimeClass has not reached Berth")
		}
		return err
	})
	s.kubectl("", "rollout", "restart", "deployment/web")
	s.rolledOut("web")
	assert.Equal(t, "sandbox", s.on("pool", s.bound("app=web", 1)...))
}
