package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/pkg/assess"
	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/ruleset"
	"github.com/berth-k8s/berth/pkg/simulate"
)

type planOptions struct {
	clusterFlags
	rules    []string
	prune    bool
	strict   bool
	capacity *capacityFlag
	output   *outputFlag
}

type planReport struct {
	// Kept names the ConfigMaps that stay in force beside the file.
	Kept []string `json:"keptConfigMaps"`
	*assess.PlanReport
}

func newPlanCommand() *cobra.Command {
	var o planOptions
	cmd := &cobra.Command{
		Use:   "plan --rules FILE",
		Short: "Show whose placement new rules would change, and who would fit no node",
		Long: `Compare a file of rules with those in force, for every workload. It changes
nothing, and exits with 1 if the rules would leave a pod with no node, or a
rolling update with no room to start, where today's rules do not.

A file of bare rulesets stands for all the rules. A file of ConfigMaps replaces
those of the same names and leaves the others, as "kubectl apply" would.`,
		Example: `  # Before applying
  berth plan --rules rules.yaml -A

  # The file's ConfigMaps are to be the only ones
  berth plan --rules configmaps.yaml -A --prune -o json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	o.addTo(cmd)
	o.addSnapshotFlag(cmd)
	addRulesFlag(cmd, &o.rules, "`file` of proposed rulesets, bare or in ConfigMaps")
	cmd.Flags().BoolVar(&o.prune, "prune", false, "assume that ruleset ConfigMaps not in the file are deleted")
	cmd.Flags().BoolVar(&o.strict, "strict", false, "exit with 1 on a warning too")
	o.capacity = addCapacityFlag(cmd)
	o.output = addOutputFlag(cmd, formatText, formatJSON)
	return cmd
}

func (o *planOptions) run(cmd *cobra.Command) error {
	if len(o.rules) == 0 {
		return usageErrorf("name the proposed rules with --rules FILE")
	}
	file, err := readProposal(cmd, o.rules, o.mode.Namespace)
	if err != nil {
		return err
	}
	c, err := o.connect(cmd)
	if err != nil {
		return err
	}
	inForce, err := c.readRules()
	if err != nil {
		return err
	}
	proposed, kept, err := propose(file, inForce, o.prune)
	if err != nil {
		return err
	}
	report := planReport{Kept: append([]string{}, kept...)}
	if report.PlanReport, err = c.plan(inForce.Rulesets(), proposed.Rulesets(), o.capacity.Capacity); err != nil {
		return err
	}
	if o.output.isJSON() {
		err = writeJSON(cmd.OutOrStdout(), report)
	} else {
		err = newPage(cmd.OutOrStdout()).plan(report, c.scope(), o.strict)
	}
	if err == nil && report.Fails(o.strict) {
		return errFindings
	}
	return err
}

func (c *connection) plan(inForce, rulesets []ruleset.Ruleset, capacity simulate.Capacity) (*assess.PlanReport, error) {
	today, err := engine.Compile(inForce)
	if err != nil {
		return nil, err
	}
	proposed, err := engine.Compile(rulesets)
	if err != nil {
		return nil, err
	}
	snapshot, err := c.snapshot(everyKind...)
	if err != nil {
		return nil, err
	}
	return assess.Plan(c.ctx, snapshot, today, proposed, capacity)
}

func readProposal(cmd *cobra.Command, names []string, berthNamespace string) ([]ruleset.Manifest, error) {
	file, err := readRuleFiles(cmd, names)
	for _, m := range file {
		if m.Namespace != "" && m.Namespace != berthNamespace {
			warn(cmd, fmt.Sprintf("%s: Berth would ignore this ConfigMap in namespace %.63q; it is planned as though it were in %s",
				m.Position, m.Namespace, berthNamespace))
		}
	}
	return file, err
}

// propose returns the rules that the file would leave in force, and the ConfigMaps that stay beside it.
func propose(file []ruleset.Manifest, inForce ruleset.Set, prune bool) (proposed ruleset.Set, kept []string, err error) {
	if prune || file[0].Bare {
		proposed = ruleset.Link(ruleset.ConfigMapsOf(file))
		return proposed, nil, proposed.Err()
	}
	if proposed, kept, err = inForce.Apply(ruleset.ConfigMapsOf(file)); err != nil {
		return nil, nil, fmt.Errorf("%w\nThe file clashes with a ConfigMap that it leaves in force; if that is to go, add --prune", err)
	}
	return proposed, kept, nil
}
