package heap

import (
	"context"
	"os"
	"runtime/debug"
	"sync"
)

// reportGCPercent lets the heap triple while there is room.
const reportGCPercent = 200

// reportMemoryLimit keeps a report on the largest supported cluster under 1 GiB.
// It gives way in a larger one, where a fixed limit would have the collector run without pause.
func reportMemoryLimit(liveHeap uint64) int64 {
	const usual = 950 << 20
	return max(usual, int64(liveHeap)*8/5)
}

// PaceReport holds for the rest of the process. It leaves the collector alone if the user has tuned it.
var PaceReport = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(reportGCPercent)
		go follow(context.Background(), func(live uint64) { debug.SetMemoryLimit(reportMemoryLimit(live)) })
	}
})
