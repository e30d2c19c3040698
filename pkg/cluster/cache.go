package cluster

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/kube"
)

const (
	// discoveryInterval is how soon a new CRD, or a new permission, is noticed.
	discoveryInterval = 5 * time.Second
	// nodeIndexInterval bounds the cost of indexing while many nodes change.
	nodeIndexInterval = 100 * time.Millisecond
)

// Cache is the webhook's Facts, kept current by watches.
type Cache struct {
	*Facts
	observer          Observer
	discoveryInterval time.Duration
	ready             atomic.Bool
}

// NewCache returns a cache that is empty until it runs.
func NewCache(client *Client, mode Mode, observer Observer) *Cache {
	return &Cache{
		Facts:             newFacts(client, mode, &liveReader{timeout: LiveTimeout, observer: observer}),
		observer:          observer,
		discoveryInterval: discoveryInterval,
	}
}

// Ready reports whether everything has been loaded once.
func (c *Cache) Ready() bool { return c.ready.Load() }

// Run works until ctx ends. It retries every failure, and logs to ctx's logger.
func (c *Cache) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()

	nodesChanged := newSignal()
	c.nodeRows.onRow = func(before, after *kube.Node) {
		if !before.Equal(after) {
			nodesChanged.raise()
		}
	}
	tables := append(c.namespacedTables(), c.namespaces, c.volumes, c.nodeRows)
	for _, t := range tables {
		running.Go(func() { t.follow(ctx, metav1.NamespaceAll, c.observer) })
	}
	// Custom resources come second: by then the API server's "forbidden" is meant.
	if waitFor(ctx, func() bool { return every(tables, loader.isLoaded) }) != nil {
		return
	}
	c.indexNodes()
	running.Go(func() { c.reindexNodes(ctx, nodesChanged) })

	failures := failureLog{log: logr.FromContextOrDiscard(ctx)}
	for {
		pause := c.discoveryInterval
		if err := c.refreshCustoms(ctx); err != nil && ctx.Err() == nil {
			failures.report(err, "Cannot discover custom resources; retrying")
			pause = reconnect.Cap
		} else if err == nil && !c.Ready() {
			c.awaitCustoms(ctx)
			c.ready.Store(true)
		}
		if !sleep(ctx, pause) {
			return
		}
	}
}

func (c *Cache) refreshCustoms(ctx context.Context) error {
	discoveryCtx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	served, err := c.client.discover(discoveryCtx)
	if err != nil {
		return err
	}
	var refreshing sync.WaitGroup
	for _, resource := range c.customs {
		refreshing.Go(func() { resource.refresh(ctx, served, c.observer) })
	}
	refreshing.Wait()
	return nil
}

// awaitCustoms gives the first lists some time. Live reads stand in for a slow one.
func (c *Cache) awaitCustoms(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_ = waitFor(ctx, func() bool { return every(c.customs, customResource.isSettled) })
}

func (c *Cache) reindexNodes(ctx context.Context, changed signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
			c.indexNodes()
			sleep(ctx, nodeIndexInterval)
		}
	}
}

func every[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
