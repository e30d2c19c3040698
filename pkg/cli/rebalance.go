package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/pkg/assess"
	"github.com/berth-k8s/berth/pkg/rebalance"
	"github.com/berth-k8s/berth/pkg/simulate"
)

type rebalanceOptions struct {
	clusterFlags
	rebalance.Options
	execute  bool
	capacity *capacityFlag
	output   *outputFlag
}

type rebalanceReport struct {
	Executed bool `json:"executed"`
	*rebalance.Result
	// Stopped says why a run ended early.
	Stopped string `json:"stopped,omitempty"`
}

func newRebalanceCommand() *cobra.Command {
	var o rebalanceOptions
	cmd := &cobra.Command{
		Use:   "rebalance [--execute]",
		Short: "Move running pods to where today's rules want them, one at a time",
		Long: `Show the moves that would clear audit's findings, and with --execute carry them out.

It evicts one pod at a time, only while all its peers are ready, and only if its replacement
has a better node. It heeds disruption budgets, never evicts a primary, never deletes a claim,
and says what it left and why. It can be interrupted, and run again.
It exits with 1 while anything is left to move or to mend.`,
		Example: `  # See the moves; this changes nothing
  berth rebalance -A

  # Make them in one namespace
  berth rebalance -n shop --execute`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	o.addTo(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&o.execute, "execute", false, "evict the pods")
	flags.BoolVar(&o.AllowDowntime, "allow-downtime", false, "also move a lone replica, and a member that a majority needs")
	flags.BoolVar(&o.DeleteEmptyDirData, "delete-emptydir-data", false, "also move a pod that has an emptyDir, a hostPath or an ephemeral volume, whose data is lost")
	flags.DurationVar(&o.Timeout, "timeout", 10*time.Minute, "how long each replacement has to become ready")
	flags.DurationVar(&o.PendingTimeout, "pending-timeout", 30*time.Second, "how long a replacement may be unschedulable; under --capacity=elastic the default is --timeout")
	o.capacity = addCapacityFlag(cmd)
	o.output = addOutputFlag(cmd, formatText, formatJSON)
	return cmd
}

func (o *rebalanceOptions) run(cmd *cobra.Command) error {
	if o.Timeout <= 0 || o.PendingTimeout <= 0 {
		return usageErrorf("--timeout and --pending-timeout must be longer than 0s")
	}
	if o.Capacity = o.capacity.Capacity; o.Capacity == simulate.Elastic && !cmd.Flags().Changed("pending-timeout") {
		o.PendingTimeout = o.Timeout
	}
	c, err := o.connect(cmd)
	if err != nil {
		return err
	}
	report := rebalanceReport{Executed: o.execute, Result: &rebalance.Result{Moved: []*rebalance.Moved{}}}
	if o.execute {
		report.Result, err = o.carryOut(c)
	} else {
		report.MovesReport, err = c.moves(c.ctx, o.MoveOptions)
	}
	if report.MovesReport == nil {
		return err
	} else if err != nil {
		report.Stopped = err.Error()
	}
	if o.output.isJSON() {
		err = writeJSON(cmd.OutOrStdout(), report)
	} else {
		err = newPage(cmd.OutOrStdout()).rebalance(report, c.layout())
		c.warnOfOtherCluster(len(report.Left) > 0)
	}
	if err == nil && (report.Fails() || report.Stopped != "") {
		return errFindings
	}
	return err
}

var errInterrupted = errors.New("interrupted; run it again to go on")

func (o *rebalanceOptions) carryOut(c *connection) (*rebalance.Result, error) {
	ctx, stop := signal.NotifyContext(c.ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second Ctrl-C ends it at once.
	context.AfterFunc(ctx, stop)
	log := &moveLog{progress: c.progress, out: c.cmd.OutOrStdout()}
	if o.output.isJSON() {
		log.out = c.cmd.ErrOrStderr()
	}
	defer log.close()
	o.BerthNamespace, o.Observer = c.mode.Namespace, log
	o.Look = func(ctx context.Context, options assess.MoveOptions) (*assess.MovesReport, error) {
		// After the first look, the line of progress belongs to the moves.
		defer func() { c.progress = newProgress(io.Discard) }()
		return c.moves(ctx, options)
	}
	result, err := rebalance.Run(ctx, c.config, o.Options)
	if err != nil && ctx.Err() != nil {
		err = errInterrupted
	}
	return result, err
}

// moves reads the rules and the cluster afresh.
func (c *connection) moves(ctx context.Context, options assess.MoveOptions) (*assess.MovesReport, error) {
	look := *c
	look.ctx = ctx
	policy, err := look.policy()
	if err != nil {
		return nil, err
	}
	snapshot, err := look.snapshot(auditedKinds...)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(snapshot.Webhook.Unread, snapshot.BudgetsUnread); err != nil {
		c.warn("some of these moves may be refused: %v", err)
	}
	return assess.Moves(ctx, snapshot, policy, options)
}
