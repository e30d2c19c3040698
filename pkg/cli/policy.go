package cli

import (
	"errors"

	"github.com/spf13/cobra"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/pkg/cluster"
	"github.com/berth-k8s/berth/pkg/ruleset"
	"github.com/berth-k8s/berth/pkg/ruleset/reserve"
)

var policyActions = map[string]admissionv1.ValidationAction{"deny": admissionv1.Deny, "warn": admissionv1.Warn}

type policyOptions struct {
	clusterFlags
	rules  []string
	action string
	output *outputFlag
}

func newPolicyCommand() *cobra.Command {
	var o policyOptions
	cmd := &cobra.Command{
		Use:   "policy [--rules FILE] [--action deny|warn]",
		Short: "Print an admission policy that keeps outsiders off reserved pools",
		Long: `Print a ValidatingAdmissionPolicy and its binding. With them, the API server refuses
any pod or DaemonSet that could reach nodes closed to its namespace, also while Berth is
down and in namespaces that take no part. Apply them again when a reserved pool changes.

The pools are those in force in the cluster, or with --rules those in files.`,
		Example: `  # See who would be refused, then refuse them
  berth policy --action warn | kubectl apply -f -
  berth policy | kubectl apply -f -

  # For a repository, with no cluster
  berth policy --rules rules.yaml > policy.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	o.addTo(cmd)
	for _, name := range []string{"namespace", "all-namespaces", "namespaces", "cozystack"} {
		cmd.Flags().Lookup(name).Hidden = true // The policy holds in every namespace.
	}
	addRulesFlag(cmd, &o.rules, "`file` of rules to use in place of the cluster's")
	cmd.Flags().StringVar(&o.action, "action", "deny", "what the API server does with such a pod: deny or warn")
	_ = cmd.RegisterFlagCompletionFunc("action", cobra.FixedCompletions([]string{"deny", "warn"}, cobra.ShellCompDirectiveNoFileComp))
	o.output = addOutputFlag(cmd, formatYAML, formatJSON)
	return cmd
}

func (o *policyOptions) run(cmd *cobra.Command) error {
	action, known := policyActions[o.action]
	if !known {
		return usageErrorf("--action: %q is not supported: use deny or warn", o.action)
	}
	if err := errors.Join(checkNamespaceFlag("berth-namespace", o.mode.Namespace), checkNamespaceFlag("exclude-namespaces", o.mode.Excluded...)); err != nil {
		return err
	}
	rulesets, mode, err := o.read(cmd)
	if err != nil {
		return err
	}
	pools, err := reserve.Of(rulesets)
	if err != nil {
		return err
	}
	if len(pools) == 0 {
		warn(cmd, "no pool is reserved, so this policy admits every pod")
	}
	policy, binding, err := pools.Policy(action, append([]string{metav1.NamespaceSystem, mode.Namespace}, mode.Excluded...))
	if err != nil {
		return err
	}
	// The policy is taken apart, to leave out its empty status.
	objects := []any{map[string]any{"apiVersion": policy.APIVersion, "kind": policy.Kind, "metadata": policy.ObjectMeta, "spec": policy.Spec}, binding}
	if o.output.isJSON() {
		return writeJSON(cmd.OutOrStdout(), map[string]any{"apiVersion": "v1", "kind": "List", "items": objects})
	}
	for _, object := range objects {
		text, err := yaml.Marshal(object)
		if err == nil {
			_, err = cmd.OutOrStdout().Write(append([]byte("---\n"), text...))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *policyOptions) read(cmd *cobra.Command) ([]ruleset.Ruleset, cluster.Mode, error) {
	if len(o.rules) > 0 {
		rulesets, err := readRules(cmd, o.rules)
		return rulesets, o.mode, err
	}
	c, err := o.connect(cmd)
	if err != nil {
		return nil, o.mode, err
	}
	set, err := c.readRules()
	return set.Rulesets(), c.mode, err
}
