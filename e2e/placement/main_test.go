// Package placement_test checks Berth from outside: the real binary behind a real API server,
// judged by where the real scheduler binds pods.
package placement_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/example"
)

// All tests share these. A scenario keeps each to its own namespace and nodes.
var (
	cluster *controlplane.Cluster
	server  *berth.Server
)

// customResources, by kind, are installed before Berth starts, so that no test waits for it to notice them.
var customResources = map[string]schema.GroupVersionResource{
	"HelmRelease":     {Group: "helm.toolkit.fluxcd.io", Version: "v2", Resource: "helmreleases"},
	"MariaDB":         {Group: "k8s.mariadb.com", Version: "v1alpha1", Resource: "mariadbs"},
	"PhysicalBackup":  {Group: "k8s.mariadb.com", Version: "v1alpha1", Resource: "physicalbackups"},
	"RabbitmqCluster": {Group: "rabbitmq.com", Version: "v1beta1", Resource: "rabbitmqclusters"},
	"RayCluster":      {Group: "ray.io", Version: "v1", Resource: "rayclusters"},
}

func TestMain(m *testing.M) {
	if err := run(context.Background(), m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, m *testing.M) (err error) {
	// The tests mostly wait, so more of them can run at once than there are cores. -parallel still overrides this.
	if err := flag.Set("test.parallel", "8"); err != nil {
		return err
	}
	if _, err := berth.Binary(); err != nil {
		return err
	}
	cluster, err = controlplane.Start(ctx, controlplane.Options{APIServerArgs: []string{
		// Not the usual 300, so that nothing can rest on that number.
		"--default-not-ready-toleration-seconds=60", "--default-unreachable-toleration-seconds=60",
	}})
	if err != nil {
		return err
	}
	defer cluster.Stop()

	nodes := example.Nodes()
	for _, node := range nodes {
		node.Labels[siteKey] = examplesSite
	}
	if err := cluster.AddNodes(ctx, nodes...); err != nil {
		return err
	}
	for kind, resource := range customResources {
		if err := cluster.InstallCRD(ctx, resource, kind); err != nil {
			return err
		}
	}

	if server, err = berth.Serve(ctx, cluster, "--cozystack"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	if err := server.Register(ctx, berth.Registration{}); err != nil {
		return err
	}
	if m.Run() != 0 {
		fmt.Fprintf(os.Stderr, "Berth's log:\n%s", server.Log())
	}
	return nil
}
