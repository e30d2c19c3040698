// Package rebalance carries out the moves that package assess finds: it evicts
// one pod, waits for the replacement, and looks again. The cluster is its only
// state, so a run can end at any point.
package rebalance

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/berth-k8s/berth/pkg/assess"
)

// Options says what a run may do, and how long it waits.
type Options struct {
	assess.MoveOptions
	// BerthNamespace holds the Lease by which runs take turns.
	BerthNamespace string
	// Timeout is how long a replacement has to become ready, and PendingTimeout how long it may be unschedulable.
	Timeout, PendingTimeout time.Duration
	// Look reads the cluster and its rules afresh.
	Look     func(context.Context, assess.MoveOptions) (*assess.MovesReport, error)
	Observer Observer
}

// Observer is told how a run goes.
type Observer interface {
	// Evicted comes with the number of moves that should follow.
	Evicted(move *assess.Move, remaining int)
	// Waiting is called again and again while a wait lasts.
	Waiting(what string)
	Moved(*Moved)
}

// Moved is a move that was made.
type Moved struct {
	*assess.Move
	// Replacement and To are empty if the run stopped before there was such a pod, or before it had a node.
	Replacement string        `json:"replacement"`
	To          string        `json:"to"`
	Took        time.Duration `json:"-"`

	successors []types.UID
}

// Result is what a run did, and what it last saw.
type Result struct {
	Moved []*Moved `json:"moved"`
	// MovesReport is nil if it never got to look.
	*assess.MovesReport
}

// The reasons to stop that are not the API server's errors.
var (
	ErrNotPlacing    = errors.New("the webhook is not placing pods by today's rules")
	ErrPending       = errors.New("a replacement stays Pending")
	ErrNotReady      = errors.New("a replacement is not ready in time")
	ErrNoImprovement = errors.New("a replacement is no better placed")
)

type run struct {
	Options
	Result
	core coreclient.CoreV1Interface
	// idleSince is when it began, or last finished a move.
	idleSince time.Time
	// setbacks counts a workload's moves in a row that the cluster changed under.
	setbacks map[assess.Workload]int
}

// Run moves pods until none is left that it may. The error says why it stopped early; the result stands either way.
func Run(ctx context.Context, config *rest.Config, options Options) (*Result, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.WarningHandlerWithContext = -1, rest.NoWarnings{}
	r := &run{Options: options, Result: Result{Moved: []*Moved{}}, setbacks: map[assess.Workload]int{}}
	r.Refused, r.Made = map[assess.Workload]assess.Hold{}, sets.New[types.UID]()
	leases, err := coordinationclient.NewForConfig(config)
	if err == nil {
		r.core, err = coreclient.NewForConfig(config)
	}
	if err == nil {
		err = r.inTurn(ctx, leases, r.loop)
	}
	return &r.Result, err
}

func (r *run) loop(ctx context.Context) error {
	r.idleSince = time.Now()
	var last *Moved
	for {
		report, err := r.Look(ctx, r.MoveOptions)
		if err != nil {
			return err
		}
		if r.MovesReport = report; last != nil {
			if !slices.ContainsFunc(last.successors, func(uid types.UID) bool { return report.Improved(last.Move, uid) }) {
				return stopped(ErrNoImprovement, "%s is on %s, after %s left %s", last.Replacement, last.To, last.Pod, last.From)
			}
			r.Observer.Moved(last)
			last = nil
		}
		switch settling := slices.IndexFunc(report.Left, r.maySettle); {
		case report.Webhook.State.Down():
			return stopped(ErrNotPlacing, "see berth status")
		case len(report.Moves) > 0:
			last, err = r.move(ctx, report.Moves[0])
		case settling >= 0:
			r.Observer.Waiting(report.Left[settling].String() + " to settle")
			err = pause(ctx, r.idleSince)
		default:
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// maySettle reports whether a hold is likely to pass by itself, as after a failover or an interrupted run.
// A peer that is starting gets as long as a replacement would have.
func (r *run) maySettle(left *assess.Left) bool {
	hold, since, patience := &left.Hold, r.idleSince, r.Timeout
	switch peer := hold.Peer; {
	case hold.Reason == assess.BudgetSpent && hold.Settling, peer != nil && peer.Terminating:
	case hold.Reason == assess.UnknownPrimary && hold.Settling && len(r.Moved) > 0, hold.Reason == assess.PeerNotReady && peer == nil:
		patience = min(patience, r.PendingTimeout)
	case peer != nil:
		if since = time.Unix(peer.Created, 0); peer.IsPending() {
			patience = min(patience, r.PendingTimeout)
		}
	default:
		return false
	}
	return time.Since(since) < patience && time.Since(r.idleSince) < r.Timeout
}

// pause waits for longer, the longer a wait has lasted.
func pause(ctx context.Context, since time.Time) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(min(100*time.Millisecond+time.Since(since)/10, 5*time.Second)):
		return nil
	}
}
