package cluster

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
)

type key struct{ namespace, name string }

func keyOf(object metav1.Object) key { return key{object.GetNamespace(), object.GetName()} }

// table holds what Berth needs of each object of one resource. One goroutine
// writes it; a read allocates nothing. Rows never change.
type table[V any] struct {
	source resourceReader
	// slim makes a row of an object, and keeps no pointer to the object itself.
	slim func(runtime.Object) (*V, error)
	// onRow, if set, follows each change of a row. A missing side is nil.
	onRow func(before, after *V)
	// onSettled, if set, runs whenever the rows are a consistent whole: after a
	// list, and after each event.
	onSettled func()
	// trim, if set, returns what a watch keeps of a row, which may be nothing.
	trim func(*V) *V
	// watchTerm, if set, is how long one watch request lasts.
	watchTerm time.Duration
	// followed is set once a watch keeps the table.
	followed bool

	// A plain map under a lock misses the processor's cache less often than a sync.Map.
	mu   sync.RWMutex
	rows map[key]*V
	// loaded is set by the first whole list.
	loaded atomic.Bool
	// failed is set by each failure to list or watch.
	failed atomic.Bool
	// answered is when the API server last gave a list or took a watch.
	answered atomic.Pointer[time.Time]
}

func newTable[O runtime.Object, V any](from resourceReader, slim func(O) *V) *table[V] {
	return &table[V]{source: from, rows: map[key]*V{}, trim: trimOf[V](), slim: func(object runtime.Object) (*V, error) {
		typed, ok := object.(O)
		if !ok {
			return nil, fmt.Errorf("reading %s gave a %T", from.resource, object)
		}
		return slim(typed), nil
	}}
}

// get returns a row, or nil.
func (t *table[V]) get(k key) *V {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.rows[k]
}

// all yields the rows in no order.
func (t *table[V]) all() iter.Seq[*V] {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Values(slices.Collect(maps.Values(t.rows)))
}

// put stores an object's row, or removes it if slim made none.
func (t *table[V]) put(object runtime.Object) error {
	row, err := t.slim(object)
	if err != nil {
		return err
	}
	if row != nil && t.followed && t.trim != nil {
		row = t.trim(row)
	}
	t.set(keyOf(object.(metav1.Object)), row)
	return nil
}

func (t *table[V]) remove(k key) { t.set(k, nil) }

// set removes the row for nil.
func (t *table[V]) set(k key, row *V) {
	t.mu.Lock()
	before := t.rows[k]
	if row == nil {
		delete(t.rows, k)
	} else {
		t.rows[k] = row
	}
	t.mu.Unlock()
	if t.onRow != nil && (before != nil || row != nil) {
		t.onRow(before, row)
	}
}

func (t *table[V]) settle() {
	if t.onSettled != nil {
		t.onSettled()
	}
}

// load replaces the rows with a fresh list, and returns its resource version.
// It works in place, so that a second copy of the table never exists.
func (t *table[V]) load(ctx context.Context, namespace string) (string, error) {
	t.mu.RLock()
	unseen := sets.KeySet(t.rows)
	t.mu.RUnlock()
	version, err := t.source.each(ctx, namespace, "", func(object runtime.Object) error {
		delete(unseen, keyOf(object.(metav1.Object)))
		return t.put(object)
	})
	if err != nil {
		return "", err
	}
	for k := range unseen {
		t.remove(k)
	}
	t.settle()
	t.loaded.Store(true)
	return version, nil
}

func (t *table[V]) isLoaded() bool { return t.loaded.Load() }

// loader is a table of any type.
type loader interface {
	load(ctx context.Context, namespace string) (string, error)
	firstPage(ctx context.Context, namespace string) (string, error)
	follow(ctx context.Context, namespace string, observer Observer)
	isLoaded() bool
}
