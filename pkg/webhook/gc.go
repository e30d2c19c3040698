package webhook

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
)

// memoryLimitVariable holds the container's memory limit, in bytes.
const memoryLimitVariable = "BERTH_MEMORY_LIMIT"

// spareHeap is about how much garbage may gather between collections.
const spareHeap = 64 << 20

// gcPercent spends memory to save CPU while the heap is small: each collection
// marks all the caches. A heap that a flood has swollen must not triple.
func gcPercent(liveHeap uint64) int {
	return int(min(max(100*spareHeap/max(liveHeap, 1), 40), 200))
}

// paceGC sets the collector's pace after each collection, unless GOGC does.
func paceGC(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	collected := make(chan struct{}, 1)
	for percent := 0; ; {
		metrics.Read(live)
		if next := gcPercent(live[0].Value.Uint64()); next != percent {
			percent = next
			debug.SetGCPercent(percent)
		}
		// The next collection frees this pointer.
		runtime.AddCleanup(new(*byte), func(done chan struct{}) { done <- struct{}{} }, collected)
		select {
		case <-collected:
		case <-ctx.Done():
			return
		}
	}
}

// limitMemory makes the collector work harder as the container nears its limit.
func limitMemory() error {
	limit, err := goMemoryLimit(os.Getenv)
	if limit > 0 {
		debug.SetMemoryLimit(limit)
	}
	return err
}

// goMemoryLimit returns 0 to leave the runtime's own setting.
func goMemoryLimit(getenv func(string) string) (int64, error) {
	text := getenv(memoryLimitVariable)
	if text == "" || getenv("GOMEMLIMIT") != "" {
		return 0, nil
	}
	limit, err := strconv.ParseInt(text, 10, 64)
	if err != nil || limit < 0 {
		return 0, fmt.Errorf("%s must be a number of bytes, not %q", memoryLimitVariable, text)
	}
	// The rest is for what Go does not count: the program's text and socket buffers.
	return limit / 10 * 8, nil
}
