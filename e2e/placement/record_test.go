package placement_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	recordKey = "berth.dev/record"
	// nothingLeft is a record's digest of an empty list.
	nothingLeft = `"left":"AAAAAAAAAAAAAAAAAAAAAA"`
)

func TestARecordWithTwoMeaningsLiftsNoEnforcedRule(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "apps", Zones: oneZone, PerZone: 1}, pool{Name: "system", Zones: oneZone, PerZone: 1})
	s.setRule("enforce: true, " + nodeAffinity(in("pool", "apps")))

	const inApps, inSystem = `[{"key":"pool","operator":"In","values":["apps"]}]`, `[{"key":"pool","operator":"In","values":["system"]}]`
	for name, term := range map[string]string{
		"twice":   `{"matchExpressions":` + inApps + `,"matchExpressions":` + inSystem + `}`,
		"escaped": `{"matchExpressions":` + inApps + `,"matchExpression\u0073":` + inSystem + `}`,
		"cased":   `{"MatchExpressions":` + inApps + `,"matchExpressions":` + inSystem + `}`,
		"values":  `{"matchExpressions":[{"key":"pool","operator":"In","values":["apps"],"values":["system"]}]}`,
	} {
		record := `{"v":1,"nodeAffinity.required":{` + nothingLeft + `,"removed":[` + term + `]}}`
		assert.Equal(t, "apps", s.on("pool", s.schedule(lure(newPod(name, name, set{recordKey: record}), "pool", "system"))), name)
	}
}

// confineToRed plays a webhook that runs before Berth: it keeps pods on their
// tenant's nodes. It passes over the pod "alone".
func (s scenario) confineToRed() {
	s.registerWebhook("a-"+s.ns, func(pod *corev1.Pod) []string {
		if pod.Name == "alone" {
			return nil
		}
		return []string{`{"op":"add","path":"/spec/nodeSelector/tenant","value":"red"}`}
	})
	s.waitSelects(newPod("probe", "probe", nil), "tenant", "red")
}

func TestAReplayedRecordUndoesNoOtherWebhook(t *testing.T) {
	s := newScenario(t)
	s.addPools(
		pool{Name: "red", Zones: oneZone, PerZone: 1, Labels: set{"tenant": "red"}},
		pool{Name: "blue", Zones: oneZone, PerZone: 1, Labels: set{"tenant": "blue"}},
	)
	s.confineToRed()
	genuine := s.admit(newPod("alone", "web", set{selectKey: "tenant=red"})).Annotations[recordKey]
	require.Contains(t, genuine, "nodeSelector")

	replaying := func(name string) *corev1.Pod {
		return lure(newPod(name, name, set{recordKey: genuine}), "tenant", "blue")
	}
	templateOf := func(name string) corev1.PodTemplateSpec {
		pod := replaying(name)
		return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec}
	}
	// The record is at its most credible where the template has what it says was added.
	selecting := func(name string) corev1.PodTemplateSpec {
		template := templateOf(name)
		template.Spec.NodeSelector = set{"tenant": "red"}
		return template
	}

	s.createPod(replaying("pod"))
	s.create(newJob("job", 1, replaying("job")))

	for name, template := range map[string]corev1.PodTemplateSpec{"deployment": templateOf("deployment"), "selecting": selecting("selecting")} {
		deployment := newDeployment(name, 1, nil)
		deployment.Spec.Template = template
		s.create(deployment)
	}
	s.create(&appsv1.ReplicaSet{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "ReplicaSet"}, ObjectMeta: metav1.ObjectMeta{Name: "replicaset"},
		Spec: appsv1.ReplicaSetSpec{Selector: &metav1.LabelSelector{MatchLabels: set{"app": "replicaset"}}, Template: selecting("replicaset")},
	})
	// Berth leaves a managed workload alone, so its record is stored unchecked. The
	// garbage collector leaves alone what an unknown kind owns.
	for _, name := range []string{"managed", "freed"} {
		deployment := newDeployment(name, 0, nil)
		deployment.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Operator", Name: "a", UID: "a", Controller: new(true)}}
		deployment.Spec.Template = selecting(name)
		s.create(deployment)
	}
	require.NoError(t, s.patch("deployments", "managed", `{"spec":{"replicas":1}}`))
	require.NoError(t, s.patch("deployments", "freed", `{"metadata":{"ownerReferences":null},"spec":{"replicas":1}}`))
	// An update that brings only a record looks like one that changes nothing.
	updated := newDeployment("updated", 0, nil)
	updated.Spec.Template = selecting("updated")
	updated.Spec.Template.Annotations = nil
	s.create(updated)
	require.NoError(t, s.patch("deployments", "updated", fmt.Sprintf(`{"spec":{"replicas":1,"template":{"metadata":{"annotations":{%q:%q}}}}}`, recordKey, genuine)))

	for _, name := range []string{"pod", "job", "deployment", "selecting", "replicaset", "managed", "freed", "updated"} {
		var pods *corev1.PodList
		s.eventually(func(ctx context.Context) (err error) {
			if pods, err = s.pods().List(ctx, metav1.ListOptions{LabelSelector: "app=" + name}); err == nil && (len(pods.Items) == 0 || pods.Items[0].Spec.NodeName == "") {
				return errors.New(name + " has no bound pod")
			}
			return err
		})
		assert.Equal(t, "red", s.on("pool", pods.Items[0]), name)
		assert.Equal(t, "red", pods.Items[0].Spec.NodeSelector["tenant"], name)
	}
}
