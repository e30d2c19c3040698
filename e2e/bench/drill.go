package main

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/e2e/internal/controlplane"
)

// fleetReport has what list, drill and rebalance each count.
type fleetReport struct {
	Workloads []struct{ Replicas int }
	Losses    []struct{ Workloads []struct{ Lost int } }
	Moves     []struct{}
}

// pods returns how many the report covers.
func (r *fleetReport) pods() int {
	pods := len(r.Moves)
	for _, w := range r.Workloads {
		pods += w.Replicas
	}
	for _, loss := range r.Losses {
		for _, w := range loss.Workloads {
			pods += w.Lost
		}
	}
	return pods
}

// measureDrill returns a table of what list, drill and rebalance cost in the largest fleet.
// It has three zones, so two of them barely have room for the third's pods.
func measureDrill(ctx context.Context, binary string) (string, error) {
	return withModels(ctx, func(cluster *controlplane.Cluster, models map[[2]string]model) (string, error) {
		f := fleet{pods: 150_000, replicas: 5, zones: 3, models: models}
		var t table
		t.header(fmt.Sprintf("On %s pods and %s nodes", thousands(f.pods), thousands(f.nodes())), "CPU, peak memory")
		for _, c := range []struct {
			name string
			args []string
			pods int
		}{
			{"`list`", []string{"list"}, f.pods},
			{"`drill` of three zones", []string{"drill", "--each=" + corev1.LabelTopologyZone}, f.pods},
			{"`drill` of each zone, then each node", []string{"drill"}, 2 * f.pods},
			{"`rebalance`, finding the moves for a tenth of the pods", []string{"rebalance"}, f.pods / missedEvery},
		} {
			var report fleetReport
			cost, err := f.run(ctx, cluster, binary, c.args, &report)
			if err != nil {
				return "", err
			} else if report.pods() != c.pods {
				return "", fmt.Errorf("%s covers %d pods, want %d", c.name, report.pods(), c.pods)
			}
			log.Printf("%s: %s", c.name, cost)
			t.row(c.name, cost.String())
		}
		return t.String(), nil
	})
}
