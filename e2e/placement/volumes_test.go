package placement_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/standin"
)

const ebsZoneKey = "topology.ebs.csi.aws.com/zone"

// A volume is made by hand, and bound to the claim of its name.
type volume struct {
	name string
	// term is the YAML of its node affinity's one term, and labels that of its labels. Either may be empty.
	term, labels string
	class        string
	shared       bool
}

func (v volume) accessMode() corev1.PersistentVolumeAccessMode {
	if v.shared {
		return corev1.ReadWriteMany
	}
	return corev1.ReadWriteOnce
}

// provision makes the volume for a claim that may exist already. It is named NAMESPACE-CLAIM.
func (s scenario) provision(v volume) {
	s.Helper()
	manifest := fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: $NS-%[1]s, labels: {%[2]s}}
spec:
  storageClassName: %[3]q
  accessModes: [%[4]s]
  capacity: {storage: 1Gi}
  csi: {driver: disk.example.com, volumeHandle: $NS-%[1]s}
  claimRef: {namespace: $NS, name: %[1]s}`, v.name, v.labels, v.class, v.accessMode())
	if v.term != "" {
		manifest += "\n  nodeAffinity: {required: {nodeSelectorTerms: [{" + v.term + "}]}}"
	}
	s.apply(manifest)
}

// addBound makes a volume and its claim, and waits until they are bound.
func (s scenario) addBound(v volume) {
	s.Helper()
	s.provision(v)
	claim := newClaim(v.name, v.class)
	claim.Spec.AccessModes[0], claim.Spec.VolumeName = v.accessMode(), s.ns+"-"+v.name
	s.create(claim)
	s.eventually(func(ctx context.Context) error {
		claim, err := cluster.Client.CoreV1().PersistentVolumeClaims(s.ns).Get(ctx, v.name, metav1.GetOptions{})
		if err == nil && claim.Status.Phase != corev1.ClaimBound {
			return fmt.Errorf("claim %s is %s", v.name, claim.Status.Phase)
		}
		return err
	})
}

func TestAPodReturnsToItsLocalVolumeAfterItsRuleMovesToAnotherTaintedPool(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "old", Zones: oneZone, Taints: dedicated("old")}, pool{Name: "new", Zones: oneZone, Taints: dedicated("new")})
	s.setRule(dedicatedPool("old"))
	s.create(newStatefulSet("db", 1, standin.LocalClass))
	s.statefulSetsSettled()

	s.setRule(dedicatedPool("new"))
	s.restart("app=db")
	require.NoError(t, s.patch("statefulsets", "db", `{"spec":{"replicas":2}}`))
	pods := s.bound("app=db", 2)
	assert.Equal(t, "old", s.on("pool", pods[0]))
	assert.Equal(t, "new", s.on("pool", pods[1]), "a replica with no volume yet follows the rule")
	s.waitEvent("db", "volume")
}

func TestReplaceKeepsOnlyTheTolerationsThatALocalVolumesNodeNeeds(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "old", Zones: oneZone, Taints: dedicated("old")})
	s.addBound(volume{name: "data", term: in(standin.NodeKey, "$NS-old-a1")})
	s.setRule("replace: [tolerations]")

	pod := s.schedule(s.podWith("db", "db", mounts("data")+", tolerations: [{key: dedicated, value: old}, {key: spot, operator: Exists}]"))
	assert.NotContains(t, tolerationKeys(&pod.Spec), "spot")
	s.waitEvent("db", s.ns+"-data")
}

func TestSomeTaintsOnALocalVolumesNodeAreNeverTolerated(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		rule  string
		taint corev1.Taint
	}{
		"a cordon":                {"nodeSelector: {pool: new}", taint(corev1.TaintNodeUnschedulable)[0]},
		"disk pressure":           {"nodeSelector: {pool: new}", taint(corev1.TaintNodeDiskPressure)[0]},
		"the cluster autoscaler":  {"nodeSelector: {pool: new}", taint("ToBeDeletedByClusterAutoscaler")[0]},
		"Karpenter":               {"nodeSelector: {pool: new}", taint("karpenter.sh/disrupted")[0]},
		"an eviction":             {"nodeSelector: {pool: new}", corev1.Taint{Key: "repair", Effect: corev1.TaintEffectNoExecute}},
		"no selector that yields": {"nodeSelector: {pool: old}", taint("repair")[0]},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t)
			s.addPools(pool{Name: "old", Zones: oneZone, Taints: []corev1.Taint{test.taint}})
			s.addBound(volume{name: "data", term: in(standin.NodeKey, "$NS-old-a1")})
			s.setRule(test.rule)
			pod := s.createPod(s.podWith("db", "db", mounts("data")))
			assert.NotContains(t, tolerationKeys(&pod.Spec), test.taint.Key)
			s.unschedulable("db")
		})
	}
}

func TestZoneAndRegionKeysGiveWayToAZonalVolume(t *testing.T) {
	s := newScenario(t)
	for _, zone := range threeZones[:2] {
		labels := set{ebsZoneKey: s.ns + zone, corev1.LabelTopologyRegion: "region-" + zone}
		s.addPools(pool{Name: "apps", Zones: []string{zone}, Labels: labels}, pool{Name: "other", Zones: []string{zone}, Labels: labels})
	}
	volumes := []volume{
		{name: "driver-key", term: in(ebsZoneKey, "$NSb")},
		{name: "labels", labels: zoneKey + ": b"},
		{name: "old-labels", labels: corev1.LabelFailureDomainBetaZone + ": b"},
	}
	for _, v := range volumes {
		s.addBound(v)
	}
	for i, rule := range []string{
		"nodeSelector: {pool: apps, " + zoneKey + ": a}",
		"nodeSelector: {pool: apps, " + corev1.LabelTopologyRegion + ": region-a}",
		"nodeSelector: {pool: apps}, " + nodeAffinity(in(zoneKey, "a, c")),
	} {
		s.setRule(rule)
		for _, v := range volumes {
			pod := s.schedule(lure(s.podWith(fmt.Sprint(v.name, i), "db", mounts(v.name)), "pool", "other"))
			assert.Equal(t, s.ns+"-apps-b1", pod.Spec.NodeName, "%s under %s", v.name, rule)
			s.waitEvent(pod.Name, s.ns+"-"+v.name)
		}
	}
}

func TestAPodWaitsForItsPoolToGrowIntoItsVolumesZone(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "other", Zones: oneZone}, pool{Name: "apps", Zones: []string{"b"}})
	s.addBound(volume{name: "data", term: in(standin.ZoneKey, "a")})
	s.setRule("nodeSelector: {pool: apps}")
	s.unschedulable(s.createPod(s.podWith("db", "db", mounts("data"))).Name)
	s.waitEvent("db", s.ns+"-data")

	s.addPools(pool{Name: "apps", Zones: oneZone})
	assert.Equal(t, s.ns+"-apps-a1", s.bound("app=db", 1)[0].Spec.NodeName)
}

func TestReplicasThatShareAReadWriteOnceClaimAreNotParted(t *testing.T) {
	t.Parallel()
	for _, preset := range []string{"spreadAcrossZones", "spreadAcrossNodes", "onePerNode"} {
		t.Run(preset, func(t *testing.T) {
			s := newScenario(t)
			s.addPools(pool{Name: "any", Zones: threeZones})
			s.addBound(volume{name: "once"})
			s.addBound(volume{name: "many", shared: true})
			s.create(newClaim("unbound", standin.ZonalClass))
			s.setPreset(preset)

			for claim, want := range map[string][]int{"once": {2}, "unbound": {2}, "many": {1, 1}} {
				web := newDeployment(claim, 2, nil)
				web.Spec.Template.Spec = lure(s.podWith("", "", mounts(claim)), zoneKey, "a").Spec
				s.create(web)
				assert.Equal(t, want, s.spread(nodeKey, s.bound("app="+claim, 2)...), claim)
			}
			s.waitEvent("once", preset)
		})
	}
}
