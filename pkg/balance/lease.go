package balance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const leaseName = "berth-balance"

// These are shorter than a controller's usual ones: pods wait for as long as a dead leader's lease lasts.
const (
	leaseDuration = 8 * time.Second
	renewDeadline = 5 * time.Second
	retryPeriod   = time.Second
)

// maxOutage is how long the API server may be away without that counting against the leader.
// Controllers create their backlog as soon as it is back, before the lease can be renewed.
const maxOutage = 30 * time.Second

// rightsInterval is how soon a leader that may no longer release pods steps down.
const rightsInterval = 5 * time.Second

// lease is the election's lock. Each replica reads it all the time, and so knows whether there is a leader.
type lease struct {
	resourcelock.Interface
	client kubernetes.Interface
	// expiry is by this replica's clock. It is nil if nobody holds the lease.
	expiry atomic.Pointer[time.Time]

	mu sync.Mutex
	// last is the record as it was last read.
	last []byte
	// renewed is when the lease was last seen to be renewed.
	renewed time.Time
}

func newLease(config *rest.Config, namespace string) (*lease, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Timeout = -1, renewDeadline/2
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	host, err := os.Hostname()
	return &lease{client: client, Interface: &resourcelock.LeaseLock{
		LeaseMeta: metav1.ObjectMeta{Namespace: namespace, Name: leaseName}, Client: client.CoordinationV1(),
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())},
	}}, err
}

func (l *lease) held() bool {
	expiry := l.expiry.Load()
	return expiry != nil && time.Now().Before(*expiry)
}

func (l *lease) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	if err != nil {
		return nil, nil, l.noteFailure(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.last == nil && time.Since(record.RenewTime.Time) > 0:
		// Only the first sight of it relies on the leader's clock.
		l.note(record, record.RenewTime.Time)
	case !bytes.Equal(raw, l.last):
		l.note(record, time.Now())
	}
	l.last = raw
	return record, raw, nil
}

func (l *lease) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.noteWrite(&record, l.Interface.Create(ctx, record))
}

func (l *lease) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.noteWrite(&record, l.Interface.Update(ctx, record))
}

func (l *lease) noteWrite(record *resourcelock.LeaderElectionRecord, err error) error {
	if err != nil {
		return l.noteFailure(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.note(record, time.Now())
	return nil
}

// note needs mu.
func (l *lease) note(record *resourcelock.LeaderElectionRecord, renewed time.Time) {
	if l.renewed = renewed; record.HolderIdentity == "" {
		l.expiry.Store(nil)
	} else {
		l.expiry.Store(new(renewed.Add(leaseDuration)))
	}
}

// noteFailure returns err.
func (l *lease) noteFailure(err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err), apierrors.IsNotFound(err):
		// Turning balancing off takes the leader's rights too, and the gating must stop at once.
		l.expiry.Store(nil)
	case l.held() && time.Since(l.renewed) < maxOutage:
		l.expiry.Store(new(time.Now().Add(leaseDuration)))
	}
	return err
}

var errNoRights = errors.New("set the chart's balance.enabled, or grant list, watch and patch on pods")

// checkRights returns an error that wraps errNoRights if the replica could not release a pod.
func (l *lease) checkRights(ctx context.Context) error {
	for _, verb := range []string{"list", "watch", "patch"} {
		review, err := l.client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Resource: "pods"}},
		}, metav1.CreateOptions{})
		if err != nil {
			return l.noteFailure(err)
		}
		if !review.Status.Allowed {
			return fmt.Errorf("not allowed to %s pods: %w", verb, errNoRights)
		}
	}
	return nil
}

// watchRights returns when they are lost, or ctx ends.
func (l *lease) watchRights(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(rightsInterval):
			if err := l.checkRights(ctx); errors.Is(err, errNoRights) {
				return err
			}
		}
	}
}
