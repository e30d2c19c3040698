package cluster

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/rest"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
)

// BenchmarkTables reports the live heap of the tables for 1,000 nodes, 2,000
// namespaces, and 20,000 each of bound claims and Deployments with three ReplicaSets.
func BenchmarkTables(b *testing.B) {
	client, err := NewClient(&rest.Config{Host: "127.0.0.1:0"})
	require.NoError(b, err)
	liveHeap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}
	for b.Loop() {
		before, f := liveHeap(), newFacts(client, Mode{}, nil)
		fill(b, f)
		b.ReportMetric(liveHeap()-before, "MiB")
		runtime.KeepAlive(f)
	}
}

// fill clones its strings, as decoding would.
func fill(b *testing.B, f *Facts) {
	for i := range 1000 {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i), Labels: map[string]string{}}}
		for label := range 20 {
			node.Labels[fmt.Sprint("node.example.com/label-", label)] = fmt.Sprint("value-", i%(label+1))
		}
		require.NoError(b, f.nodeRows.put(node))
	}
	f.indexNodes()
	for i := range 2000 {
		require.NoError(b, f.namespaces.put(namespaceLabelled(fmt.Sprint("tenant-", i), "true")))
	}
	replicaSets := f.workloads[kube.KindNamed("ReplicaSet")]
	for i := range 20_000 {
		namespace, name, uid := fmt.Sprint("tenant-", i%2000), fmt.Sprint("application-", i), uuid.NewUUID()
		require.NoError(b, deployments(f).put(&appsv1.Deployment{
			ObjectMeta: metadataOf(namespace, name, string(uid), map[string]string{engine.ProfileKey: strings.Clone("spot")}).ObjectMeta,
			Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{
				strings.Clone("app.kubernetes.io/name"): name, strings.Clone("app.kubernetes.io/instance"): name,
			}}},
		}))
		for revision := range 3 {
			rs := metadataOf(strings.Clone(namespace), fmt.Sprintf("%s-%010d", name, revision), string(uuid.NewUUID()), nil)
			rs.OwnerReferences = []metav1.OwnerReference{{
				APIVersion: strings.Clone("apps/v1"), Kind: strings.Clone("Deployment"), Name: strings.Clone(name), UID: uuid.NewUUID(), Controller: new(true),
			}}
			require.NoError(b, replicaSets.put(rs))
		}
		require.NoError(b, f.claims.put(claimOf("data-"+name, "pvc-"+string(uid))))
		require.NoError(b, f.volumes.put(zonalVolume("pvc-"+string(uid))))
	}
}
