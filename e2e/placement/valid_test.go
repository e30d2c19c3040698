package placement_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The result is a valid pod that can still be updated.

// PodTolerationRestriction would remove a covered toleration at each update, which the API server then refuses.
func TestAPlacedPodCanStillBeRelabelled(t *testing.T) {
	const (
		narrow = "{key: dedicated, value: db, effect: NoSchedule}"
		broad  = "{key: dedicated, operator: Exists}"
		brief  = "{key: repair, operator: Exists, effect: NoExecute, tolerationSeconds: 30}"
		long   = "{key: repair, operator: Exists, effect: NoExecute, tolerationSeconds: 600}"
	)
	s := newScenario(t)
	s.addPools(pool{Name: "db", Zones: oneZone, Taints: dedicated("db")})
	for i, test := range []struct{ rule, own string }{
		{rule: narrow, own: broad},
		{rule: narrow, own: "{operator: Exists}"},
		{rule: narrow, own: "{key: dedicated, value: db}"},
		{rule: broad, own: narrow},
		{rule: narrow + ", " + broad},
		{rule: "{operator: Exists}"},
		{rule: narrow + ", " + brief, own: long},
	} {
		s.setRule("tolerations: [" + test.rule + "]")
		pod := s.podWith(fmt.Sprint("db-", i), "db", "tolerations: ["+test.own+"]")
		requestCores(&pod.Spec, "100m") // The plugin passes over BestEffort pods.
		s.schedule(pod)
		_, err := s.pods().Patch(t.Context(), pod.Name, types.MergePatchType, []byte(`{"metadata":{"labels":{"role":"primary"}}}`), metav1.PatchOptions{})
		assert.NoError(t, err, "%+v", test)
	}
}

// restored returns a stored pod as a backup tool or kubectl debug creates it again.
func restored(stored *corev1.Pod, name string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: maps.Clone(stored.Labels), Annotations: stored.Annotations}, Spec: *stored.Spec.DeepCopy(),
	}
	pod.Spec.NodeName = ""
	return pod
}

// The API server merges matchLabelKeys into the stored selector, and refuses a key that is in both.
func TestAPodMadeFromAStoredOneIsAdmitted(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "any", Zones: threeZones})
	const peers = "labelSelector: {matchExpressions: [{key: tier, operator: DoesNotExist}]}, "
	for app, rule := range (set{
		"spread":   "topologySpreadConstraints: [{" + peers + "topologyKey: " + zoneKey + ", maxSkew: 1, whenUnsatisfiable: DoNotSchedule, matchLabelKeys: [app]}]",
		"open":     "topologySpreadConstraints: [{topologyKey: " + zoneKey + ", maxSkew: 1, whenUnsatisfiable: DoNotSchedule, matchLabelKeys: [app]}]",
		"repelled": "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{" + peers + "topologyKey: " + zoneKey + ", matchLabelKeys: [app]}]}}",
	}) {
		s.setRule(rule)
		first := s.schedule(lure(newPod(app, app, nil), zoneKey, "a"))
		second := s.schedule(restored(&first, app+"-copy"))
		third := s.schedule(restored(&second, app+"-copy-of-copy"))
		assert.Equal(t, []int{1, 1, 1}, s.spread(zoneKey, first, second, third), app)
	}
}

func TestAPodRestoredBeforeItsWorkloadKeepsItsPool(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "usual", Zones: oneZone}, pool{Name: "chosen", Zones: oneZone, Taints: dedicated("chosen")})
	s.setRules("rules: []\nprofiles: [{name: $NS, allow: {namespaces: $NS}, tolerations: [{key: dedicated, value: chosen}]}]")
	s.create(newDeployment("web", 1, set{selectKey: "pool=chosen", profileKey: s.ns}))
	stored := s.bound("app=web", 1)[0]
	require.NoError(t, cluster.Client.AppsV1().Deployments(s.ns).Delete(t.Context(), "web", metav1.DeleteOptions{}))
	s.bound("app=web", 0)

	assert.Equal(t, "chosen", s.on("pool", s.schedule(lure(restored(&stored, "restored"), "pool", "usual"))))
}

// Eviction goes by the first toleration that matches. TestMain sets the API server's default to 60 seconds.
func TestARuleBeatsTheDefaultEvictionDelayButNotThePodsOwn(t *testing.T) {
	s := newScenario(t)
	delay := func(seconds string) string {
		return "tolerations: [{key: " + corev1.TaintNodeUnreachable + ", operator: Exists, effect: NoExecute, tolerationSeconds: " + seconds + "}]"
	}
	for _, test := range []struct {
		rule, own string
		want      int64
	}{{rule: "900", want: 900}, {rule: "10", want: 10}, {rule: "10", own: delay("30"), want: 30}} {
		s.setRule(delay(test.rule))
		seconds := map[string]int64{}
		for _, toleration := range slices.Backward(s.admit(s.podWith("web", "web", test.own)).Spec.Tolerations) {
			seconds[toleration.Key] = *toleration.TolerationSeconds
		}
		assert.Equal(t, map[string]int64{corev1.TaintNodeUnreachable: test.want, corev1.TaintNodeNotReady: 60}, seconds, "%+v", test)
	}
}
