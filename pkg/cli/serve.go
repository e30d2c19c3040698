package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-k8s/berth/pkg/text/version"
	"github.com/berth-k8s/berth/pkg/webhook"
)

type serveFlags struct {
	options             webhook.Options
	kubeconfig          string
	rules               []string
	logLevel, logFormat string
}

func newServeCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the admission webhook",
		Long: `Run the admission webhook: POST /mutate for pods and workloads, and /validate
for ruleset ConfigMaps. Rules come from the ConfigMaps labelled
berth.dev/ruleset=true in --namespace.

With --rules it uses no cluster: every namespace takes part, and each request
is decided from that file and the request alone.`,
		Example: `  # Serve a cluster, from inside it or with your kubeconfig
  berth serve --cert-dir certs/

  # Serve one file of rules, with no cluster
  berth serve --cert-dir certs/ --rules rules.yaml`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags, o := cmd.Flags(), &f.options
	flags.StringVar(&o.Listen, "listen", ":9443", "HTTPS address of /mutate and /validate")
	flags.StringVar(&o.OpsListen, "ops-listen", ":8080", "HTTP address of /healthz, /readyz and /metrics")
	addCertificateFlags(flags, &o.TLS)
	flags.DurationVar(&o.ShutdownDelay, "shutdown-delay", 5*time.Second, "how long to go on serving after SIGTERM, while readiness fails")
	flags.DurationVar(&o.MaxStaleness, "max-staleness", 2*time.Minute, "how long to stay ready while cut off from the API server; 0 is for ever")
	flags.StringVar(&o.Mode.Namespace, "namespace", defaultBerthNamespace, "Berth's own namespace, which holds the rulesets")
	addModeFlags(flags, &o.Mode)
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "kubeconfig file (default: as kubectl finds it, else the pod's service account)")
	addRulesFlag(cmd, &f.rules, "`file` of rulesets to serve, with no cluster")
	flags.StringVar(&f.logLevel, "log-level", "info", "error, info or debug")
	flags.StringVar(&f.logFormat, "log-format", formatJSON, "json or text")
	// These fail only for a flag that is missing or already has completions.
	_ = cmd.RegisterFlagCompletionFunc("namespaces", completeNamespaceModes)
	return cmd
}

var completeNamespaceModes = cobra.FixedCompletions([]string{namespacesLabelled, namespacesAll}, cobra.ShellCompDirectiveNoFileComp)

func (f *serveFlags) run(cmd *cobra.Command) (err error) {
	o := f.options
	if o.ShutdownDelay < 0 {
		return usageErrorf("--shutdown-delay must not be negative")
	}
	if o.MaxStaleness < 0 {
		return usageErrorf("--max-staleness must not be negative")
	}
	if err := cmp.Or(checkNamespaceFlag("namespace", o.Mode.Namespace), checkNamespaceFlag("exclude-namespaces", o.Mode.Excluded...)); err != nil {
		return err
	}
	if o.Mode.Balance && cmd.Flags().Changed("rules") {
		return usageErrorf("--balance needs a cluster, so it cannot be used with --rules")
	}
	if err := checkCertificateFlags(cmd.Flags(), o.TLS); err != nil {
		return err
	}
	if o.Log, err = f.logger(cmd.ErrOrStderr()); err != nil {
		return err
	}
	if cmd.Flags().Changed("rules") {
		o.Rules, err = readRules(cmd, f.rules)
	} else {
		o.Cluster, err = restConfig(kubeconfigLoader(f.kubeconfig, &clientcmd.ConfigOverrides{}))
	}
	if err != nil {
		return err
	}
	webhook.RouteLibraryLogs(o.Log)

	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	return webhook.Run(ctx, o)
}

// logger offers no level beyond debug, where client-go would log response bodies.
func (f *serveFlags) logger(w io.Writer) (*slog.Logger, error) {
	level, known := map[string]slog.Level{"error": slog.LevelError, "info": slog.LevelInfo, "debug": slog.LevelDebug}[f.logLevel]
	if !known {
		return nil, usageErrorf("--log-level: use error, info or debug, not %q", f.logLevel)
	}
	options := &slog.HandlerOptions{Level: level}
	switch f.logFormat {
	case formatJSON:
		return slog.New(slog.NewJSONHandler(w, options)), nil
	case formatText:
		return slog.New(slog.NewTextHandler(w, options)), nil
	default:
		return nil, usageErrorf("--log-format: use json or text, not %q", f.logFormat)
	}
}

// kubeconfigLoader looks where kubectl does, and then for a pod's service account.
func kubeconfigLoader(path string, overrides *clientcmd.ConfigOverrides) clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
}

func restConfig(loader clientcmd.ClientConfig) (*rest.Config, error) {
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; give --kubeconfig, or set KUBECONFIG")
	} else if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.UserAgent = "berth/" + version.Get()
	return config, nil
}
