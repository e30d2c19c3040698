package placement_test

import (
	"fmt"
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/standin"
)

// Peers are true replicas.

func (s scenario) controlledBy(kind, name string, annotations set) []metav1.OwnerReference {
	s.Helper()
	resource := customResources[kind]
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(resource.GroupVersion().WithKind(kind))
	object.SetName(name)
	object.SetAnnotations(annotations)
	stored, err := cluster.Dynamic.Resource(resource).Namespace(s.ns).Apply(s.Context(), name, object, metav1.ApplyOptions{FieldManager: "e2e"})
	require.NoError(s, err)
	return []metav1.OwnerReference{{APIVersion: stored.GetAPIVersion(), Kind: kind, Name: name, UID: stored.GetUID(), Controller: new(true)}}
}

func TestAJobIsNoPeerOfTheServerWhoseLabelsItHas(t *testing.T) {
	t.Parallel()
	for name, labels := range map[string]set{"named": {"app": "db"}, "unnamed": {"tier": "data"}} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t)
			s.addPools(pool{Name: "any", Zones: threeZones})
			s.setPreset("onePerNode")
			db := newStatefulSet("db", 3, standin.ZonalClass)
			db.Spec.VolumeClaimTemplates, db.Spec.Selector.MatchLabels, db.Spec.Template.Labels = nil, labels, labels
			s.create(db)
			assert.Equal(t, []int{1, 1, 1}, s.spread(nodeKey, s.bound("", 3)...))
			s.runJob("migrate", controlplane.NewPod("", labels))
		})
	}
}

func TestAJobsPodsArePeersOfEachOtherAlone(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "any", Zones: threeZones})
	s.setPreset("onePerNode")
	for name, labels := range map[string]set{"bare": nil, "first": {"app": "batch"}, "second": {"app": "batch"}} {
		pod := lure(controlplane.NewPod("", labels), zoneKey, "a")
		pod.Annotations = set{standin.KeepRunning: ""}
		s.create(newJob(name, 3, pod))
		assert.Equal(t, []int{1, 1, 1}, s.spread(nodeKey, s.bound("job-name="+name, 3)...), name)
	}
}

func TestWorkloadsThatDifferOnlyInTheirSelectorsAreEachSpread(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "any", Zones: threeZones[:2]})
	s.setPreset("spreadAcrossZones")
	// Each shard is drawn to a zone of its own, and they grow in turn, which a spread over both would allow.
	for _, zone := range threeZones[:2] {
		labels := set{"app": "db", "shard": zone}
		shard := newStatefulSet("shard-"+zone, 1, standin.ZonalClass)
		shard.Spec.VolumeClaimTemplates, shard.Spec.Selector.MatchLabels, shard.Spec.Template.Labels = nil, labels, labels
		shard.Spec.Template.Spec = lure(newPod("", "", nil), zoneKey, zone).Spec
		s.create(shard)
		s.bound("shard="+zone, 1)
	}
	for _, zone := range threeZones[:2] {
		require.NoError(t, s.patch("statefulsets", "shard-"+zone, `{"spec":{"replicas":2}}`))
		assert.Equal(t, []int{1, 1}, s.spread(zoneKey, s.bound("shard="+zone, 2)...))
	}
}

func TestTwoRayClustersAreNotPeers(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "any", Zones: threeZones})
	s.setPreset("singleZone")
	for _, zone := range threeZones[:2] {
		name := "ray-" + zone
		owners := s.controlledBy("RayCluster", name, nil)
		member := func(role string) *corev1.Pod {
			pod := controlplane.NewPod(name+"-"+role, set{"app.kubernetes.io/name": "kuberay", "ray.io/cluster": name, "ray.io/node-type": role})
			pod.OwnerReferences = owners
			return pod
		}
		head := member("head")
		head.Spec.NodeSelector = set{zoneKey: zone}
		assert.Equal(t, zone, s.on(zoneKey, s.schedule(head), s.schedule(lure(member("worker"), zoneKey, "c"))))
	}
}

func TestASparkRunsExecutorsArePeers(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "any", Zones: threeZones})
	s.setPreset("singleZone")
	for run, common := range map[string]set{"a": {}, "b": {"app": "etl"}, "c": {"app": "etl"}} {
		labels := func(role string) set {
			labels := set{"spark-app-selector": "spark-" + run, "spark-role": role}
			maps.Copy(labels, common)
			return labels
		}
		driver := controlplane.NewPod(run+"-driver", labels("driver"))
		driver.Spec.NodeSelector = set{zoneKey: run}
		owner := metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: driver.Name, UID: s.schedule(driver).UID, Controller: new(true)}
		var executors []corev1.Pod
		for i := range 6 {
			pod := controlplane.NewPod(fmt.Sprint(run, "-exec-", i), labels("executor"))
			pod.Labels["spark-exec-id"], pod.OwnerReferences = fmt.Sprint(i), []metav1.OwnerReference{owner}
			if i > 0 {
				lure(pod, zoneKey, threeZones[i%3])
			}
			executors = append(executors, s.schedule(pod))
		}
		assert.Equal(t, run, s.on(zoneKey, executors...), "they follow their own driver")
	}
}

// OpenKruise's CloneSets and vcluster make such pods.
func TestARevisionHashCountsWithoutAReplicaSet(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "any", Zones: threeZones[:2]})
	s.setPreset("onePerNode")
	for _, revision := range []string{"old", "new"} {
		var pods []corev1.Pod
		for i := range 2 {
			pod := controlplane.NewPod(fmt.Sprint(revision, i), set{"app": "web", "pod-template-hash": revision})
			pods = append(pods, s.schedule(lure(pod, zoneKey, "a")))
		}
		assert.Equal(t, []int{1, 1}, s.spread(nodeKey, pods...))
	}
}

func TestAPlatformsStampsMakeNoPeers(t *testing.T) {
	s := newScenario(t)
	s.addNamedPools("any")
	s.setPreset("onePerNode")
	for _, name := range []string{"first", "second"} {
		s.schedule(controlplane.NewPod(name, set{"internal.cozystack.io/managed-by-cozystack": "true", "policy.cozystack.io/allow-to-apiserver": "true"}))
	}
	s.waitEvent("second", "peers")
}
