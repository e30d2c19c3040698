package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// reportGCPercent lets the heap triple while there is room: nearly all that a
// report keeps stays in use, and each collection marks it again.
const reportGCPercent = 200

// reportMemoryLimit keeps a report on the largest supported cluster under 1 GiB.
// It gives way in a larger one, where a fixed limit would have the collector run without pause.
func reportMemoryLimit(liveHeap uint64) int64 {
	const usual = 930 << 20
	return max(usual, int64(liveHeap)*8/5)
}

// paceReportGC holds for the rest of the process. It leaves the collector alone if the user has tuned it.
var paceReportGC = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(reportGCPercent)
		followLiveHeap([]metrics.Sample{{Name: "/gc/heap/live:bytes"}})
	}
})

// followLiveHeap runs again after each collection, which frees the pointer that it makes.
func followLiveHeap(live []metrics.Sample) {
	metrics.Read(live)
	debug.SetMemoryLimit(reportMemoryLimit(live[0].Value.Uint64()))
	runtime.AddCleanup(new(*byte), followLiveHeap, live)
}
