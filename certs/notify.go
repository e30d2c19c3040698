package certs

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/watch"
)

// notify signals changed when a watched object may have changed, until ctx
// ends. Events carry no state: every sync reads the objects afresh, and is also
// what reports a failure to reach them.
func notify(ctx context.Context, open func(context.Context) (watch.Interface, error), changed chan<- struct{}) {
	signal := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	for {
		if w, err := open(ctx); err == nil {
			signal() // a deletion between two watches has no event
			for range w.ResultChan() {
				signal()
			}
			w.Stop()
		}
		if !sleep(ctx, retryDelay) {
			return
		}
	}
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
