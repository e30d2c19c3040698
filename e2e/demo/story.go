package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/example"
)

const namespace = "shop"

// A role is one of the example's workloads.
type role struct {
	name, selector string
	replicas       int
}

var (
	database = role{"database", "application=spilo", 3}
	pooler   = role{"pooler", "application=db-connection-pooler", 2}
)

// story places the Zalando example three times: with no rules, with its rules, and after an edit. Then it drills an outage, and shows pools.
type story struct {
	cluster *controlplane.Cluster
}

func (s story) tell(ctx context.Context) error {
	zalando, err := example.Read("zalando")
	if err != nil {
		return err
	}

	fmt.Print("\n1. Before. With no rules, the poolers inherit their database's affinity and take up database nodes.\n\n")
	if err := s.cluster.Apply(ctx, "", zalando.Workloads); err != nil {
		return err
	}
	if err := s.printPods(ctx); err != nil {
		return err
	}

	fmt.Print("\n2. After. Apply the ConfigMap in examples/zalando/rules.yaml, and restart the pods.\n\n")
	_, rules, _ := strings.Cut(zalando.Rules, "kind: Ruleset\n")
	fmt.Println(rules)
	if err := s.replay(ctx, zalando.Rules, database, pooler); err != nil {
		return err
	}

	const from, to = "{pool: pooler,", "{pool: general,"
	fmt.Print("\n3. Edited. Change the ConfigMap while Berth runs, and restart the poolers.\n\n")
	for line := range strings.Lines(rules) {
		if strings.Contains(line, from) {
			line = strings.TrimSpace(line)
			fmt.Printf("    - %s\n    + %s\n\n", line, strings.Replace(line, from, to, 1))
		}
	}
	if err := s.replay(ctx, strings.Replace(zalando.Rules, from, to, 1), pooler); err != nil {
		return err
	}

	fmt.Print("\n4. Drill. Ask what losing each zone, and then each node, would do. No node is touched.\n\n")
	if err := s.drill(ctx); err != nil {
		return err
	}
	return s.tellOfPools(ctx)
}

func (s story) drill(ctx context.Context) error {
	if err := s.cluster.WaitReady(ctx, namespace, "", database.replicas+pooler.replicas); err != nil {
		return err
	}
	// Patroni would set this label.
	primary := []byte(`{"metadata": {"labels": {"spilo-role": "master"}}}`)
	if _, err := s.cluster.Client.CoreV1().Pods(namespace).Patch(ctx, "acid-orders-0", types.MergePatchType, primary, metav1.PatchOptions{FieldManager: "patroni"}); err != nil {
		return err
	}
	cmd, err := berth.Command(ctx, "drill", "-n", namespace, "--namespaces=labelled", "--kubeconfig="+s.cluster.Kubeconfig)
	if err != nil {
		return err
	}
	cmd.Stderr = os.Stderr
	report, err := cmd.Output()
	if len(report) == 0 {
		return err // With a report, the exit code is only its verdict.
	}
	fmt.Printf("    $ berth drill -n %s\n", namespace)
	for line := range strings.Lines(string(report)) {
		fmt.Println(strings.TrimRight("    "+line, " \n"))
	}
	return nil
}

// replay puts rules in force and restarts pods, since Berth acts only when a pod is created.
func (s story) replay(ctx context.Context, configMap string, restarted ...role) error {
	if err := s.cluster.Apply(ctx, "", configMap); err != nil {
		return err
	}
	if err := berth.Sync(ctx, s.cluster); err != nil {
		return err
	}
	for _, role := range restarted {
		err := s.cluster.Client.CoreV1().Pods(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: role.selector})
		if err != nil {
			return err
		}
	}
	return s.printPods(ctx)
}

func (s story) printPods(ctx context.Context) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "    POD\tROLE\tNODE\tZONE\tARCH\tAPPLIED")
	for _, role := range []role{database, pooler} {
		pods, err := s.cluster.WaitBound(ctx, namespace, role.selector, role.replicas)
		if err != nil {
			return err
		}
		for _, pod := range pods {
			node, err := s.cluster.Client.CoreV1().Nodes().Get(ctx, pod.Spec.NodeName, metav1.GetOptions{})
			if err != nil {
				return err
			}
			fmt.Fprintf(table, "    %s\t%s\t%s\t%s\t%s\t%s\n", pod.Name, role.name, node.Name,
				node.Labels[corev1.LabelTopologyZone], node.Labels[corev1.LabelArchStable], cmp.Or(pod.Annotations["berth.dev/applied"], "-"))
		}
	}
	return table.Flush()
}
