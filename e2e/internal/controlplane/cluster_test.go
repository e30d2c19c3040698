package controlplane_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-k8s/berth/e2e/internal/controlplane"
)

const workloads = `
apiVersion: v1
kind: ServiceAccount
metadata: {name: nobody}
---
apiVersion: v1
kind: Service
metadata: {name: db}
spec: {ports: [{port: 5432}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 2
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: db}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
`

func TestClusterRunsWorkloadsUnderRBACOnLoopback(t *testing.T) {
	ctx := t.Context()
	cluster, err := controlplane.Start(ctx, controlplane.Options{})
	require.NoError(t, err)
	defer cluster.Stop()
	require.NoError(t, cluster.AddNodes(ctx, controlplane.Pool{Name: "db", Zones: []string{"a", "b"}}.Nodes()...))
	require.NoError(t, cluster.Apply(ctx, "default", workloads))

	// The second pod is made only once the first has its volume and is Ready.
	pods, err := cluster.WaitBound(ctx, "default", "app=db", 2)
	require.NoError(t, err)
	assert.Regexp(t, `^127\.`, pods[0].Status.PodIP)
	service, err := cluster.Client.CoreV1().Services("default").Get(ctx, "db", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Regexp(t, `^127\.`, service.Spec.ClusterIP)

	kubeconfig, err := cluster.ServiceAccountKubeconfig(ctx, "default", "nobody")
	require.NoError(t, err)
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	require.NoError(t, err)
	_, err = kubernetes.NewForConfigOrDie(config).CoreV1().Pods("default").List(ctx, metav1.ListOptions{})
	assert.True(t, apierrors.IsForbidden(err), "got %v", err)

	require.NoError(t, cluster.RestartAPIServer(ctx))
	again, err := cluster.WaitBound(ctx, "default", "app=db", 2)
	require.NoError(t, err)
	assert.Equal(t, pods[0].UID, again[0].UID)

	cluster.Stop()
	assert.NoDirExists(t, cluster.Dir)
}
