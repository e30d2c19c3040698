// Package balance is the opt-in controller behind serve --balance. In one elected
// replica it gives each gated pod a slot and lets it go, and sets the deletion
// costs that keep a workload even as it shrinks. The pods are its only state.
package balance

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/berth-k8s/berth/pkg/cluster"
	"github.com/berth-k8s/berth/pkg/engine"
)

// flushTimeout bounds the wait of a stopping leader for the pods that it gated.
const flushTimeout = 5 * time.Second

// Config is what a Balancer works with. Every field is required.
type Config struct {
	Cluster *rest.Config
	Client  *cluster.Client
	// Namespace is Berth's own, which holds the Lease.
	Namespace string
	// Policy returns the rules in force, or nil until they and the facts are loaded.
	Policy   func() *engine.Policy
	Facts    *cluster.Facts
	Events   *cluster.Events
	Observer Observer
}

// Observer is told what operators should be able to see.
type Observer interface {
	// Released counts a pod that lost its gate so long after the leader first saw it.
	Released(withShare bool, after time.Duration)
	// WriteFailed counts a release or a deletion cost that will be tried again.
	WriteFailed()
}

// Balancer stands for election in one replica, and works while it leads.
type Balancer struct {
	config Config
	lease  *lease
	// pods is nil unless the replica leads.
	pods atomic.Pointer[podCache]
}

// New returns a Balancer that knows of no leader until it runs.
func New(config Config) (*Balancer, error) {
	lease, err := newLease(config.Cluster, config.Namespace)
	return &Balancer{config: config, lease: lease}, err
}

// Balancing says whether some replica would release a pod that is gated now.
func (b *Balancer) Balancing() engine.Balancing {
	if b.lease.held() {
		return engine.Led
	}
	return engine.Leaderless
}

// Status says whether this replica leads and, if so, how many pods are gated and the age of the oldest.
func (b *Balancer) Status() (leads bool, gated int, oldest time.Duration) {
	pods := b.pods.Load()
	if pods == nil {
		return false, 0, 0
	}
	waiting := pods.gated()
	for _, pod := range waiting {
		oldest = max(oldest, time.Since(pod.gated.CreationTimestamp.Time))
	}
	return true, len(waiting), oldest
}

// Run works until ctx ends, which must be after the replica's last review. Losing
// the lease ends a term and not the process, which is also the webhook.
func (b *Balancer) Run(ctx context.Context) {
	log := logr.FromContextOrDiscard(ctx).WithName("balance")
	working, stop := context.WithCancel(logr.NewContext(context.WithoutCancel(ctx), log))
	defer stop()
	context.AfterFunc(ctx, func() {
		defer stop()
		_ = wait.PollUntilContextTimeout(working, 100*time.Millisecond, flushTimeout, false, func(context.Context) (bool, error) {
			_, gated, _ := b.Status()
			return gated == 0, nil
		})
	})
	reported := ""
	wait.UntilWithContext(working, func(ctx context.Context) {
		if b.config.Policy() == nil {
			return
		}
		if err := b.campaign(ctx); err != nil && ctx.Err() == nil && err.Error() != reported {
			reported = err.Error()
			log.Error(err, "Not balancing; retrying")
		}
	}, retryPeriod/4)
}

// campaign returns when a term as leader is over, or ctx ends.
func (b *Balancer) campaign(ctx context.Context) error {
	// A leader makes every replica gate, so one that could not release must not stand.
	if err := b.lease.checkRights(ctx); err != nil {
		select {
		case <-ctx.Done():
		case <-time.After(retryPeriod):
		}
		return err
	}
	log := logr.FromContextOrDiscard(ctx)
	config := rest.CopyConfig(b.config.Cluster)
	config.QPS = -1
	pods := &podCache{}
	m, err := manager.New(config, manager.Options{
		// The manager says at length that it starts and stops.
		Logger:  log.V(1),
		Metrics: metricsserver.Options{BindAddress: "0"},
		Cache:   pods.options(),

		LeaderElection: true, LeaderElectionID: leaseName, LeaderElectionResourceLockInterface: b.lease, LeaderElectionReleaseOnCancel: true,
		LeaseDuration: new(leaseDuration), RenewDeadline: new(renewDeadline), RetryPeriod: new(retryPeriod),
	})
	if err != nil {
		return err
	}
	defer b.pods.Store(nil)
	err = errors.Join(
		control(m, "release", newReleaser(b.config, pods), releaseWorkers, whenGated()),
		control(m, "costs", &coster{b.config, pods}, costWorkers, whenRanksChange()),
		m.Add(manager.RunnableFunc(func(ctx context.Context) error {
			if _, err := m.GetCache().GetInformer(ctx, &corev1.Pod{}); err != nil {
				return err
			}
			b.pods.Store(pods)
			log.Info("Leading")
			return b.lease.watchRights(ctx)
		})),
	)
	if err != nil {
		return err
	}
	return m.Start(ctx)
}
