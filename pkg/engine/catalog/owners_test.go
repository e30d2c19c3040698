package catalog

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/berth-k8s/berth/pkg/kube"
)

func TestCapturedPods(t *testing.T) {
	const mongo = "k8s/component in (arbiter,mongod),k8s/instance="
	// A review names only the pod's Job. These are the Jobs' controllers.
	controllers := map[string]kube.Reference{
		"galera-init":             {APIVersion: "k8s.mariadb.com/v1alpha1", Kind: "MariaDB", Name: "galera"},
		"physical-20261225191757": {APIVersion: "k8s.mariadb.com/v1alpha1", Kind: "PhysicalBackup", Name: "physical"},
		"logical":                 {APIVersion: "k8s.mariadb.com/v1alpha1", Kind: "Backup", Name: "logical"},
	}
	want := map[string]struct{ identity, peers string }{
		"bare":                      {"//", ""},
		"cnpg-initdb":               {"postgres/billing/database", "cnpg.io/cluster=billing,cnpg.io/instanceName"},
		"cnpg-instance":             {"postgres/billing/database", "cnpg.io/cluster=billing,cnpg.io/instanceName"},
		"cnpg-pooler":               {"postgres/billing/pooler", "cnpg.io/cluster=billing,cnpg.io/podRole=pooler,cnpg.io/poolerName=billing-pooler-rw"},
		"cronjob":                   {"report//", "batch/job-name=report-29969763"},
		"daemonset":                 {"node-agent//", "app=node-agent,!k8s/component,!k8s/instance,!k8s/name,!batch/job-name,!component,!release"},
		"freshworks-redis-database": {"redis/old/database", "k8s/component=redis,failover/name=old"},
		"kusion-mysql":              {"kusion/kusion/mysql", "k8s/component=mysql,k8s/instance=kusion,k8s/name=kusion,!batch/job-name"},
		"kusion-server":             {"kusion/kusion/kusion-server", "k8s/component=kusion-server,k8s/instance=kusion,k8s/name=kusion,!batch/job-name"},
		"mariadb-backup":            {"//", "batch/job-name=logical"},
		"mariadb-database":          {"mariadb/spread/database", "k8s/component notin (primary,secondary),k8s/instance=spread,k8s/name=mariadb"},
		"mariadb-galera-init":       {"mariadb/galera/database", "batch/job-name=galera-init"},
		"mariadb-maxscale":          {"maxscale/proxy2/", "!k8s/component,k8s/instance=proxy2,k8s/name=maxscale,!batch/job-name,!component"},
		"mariadb-physical-backup":   {"mariadb/solo/database", "batch/job-name=physical-20261225191757"},
		"percona-arbiter":           {"mongodb/arb/arbiter", mongo + "arb,k8s/replset=rs0"},
		"percona-config":            {"mongodb/spread/config", "k8s/component=cfg,k8s/instance=spread,k8s/replset=cfg"},
		"percona-database":          {"mongodb/docs/database", mongo + "docs,k8s/replset=rs0"},
		"percona-nonvoting":         {"mongodb/nv/database", "k8s/component=nonVoting,k8s/instance=nv,k8s/replset=rs0"},
		"percona-router":            {"mongodb/spread/router", "k8s/component=mongos,k8s/instance=spread"},
		"percona-search":            {"mongodb/find/search", "k8s/component=search,k8s/instance=find,k8s/replset=rs0"},
		"rabbitmq-broker":           {"rabbitmq/bus/broker", "k8s/component=rabbitmq,k8s/name=bus,k8s/part-of=rabbitmq"},
		"zalando-backup":            {"postgres/acid-orders/backup", "application=spilo-logical-backup,cluster-name=acid-orders"},
		"zalando-database":          {"postgres/acid-orders/database", "application=spilo,cluster-name=acid-orders"},
		"zalando-pooler":            {"postgres/acid-orders/pooler", "application=db-connection-pooler,cluster-name=acid-orders,connection-pooler=acid-orders-pooler"},
	}
	files, err := filepath.Glob("../../../testdata/reviews/*-pod.json")
	require.NoError(t, err)
	require.Len(t, files, len(want))
	for _, file := range files {
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		var review admissionv1.AdmissionReview
		require.NoError(t, json.Unmarshal(data, &review))
		object, err := kube.ReadObject(review.Request.Object.Raw)
		require.NoError(t, err)

		pod := newCatalog(t).Recognise(object.Labels)
		pod.SetOwners(Owners{Job: object.Controller.Kind == kube.KindJob, Controller: controllers[object.Controller.Name], Affinity: object.Spec.Affinity})
		name := strings.TrimSuffix(filepath.Base(file), "-pod.json")
		assert.Equal(t, want[name].identity, pod.names(), name)
		assert.Equal(t, prefixes.Replace(want[name].peers), textOf(pod.Peers()), name)
	}
}

func TestAControllerNamesTheInstance(t *testing.T) {
	const launcher = "kubevirt.io=virt-launcher,vm.kubevirt.io/name=host"
	vm := kube.Reference{APIVersion: "kubevirt.io/v1", Kind: "VirtualMachineInstance", Name: "web.eu"}
	mariaDB := kube.Reference{APIVersion: "k8s.mariadb.com/v1alpha1", Kind: "MariaDB", Name: "db"}
	for _, test := range []struct {
		labels string
		owners Owners
		want   string
	}{
		{launcher, Owners{Controller: vm}, "virtual-machine/web.eu/vm"},
		{launcher + ",vmi.kubevirt.io/id=web-1a2b", Owners{Controller: vm}, "virtual-machine/web.eu/vm"},
		{launcher, Owners{}, "virtual-machine/host/vm"},
		{"app=web", Owners{Job: true, Controller: mariaDB}, "mariadb/db/database"},
		{"app=exporter", Owners{Controller: mariaDB}, "exporter//"},
		{"app=web", Owners{Job: true, Controller: kube.Reference{APIVersion: "example.com/v1", Kind: "MariaDB", Name: "db"}}, "web//"},
		{"app=web", Owners{Job: true, Controller: kube.Reference{APIVersion: mariaDB.APIVersion, Kind: "PhysicalBackup", Name: "nightly"}}, "mariadb//database"},
	} {
		pod := newCatalog(t).Recognise(labelsOf(t, test.labels))
		pod.SetOwners(test.owners)
		assert.Equal(t, test.want, pod.names())
	}
}

func TestKafkaConnectTakesNoSettingsFromAKafka(t *testing.T) {
	for component, want := range map[string]int{"kafka": 1, "entity-operator": 1, "kafka-connect": 0, "kafka-bridge": 0} {
		pod := newCatalog(t).Recognise(labelsOf(t, "sz/cluster=a,sz/component-type="+component))
		assert.Len(t, slices.Collect(pod.Objects()), want, component)
	}
}
