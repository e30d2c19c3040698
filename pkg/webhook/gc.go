package webhook

import (
	"fmt"
	"os"
	"runtime/debug"
	"strconv"
)

// memoryLimitVariable holds the container's memory limit, in bytes.
const memoryLimitVariable = "BERTH_MEMORY_LIMIT"

// gcPercent halves the number of collections. Each marks all the caches, so
// they are a request's cost too.
const gcPercent = 200

// tuneGC spends memory to save CPU, until the container nears its limit.
func tuneGC() error {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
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
