package rebalance

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const (
	leaseName = "berth-rebalance"
	// leaseDuration is how long a run that was killed holds up the next.
	leaseDuration = 20 * time.Second
	renewDeadline = 15 * time.Second
	retryPeriod   = 500 * time.Millisecond
)

var errLeaseLost = errors.New("the Lease " + leaseName + " could not be renewed, so another run may have started")

// inTurn works while it holds the Lease. Two runs could otherwise each find all peers ready, and each evict one.
func (r *run) inTurn(ctx context.Context, leases coordinationclient.LeasesGetter, work func(context.Context) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	host, _ := os.Hostname() // It only tells a person whose turn it is.
	lock := &resourcelock.LeaseLock{
		LeaseMeta: metav1.ObjectMeta{Namespace: r.BerthNamespace, Name: leaseName}, Client: leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + rand.Text()[:8]},
	}
	leading := make(chan struct{})
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: refusableLock{lock, fail}, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) { close(leading) }, OnStoppedLeading: func() { fail(errLeaseLost) }},
	})
	if err != nil {
		return err
	}
	// The Lease is given back only once the work has ended.
	electing, resign := context.WithCancel(context.WithoutCancel(ctx))
	resigned := make(chan struct{})
	go func() { defer close(resigned); elector.Run(electing) }()
	defer func() { resign(); <-resigned }()

	if err = r.awaitTurn(ctx, leading, elector.GetLeader); err == nil {
		err = work(ctx)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (r *run) awaitTurn(ctx context.Context, leading <-chan struct{}, holder func() string) error {
	for deadline := time.Now().Add(max(r.Timeout, 2*leaseDuration)); time.Now().Before(deadline); {
		select {
		case <-leading:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(retryPeriod):
			r.Observer.Waiting("the run by " + holder() + " to end")
		}
	}
	return fmt.Errorf("another run, by %s, still holds the Lease %s/%s", holder(), r.BerthNamespace, leaseName)
}

// refusableLock reports the errors that the elector would only log, and retry for ever.
type refusableLock struct {
	resourcelock.Interface
	fail func(error)
}

func (l refusableLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	return record, raw, l.failIf(apierrors.IsForbidden(err), err)
}

func (l refusableLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	err := l.Interface.Create(ctx, record)
	return l.failIf(apierrors.IsForbidden(err) || apierrors.IsNotFound(err), err)
}

func (l refusableLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	err := l.Interface.Update(ctx, record)
	return l.failIf(apierrors.IsForbidden(err), err)
}

func (l refusableLock) failIf(final bool, err error) error {
	if final {
		l.fail(fmt.Errorf("taking the Lease %s: %w", l.Describe(), err))
	}
	return err
}
