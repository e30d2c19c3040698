package cli

import (
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/pkg/assess"
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Check that Berth is registered, answering and has valid rules",
		Long: `Check the webhook's registration, replicas and certificate, ask it a question by a dry run,
and check the rulesets and namespaces. Each problem comes with its remedy. It stores nothing,
covers all namespaces unless given -n, and exits with 1 if something is wrong.`,
		Example: `  # After installing, or when pods are not placed
  berth status

  # For a monitor
  berth status -o json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var flags clusterFlags
	flags.addTo(cmd)
	cmd.Flags().Lookup("namespace").Usage = "namespace to look at (default: all)"
	output := addOutputFlag(cmd, formatText, formatJSON)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		flags.all = flags.all || flags.overrides.Context.Namespace == ""
		c, err := flags.connect(cmd)
		if err != nil {
			return err
		}
		report, err := c.status()
		if err != nil {
			return err
		}
		if output.isJSON() {
			err = writeJSON(cmd.OutOrStdout(), report)
		} else {
			err = newPage(cmd.OutOrStdout()).status(report, c.layout())
			c.warnOfOtherCluster(!report.Healthy)
		}
		if err == nil && !report.Healthy {
			return errFindings
		}
		return err
	}
	return cmd
}

func (c *connection) status() (*assess.StatusReport, error) {
	snapshot, err := c.survey(everyKind...)
	if err != nil {
		return nil, err
	}
	installation, err := c.client.Inspect(c.ctx, c.mode.Namespace, snapshot)
	if err != nil {
		return nil, err
	}
	return assess.Status(c.ctx, snapshot, installation)
}

func (p page) status(report *assess.StatusReport, l layout) error {
	colours := map[assess.Severity]func(string) string{assess.Warning: p.yellow, assess.Unchecked: p.yellow, assess.Problem: p.red}
	fine, counts := newTable(0, "STATE", "CHECK", "DETAIL"), map[assess.Severity]int{}
	for _, check := range report.Checks {
		if counts[check.Severity]++; check.Severity == assess.Fine {
			fine.add(nil, check.Severity.String(), check.Subject, check.Message)
			continue
		}
		p.line(0, colours[check.Severity], "%s: %s", check.Severity, check.Subject)
		p.wrapped(1, l.width, check.Message)
		p.wrapped(1, l.width, "Remedy: "+check.Remedy)
		p.blank()
	}
	if counts[assess.Fine] > 0 {
		p.table(0, fine)
		p.blank()
	}
	if len(report.Rules) > 0 {
		// A rule that matches nothing is the likeliest mistake.
		rules, t := slices.Clone(report.Rules), newTable(l.width, "RULE", "WORKLOADS")
		slices.SortStableFunc(rules, func(a, b assess.RuleUse) int { return min(a.Workloads, 1) - min(b.Workloads, 1) })
		for _, rule := range rules {
			if row := t.add(nil, rule.Name, strconv.Itoa(rule.Workloads)); rule.Workloads == 0 {
				row.colour = p.yellow
			}
		}
		p.table(0, t)
		p.blank()
	}
	switch {
	case counts[assess.Problem] > 0:
		p.line(0, p.bold, "Berth is not healthy: %s to mend.", counted(counts[assess.Problem], "problem"))
	case !report.Healthy:
		p.line(0, p.bold, "No problem was found, but %s could not be made.", counted(counts[assess.Unchecked], "check"))
	case counts[assess.Warning] > 0:
		p.line(0, p.green, "Berth is healthy, with %s.", counted(counts[assess.Warning], "warning"))
	default:
		p.line(0, p.green, "Berth is healthy.")
	}
	return p.Flush()
}
