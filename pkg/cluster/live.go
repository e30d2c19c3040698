package cluster

import (
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/singleflight"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
)

// LiveTimeout is the webhook's deadline for one live read, well inside the
// time that the API server waits for it.
const LiveTimeout = 2 * time.Second

// liveReader asks the API server about cache misses. Answers are not stored: a
// watch will bring them, and storing one could undo a deletion.
type liveReader struct {
	timeout time.Duration
	// observer may be nil.
	observer Observer
	flights  singleflight.Group
}

// question is one live read.
type question[V any] struct {
	resource string
	// subject tells questions about one resource apart.
	subject string
	// ask returns nil if there is no such thing.
	ask func(context.Context) (*V, error)
	// wanted tells a row that answers the caller from one that is as good as absent.
	wanted func(*V) bool
}

type answer[V any] struct {
	row   *V
	asked time.Time
}

// read returns the wanted row, or nil. Concurrent callers share one call. But a
// call that began before this caller came may have missed an object made in
// between, so only a later one can say "absent".
func (q question[V]) read(ctx context.Context, live *liveReader) (*V, error) {
	arrived := time.Now()
	ctx, cancel := context.WithTimeout(ctx, live.timeout)
	defer cancel()
	for {
		flight := live.flights.DoChan(q.resource+" "+q.subject, func() (any, error) { return q.call(ctx, live) })
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("reading %s %s: %w", q.resource, q.subject, ctx.Err())
		case result := <-flight:
			got := result.Val.(answer[V])
			switch {
			case result.Err == nil && got.row != nil && q.wanted(got.row):
				return got.row, nil
			case got.asked.Before(arrived):
				continue
			case result.Err != nil:
				return nil, fmt.Errorf("reading %s %s: %w", q.resource, q.subject, result.Err)
			default:
				return nil, nil
			}
		}
	}
}

// call outlives the caller that started it, since others may be waiting.
func (q question[V]) call(ctx context.Context, live *liveReader) (answer[V], error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), live.timeout)
	defer cancel()
	asked := time.Now()
	row, err := q.ask(ctx)
	result := "found"
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		result = "error"
	case row == nil:
		result, err = "absent", nil
	}
	if live.observer != nil {
		live.observer.LiveRead(q.resource, result)
	}
	return answer[V]{row, asked}, err
}

// readLive gets one object's row from the API server. With no liveReader, the
// table is the whole truth.
func (t *table[V]) readLive(ctx context.Context, live *liveReader, k key, wanted func(*V) bool) (*V, error) {
	if live == nil || len(validation.IsDNS1123Subdomain(k.name)) > 0 {
		return nil, nil
	}
	// The call may outlive the request whose buffer these strings point into.
	namespace, name := strings.Clone(k.namespace), strings.Clone(k.name)
	return question[V]{
		resource: t.source.resource,
		subject:  strings.TrimPrefix(namespace+"/"+name, "/"),
		wanted:   wanted,
		ask: func(ctx context.Context) (*V, error) {
			object, err := t.source.get(ctx, namespace, name)
			if err != nil {
				return nil, err
			}
			return t.slim(object)
		},
	}.read(ctx, live)
}

// find returns a namespaced object's row, from the table if it is there.
func (t *table[V]) find(ctx context.Context, live *liveReader, k key) (*V, error) {
	if row := t.get(k); row != nil || !isNamespaceName(k.namespace) {
		return row, nil
	}
	return t.readLive(ctx, live, k, anyRow)
}

// findNamed is find for an object that has no namespace.
func (t *table[V]) findNamed(ctx context.Context, live *liveReader, name string) (*V, error) {
	if row := t.get(key{name: name}); row != nil {
		return row, nil
	}
	return t.readLive(ctx, live, key{name: name}, anyRow)
}

func anyRow[V any](*V) bool { return true }

func isNamespaceName(name string) bool { return len(validation.IsDNS1123Label(name)) == 0 }
