package placement_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/standin"
)

// The tests play each operator, with the labels and owners that it gives its pods.

func TestStrimzisBrokersAndControllersEachTakeEveryZone(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "any", Zones: threeZones})
	s.setPreset("spreadAcrossZones")
	byRole := map[bool][]corev1.Pod{}
	// In this order and with these lures, one spread over all six would put two controllers in a.
	for i, zone := range []string{"a", "b", "c", "a", "b", "c"} {
		broker := zone == "c" || i == 1
		pod := controlplane.NewPod(fmt.Sprint("kafka-", i), set{
			"strimzi.io/cluster": "bus", "strimzi.io/component-type": "kafka", "strimzi.io/pod-name": fmt.Sprint("kafka-", i),
			"strimzi.io/broker-role": fmt.Sprint(broker), "strimzi.io/controller-role": fmt.Sprint(!broker),
		})
		byRole[broker] = append(byRole[broker], s.schedule(lure(pod, zoneKey, zone)))
	}
	for broker, pods := range byRole {
		assert.Equal(t, []int{1, 1, 1}, s.spread(zoneKey, pods...), "brokers: %t", broker)
	}
}

func TestRabbitMQsOwnPodIsNoBroker(t *testing.T) {
	s := newScenario(t)
	s.addNamedPools("usual", "brokers")
	s.setRules("rules: [{name: $NS, match: {namespaces: $NS, application: rabbitmq, role: broker}, nodeSelector: {pool: brokers}}]")
	broker := controlplane.NewPod("broker", captured[corev1.Pod](t, "rabbitmq-broker-pod").Labels)
	operator := controlplane.NewPod("operator", set{
		"app.kubernetes.io/part-of": "rabbitmq", "app.kubernetes.io/name": "rabbitmq-cluster-operator", "app.kubernetes.io/component": "rabbitmq-operator",
	})
	assert.Equal(t, "brokers", s.on("pool", s.schedule(lure(broker, "pool", "usual"))))
	assert.Equal(t, "usual", s.on("pool", s.schedule(lure(operator, "pool", "usual"))))
}

func TestASettingEndsWithItsResourceThoughTheOperatorsCopyStays(t *testing.T) {
	s := newScenario(t)
	s.addNamedPools("usual", "chosen")
	s.setRule("nodeSelector: {pool: usual}")
	settings, labels := set{selectKey: "pool=chosen"}, captured[corev1.Pod](t, "rabbitmq-broker-pod").Labels
	brokers := newStatefulSet("bus-server", 1, standin.ZonalClass)
	brokers.Spec.Selector.MatchLabels, brokers.Spec.Template.Labels = set{"app.kubernetes.io/name": "bus"}, labels
	brokers.Annotations, brokers.OwnerReferences = settings, s.controlledBy("RabbitmqCluster", "bus", settings)
	s.create(brokers)
	before := s.bound("", 1)[0]
	assert.Equal(t, "chosen", s.on("pool", before))

	s.controlledBy("RabbitmqCluster", "bus", nil)
	sibling := controlplane.NewPod("sibling", labels)
	sibling.OwnerReferences = before.OwnerReferences
	s.waitSelects(sibling, "pool", "usual")
	s.restart("")
	assert.Equal(t, "usual", s.on("pool", s.bound("", 1)...))
}

func TestMariaDBsJobsRunWhereItsDatabaseDoes(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "usual", Zones: oneZone}, pool{Name: "db", Zones: oneZone, Taints: dedicated("db")})
	s.setRules("rules: []\nprofiles: [{name: $NS, allow: {namespaces: $NS}, " + dedicatedPool("db") + "}]")
	owners := s.controlledBy("MariaDB", "solo", set{profileKey: s.ns, policyKey: "singleZone,onePerNode"})
	s.create(newClaim("storage-solo-0", standin.LocalClass))

	initJob := newJob("solo-init", 1, s.podWith("", "", mounts("storage-solo-0")))
	initJob.Spec.Template.Labels, initJob.OwnerReferences = nil, owners
	s.create(initJob)
	assert.Equal(t, "db", s.on("pool", s.bound("job-name=solo-init", 1)...))

	database := s.podWith("solo-0", "", mounts("storage-solo-0"))
	database.Labels = set{"app.kubernetes.io/name": "mariadb", "app.kubernetes.io/instance": "solo", "statefulset.kubernetes.io/pod-name": "solo-0"}
	assert.Equal(t, "db", s.on("pool", s.schedule(database)))

	backup := newJob("physical", 1, controlplane.NewPod("", nil))
	backup.Spec.Template.Spec.Affinity = captured[corev1.Pod](t, "mariadb-physical-backup-pod").Spec.Affinity
	backup.OwnerReferences = s.controlledBy("PhysicalBackup", "physical", nil)
	s.create(backup)
	assert.Equal(t, "db", s.on("pool", s.bound("job-name=physical", 1)...))
}

func TestCrunchysJobsReachTheDatabasesNode(t *testing.T) {
	const pgo = "postgres-operator.crunchydata.com/"
	s := newScenario(t)
	s.addPools(pool{Name: "usual", Zones: oneZone}, pool{Name: "db", Zones: oneZone, Taints: dedicated("db")})
	s.setRules("rules: [{name: $NS, match: {namespaces: $NS, application: postgres, role: database}, topologyPolicy: onePerNode, " + dedicatedPool("db") + "}]")
	s.schedule(controlplane.NewPod("hippo-0", set{pgo + "cluster": "hippo", pgo + "data": "postgres"}))
	for key, value := range (set{"pgbackrest-restore": "", "role": "pgupgrade", "move-job": ""}) {
		s.create(newJob(key, 1, controlplane.NewPod("", set{pgo + "cluster": "hippo", pgo + key: value})))
		assert.Equal(t, "db", s.on("pool", s.bound("job-name="+key, 1)...), key)
	}
}

func TestVMsWithOneHostnameAreNotPeers(t *testing.T) {
	s := newScenario(t)
	s.addNamedPools("any")
	s.setPreset("onePerNode")
	for _, name := range []string{"web", "web-clone"} {
		s.schedule(controlplane.NewPod(name, set{"kubevirt.io": "virt-launcher", createdBy: "uid-" + name, "vm.kubevirt.io/name": "web"}))
	}
	assert.Equal(t, []int{2}, s.spread(nodeKey, s.bound("", 2)...))
}
