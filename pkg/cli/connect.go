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
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/berth-k8s/berth/pkg/cluster"
	"github.com/berth-k8s/berth/pkg/cluster/heap"
	"github.com/berth-k8s/berth/pkg/ruleset"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// clusterFlags are the flags of every command that reads a cluster.
type clusterFlags struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
	all        bool
	mode       cluster.Mode
	snapshot   string
}

func (f *clusterFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.AddFlagSet(f.connectionFlags())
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

// connectionFlags returns kubectl's. The help lists only the common ones, so that they do not bury a command's own.
func (f *clusterFlags) connectionFlags() *pflag.FlagSet {
	flags, names := pflag.NewFlagSet("connection", pflag.ContinueOnError), clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(&f.overrides, flags, names)
	listed := map[string]string{
		clientcmd.FlagContext:     "kubeconfig context to use",
		clientcmd.FlagNamespace:   "namespace to look at (default: the context's)",
		clientcmd.FlagImpersonate: "`user` to act as",
		clientcmd.FlagTimeout:     "`time` to wait for each request, such as 30s",
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		flag.Usage, flag.Hidden, flag.DefValue = listed[flag.Name], listed[flag.Name] == "", ""
	})
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "kubeconfig `file` (default: as kubectl finds it); kubectl's other connection flags, such as --server and --token, work too")
	return flags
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
	// config is nil for a snapshot.
	config *rest.Config
	// warned keeps a command that looks again from repeating itself.
	warned map[string]bool
}

// connect opens a cluster, or the snapshot that stands for one.
func (f *clusterFlags) connect(cmd *cobra.Command) (*connection, error) {
	err := checkNamespaceFlag("berth-namespace", f.mode.Namespace)
	if name := f.overrides.Context.Namespace; name != "" {
		err = cmp.Or(err, checkNamespaceFlag("namespace", name))
	}
	if err != nil {
		return nil, err
	}
	c := &connection{cmd: cmd, ctx: klog.NewContext(cmd.Context(), logr.Discard()), progress: newProgress(cmd.ErrOrStderr()), warned: map[string]bool{}}
	open := c.openCluster
	if fromFile(cmd) {
		open = c.openSnapshot
	}
	if err := open(f); err != nil {
		return nil, err
	}
	flags := cmd.Flags()
	if flags.Changed("namespaces") {
		c.mode.AllNamespaces = f.mode.AllNamespaces
	}
	if flags.Changed("exclude-namespaces") {
		c.mode.Excluded = f.mode.Excluded
	}
	if flags.Changed("cozystack") {
		c.mode.Cozystack = f.mode.Cozystack
	}
	if flags.Changed("balance") {
		c.mode.Balance = f.mode.Balance
	}
	return c, nil
}

// openCluster sets the client, the namespace, and the mode as Berth has it.
func (c *connection) openCluster(f *clusterFlags) error {
	loader := kubeconfigLoader(f.kubeconfig, &f.overrides)
	config, err := restConfig(loader)
	if err != nil {
		return err
	}
	c.config = config
	if c.client, err = cluster.NewClient(config); err != nil {
		return err
	}
	if !f.all {
		if c.namespace, _, err = loader.Namespace(); err != nil {
			return err
		}
	}
	return c.learnMode(f.mode.Namespace)
}

var modeFlagNames = []string{"namespaces", "exclude-namespaces", "cozystack", "balance"}

// learnMode reads the mode from Berth's Deployment.
func (c *connection) learnMode(berthNamespace string) error {
	args, found, err := c.client.ServeArgs(c.ctx, berthNamespace)
	switch {
	case err != nil && !apierrors.IsForbidden(err):
		return err
	case found || c.cmd.Flags().Changed("namespaces"):
	case err != nil:
		c.warn("you may not list deployments in %s, so assuming --namespaces=%s", berthNamespace, namespacesLabelled)
	default:
		c.warn("cannot find Berth's Deployment in %s, so assuming --namespaces=%s; see --berth-namespace", berthNamespace, namespacesLabelled)
	}
	if c.mode, err = modeOfArgs(args); err != nil {
		return fmt.Errorf("reading the arguments of Berth's Deployment: %w", err)
	}
	c.mode.Namespace = berthNamespace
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
	if message := fmt.Sprintf(format, args...); !c.warned[message] {
		c.warned[message] = true
		c.progress.clear()
		warn(c.cmd, message)
	}
}

// warnOfOtherCluster follows a report's remedies, whose commands have no connection flags.
func (c *connection) warnOfOtherCluster(hasRemedies bool) {
	if !hasRemedies || c.config == nil {
		return
	}
	if current, err := restConfig(kubeconfigLoader("", &clientcmd.ConfigOverrides{})); err == nil && current.Host != c.config.Host {
		c.warn("give each command above the flags that chose this cluster, or it will act on your current one, %s", current.Host)
	}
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

func (c *connection) scan(kinds ...string) cluster.Scan {
	return cluster.Scan{
		Namespace: c.namespace, Kinds: kinds,
		Listing: func(what string) { c.progress.show("Listing " + what) },
		Forbidden: func(resource string) {
			c.warn("you may not list %s, so settings on them are left out, and the webhook may decide otherwise", resource)
		},
		LabelsLost: func(err error) {
			c.warn("labels that were overwritten after a pod's creation count as absent: %v", err)
		},
	}
}

// take returns a snapshot that holds the objects of some kinds.
func (c *connection) take(kinds ...string) (*simulate.Snapshot, error) {
	defer c.progress.clear()
	heap.PaceReport()
	return c.client.Snapshot(c.ctx, c.mode, c.scan(kinds...))
}

// snapshot is take, but fails if there is nothing to check.
func (c *connection) snapshot(kinds ...string) (*simulate.Snapshot, error) {
	snapshot, err := c.take(kinds...)
	if err != nil {
		return nil, err
	}
	c.warnIfPartial(snapshot)
	return snapshot, c.mode.CheckScope(c.ctx, snapshot)
}

func (c *connection) warnIfPartial(snapshot *simulate.Snapshot) {
	if snapshot.ScopeOnly {
		c.warn("you may not list pods in all namespaces, so the room, ports and anti-affinity of those outside %s are left out", snapshot.Scope)
	}
}

// scope says where a report looked.
func (c *connection) scope() string {
	if c.namespace == "" {
		return "in all namespaces"
	}
	return "in namespace " + c.namespace
}
