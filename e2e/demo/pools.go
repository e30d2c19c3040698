package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"text/tabwriter"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/example"
)

// tellOfPools places the pools example, and has an outsider try for a tenant's nodes.
func (s story) tellOfPools(ctx context.Context) error {
	pools, err := example.Read("pools")
	if err != nil {
		return err
	}
	fmt.Print("\n5. Pools. Add GPU nodes and two tenants' nodes, and apply examples/pools. No workload names a node.\n\n")
	if err := s.cluster.AddNodes(ctx, example.ReservedNodes()...); err != nil {
		return err
	}
	if err := s.cluster.Apply(ctx, "", pools.Rules); err != nil {
		return err
	}
	if err := berth.Sync(ctx, s.cluster); err != nil {
		return err
	}
	if err := s.cluster.Apply(ctx, "", pools.Workloads); err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "    WORKLOAD\tNODES\tAPPLIED")
	for _, w := range [][2]string{{"research", "notebook"}, {"research", "trainer"}, {"red", "store"}, {"blue", "store"}} {
		pods, err := s.cluster.WaitBound(ctx, w[0], "app="+w[1], 2)
		if err != nil {
			return err
		}
		fmt.Fprintf(table, "    %s/%s\t%s %s\t%s\n", w[0], w[1], pods[0].Spec.NodeName, pods[1].Spec.NodeName, pods[0].Annotations["berth.dev/applied"])
	}
	if err := table.Flush(); err != nil {
		return err
	}

	fmt.Print("\n   A pod in research tolerates every taint, and selects red's nodes:\n\n")
	intruder := controlplane.NewPod("intruder", nil)
	intruder.Spec.NodeSelector = map[string]string{example.TenantKey: "red"}
	intruder.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	_, refusal := s.cluster.Client.CoreV1().Pods("research").Create(ctx, intruder, metav1.CreateOptions{})
	if refusal == nil {
		return errors.New("the outsider was admitted")
	}
	fmt.Printf("    %v\n", refusal)

	// Its default pool would apply to the other examples too.
	return s.cluster.Client.CoreV1().ConfigMaps(berth.Namespace).Delete(ctx, "pools", metav1.DeleteOptions{})
}
