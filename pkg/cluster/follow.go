package cluster

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// reconnect is far quicker than client-go's 30 s: once the API server is back,
// pods are placed from whatever the tables hold.
var reconnect = wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Jitter: 0.5, Cap: 500 * time.Millisecond, Steps: math.MaxInt}

const (
	// maxRefusedDelay bounds the back-off from a server that answers with errors.
	maxRefusedDelay = 15 * time.Second
	// watchGrace is how long a watch may outlast its term before it counts as dead.
	watchGrace = 3 * time.Second
)

// follow keeps the table current until ctx ends.
func (t *table[V]) follow(ctx context.Context, namespace string, observer Observer) {
	t.followed = true
	f := &follower[V]{table: t, namespace: namespace, observer: observer, endWatch: func() {}}
	f.failures.log = logr.FromContextOrDiscard(ctx).WithValues("resource", t.source.resource)
	backoff := reconnect
	reflector := cache.NewReflectorWithOptions(f, nil, f, cache.ReflectorOptions{Name: t.source.resource, Backoff: &backoff})
	for delay := time.Duration(0); sleep(ctx, wait.Jitter(delay, reconnect.Jitter)); {
		start := time.Now()
		err := reflector.ListAndWatchWithContext(ctx)
		if err != nil && ctx.Err() == nil {
			f.failures.report(err, "Cannot watch; retrying")
		}
		delay = retryDelay(delay, time.Since(start), err)
	}
}

// retryDelay returns the pause before the next list. Asking a server that is out
// of reach costs it nothing; a list that it answers with an error may cost a lot.
func retryDelay(previous, ran time.Duration, err error) time.Duration {
	next := max(2*previous, reconnect.Duration)
	_, refused := errors.AsType[*apierrors.StatusError](err)
	switch {
	case ran > watchGrace:
		return reconnect.Duration
	case err == nil || refused:
		return min(next, maxRefusedDelay)
	default:
		return min(next, reconnect.Cap)
	}
}

// silence is how long ago the API server last gave a list or took a watch, and 0 before it has.
func (t *table[V]) silence() time.Duration {
	if answered := t.answered.Load(); answered != nil {
		return time.Since(*answered)
	}
	return 0
}

// follower is both ends of a reflector. Its lists go straight into the table,
// because a reflector would gather every page before it stored one object.
type follower[V any] struct {
	*table[V]
	namespace string
	observer  Observer
	failures  failureLog
	// endWatch frees the latest watch's deadline.
	endWatch context.CancelFunc
}

// counted sees every failure, also those that the reflector retries in silence.
func (f *follower[V]) counted(ctx context.Context, err error) error {
	if err != nil && ctx.Err() == nil {
		f.failed.Store(true)
		f.observer.WatchFailed(f.source.resource)
	}
	return err
}

func (f *follower[V]) ListWithContext(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	version, err := f.load(ctx, f.namespace)
	if err == nil {
		f.answered.Store(new(time.Now()))
	}
	return &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: version}}, f.counted(ctx, err)
}

func (f *follower[V]) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	term := cmp.Or(f.watchTerm, time.Duration(*options.TimeoutSeconds)*time.Second)
	options.TimeoutSeconds = new(int64(term.Seconds()))
	f.endWatch()
	bounded, cancel := context.WithTimeout(ctx, term+watchGrace)
	f.endWatch = cancel
	events, err := f.source.watch(bounded, f.namespace, options)
	// For a call that timed out, client-go gives no error but a watch that has ended.
	if err == nil && bounded.Err() == nil {
		f.answered.Store(new(time.Now()))
	}
	return events, f.counted(ctx, err)
}

func (f *follower[V]) List(options metav1.ListOptions) (runtime.Object, error) {
	return f.ListWithContext(context.Background(), options)
}

func (f *follower[V]) Watch(options metav1.ListOptions) (watch.Interface, error) {
	return f.WatchWithContext(context.Background(), options)
}

// IsWatchListSemanticsUnSupported turns streaming lists off. Not every API
// server has them, and pages bound memory as well.
func (*follower[V]) IsWatchListSemanticsUnSupported() bool { return true }

func (f *follower[V]) Add(object any) error { return f.Update(object) }

func (f *follower[V]) Update(object any) error {
	defer f.settle()
	return f.put(object.(runtime.Object))
}

func (f *follower[V]) Delete(object any) error {
	f.remove(keyOf(object.(metav1.Object)))
	f.settle()
	return nil
}

func (*follower[V]) Replace([]any, string) error { return nil }

func (*follower[V]) Resync() error { return nil }

// failureLog keeps a loop that retries quickly from flooding the log.
type failureLog struct {
	log  logr.Logger
	last time.Time
}

func (f *failureLog) report(err error, message string) {
	if time.Since(f.last) >= 30*time.Second {
		f.last = time.Now()
		f.log.Error(err, message)
	}
}

// signal wakes one goroutine. Calls that it has not yet seen count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// waitFor returns once done holds, or ctx ends.
func waitFor(ctx context.Context, done func() bool) error {
	return wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) { return done(), nil })
}
