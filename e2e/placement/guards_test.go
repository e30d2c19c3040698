package placement_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/standin"
)

// annotateTemplate gives a StatefulSet's pods a setting, which restarts them one at a time.
func (s scenario) annotateTemplate(name, key, value string) {
	s.Helper()
	require.NoError(s, s.patch("statefulsets", name, fmt.Sprintf(`{"spec":{"template":{"metadata":{"annotations":{%q:%q}}}}}`, key, value)))
}

// statefulSetsSettled waits until every StatefulSet has only Ready pods of its newest revision.
func (s scenario) statefulSetsSettled() {
	s.Helper()
	s.eventually(func(ctx context.Context) error {
		list, err := cluster.Client.AppsV1().StatefulSets(s.ns).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		var unsettled []string
		for _, set := range list.Items {
			if want := *set.Spec.Replicas; set.Status.ObservedGeneration != set.Generation ||
				set.Status.UpdatedReplicas != want || set.Status.ReadyReplicas != want {
				unsettled = append(unsettled, set.Name)
			}
		}
		if unsettled != nil {
			return fmt.Errorf("StatefulSets with pods that are old or not Ready: %v", unsettled)
		}
		return nil
	})
}

func TestAStatefulSetWithVolumesSurvivesEverySwitchOfPreset(t *testing.T) {
	s := newScenario(t)
	// With one node in a zone, the pods that a zone preset brought together also break the node presets.
	s.addPools(pool{Name: "any", Zones: threeZones})
	presets := []string{
		"none", "spreadAcrossZones", "singleZone", "spreadAcrossNodes", "onePerNode",
		"preferSpreadAcrossZones", "preferSingleZone", "preferSpreadAcrossNodes", "preferOnePerNode",
	}
	next := set{}
	for _, from := range presets {
		for _, to := range presets {
			if from == to {
				continue
			}
			// Abbreviated, to keep the revision label within 63 characters.
			name := strings.ToLower(strings.ReplaceAll(from+"-to-"+to, "Across", ""))
			statefulSet := newStatefulSet(name, 2, []string{standin.ZonalClass, standin.LocalClass}[len(next)%2])
			statefulSet.Spec.Template.Annotations = set{policyKey: from}
			s.create(statefulSet)
			next[name] = to
		}
	}
	s.statefulSetsSettled()
	before := s.bound("", 2*len(next))
	require.Equal(t, []int{2}, s.spread(zoneKey, s.bound("app=singlezone-to-spreadzones", 2)...))
	require.Equal(t, []int{1, 1}, s.spread(zoneKey, s.bound("app=spreadzones-to-singlezone", 2)...))

	for name, to := range next {
		s.annotateTemplate(name, policyKey, to)
	}
	s.statefulSetsSettled()
	for i, pod := range s.bound("", len(before)) {
		assert.NotEqual(t, before[i].UID, pod.UID, pod.Name)
		assert.Equal(t, before[i].Spec.NodeName, pod.Spec.NodeName, pod.Name)
		assert.Equal(t, next[pod.Labels["app"]], pod.Annotations[policyKey], pod.Name)
	}
}

// startOnHDD runs the StatefulSet db in zone a, and then adds an SSD node in the given zone.
func (s scenario) startOnHDD(class, ssdZone string) corev1.Pod {
	s.Helper()
	s.addPools(pool{Name: "hdd", Zones: oneZone, Labels: set{"disktype": "hdd"}})
	s.create(newStatefulSet("db", 1, class))
	s.statefulSetsSettled()
	s.addPools(pool{Name: "ssd", Zones: []string{ssdZone}, Labels: set{"disktype": "ssd"}})
	return s.bound("app=db", 1)[0]
}

func TestASoftenedPresetIsExplainedInAnEvent(t *testing.T) {
	s := newScenario(t)
	s.startOnHDD(standin.ZonalClass, "b")
	s.annotateTemplate("db", policyKey, "spreadAcrossZones")

	event := s.waitEvent("db", "spreadAcrossZones")
	assert.Equal(t, "StatefulSet", event.InvolvedObject.Kind)
	assert.Contains(t, event.Message, "volume")
}

func TestASelectorThatExcludesALocalVolumeIsSkipped(t *testing.T) {
	s := newScenario(t)
	before := s.startOnHDD(standin.LocalClass, "a")
	s.annotateTemplate("db", selectKey, "disktype=ssd")
	s.statefulSetsSettled()

	after := s.bound("app=db", 1)[0]
	assert.NotEqual(t, before.UID, after.UID)
	assert.Equal(t, before.Spec.NodeName, after.Spec.NodeName)
	s.waitEvent("db", "volume")

	require.NoError(t, s.patch("statefulsets", "db", `{"spec":{"replicas":2}}`))
	assert.Equal(t, "ssd", s.on("disktype", s.bound("app=db", 2)[1]), "a replica with no volume yet follows the selector")
}

func TestASelectorThatContradictsAZonalVolumeIsSkippedUnlessEnforced(t *testing.T) {
	s := newScenario(t)
	s.startOnHDD(standin.ZonalClass, "b")
	s.annotateTemplate("db", selectKey, standin.ZoneKey+"=b")
	s.statefulSetsSettled()
	assert.Equal(t, "a", s.on(zoneKey, s.bound("app=db", 1)...))

	s.setRules("rules: [{name: $NS, enforce: true, match: {namespaces: $NS}, nodeSelector: {" + standin.ZoneKey + ": b}}]")
	s.restart("app=db")
	s.unschedulable("db-0")
}

func TestHardZonePresetsSoftenWhenNoNodeHasTheZoneKey(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "any", Zones: oneZone})
	s.setRules("rules: [{name: $NS, match: {namespaces: $NS}, topologyOptions: {zoneKey: example.com/room}}]")
	for name, preset := range (set{"apart": "spreadAcrossZones", "together": "singleZone"}) {
		s.create(newDeployment(name, 2, set{policyKey: preset}))
		s.bound("app="+name, 2)
		s.waitEvent(name, "example.com/room")
	}
}

func TestSingleZoneSoftensBesideThePodsOwnZoneAntiAffinity(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "any", Zones: threeZones})
	web := newDeployment("web", 3, set{policyKey: "singleZone"})
	web.Spec.Template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: zoneKey, LabelSelector: web.Spec.Selector}},
	}}
	s.create(web)
	assert.Equal(t, []int{1, 1, 1}, s.spread(zoneKey, s.bound("app=web", 3)...))
	s.waitEvent("web", "singleZone")
}

func TestASelectorThatMatchesNoNodeOnlyWarns(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "any", Zones: oneZone})
	s.create(newDeployment("trainer", 1, set{selectKey: "accelerator=" + s.ns}))
	assert.Equal(t, "NoUsableNode", s.waitEvent("trainer", "accelerator").Reason)

	s.addPools(pool{Name: "scaled-up", Zones: oneZone, Labels: set{"accelerator": s.ns}})
	assert.Equal(t, "scaled-up", s.on("pool", s.bound("app=trainer", 1)...))
}
