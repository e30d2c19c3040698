package catalog

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/ruleset"
)

func TestPrimariesAndVotes(t *testing.T) {
	catalog := newCatalog(t, ruleset.Application{
		Application: "queue",
		Selector:    &metav1.LabelSelector{MatchLabels: map[string]string{"by": "acme"}},
		Roles: []ruleset.Role{
			{Name: "witness", Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"tier": "witness"}}, Votes: true, Primary: &ruleset.Primary{}},
			{Name: "member", Primary: &ruleset.Primary{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"leader": "true"}}}},
		},
	})
	const mongo = "k8s/part-of=percona-server-mongodb,k8s/component="
	for _, test := range []struct {
		labels  string
		primacy Primacy
		votes   bool
	}{
		{"application=spilo,spilo-role=master", Primary, false},
		{"application=spilo,spilo-role=replica", Replica, false},
		{"application=db-connection-pooler,spilo-role=master", NoPrimary, false},
		{"cnpg.io/cluster=a,cnpg.io/podRole=instance,cnpg.io/instanceRole=primary", Primary, false},
		{"cnpg.io/cluster=a,cnpg.io/jobRole=join", NoPrimary, false},
		{"pgo/cluster=a,pgo/data=postgres,pgo/role=master", Primary, false},
		{"k8s/part-of=redis-failover,k8s/component=redis,redisfailovers-role=master", Primary, false},
		{"k8s/part-of=redis-failover,k8s/component=sentinel", NoPrimary, true},
		{"redis_setup_type=replication,redis-role=master", Primary, false},
		{"redis_setup_type=sentinel,role=sentinel", NoPrimary, true},
		{"k8s/name=mariadb,k8s.mariadb.com/role=primary", Primary, false},
		{"foundationdb.org/fdb-cluster-name=a,foundationdb.org/fdb-process-class=log", MayBePrimary, false},
		{mongo + "mongod", MayBePrimary, true},
		{mongo + "cfg", MayBePrimary, true},
		{mongo + "arbiter", NoPrimary, true},
		{mongo + "nonVoting", NoPrimary, false},
		{mongo + "mongos", NoPrimary, false},
		{"sz/cluster=a,sz/component-type=kafka,sz/broker-role=false,sz/controller-role=true", NoPrimary, true},
		{"sz/cluster=a,sz/component-type=kafka,sz/broker-role=true,sz/controller-role=true", NoPrimary, true},
		{"sz/cluster=a,sz/component-type=kafka,sz/broker-role=true,sz/controller-role=false", NoPrimary, false},
		{"clickhouse-keeper.altinity.com/app=chop", NoPrimary, true},
		{"k8s/managed-by=etcd-operator,etcd-operator.cozystack.io/cluster=a", MayBePrimary, true},
		{"by=acme,leader=true", Primary, false},
		{"by=acme", Replica, false},
		{"by=acme,tier=witness", MayBePrimary, true},
		{"app=web,spilo-role=master", NoPrimary, false},
	} {
		labels := labelsOf(t, test.labels)
		pod := catalog.Recognise(labels)
		assert.Equal(t, test.primacy, pod.Primacy(labels), test.labels)
		assert.Equal(t, test.votes, pod.Votes(), test.labels)
	}
}

func TestSwitchoverNamesTheInstance(t *testing.T) {
	for labels, want := range map[string]string{
		"application=spilo,cluster-name=orders": "kubectl annotate pod -n shop -l application=spilo,cluster-name=orders " +
			"zalando-postgres-operator-rolling-update-required=true",
		"cnpg.io/cluster=orders,cnpg.io/podRole=instance": "kubectl cnpg promote -n shop orders REPLICA",
		"k8s/name=mariadb": "",
		"app=web":          "",
	} {
		pod := newCatalog(t).Recognise(labelsOf(t, labels))
		assert.Equal(t, want, pod.Switchover("shop", "orders-1"))
	}
}
