// Package install_test installs the chart with real Helm on a real control
// plane, and counts refused and misplaced pods while things go wrong.
//
// Only what a node would do is played here: running the Deployment's arguments
// as processes, mounting its Secret, and routing its Service.
package install_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/process"
)

const (
	chartDir = "../../deploy/helm/berth"
	// name is the release's, and so that of most of its objects.
	name    = "berth"
	dnsName = "berth.berth-system.svc"
	// tenant is a namespace that takes part.
	tenant = "shop"
)

// cluster is shared by the tests, which take turns. Call useCluster first.
var cluster *controlplane.Cluster

func TestMain(m *testing.M) {
	defer func() {
		if cluster != nil {
			cluster.Stop()
		}
	}()
	m.Run()
}

// A pod that Berth does not place lands in the pool "general".
var startCluster = sync.OnceValue(func() (err error) {
	ctx := context.Background()
	if cluster, err = controlplane.Start(ctx, controlplane.Options{}); err != nil {
		return err
	}
	nodes := controlplane.Pool{Name: "general", Zones: []string{"a", "b"}}.Nodes()
	for _, pool := range pools {
		taints := []corev1.Taint{{Key: "dedicated", Value: pool, Effect: corev1.TaintEffectNoSchedule}}
		nodes = append(nodes, controlplane.Pool{Name: pool, Zones: []string{"a", "b"}, PerZone: 8, Taints: taints}.Nodes()...)
	}
	return errors.Join(
		cluster.AddNodes(ctx, nodes...),
		cluster.CreateNamespace(ctx, tenant, berth.Enabled()),
		cluster.CreateNamespace(ctx, berth.Namespace, map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}))
})

func useCluster(t *testing.T) {
	t.Helper()
	require.NoError(t, startCluster())
}

func eventually(t *testing.T, check func(context.Context) error) {
	t.Helper()
	require.NoError(t, process.Eventually(t.Context(), check))
}
