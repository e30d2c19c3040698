package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/pkg/balance"
	"github.com/berth-k8s/berth/pkg/engine"
)

type releaseReport struct {
	Pods []balance.Outcome `json:"pods"`
}

func newReleaseCommand() *cobra.Command {
	var flags clusterFlags
	var sweep balance.Sweep
	cmd := &cobra.Command{
		Use:   "release",
		Short: "Free the pods that wait behind Berth's scheduling gate",
		Long: `Take the gate berth.dev/share off every pod that has it, and give each its first
share. It needs no running Berth, and leaves other gates alone. It looks at all
namespaces unless -n names one, and exits with 1 if a pod stays gated.`,
		Example: `  # After turning Berth, or its balancing, off
  berth release`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags.addTo(cmd)
	cmd.Flags().Lookup("namespace").Usage = "namespace to look at (default: all)"
	cmd.Flags().DurationVar(&sweep.Linger, "for", 0, "`time` to go on looking, while replicas may still be gating")
	output := addOutputFlag(cmd, formatText, formatJSON)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if sweep.Linger < 0 {
			return usageErrorf("--for must not be negative")
		}
		flags.all = flags.all || !cmd.Flags().Changed("namespace")
		c, err := flags.connect(cmd)
		if err != nil {
			return err
		}
		sweep.Client, sweep.Namespace, sweep.Load = c.client, c.namespace, c.policyAndFacts
		var report releaseReport
		if report.Pods, err = sweep.Run(c.ctx); err != nil && len(report.Pods) == 0 {
			return err
		}
		if output.isJSON() {
			err = cmp.Or(err, writeJSON(cmd.OutOrStdout(), report))
		} else {
			err = cmp.Or(err, report.print(cmd.OutOrStdout(), c.scope()))
		}
		if err == nil && slices.ContainsFunc(report.Pods, func(o balance.Outcome) bool { return !o.Released }) {
			return errFindings
		}
		return err
	}
	return cmd
}

func (c *connection) policyAndFacts() (*engine.Policy, engine.Facts, error) {
	defer c.progress.clear()
	policy, err := c.policy()
	if err != nil {
		return nil, nil, err
	}
	snapshot, err := c.client.OnDemand(c.ctx, c.mode, c.scan())
	if err != nil {
		return nil, nil, err
	}
	return policy, snapshot.Facts, nil
}

func (r releaseReport) print(out io.Writer, scope string) error {
	var text strings.Builder
	released := 0
	for _, pod := range r.Pods {
		what := "released"
		switch {
		case !pod.Released:
			what = "still gated: " + pod.Problem
		case pod.Problem != "":
			what = "released without its share: " + pod.Problem
		case pod.Pool != "":
			what = "released to pool " + pod.Pool
		}
		if pod.Released {
			released++
		}
		fmt.Fprintf(&text, "pod %s/%s: %s\n", pod.Namespace, pod.Name, safe(what))
	}
	if len(r.Pods) == 0 {
		fmt.Fprintf(&text, "No pod is gated %s.\n", scope)
	} else {
		fmt.Fprintf(&text, "Released %d of %s %s.\n", released, counted(len(r.Pods), "gated pod"), scope)
	}
	_, err := io.WriteString(out, text.String())
	return err
}
