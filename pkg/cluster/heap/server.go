package heap

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"strconv"
)

// memoryLimitVariable holds the container's memory limit, in bytes.
const memoryLimitVariable = "BERTH_MEMORY_LIMIT"

// spareHeap is about how much garbage may gather between collections.
const spareHeap = 64 << 20

// gcPercent spends memory to save CPU while the heap is small. One that a flood has swollen must not triple.
func gcPercent(liveHeap uint64) int {
	return int(min(max(100*spareHeap/max(liveHeap, 1), 40), 200))
}

// PaceServer sets the collector's pace until ctx ends, unless GOGC does.
func PaceServer(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	percent := 0
	follow(ctx, func(live uint64) {
		// Setting it stops the world.
		if next := gcPercent(live); next != percent {
			percent = next
			debug.SetGCPercent(percent)
		}
	})
}

// LimitToContainer makes the collector work harder as the container nears its limit.
func LimitToContainer() error {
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
