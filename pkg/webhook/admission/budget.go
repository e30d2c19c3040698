package admission

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"
)

// budget shares out memory among requests, so that heavy ones never hold up
// light ones: the lightest goes first, and each must leave room for a lighter.
type budget struct {
	size int

	mu   sync.Mutex
	used int
	// waiting is in order of weight, and then of arrival. Its first does not fit.
	waiting []*waiter
}

type waiter struct {
	weight   int
	admitted chan struct{}
}

// fits wants as much left over as is taken, up to an eighth of the whole.
func (b *budget) fits(weight int) bool {
	return b.used+weight+min(weight, b.size/8) <= b.size
}

// take waits for room. Unless it fails, the caller must give the weight back.
func (b *budget) take(ctx context.Context, weight int, patience time.Duration) error {
	b.mu.Lock()
	if b.fits(weight) {
		b.used += weight
		b.mu.Unlock()
		return nil
	}
	w := &waiter{weight, make(chan struct{})}
	place, _ := slices.BinarySearchFunc(b.waiting, weight+1, func(w *waiter, weight int) int { return w.weight - weight })
	b.waiting = slices.Insert(b.waiting, place, w)
	b.mu.Unlock()

	select {
	case <-w.admitted:
		return nil
	case <-ctx.Done():
	case <-time.After(patience):
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if place = slices.Index(b.waiting, w); place < 0 {
		return nil // It was admitted meanwhile.
	}
	b.waiting = slices.Delete(b.waiting, place, place+1)
	return withStatus(http.StatusServiceUnavailable, "too many large requests at once")
}

func (b *budget) give(weight int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= weight
	for len(b.waiting) > 0 && b.fits(b.waiting[0].weight) {
		b.used += b.waiting[0].weight
		close(b.waiting[0].admitted)
		b.waiting = b.waiting[1:]
	}
}
