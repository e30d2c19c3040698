package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-k8s/berth/pkg/assess"
	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/simulate"
)

type drillOptions struct {
	clusterFlags
	lose, each, rules []string
	prune             bool
	capacity          *capacityFlag
	output            *outputFlag
}

func newDrillCommand() *cobra.Command {
	var o drillOptions
	cmd := &cobra.Command{
		Use:   "drill [--lose SELECTOR]",
		Short: "Show what losing a zone or a node would do",
		Long: `Work out who would be down, who would lose a quorum, and whose pods could not return,
if some nodes were lost: by default each zone in turn, then each node. It changes nothing,
needs no Berth in the cluster, and exits with 1 if anyone would be down or lose a quorum.`,
		Example: `  # Each zone, then each node
  berth drill -A

  # One zone, with replacements under rules that are not applied yet
  berth drill -A --lose topology.kubernetes.io/zone=a --rules rules.yaml

  # Each rack
  berth drill -A --each example.com/rack`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	o.addTo(cmd)
	o.addSnapshotFlag(cmd)
	cmd.Flags().StringArrayVar(&o.lose, "lose", nil, "label `selector` of nodes that are lost together; repeat it for another outage")
	cmd.Flags().StringArrayVar(&o.each, "each", nil, "node `label` whose values are lost in turn; may be repeated")
	addRulesFlag(cmd, &o.rules, "`file` of rules for the replacements, as for plan")
	cmd.Flags().BoolVar(&o.prune, "prune", false, "assume that ruleset ConfigMaps not among --rules are deleted")
	o.capacity = addCapacityFlag(cmd)
	o.output = addOutputFlag(cmd, formatText, formatJSON)
	return cmd
}

func (o *drillOptions) run(cmd *cobra.Command) error {
	if o.prune && len(o.rules) == 0 {
		return usageErrorf("--prune goes with --rules")
	}
	selectors := make([]labels.Selector, len(o.lose))
	for i, text := range o.lose {
		var err error
		if selectors[i], err = labels.Parse(text); err != nil || selectors[i].Empty() {
			return usageErrorf("--lose %q is no label selector, such as %s=a", text, corev1.LabelTopologyZone)
		}
	}
	c, err := o.connect(cmd)
	if err != nil {
		return err
	}
	policy, err := o.policy(c)
	if err != nil {
		return err
	}
	snapshot, err := o.survey(c)
	if err != nil {
		return err
	}
	outages, err := o.outages(c, snapshot, selectors)
	if err != nil {
		return err
	}
	report, err := assess.Drill(c.ctx, snapshot, policy, outages, assess.DrillOptions{Capacity: o.capacity.Capacity, AsIfInstalled: len(o.rules) > 0})
	if err != nil {
		return err
	} else if report.Pods == 0 {
		return fmt.Errorf("nothing was checked: no workload has a pod on a node %s; see -n and -A", c.scope())
	}
	if o.output.isJSON() {
		err = writeJSON(cmd.OutOrStdout(), report)
	} else {
		err = newPage(cmd.OutOrStdout()).drill(report, c.layout())
	}
	if err == nil && report.Fails() {
		return errFindings
	}
	return err
}

func (o *drillOptions) policy(c *connection) (*engine.Policy, error) {
	if len(o.rules) == 0 {
		return c.policy()
	}
	file, err := readProposal(c.cmd, o.rules, c.mode.Namespace)
	if err != nil {
		return nil, err
	}
	inForce, err := c.client.ReadRules(c.ctx, c.mode.Namespace)
	if err != nil {
		return nil, err
	}
	proposed, _, err := propose(file, inForce, o.prune)
	if err != nil {
		return nil, err
	}
	return engine.Compile(proposed.Rulesets())
}

func (o *drillOptions) survey(c *connection) (*simulate.Snapshot, error) {
	snapshot, err := c.survey(kube.KindPod, kube.KindStatefulSet, kube.KindDeployment)
	if err != nil {
		return nil, err
	}
	if len(o.rules) > 0 && c.mode.CheckScope(c.ctx, snapshot) != nil {
		c.warn("no namespace in scope takes part yet, so the rules are tried as if each did")
		c.mode.TakeAll(snapshot)
	}
	c.warnIfPartial(snapshot)
	if snapshot.Webhook.State == simulate.WebhookUnknown {
		c.warn("assuming that Berth survives: %v", snapshot.Webhook.Unread)
	}
	return snapshot, nil
}

func (o *drillOptions) outages(c *connection, snapshot *simulate.Snapshot, selectors []labels.Selector) (outages []simulate.Outage, err error) {
	if len(selectors)+len(o.each) == 0 {
		if outages = snapshot.OutagesBy(corev1.LabelTopologyZone); len(outages) == 0 {
			c.warn("no node has the label %s; name your own with --each", corev1.LabelTopologyZone)
		}
		return append(outages, snapshot.OutagesBy(corev1.LabelHostname)...), nil
	}
	for _, selector := range selectors {
		outage := snapshot.OutageOf(selector)
		if outages = append(outages, outage); len(outage.Nodes) == 0 {
			err = errors.Join(err, fmt.Errorf("no node matches %s; --lose takes a selector such as %s=NAME, and kubectl get nodes --show-labels has the labels", selector, corev1.LabelHostname))
		}
	}
	for _, key := range o.each {
		each := snapshot.OutagesBy(key)
		if outages = append(outages, each...); len(each) == 0 {
			err = errors.Join(err, fmt.Errorf("no node has the label %q; see kubectl get nodes --show-labels", key))
		}
	}
	return outages, err
}
