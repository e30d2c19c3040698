package catalog

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-k8s/berth/pkg/kube"
)

func TestGenericNames(t *testing.T) {
	catalog := newCatalog(t)
	for _, c := range []recognition{
		{"k8s/name=kusion,k8s/instance=k,k8s/component=mysql,app=other,helm.sh/chart=c", "kusion/k/mysql", "k8s/component=mysql,k8s/instance=k,k8s/name=kusion,!batch/job-name"},
		{"k8s/instance=k", "/k/", "!app,!k8s/component,k8s/instance=k,!k8s/name,!batch/job-name,!component,!k8s-app"},
		{"k8s-app=dns,release=r,k8s/component=c", "dns/r/c", "!app,k8s/component=c,!k8s/instance,!k8s/name,!batch/job-name,k8s-app=dns,release=r"},
		{"tier=web,team=red,pod-template-hash=h,k8s/version=1", "//", "!batch/job-name,team=red,tier=web"},
		{"controller-uid=u,internal.cozystack.io/tenant=t,policy.cozystack.io/allow=true", "//", ""},
		{"k8s/name=mariadb,k8s/instance=a,k8s/component=secondary", "mariadb/a/secondary", "k8s/component=secondary,k8s/instance=a,k8s/name=mariadb,!batch/job-name"},
		{
			"k8s/part-of=rabbitmq,k8s/name=operator,k8s/component=rabbitmq-operator", "operator//rabbitmq-operator",
			"k8s/component=rabbitmq-operator,!k8s/instance,k8s/name=operator,!batch/job-name,!release",
		},
	} {
		c.check(t, catalog)
	}
}

func TestWhoIsAPeer(t *testing.T) {
	selecting := func(keys ...string) Owners { return Owners{SelectorKeys: keys} }
	ray := Owners{Controller: kube.Reference{Kind: "RayCluster", Name: "a", UID: "uid"}}
	const prometheus = "k8s/name=prometheus,operator.prometheus.io/name=p,operator.prometheus.io/shard="
	for _, test := range []struct {
		name, pod string
		owners    Owners
		peer, not string
	}{
		{"a server and its hook", "app=db", selecting("app"), "app=db,x=y", "app=db,batch/job-name=hook"},
		{"a hook and its server", "app=db,batch/job-name=hook", Owners{Job: true}, "app=db,batch/job-name=hook", "app=db"},
		{"two runs", "batch/job-name=a,batch/job-completion-index=0", Owners{Job: true}, "batch/job-name=a,batch/job-completion-index=1", "batch/job-name=b"},
		{"a Job with its own selector", "app=db,run=1", Owners{Job: true, SelectorKeys: []string{"run"}}, "app=db,run=1", "app=db"},
		{"shards", "app=db,shard=0", selecting("app", "shard"), "app=db,shard=0", "app=db,shard=1"},
		{"a ReplicaSet's hash", "app=web,pod-template-hash=1", selecting("app", "pod-template-hash"), "app=web,pod-template-hash=2", "app=api"},
		{"labels outside the selector", "tier=web,config=1", selecting("tier"), "tier=web,config=2", "tier=db,config=1"},
		{"a selector that the pod fails", "tier=web", selecting("team"), "tier=web", "team=red"},
		{"a controller's name", "k8s/name=kuberay,ray.io/cluster=a,id=1", ray, "k8s/name=kuberay,ray.io/cluster=a,id=2", "k8s/name=kuberay,ray.io/cluster=b"},
		{"a controller's UID", "app=x,owner=uid", ray, "app=x,owner=uid", "app=x,owner=other"},
		{"Spark", "spark-app-selector=1,spark-role=executor,spark-exec-id=1", Owners{}, "spark-app-selector=1,spark-role=executor,spark-exec-id=2", "spark-app-selector=1,spark-role=driver"},
		{"named Spark runs", "app=etl,spark-app-selector=1,spark-exec-id=1", Owners{}, "app=etl,spark-app-selector=1,spark-exec-id=2", "app=etl,spark-app-selector=2"},
		{"Prometheus' shards", prometheus + "0", Owners{}, prometheus + "0", prometheus + "1"},
	} {
		pod := newCatalog(t).Recognise(labelsOf(t, test.pod))
		pod.SetOwners(test.owners)
		peers := pod.Peers()
		assert.True(t, peers.Matches(pod.labels), "%s: %s leaves out the pod", test.name, peers)
		assert.True(t, peers.Matches(labelsOf(t, test.peer)), "%s: %s", test.name, peers)
		assert.False(t, peers.Matches(labelsOf(t, test.not)), "%s: %s", test.name, peers)
	}
}
