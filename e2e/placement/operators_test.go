package placement_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/standin"
)

// The test plays the operator: for each instance a claim, a Job that binds it, and once that is done, the pod.
func TestCloudNativePGExampleEndsInThreeZones(t *testing.T) {
	clusters := schema.GroupVersionResource{Group: "postgresql.cnpg.io", Version: "v1", Resource: "clusters"}
	require.NoError(t, cluster.InstallCRD(t.Context(), clusters, "Cluster"))
	s := newExample(t, "cloudnativepg", "billing")
	// Berth started before the CRD was installed, and takes a while to notice.
	s.waitSelects(cnpgPod(t, "cnpg-instance-pod", "billing-1"), "pool", "db")

	var jobPods, instances []corev1.Pod
	for i, role := range []string{"initdb", "join", "join"} {
		name := fmt.Sprint("billing-", i+1)
		s.create(newClaim(name, standin.ZonalClass))
		volumes := []corev1.Volume{{Name: "pgdata", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name},
		}}}

		template := cnpgPod(t, "cnpg-initdb-pod", name)
		template.Labels["cnpg.io/jobRole"] = role
		template.Spec.Volumes, template.Spec.RestartPolicy = volumes, corev1.RestartPolicyNever
		s.runJob(name+"-"+role, lure(template, zoneKey, "a"))
		jobPods = append(jobPods, s.bound("job-name="+name+"-"+role, 1)...)

		instance := cnpgPod(t, "cnpg-instance-pod", name)
		instance.Spec.Volumes = volumes
		instances = append(instances, s.schedule(instance))
	}
	assert.Equal(t, []int{1, 1, 1}, s.spread(zoneKey, jobPods...))
	assert.Equal(t, []int{1, 1, 1}, s.spread(zoneKey, instances...))
	assert.Equal(t, "db", s.on("pool", instances...))

	pooler := controlplane.NewPod("pooler", captured[corev1.Pod](t, "cnpg-pooler-pod").Labels)
	assert.NotEqual(t, "db", s.on("pool", s.schedule(pooler)))
}

// cnpgPod has the labels and affinity of a captured pod, for another instance.
func cnpgPod(t *testing.T, review, instance string) *corev1.Pod {
	t.Helper()
	original := captured[corev1.Pod](t, review)
	pod := controlplane.NewPod(instance, set{})
	for key, value := range original.Labels {
		if !strings.HasSuffix(key, "job-name") && !strings.HasSuffix(key, "controller-uid") {
			pod.Labels[key] = value
		}
	}
	pod.Labels["cnpg.io/instanceName"] = instance
	pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: original.Spec.Affinity.PodAntiAffinity, NodeAffinity: &corev1.NodeAffinity{}}
	return pod
}

// runJob applies a Job and waits for it to succeed.
func (s scenario) runJob(name string, pod *corev1.Pod) {
	s.Helper()
	s.create(newJob(name, 1, pod))
	s.bound("job-name="+name, 1)
	s.eventually(func(ctx context.Context) error {
		job, err := cluster.Client.BatchV1().Jobs(s.ns).Get(ctx, name, metav1.GetOptions{})
		if err == nil && job.Status.Succeeded == 0 {
			return errors.New("the Job has not succeeded")
		}
		return err
	})
}

func TestSettingsOnOperatorsResourcesReachTheirPodsOnceTheCRDIsInstalled(t *testing.T) {
	t.Parallel()
	labelsOf := map[string]set{"zalando": {"application": "spilo", "cluster-name": "orders"}}
	for _, app := range cozyApps {
		labelsOf[app.name] = app.labels("orders", "orders")
	}
	operators := []struct{ app, group, version, resource, kind string }{
		{"zalando", "acid.zalan.do", "v1", "postgresqls", "postgresql"},
		{"redis", "databases.spotahome.com", "v1", "redisfailovers", "RedisFailover"},
		{"mongodb", "psmdb.percona.com", "v1", "perconaservermongodbs", "PerconaServerMongoDB"},
		{"workers", "cluster.x-k8s.io", "v1beta2", "clusters", "Cluster"},
		{"vm", "kubevirt.io", "v1", "virtualmachines", "VirtualMachine"},
	}
	s := newSerialScenario(t)
	for _, o := range operators {
		assert.Empty(t, s.admit(controlplane.NewPod("orders", labelsOf[o.app])).Annotations, "%s without its CRD", o.app)
		resource := schema.GroupVersionResource{Group: o.group, Version: o.version, Resource: o.resource}
		require.NoError(t, cluster.InstallCRD(t.Context(), resource, o.kind))
		s.apply(fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: orders, annotations: {%s: pool=%s}}",
			resource.GroupVersion(), o.kind, selectKey, o.app))
	}
	for _, o := range operators {
		s.addPools(pool{Name: o.app, Zones: oneZone})
		pod := controlplane.NewPod(o.app, labelsOf[o.app])
		s.waitSelects(pod, "pool", o.app)
		placed := s.schedule(pod)
		assert.Equal(t, o.app, s.on("pool", placed))
		assert.Equal(t, "application", placed.Annotations[appliedKey])
	}
}

func TestAUsersRecogniserSetsRolesAndPeers(t *testing.T) {
	s := newScenario(t)
	nodes := s.nodes(pool{Name: "db", Zones: oneZone, PerZone: 2}, pool{Name: "proxy", Zones: oneZone})
	shrink(nodes[1:])
	s.addNodes(nodes...)
	s.setRules(`
applications:
  - application: postgres
    selector: {matchLabels: {managed-by: $NS}}
    instanceLabel: acme.io/cluster
    roles:
      - {name: pooler, selector: {matchLabels: {tier: proxy}}}
      - {name: database}
rules:
  - {name: $NS-db, match: {namespaces: $NS, application: postgres, role: database}, nodeSelector: {pool: db}, topologyPolicy: onePerNode}
  - {name: $NS-proxy, match: {namespaces: $NS, application: postgres, role: pooler}, nodeSelector: {pool: proxy}}`)
	member := func(name, instance, tier string) corev1.Pod {
		return s.schedule(controlplane.NewPod(name, set{"managed-by": s.ns, "acme.io/cluster": instance, "tier": tier, "member": name}))
	}

	assert.Equal(t, []int{1, 1}, s.spread(nodeKey, member("orders-0", "orders", "data"), member("orders-1", "orders", "data")))
	assert.Equal(t, "db", s.on("pool", member("users-0", "users", "data")), "another instance is no peer")
	assert.Equal(t, "proxy", s.on("pool", member("proxy", "orders", "proxy")))
}
