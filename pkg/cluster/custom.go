package cluster

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// probeTimeout bounds the questions about one custom resource, so that a broken
// one holds up neither the others nor start-up.
const probeTimeout = 10 * time.Second

// custom is a resource whose definition may come and go, or be forbidden.
type custom[T customTable] struct {
	resource    schema.GroupResource
	clusterWide bool
	open        func(version string) T
	// state is nil while the resource is absent or forbidden.
	state atomic.Pointer[customState[T]]

	// The rest belongs to the goroutine that calls refresh.
	stop      context.CancelFunc
	doubted   bool
	forbidden bool
	failures  failureLog
}

type customState[T customTable] struct {
	table   T
	version string
	// err is set, and table is not, if discovery has never given an answer.
	err error
}

type customTable interface {
	loader
	reader() resourceReader
	probe(ctx context.Context) error
	hasFailed() bool
	clearFailure()
}

// customResource is a custom of any type.
type customResource interface {
	name() string
	refresh(ctx context.Context, served *discovery, observer Observer)
	isSettled() bool
	attach(ctx context.Context, served *discovery) (loader, error)
	attached() (schema.GroupVersionResource, resourceReader)
	detach()
}

func newMetadataCustom[V any](client *Client, resource schema.GroupResource, slim func(*metav1.PartialObjectMetadata) *V) *custom[*table[V]] {
	return &custom[*table[V]]{resource: resource, open: func(version string) *table[V] {
		return newTable(client.metadataSource(resource.WithVersion(version)), slim)
	}}
}

func (c *custom[T]) name() string { return c.resource.String() }

// current returns the table, which is nil if the resource gives no settings.
func (c *custom[T]) current() (table T, err error) {
	if state := c.state.Load(); state != nil {
		return state.table, state.err
	}
	return table, nil
}

// attach opens an empty table with no watch. It returns nil if the resource is absent.
func (c *custom[T]) attach(ctx context.Context, served *discovery) (loader, error) {
	versions, err := served.versions(ctx, c.resource, !c.clusterWide)
	if len(versions) == 0 {
		return nil, err
	}
	version := versions[0]
	if len(versions) > 1 {
		version, _ = c.firstReadable(ctx, versions) // Reading the table reports a failure.
	}
	table := c.open(version)
	c.state.Store(&customState[T]{table: table, version: version})
	return table, nil
}

func (c *custom[T]) detach() {
	c.state.Store(nil)
	c.stopWatch()
}

func (c *custom[T]) stopWatch() {
	if c.stop != nil {
		c.stop()
		c.stop = nil
	}
}

// refresh starts, keeps or ends the watch, which also ends with ctx.
func (c *custom[T]) refresh(ctx context.Context, served *discovery, observer Observer) {
	log := logr.FromContextOrDiscard(ctx).WithValues("resource", c.name())
	c.failures.log = log
	watching := c.stop != nil
	version, err := c.check(ctx, served)
	forbidden := apierrors.IsForbidden(err)
	gone := forbidden || apierrors.IsNotFound(err) || version == "" && err == nil

	// An API server that is starting may hide or forbid a resource for a moment.
	// Believing it at once would place pods without their settings.
	if c.doubted = gone && watching && !c.doubted; c.doubted {
		return
	}
	if forbidden && !c.forbidden {
		log.Error(err, "Forbidden to watch; these objects are ignored")
	}
	c.forbidden = forbidden
	observer.Forbidden(c.name(), forbidden)

	switch {
	case gone:
		c.detach()
	case version == "":
		c.failures.report(err, "Cannot discover; retrying")
		if !watching {
			c.state.Store(&customState[T]{err: err})
		}
	case !watching || version != c.state.Load().version:
		c.watch(ctx, version, observer)
		log.Info("Watching", "version", version)
	}
}

// check returns the version to watch. Unless the present watch is doing well, it
// also tries whether Berth can read it.
func (c *custom[T]) check(ctx context.Context, served *discovery) (string, error) {
	discoveryCtx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	versions, err := served.versions(discoveryCtx, c.resource, !c.clusterWide)
	if len(versions) == 0 {
		return "", err
	}
	if state := c.state.Load(); state != nil && slices.Contains(versions, state.version) {
		if !state.table.hasFailed() && !c.doubted {
			return state.version, nil
		}
		state.table.clearFailure()
		// If none reads, this one stays, and so do its rows.
		versions = slices.Insert(slices.DeleteFunc(versions, func(v string) bool { return v == state.version }), 0, state.version)
	}
	return c.firstReadable(ctx, versions)
}

// firstReadable passes over the versions that a broken conversion webhook
// spoils. If none reads, it returns the first, and why.
func (c *custom[T]) firstReadable(ctx context.Context, versions []string) (string, error) {
	var failure error
	for _, version := range versions {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout/time.Duration(len(versions)))
		err := c.open(version).probe(ctx)
		cancel()
		if err == nil || apierrors.IsForbidden(err) {
			return version, err
		}
		failure = cmp.Or(failure, err)
	}
	return versions[0], failure
}

// watch publishes a table before it is loaded: until then, lookups are live reads.
func (c *custom[T]) watch(ctx context.Context, version string, observer Observer) {
	table := c.open(version)
	c.state.Store(&customState[T]{table: table, version: version})
	c.stopWatch()
	ctx, c.stop = context.WithCancel(ctx)
	go table.follow(ctx, metav1.NamespaceAll, observer)
}

// isSettled reports whether readiness need wait no longer. A resource that
// cannot be listed, say for want of its conversion webhook, fails only its own pods.
func (c *custom[T]) isSettled() bool {
	state := c.state.Load()
	return state == nil || state.err != nil || state.table.isLoaded() || state.table.hasFailed()
}

func (t *table[V]) hasFailed() bool { return t.failed.Load() }

func (t *table[V]) clearFailure() { t.failed.Store(false) }

// probe tries the two calls that following takes.
func (t *table[V]) probe(ctx context.Context) error {
	version, err := t.firstPage(ctx, metav1.NamespaceAll)
	if err != nil {
		return err
	}
	events, err := t.source.watch(ctx, metav1.NamespaceAll, metav1.ListOptions{ResourceVersion: version})
	if err == nil {
		events.Stop()
	}
	return err
}

// firstPage tries a list, and returns its resource version.
func (t *table[V]) firstPage(ctx context.Context, namespace string) (string, error) {
	page, err := t.source.list(ctx, namespace, metav1.ListOptions{Limit: 1})
	if err != nil {
		return "", err
	}
	return meta.NewAccessor().ResourceVersion(page)
}
