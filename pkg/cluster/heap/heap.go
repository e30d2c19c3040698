// Package heap paces the garbage collector of a process that holds a copy of a
// cluster. Nearly all of that stays in use, and each collection marks it again.
package heap

import (
	"context"
	"runtime"
	"runtime/metrics"
)

// follow reports the bytes in use, now and after each collection, until ctx ends.
func follow(ctx context.Context, report func(live uint64)) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	collected := make(chan struct{}, 1)
	for {
		metrics.Read(live)
		report(live[0].Value.Uint64())
		// The next collection frees this pointer.
		runtime.AddCleanup(new(*byte), func(done chan struct{}) { done <- struct{}{} }, collected)
		select {
		case <-collected:
		case <-ctx.Done():
			return
		}
	}
}
