package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/pkg/assess"
	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/simulate"
)

func newAuditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Find running pods that differ from today's rules",
		Long: `Find the pods that missed the webhook or predate a rule, and the groups whose real
spread breaks their preset. It changes nothing, and exits with 1 if it finds any.`,
		Example: `  # Audit the whole cluster
  berth audit -A

  # One namespace, for a script
  berth audit -n shop -o json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var flags clusterFlags
	flags.addTo(cmd)
	flags.addSnapshotFlag(cmd)
	capacity := addCapacityFlag(cmd)
	output := addOutputFlag(cmd, formatText, formatJSON)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := flags.connect(cmd)
		if err != nil {
			return err
		}
		report, err := c.audit(capacity.Capacity)
		if err != nil {
			return err
		}
		if output.isJSON() {
			err = writeJSON(cmd.OutOrStdout(), report)
		} else {
			err = newPage(cmd.OutOrStdout()).audit(report, c.scope())
		}
		if err == nil && len(report.Findings) > 0 {
			return errFindings
		}
		return err
	}
	return cmd
}

func (c *connection) audit(capacity simulate.Capacity) (*assess.AuditReport, error) {
	rules, err := c.readRules()
	if err != nil {
		return nil, err
	}
	policy, err := engine.Compile(rules.Rulesets())
	if err != nil {
		return nil, err
	}
	snapshot, err := c.snapshot(kube.KindPod, kube.KindDaemonSet, kube.KindDeployment)
	if err != nil {
		return nil, err
	}
	return assess.Audit(c.ctx, snapshot, policy, capacity)
}

func (p page) audit(report *assess.AuditReport, scope string) error {
	for _, f := range report.Findings {
		p.heading(f.Workload)
		for _, c := range f.Missed {
			p.line(1, p.yellow, "Missed the webhook, or older than any rule for it: %s", podList(c.Pods, len(c.Pods)))
			p.diff(2, c.Diff)
		}
		for _, c := range f.Outdated {
			p.line(1, p.yellow, "Placed under earlier rules or settings: %s", podList(c.Pods, len(c.Pods)))
			p.diff(2, c.Diff)
		}
		charted := len(f.Zones) == 0
		for _, b := range f.Breaches {
			p.line(1, p.yellow, "Breaks %s (%s): %s", b.Preset, b.Source, b.Detail)
			p.chart(2, b.Domains)
			charted = charted || slices.Equal(b.Domains, f.Zones)
		}
		if !charted && slices.ContainsFunc(f.Zones, func(zone assess.Domain) bool { return zone.Pods > 0 }) {
			p.line(1, nil, "Replicas per zone:")
			p.chart(2, f.Zones)
		}
		p.line(1, nil, "Remedy: %s", f.Remedy)
		p.blank()
	}
	checked := counted(report.Pods, "pod") + " of " + counted(report.Workloads, "workload")
	if len(report.Findings) == 0 {
		p.line(0, p.green, "Checked %s %s: all follow today's rules.", checked, scope)
	} else {
		p.line(0, p.bold, "Checked %s %s: %s to mend.", checked, scope, counted(len(report.Findings), "workload"))
	}
	return p.Flush()
}
