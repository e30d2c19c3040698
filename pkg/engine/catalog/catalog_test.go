package catalog

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

var prefixes = strings.NewReplacer(
	"k8s/", "app.kubernetes.io/", "pgo/", "postgres-operator.crunchydata.com/", "ch/", "clickhouse.altinity.com/",
	"es/", "elasticsearch.k8s.elastic.co/", "capi/", "cluster.x-k8s.io/", "failover/", "redisfailovers.databases.spotahome.com/",
	"sz/", "strimzi.io/", "batch/", "batch.kubernetes.io/",
)

// recognition is a pod's labels, its "application/instance/role", and its peers.
type recognition struct{ labels, identity, peers string }

// Each pod also has its operator's per-pod labels, which must stay out of the peers.
var builtInCases = []recognition{
	{"application=spilo,cluster-name=a,team=t,spilo-role=master", "postgres/a/database", "application=spilo,cluster-name=a"},
	{
		"application=db-connection-pooler,cluster-name=a,connection-pooler=p,spilo-role=master", "postgres/a/pooler",
		"application=db-connection-pooler,cluster-name=a,connection-pooler=p",
	},
	{"application=spilo-logical-backup,cluster-name=a,job-name=j", "postgres/a/backup", "application=spilo-logical-backup,cluster-name=a"},
	{"cnpg.io/cluster=a,cnpg.io/podRole=instance,cnpg.io/instanceName=a-1,role=primary", "postgres/a/database", "cnpg.io/cluster=a,cnpg.io/instanceName"},
	{"cnpg.io/cluster=a,cnpg.io/jobRole=join,cnpg.io/instanceName=a-2,k8s/name=postgresql", "postgres/a/database", "cnpg.io/cluster=a,cnpg.io/instanceName"},
	{"cnpg.io/cluster=a,cnpg.io/jobRole=other", "postgres/a/database", "cnpg.io/cluster=a,cnpg.io/jobRole"},
	{"cnpg.io/cluster=a,cnpg.io/podRole=pooler,cnpg.io/poolerName=p", "postgres/a/pooler", "cnpg.io/cluster=a,cnpg.io/podRole=pooler,cnpg.io/poolerName=p"},
	{"cnpg.io/cluster=a", "postgres/a/", "cnpg.io/cluster=a,!cnpg.io/jobRole,cnpg.io/podRole!=instance,cnpg.io/podRole!=pooler"},
	{"pgo/cluster=a,pgo/data=postgres,pgo/instance-set=s,pgo/instance=s-x,pgo/role=master", "postgres/a/database", "pgo/cluster=a,pgo/data=postgres"},
	{"pgo/cluster=a,pgo/pgbackrest-restore=,pgo/startup-instance=s-x", "postgres/a/database", "pgo/cluster=a,pgo/pgbackrest-restore"},
	{"pgo/cluster=a,pgo/role=pgupgrade", "postgres/a/database", "pgo/cluster=a,pgo/role in (pgupgrade,removedata)"},
	{"pgo/cluster=a,pgo/move-job=", "postgres/a/database", "pgo/cluster=a,pgo/move-job"},
	{"pgo/cluster=a,pgo/role=pgbouncer", "postgres/a/pooler", "pgo/cluster=a,pgo/role=pgbouncer"},
	{"pgo/cluster=a,pgo/data=pgbackrest", "postgres/a/backup", "pgo/cluster=a,pgo/data=pgbackrest"},
	{"pgo/cluster=a,pgo/pgbackrest-backup=manual", "postgres/a/backup", "pgo/cluster=a,pgo/pgbackrest-backup"},
	{"k8s/part-of=redis-failover,failover/name=a,k8s/component=redis,redisfailovers-role=slave", "redis/a/database", "k8s/component=redis,failover/name=a"},
	{"k8s/part-of=redis-failover,failover/name=a,k8s/component=sentinel", "redis/a/sentinel", "k8s/component=sentinel,failover/name=a"},
	{"redis_setup_type=cluster,cluster=a,app=a-leader,role=leader", "redis/a/database", "cluster=a,redis_setup_type,role!=sentinel"},
	{"redis_setup_type=cluster,app=a-leader,role=leader", "redis/a-leader/database", "app=a-leader,redis_setup_type,role!=sentinel"},
	{"redis_setup_type=replication,app=a,role=replication,redis-role=master", "redis/a/database", "app=a,redis_setup_type,role!=sentinel"},
	{"redis_setup_type=sentinel,app=a,role=sentinel", "redis/a/sentinel", "app=a,redis_setup_type,role=sentinel"},
	{
		"k8s/part-of=percona-server-mongodb,k8s/instance=a,k8s/component=hidden,k8s/replset=rs0", "mongodb/a/database",
		"k8s/component=hidden,k8s/instance=a,k8s/replset=rs0",
	},
	{
		"k8s/part-of=percona-server-mongodb,k8s/instance=a,k8s/component=arbiter,k8s/replset=rs0", "mongodb/a/arbiter",
		"k8s/component in (arbiter,mongod),k8s/instance=a,k8s/replset=rs0",
	},
	{"k8s/part-of=percona-server-mongodb,k8s/instance=a,k8s/component=cfg,k8s/replset=cfg", "mongodb/a/config", "k8s/component=cfg,k8s/instance=a,k8s/replset=cfg"},
	{"k8s/part-of=percona-server-mongodb,k8s/instance=a,k8s/component=mongos", "mongodb/a/router", "k8s/component=mongos,k8s/instance=a"},
	{
		"kubevirt.io=virt-launcher,capk.cluster.x-k8s.io/kubevirt-machine-name=m,capi/cluster-name=a,capi/role=worker,capi/deployment-name=d,name=m,vm.kubevirt.io/name=m",
		"kubernetes/a/worker", "capi/cluster-name=a,capi/deployment-name=d,capi/role=worker,kubevirt.io=virt-launcher",
	},
	{"kamaji.clastix.io/name=a,component.kamaji.clastix.io/datastore=hash", "kubernetes/a/control-plane", "kamaji.clastix.io/name=a"},
	{"kubevirt.io=virt-launcher,vm.kubevirt.io/name=a,kubevirt.io/created-by=u", "virtual-machine/a/vm", "kubevirt.io=virt-launcher,kubevirt.io/created-by=u,vm.kubevirt.io/name=a"},
	{"kubevirt.io=virt-launcher,vmi.kubevirt.io/id=a,vm.kubevirt.io/name=host", "virtual-machine/a/vm", "kubevirt.io=virt-launcher,vmi.kubevirt.io/id=a"},
	{"sz/cluster=a,sz/component-type=kafka,sz/pool-name=p,sz/pod-name=x", "kafka/a/broker", "sz/broker-role!=false,sz/cluster=a,sz/component-type=kafka"},
	{"sz/cluster=a,sz/component-type=kafka,sz/broker-role=true,sz/controller-role=true", "kafka/a/broker", "sz/broker-role!=false,sz/cluster=a,sz/component-type=kafka"},
	{"sz/cluster=a,sz/component-type=kafka,sz/broker-role=false,sz/controller-role=true", "kafka/a/controller", "sz/broker-role=false,sz/cluster=a,sz/component-type=kafka"},
	{"sz/cluster=a,sz/component-type=kafka-connect", "kafka/a/kafka-connect", "sz/cluster=a,sz/component-type=kafka-connect"},
	{"strimzi.io/cluster=a,strimzi.io/component-type=entity-operator", "kafka/a/entity-operator", "strimzi.io/cluster=a,strimzi.io/component-type=entity-operator"},
	{"ch/app=chop,ch/chi=a,ch/cluster=c,ch/shard=0,ch/replica=1,ch/ready=yes", "clickhouse/a/database", "ch/chi=a,ch/cluster=c,ch/shard=0"},
	{"clickhouse-keeper.altinity.com/app=chop,clickhouse-keeper.altinity.com/chk=a", "clickhouse/a/keeper", "clickhouse-keeper.altinity.com/chk=a"},
	{"k8s/name=mariadb,k8s/instance=a,k8s.mariadb.com/role=primary", "mariadb/a/database", "k8s/component notin (primary,secondary),k8s/instance=a,k8s/name=mariadb"},
	{"k8s/name=mariadb", "mariadb//database", "k8s/component notin (primary,secondary),!k8s/instance,k8s/name=mariadb"},
	{"k8s/part-of=rabbitmq,k8s/name=a,k8s/component=rabbitmq", "rabbitmq/a/broker", "k8s/component=rabbitmq,k8s/name=a,k8s/part-of=rabbitmq"},
	{"common.k8s.elastic.co/type=elasticsearch,es/cluster-name=a,es/statefulset-name=s,es/version=9", "elasticsearch/a/database", "es/cluster-name=a,es/statefulset-name=s"},
	{"opensearch.org/opensearch-cluster=a,opensearch.org/opensearch-nodepool=p", "opensearch/a/database", "opensearch.org/opensearch-cluster=a,opensearch.org/opensearch-nodepool=p"},
	{"opster.io/opensearch-cluster=a,opster.io/opensearch-nodepool=p", "opensearch/a/database", "opster.io/opensearch-cluster=a,opster.io/opensearch-nodepool=p"},
	{"opster.io/opensearch-cluster=a", "opensearch/a/bootstrap", "opster.io/opensearch-cluster=a,!opster.io/opensearch-nodepool"},
	{"k8s/managed-by=etcd-operator,etcd-operator.cozystack.io/cluster=a,k8s/component=a-x7", "etcd/a/database", "k8s/managed-by=etcd-operator,etcd-operator.cozystack.io/cluster=a"},
	{
		"foundationdb.org/fdb-cluster-name=a,foundationdb.org/fdb-process-class=log,foundationdb.org/fdb-process-group-id=log-1", "foundationdb/a/log",
		"foundationdb.org/fdb-cluster-name=a,foundationdb.org/fdb-process-class=log",
	},
}

func labelsOf(t *testing.T, text string) kube.Labels {
	t.Helper()
	set, err := labels.ConvertSelectorToLabelsMap(prefixes.Replace(text))
	require.NoError(t, err)
	return kube.LabelsOf(set)
}

func newCatalog(t *testing.T, applications ...ruleset.Application) *Catalog {
	t.Helper()
	catalog, err := New(applications)
	require.NoError(t, err)
	return catalog
}

func textOf(selector kube.Selector) string {
	var requirements []string
	for _, requirement := range selector.Normalize() {
		requirements = append(requirements, requirement.String())
	}
	return strings.Join(requirements, ",")
}

func (p *Pod) names() string { return p.Application + "/" + p.Instance + "/" + p.Role }

func (c recognition) check(t *testing.T, catalog *Catalog) Pod {
	t.Helper()
	pod := catalog.Recognise(labelsOf(t, c.labels))
	assert.Equal(t, c.identity, pod.names(), c.labels)
	assert.Equal(t, prefixes.Replace(c.peers), textOf(pod.Peers()), c.labels)
	assert.True(t, pod.Peers().Matches(pod.labels), "its peers leave out %s", c.labels)
	assert.True(t, pod.WholeInstance().Matches(pod.labels), "its instance leaves out %s", c.labels)
	return pod
}

func TestBuiltIn(t *testing.T) {
	catalog := newCatalog(t)
	tested := map[string]bool{}
	for _, c := range builtInCases {
		pod := c.check(t, catalog)
		require.NotNil(t, pod.entry, c.labels)
		tested[pod.entry.Operator] = true
	}
	for _, e := range builtIn() {
		assert.True(t, tested[e.Operator], "%s has no test case", e.Operator)
	}
}

func TestUsersRecognisersComeFirst(t *testing.T) {
	catalog, err := New([]ruleset.Application{{
		Application:   "postgres",
		Selector:      &metav1.LabelSelector{MatchLabels: map[string]string{"by": "acme"}},
		InstanceLabel: "db",
		Roles: []ruleset.Role{
			{Name: "pooler", Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"tier": "proxy"}}},
			{Name: "search", Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"engine": "text"}}}, {Name: "database"},
		},
		GroupLabels: []string{"shard"},
	}, {
		Application: "queue",
		Selector:    &metav1.LabelSelector{MatchLabels: map[string]string{"by": "other"}},
		RoleLabel:   "tier",
	}})
	require.NoError(t, err)
	for _, c := range []recognition{
		{"by=acme,db=a,tier=proxy,application=spilo", "postgres/a/pooler", "by=acme,db=a,tier=proxy"},
		{"by=acme,db=a,shard=1", "postgres/a/database", "by=acme,db=a,engine!=text,shard=1,tier!=proxy"},
		{"by=acme,db=a,engine=text", "postgres/a/search", "by=acme,db=a,engine=text,tier!=proxy"},
		{"by=other,tier=t", "queue//t", "by=other,tier=t"},
	} {
		c.check(t, catalog)
	}
}

func TestDocsListEveryEntry(t *testing.T) {
	var table strings.Builder
	for _, e := range builtIn() {
		var roles, objects []string
		for _, r := range e.Roles {
			if name := "`" + r.Name + "`"; !slices.Contains(roles, name) {
				roles = append(roles, name)
			}
		}
		if e.RoleLabel != "" {
			roles = append(roles, "the value of `"+e.RoleLabel+"`")
		}
		for _, object := range e.Objects {
			objects = append(objects, "`"+object.String()+"`")
		}
		fmt.Fprintf(&table, "| `%s` | %s | %s | `%s` | %s |\n",
			e.Application, e.Operator, strings.Join(roles, ", "), e.InstanceLabel, cmp.Or(strings.Join(objects, ", "), "none"))
	}
	page, err := os.ReadFile("../../../docs/applications.md")
	require.NoError(t, err)
	if !strings.Contains(string(page), "---|\n"+table.String()+"\n") {
		t.Errorf("the table in docs/applications.md must read:\n%s", &table)
	}
}
