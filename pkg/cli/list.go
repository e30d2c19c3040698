package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/pkg/assess"
	"github.com/berth-k8s/berth/pkg/kube"
)

// everyKind is the pods, and the workloads that may have none.
var everyKind = []string{kube.KindPod, kube.KindDeployment, kube.KindStatefulSet, kube.KindDaemonSet, kube.KindCronJob}

func newListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "Show what Berth calls each workload, and its replicas per zone",
		Long: `List the workloads, each with the application, instance and role that a rule can match,
the sources that speak for it, and its replicas per zone. It changes nothing, and also
covers the namespaces that take no part.`,
		Example: `  # The whole cluster
  berth list -A

  # One namespace, for a script
  berth list -n shop -o json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var flags clusterFlags
	flags.addTo(cmd)
	flags.addSnapshotFlag(cmd)
	output := addOutputFlag(cmd, formatText, formatJSON)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := flags.connect(cmd)
		if err != nil {
			return err
		}
		policy, err := c.policy()
		if err != nil {
			return err
		}
		snapshot, err := c.survey(everyKind...)
		if err != nil {
			return err
		}
		report, err := assess.List(c.ctx, snapshot, policy)
		if err != nil {
			return err
		}
		if output.isJSON() {
			return writeJSON(cmd.OutOrStdout(), report)
		}
		return newPage(cmd.OutOrStdout()).list(report, c.layout())
	}
	return cmd
}

func (p page) list(report *assess.ListReport, l layout) error {
	if len(report.Workloads) == 0 {
		p.line(0, nil, "No workloads %s.", l.scope)
		return p.Flush()
	}
	zones, outside := zoneColumns(report.Zones), 0
	t := newTable(l.width, slices.Concat(nameHeader(l.allNamespaces), []string{"APPLICATION", "INSTANCE", "ROLE", "READY"}, zones.header(), []string{"SOURCES"})...)
	t.spare = []string{"SOURCES", "INSTANCE"}
	for _, w := range report.Workloads {
		sources := cmp.Or(strings.Join(w.Sources, ","), "-")
		if !w.TakesPart {
			sources = "(no part)"
			outside++
		}
		var colour func(string) string
		if w.Ready < w.Replicas {
			colour = p.yellow
		}
		identity := []string{cmp.Or(w.Application, "-"), cmp.Or(w.Instance, "-"), cmp.Or(w.Role, "-"), fmt.Sprintf("%d/%d", w.Ready, w.Replicas)}
		t.add(colour, slices.Concat(nameOf(w.Workload, l.allNamespaces), identity, zones.cells(w.Zones), []string{sources})...)
	}
	p.table(0, t)
	p.blank()
	summary := counted(len(report.Workloads), "workload") + " " + l.scope + "."
	if outside > 0 {
		summary += fmt.Sprintf(" Berth leaves %d alone, whose namespace takes no part.", outside)
	}
	p.line(0, p.bold, "%s", summary)
	return p.Flush()
}
