// Command demo shows the real scheduler following Berth's rules, in a throwaway cluster on this machine.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/example"
	"github.com/berth-k8s/berth/e2e/internal/tools"
)

func main() {
	keep := flag.Bool("keep", false, "leave the cluster running until Ctrl-C, and print its kubeconfig")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err := run(ctx, *keep)
	interrupted := ctx.Err() != nil
	stop()
	switch {
	case err != nil && interrupted:
		fmt.Fprintln(os.Stderr, "\nInterrupted. Nothing is left running.")
		os.Exit(130)
	case err != nil:
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
	fmt.Println("\nThe cluster is stopped and removed.")
	if !*keep {
		fmt.Println("To keep it and try your own rules: make demo KEEP=1")
	}
}

func run(ctx context.Context, keep bool) (err error) {
	fmt.Println("Building berth.")
	binary, err := berth.Binary()
	if err != nil {
		return err
	}

	fmt.Println("Starting etcd, kube-apiserver, kube-scheduler and kube-controller-manager on 127.0.0.1.")
	cluster, err := controlplane.Start(ctx, controlplane.Options{})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	if err := cluster.AddNodes(ctx, example.Nodes()...); err != nil {
		return err
	}

	fmt.Println("Starting and registering Berth.")
	server, err := berth.Serve(ctx, cluster)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	if err := server.Register(ctx, berth.Registration{}); err != nil {
		return err
	}

	if err := (story{cluster}).tell(ctx); err != nil || !keep {
		return err
	}

	kubectl, err := tools.Find(ctx, tools.Kubectl)
	if err != nil {
		return err
	}
	fmt.Printf(`
The cluster is running. In another terminal:

    export KUBECONFIG=%q
    export PATH="%s:%s:$PATH"
    kubectl edit configmap zalando -n berth-system
    kubectl apply -f examples/racks
    kubectl get pods -A -o wide

Its kubelets are stand-ins, so no container runs. Press Ctrl-C to remove it.
`, cluster.Kubeconfig, filepath.Dir(binary), filepath.Dir(kubectl))
	<-ctx.Done()
	return nil
}
