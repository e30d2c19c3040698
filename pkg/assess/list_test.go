package assess

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/engine"
)

func ready(pods ...*corev1.Pod) []*corev1.Pod {
	for _, pod := range pods {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	return pods
}

// optedOut is the facts of a cluster in which no namespace takes part.
type optedOut struct{ engine.Facts }

func (optedOut) Namespace(context.Context, string) (*engine.Namespace, error) { return nil, nil }

func TestList(t *testing.T) {
	w := newWorld(t, "a1 a2 b1 c1")
	rules := w.policy("match: {application: db}, nodeSelector: {disk: ssd}")
	ready(w.runSet(rules, "db", "", "a1 a2 b1 _")[:2]...)
	w.runSet(rules, "mixed", "", "a1 c1")[1].Labels["component"] = "leader"
	w.runSet(rules, "agent", "", "b1")[0].OwnerReferences[0].Kind = "DaemonSet"
	template := func(app string) corev1.PodTemplateSpec {
		return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": app}}}
	}
	w.objects = append(w.objects,
		&appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "agent"}, Spec: appsv1.DaemonSetSpec{Template: template("agent")}},
		&appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}, Spec: appsv1.StatefulSetSpec{Replicas: new(int32(5)), Template: template("db")}},
		&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "refused"}, Spec: appsv1.DeploymentSpec{Replicas: new(int32(2)), Template: template("db")}})

	named := func(kind, name string) Workload { return Workload{Namespace: "shop", Kind: kind, Name: name} }
	none, matched := []string{}, []string{"rule/r0"}
	want := []*Listing{
		{Workload: named("DaemonSet", "agent"), Application: "agent", Sources: none, Replicas: 1, Zones: []Domain{{"b", 1}}},
		{Workload: named("StatefulSet", "db"), Application: "db", Sources: matched, Replicas: 5, Ready: 2, Pending: 1, Zones: []Domain{{"a", 2}, {"b", 1}}},
		{Workload: named("StatefulSet", "mixed"), Application: "mixed", Sources: none, Replicas: 1, Zones: []Domain{{"a", 1}}},
		{Workload: named("StatefulSet", "mixed"), Application: "mixed", Role: "leader", Sources: none, Replicas: 1, Zones: []Domain{{"c", 1}}},
		{Workload: named("Deployment", "refused"), Application: "db", Sources: matched, Replicas: 2, Zones: []Domain{}},
	}
	for _, takesPart := range []bool{true, false} {
		snapshot := w.snapshot()
		for _, listing := range want {
			if listing.TakesPart = takesPart; !takesPart {
				listing.Sources, snapshot.Facts = none, optedOut{w}
			}
		}
		report, err := List(t.Context(), snapshot, rules)
		require.NoError(t, err)
		for _, listing := range report.Workloads {
			listing.rules = nil
		}
		assert.Equal(t, &ListReport{Zones: []string{"a", "b", "c"}, Workloads: want}, report)
	}
}
