package placement_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/example"
)

// template returns the stored pod template of a Deployment, StatefulSet or DaemonSet.
func (s scenario) template(resource, name string) corev1.PodTemplateSpec {
	s.Helper()
	object, err := cluster.Client.AppsV1().RESTClient().Get().Namespace(s.ns).Resource(resource).Name(name).Do(s.Context()).Get()
	require.NoError(s, err)
	switch workload := object.(type) {
	case *appsv1.Deployment:
		return workload.Spec.Template
	case *appsv1.StatefulSet:
		return workload.Spec.Template
	default:
		return object.(*appsv1.DaemonSet).Spec.Template
	}
}

// assertAsCaptured checks both that an example is true to the real workload and that Berth left its template alone.
func (s scenario) assertAsCaptured(resource, name, review string) {
	s.Helper()
	// All workloads keep their template in the same place.
	want, got := captured[appsv1.Deployment](s.T, review).Spec.Template, s.template(resource, name)
	assert.Equal(s, want.Labels, got.Labels)
	assert.Equal(s, want.Spec.Affinity, got.Spec.Affinity)
	assert.Equal(s, want.Spec.Tolerations, got.Spec.Tolerations)
	assert.Empty(s, got.Spec.NodeSelector)
	assert.Empty(s, got.Spec.TopologySpreadConstraints)
	assert.Empty(s, got.Annotations)
}

func TestZalandoExample(t *testing.T) {
	s := newExample(t, "zalando", "shop")
	s.assertAsCaptured("statefulsets", "acid-orders", "zalando-database-statefulset")
	s.assertAsCaptured("deployments", "acid-orders-pooler", "zalando-pooler-deployment")

	databases := s.bound("application=spilo", 3)
	assert.Equal(t, []int{1, 1, 1}, s.spread(zoneKey, databases...))
	assert.Equal(t, "db", s.on("pool", databases...))
	assert.Equal(t, "arm64", s.on(corev1.LabelArchStable, databases...))
	assert.Equal(t, "rule/databases", databases[0].Annotations[appliedKey])
	// The scheduler's defaults might spread them too, until a zone is short of room.
	assert.True(t, slices.ContainsFunc(databases[0].Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.TopologyKey == zoneKey && c.WhenUnsatisfiable == corev1.DoNotSchedule
	}))

	// The pool has exactly two nodes, and the Deployment may not go below two pods.
	for revision := 1; revision <= 3; revision++ {
		if revision > 1 {
			s.roll("acid-orders-pooler", revision)
		}
		poolers := s.bound("application=db-connection-pooler", 2)
		assert.Equal(t, map[string]int{"pooler-a1": 1, "pooler-b1": 1}, s.tally(nodeKey, poolers...))
		assert.Equal(t, "amd64", s.on(corev1.LabelArchStable, poolers...))
		assert.ElementsMatch(t, []string{"dedicated", corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable}, tolerationKeys(&poolers[0].Spec))
		assert.Equal(t, revision, s.replicaSets())
	}
}

func TestKusionExample(t *testing.T) {
	s := newExample(t, "kusion", "kusion")
	s.assertAsCaptured("deployments", "kusion-server", "kusion-server-deployment")
	s.assertAsCaptured("statefulsets", "mysql", "kusion-mysql-statefulset")

	assert.Equal(t, "kusion", s.on("pool", s.bound("app.kubernetes.io/component=kusion-server", 1)...))

	require.NoError(t, s.patch("statefulsets", "mysql", `{"spec":{"replicas":3}}`))
	mysql := s.bound("app.kubernetes.io/component=mysql", 3)
	assert.Equal(t, "storage-optimized", s.on("node-type", mysql...))
	assert.Equal(t, []int{2, 1}, s.spread(nodeKey, mysql...), "preferred anti-affinity spreads, and blocks no third pod")

	terms := mysql[0].Spec.Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution
	require.Len(t, terms, 1)
	peers := s.bound(metav1.FormatLabelSelector(terms[0].PodAffinityTerm.LabelSelector), 3)
	assert.Equal(t, "mysql-0", peers[0].Name, "the term selects the mysql pods, and not the server")
}

func TestRacksExample(t *testing.T) {
	s := newExample(t, "racks", "racks")
	assert.Equal(t, []int{2, 2}, s.spread(example.RackKey, s.bound("app=store", 4)...))
	assert.Equal(t, []int{2, 2}, s.spread(example.RackKey, s.bound("tier=edge", 4)...))

	// Were it not for the constraint, the larger rack would get twice as many.
	require.NoError(t, s.patch("deployments", "store", `{"spec":{"replicas":12}}`))
	require.NoError(t, s.patch("deployments", "gateway", `{"spec":{"replicas":11}}`))
	assert.Equal(t, []int{6, 6}, s.spread(example.RackKey, s.bound("app=store", 12)...))
	assert.Equal(t, []int{6, 6}, s.spread(example.RackKey, s.bound("tier=edge", 12)...))

	caches := s.bound("app=cache", 3)
	assert.Equal(t, "ssd", s.on("disktype", caches...))
	assert.Equal(t, s.on(example.RackKey, s.bound("app=proxy", 1)...), s.on(example.RackKey, caches...))
}

func TestPresetsExample(t *testing.T) {
	s := newExample(t, "presets", "presets")
	assert.Equal(t, []int{3}, s.spread(zoneKey, s.bound("app=solver", 3)...))
	assert.Equal(t, []int{2, 2, 1, 1, 1, 1}, s.spread(nodeKey, s.bound("app=worker", 8)...))
	assert.Equal(t, []int{1, 1, 1, 1}, s.spread(nodeKey, s.bound("app=ingress", 4)...))

	assert.Equal(t, []int{2, 2, 2}, s.spread(zoneKey, s.bound("app=web", 6)...))
	for revision := 2; revision <= 4; revision++ {
		s.roll("web", revision)
		assert.Equal(t, []int{2, 2, 2}, s.spread(zoneKey, s.bound("app=web", 6)...), "after rollout to revision %d", revision)
	}
}

func TestProfilesExample(t *testing.T) {
	s := newExample(t, "profiles", "team-search")
	assert.Equal(t, "ssd", s.on("disktype", s.bound("app=indexer", 3)...))

	// With a last run long ago, the controller starts the missed Job at once.
	cronJobs := cluster.Client.BatchV1().CronJobs(s.ns)
	s.eventually(func(ctx context.Context) error {
		cronJob, err := cronJobs.Get(ctx, "report", metav1.GetOptions{})
		if err != nil {
			return err
		}
		cronJob.Status.LastScheduleTime = &metav1.Time{Time: time.Now().AddDate(-2, 0, 0)}
		_, err = cronJobs.UpdateStatus(ctx, cronJob, metav1.UpdateOptions{})
		return err
	})
	report := s.bound("app=report", 1)
	assert.Equal(t, "spot", s.on("pool", report...))
	assert.Equal(t, "profile/spot", report[0].Annotations[appliedKey])
}

func TestTemplatesExample(t *testing.T) {
	s := newExample(t, "templates", "templates")
	assert.Equal(t, set{"pool": "spot"}, s.template("deployments", "api").Spec.NodeSelector)
	assert.Equal(t, "spot", s.on("pool", s.bound("app=api", 2)...))
	assert.Equal(t, 1, s.replicaSets())

	assert.Equal(t, map[string]int{"pooler-a1": 1, "pooler-b1": 1}, s.tally(nodeKey, s.bound("app=exporter", 2)...))
	s.eventually(func(ctx context.Context) error {
		exporter, err := cluster.Client.AppsV1().DaemonSets(s.ns).Get(ctx, "exporter", metav1.GetOptions{})
		if err == nil && (exporter.Status.DesiredNumberScheduled != 2 || exporter.Status.NumberReady != 2) {
			return errors.New(exporter.Status.String())
		}
		return err
	})
}
