package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/berth-k8s/berth/pkg/assess"
	"github.com/berth-k8s/berth/pkg/cluster"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// clusterFlags are the flags of every command that reads a cluster.
type clusterFlags struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
	all        bool
	mode       cluster.Mode
}

func (f *clusterFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "kubeconfig `file` (default: as kubectl finds it)")
	flags.StringVar(&f.overrides.CurrentContext, "context", "", "kubeconfig context to use")
	flags.StringVarP(&f.overrides.Context.Namespace, "namespace", "n", "", "namespace to look at (default: the context's)")
	flags.BoolVarP(&f.all, "all-namespaces", "A", false, "look at every namespace")
	flags.StringVar(&f.mode.Namespace, "berth-namespace", defaultBerthNamespace, "namespace that Berth and its rulesets are in")
	addModeFlags(flags, &f.mode)
	for _, name := range modeFlagNames {
		flags.Lookup(name).Usage += " (default: as Berth's Deployment says)"
	}
	flags.Lookup("namespaces").DefValue = ""
	// These fail only for a flag that is missing or already has completions.
	_ = cmd.RegisterFlagCompletionFunc("namespaces", completeNamespaceModes)
	_ = cmd.RegisterFlagCompletionFunc("context", f.completeContexts)
}

func (f *clusterFlags) completeContexts(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var names []string
	if config, err := kubeconfigLoader(f.kubeconfig, &f.overrides).RawConfig(); err == nil {
		for name := range config.Contexts {
			names = append(names, name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// connection is a command's view of a cluster.
type connection struct {
	cmd *cobra.Command
	// ctx silences client-go, whose failures come back as errors.
	ctx    context.Context
	client *cluster.Client
	mode   cluster.Mode
	// namespace is empty for all.
	namespace string
	progress  *progress
}

func (f *clusterFlags) connect(cmd *cobra.Command) (*connection, error) {
	loader := kubeconfigLoader(f.kubeconfig, &f.overrides)
	err := checkNamespaceFlag("berth-namespace", f.mode.Namespace)
	if name := f.overrides.Context.Namespace; name != "" {
		err = cmp.Or(err, checkNamespaceFlag("namespace", name))
	}
	if err != nil {
		return nil, err
	}
	config, err := restConfig(loader)
	if err != nil {
		return nil, err
	}
	c := &connection{cmd: cmd, ctx: klog.NewContext(cmd.Context(), logr.Discard()), progress: newProgress(cmd.ErrOrStderr())}
	if c.client, err = cluster.NewClient(config); err != nil {
		return nil, err
	}
	if !f.all {
		if c.namespace, _, err = loader.Namespace(); err != nil {
			return nil, err
		}
	}
	return c, c.learnMode(f.mode)
}

var modeFlagNames = []string{"namespaces", "exclude-namespaces", "cozystack"}

// learnMode takes each mode flag that was not given from Berth's Deployment.
func (c *connection) learnMode(given cluster.Mode) error {
	args, found, err := c.client.ServeArgs(c.ctx, given.Namespace)
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	flags := c.cmd.Flags()
	if !found && !flags.Changed("namespaces") {
		c.warn("cannot find Berth's Deployment in %s, so assuming --namespaces=%s; see --berth-namespace", given.Namespace, namespacesLabelled)
	}
	if c.mode, err = modeOfArgs(args); err != nil {
		return fmt.Errorf("reading the arguments of Berth's Deployment: %w", err)
	}
	c.mode.Namespace = given.Namespace
	if flags.Changed("namespaces") {
		c.mode.AllNamespaces = given.AllNamespaces
	}
	if flags.Changed("exclude-namespaces") {
		c.mode.Excluded = given.Excluded
	}
	if flags.Changed("cozystack") {
		c.mode.Cozystack = given.Cozystack
	}
	return nil
}

func modeOfArgs(args []string) (cluster.Mode, error) {
	var mode cluster.Mode
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	addModeFlags(flags, &mode)
	err := flags.Parse(args)
	return mode, err
}

func (c *connection) warn(format string, args ...any) {
	c.progress.clear()
	warn(c.cmd, fmt.Sprintf(format, args...))
}

// readRules returns the rules in force.
func (c *connection) readRules() (ruleset.Set, error) {
	rules, err := c.client.ReadRules(c.ctx, c.mode.Namespace)
	if err == nil && len(rules) == 0 {
		c.warn("%s has no ConfigMap labelled berth.dev/ruleset=true, so no rule is in force", c.mode.Namespace)
	}
	for _, cm := range rules {
		if cm.Err != nil {
			c.warn("ConfigMap %s is invalid, so its last valid content, if any, is in force: %v", cm.Name, cm.Err)
		}
	}
	return rules, err
}

func (c *connection) scan() cluster.Scan {
	return cluster.Scan{
		Namespace: c.namespace,
		Listing:   func(what string) { c.progress.show("Listing " + what) },
		Forbidden: func(resource string) {
			c.warn("you may not list %s, so settings on them are left out, and the webhook may decide otherwise", resource)
		},
	}
}

// list returns the objects of some kinds, in the connection's namespace.
func (c *connection) list(kinds ...string) ([]*assess.Subject, error) {
	defer c.progress.clear()
	var reader assess.Reader
	var subjects []*assess.Subject
	for _, kind := range kinds {
		count := 0
		err := c.client.Each(c.ctx, kind, c.namespace, func(stored runtime.Object) error {
			if count++; count%500 == 1 {
				c.progress.show(fmt.Sprintf("Listing %ss: %d", kind, count-1))
			}
			if c.mode.Excludes(stored.(metav1.Object).GetNamespace()) {
				return nil
			}
			subject, err := reader.Read(stored)
			if err == nil && !subject.Ended {
				subjects = append(subjects, subject)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return subjects, nil
}

func (c *connection) restoreLabels(subjects ...*assess.Subject) error {
	err := assess.RestoreLabels(subjects, c.list)
	if apierrors.IsForbidden(err) {
		c.warn("labels that were overwritten after a pod's creation count as absent: %v", err)
		return nil
	}
	return err
}

// snapshot lists the objects of some kinds, and then the facts: in that order,
// every object's owner and namespace is among them.
func (c *connection) snapshot(kinds ...string) (*assess.Snapshot, error) {
	subjects, err := c.list(kinds...)
	if err != nil {
		return nil, err
	}
	if err := c.restoreLabels(subjects...); err != nil {
		return nil, err
	}
	defer c.progress.clear()
	facts, err := c.client.Snapshot(c.ctx, c.mode, c.scan())
	if err != nil {
		return nil, err
	}
	if c.namespace != "" {
		if namespace, err := facts.Namespace(c.ctx, c.namespace); err == nil && namespace == nil {
			c.warn("namespace %s does not exist or takes no part; choose another with -n, or all with -A", c.namespace)
		}
	}
	return &assess.Snapshot{Facts: facts, Nodes: facts.NodeList(), Subjects: subjects}, nil
}

// scope says where a report looked.
func (c *connection) scope() string {
	if c.namespace == "" {
		return "in all namespaces"
	}
	return "in namespace " + c.namespace
}
