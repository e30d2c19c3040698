package cli

import (
	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/pkg/assess"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// auditedKinds serves rebalance too, which audit's remedies speak for.
var auditedKinds = []string{kube.KindPod, kube.KindDaemonSet, kube.KindDeployment, kube.KindStatefulSet}

func newAuditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Find pods that are not where today's rules want them",
		Long: `Find the pods that run where today's rules do not want them, or that Berth's fields
keep Pending, and say what would mend each. It changes nothing, and exits with 1
if it finds any, or if the webhook is down.`,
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
			c.warnOfOtherCluster(len(report.Findings) > 0)
		}
		if err == nil && report.Fails() {
			return errFindings
		}
		return err
	}
	return cmd
}

func (c *connection) audit(capacity simulate.Capacity) (*assess.AuditReport, error) {
	policy, err := c.policy()
	if err != nil {
		return nil, err
	}
	snapshot, err := c.snapshot(auditedKinds...)
	if err != nil {
		return nil, err
	}
	if err := snapshot.Webhook.Unread; err != nil {
		c.warn("cannot tell whether the webhook is up, so check that before you replace a pod: %v", err)
	}
	if err := snapshot.BudgetsUnread; err != nil {
		c.warn("the remedies say nothing of disruption budgets: %v", err)
	}
	return assess.Audit(c.ctx, snapshot, policy, capacity)
}
