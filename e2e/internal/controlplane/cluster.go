// Package controlplane runs a real Kubernetes control plane on loopback: etcd, the API server with RBAC, the
// scheduler and the controller manager. Package standin plays the kubelets and the storage driver.
//
//	cluster, err := controlplane.Start(ctx, controlplane.Options{})
//	defer cluster.Stop()
//	err = cluster.AddNodes(ctx, controlplane.Pool{Name: "db", Zones: []string{"a", "b", "c"}}.Nodes()...)
//	err = cluster.CreateNamespace(ctx, "shop", nil)
//	err = cluster.Apply(ctx, "shop", manifests)
//	pods, err := cluster.WaitBound(ctx, "shop", "app=web", 3)
//
// Nothing here reads the user's kubeconfig.
package controlplane

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/berth-k8s/berth/e2e/internal/process"
	"github.com/berth-k8s/berth/e2e/internal/standin"
	"github.com/berth-k8s/berth/e2e/internal/tools"
)

// Options adjust a cluster. The zero value is a whole one.
type Options struct {
	// APIServerOnly leaves out the scheduler, the controller manager and the stand-ins.
	APIServerOnly bool
	// NoControllers leaves out the controller manager and the stand-ins, and keeps the scheduler.
	NoControllers bool
	// AuditPolicy names a file that says which requests go into the AuditLog.
	AuditPolicy string
	// APIServerArgs are added to the API server's command line.
	APIServerArgs []string
}

// A Cluster is a running control plane. Its clients are an administrator's, and are not rate-limited.
type Cluster struct {
	Client  kubernetes.Interface
	Dynamic dynamic.Interface
	Config  *rest.Config
	// Kubeconfig is the path of the administrator's kubeconfig.
	Kubeconfig string
	// Dir holds the logs and credentials. Stop removes it, with whatever else was put there.
	Dir string

	options      Options
	address      string
	etcdURL      string
	credentials  credentials
	apiServer    *process.Process
	others       []*process.Process
	stopStandins func()
}

// Start returns a cluster that is ready for work and has no nodes. ctx bounds only the start.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "berth-cluster-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Dir: dir, options: options, stopStandins: func() {}}
	if err := c.start(ctx); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) error {
	// Asked for first, because it is what other platforms lack.
	if _, err := tools.Find(ctx, tools.APIServer); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{c.createClients, c.startEtcd, c.startAPIServer} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if c.options.APIServerOnly {
		return nil
	}
	if err := c.startControllers(ctx); err != nil || c.options.NoControllers {
		return err
	}
	stop, err := standin.Start(ctx, c.Client)
	if err == nil {
		c.stopStandins = stop
	}
	return err
}

// Stop ends the cluster's processes and removes its files.
func (c *Cluster) Stop() {
	c.stopStandins()
	if c.apiServer != nil {
		c.apiServer.Kill()
	}
	for _, p := range slices.Backward(c.others) {
		p.Kill()
	}
	_ = os.RemoveAll(c.Dir) // At worst a temporary directory stays.
}

// RestartAPIServer kills the API server, and returns once a new one is ready at the same address.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	c.apiServer.Kill()
	return c.startAPIServer(ctx)
}

// AuditLog returns the path of the file that has a line of JSON for each request that Options.AuditPolicy selects.
func (c *Cluster) AuditLog() string { return c.path("audit.log") }

// Command prepares a tool, such as kubectl or helm, to run as this cluster's administrator
// with caches and plugins of its own.
func (c *Cluster) Command(ctx context.Context, tool tools.Tool, args ...string) (*exec.Cmd, error) {
	path, err := tools.Find(ctx, tool)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = append(process.Environ(), "KUBECONFIG="+c.Kubeconfig, "KUBERC=off")
	for _, name := range []string{"KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"} {
		cmd.Env = append(cmd.Env, name+"="+filepath.Join(c.Dir, "home", name))
	}
	return cmd, nil
}
