package main

import (
	"context"
	"fmt"
	"os/exec"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// handlerCost is the handler's alone, with no HTTPS around it.
type handlerCost struct {
	time, tenTimesTime time.Duration
	allocations        int
}

func measureHandler(ctx context.Context, root string) (handlerCost, error) {
	cmd := exec.CommandContext(ctx, "go", "test", "./pkg/webhook/admission", "-run=^$", "-bench=Handler/reference", "-count=5", "-benchtime=500ms")
	cmd.Dir = root
	output, err := cmd.CombinedOutput()
	if err != nil {
		return handlerCost{}, fmt.Errorf("%w\n%s", err, output)
	}
	var cost handlerCost
	var plain, tenTimes []time.Duration
	for line := range strings.Lines(string(output)) {
		var name string
		var runs, bytes, allocations int
		var nanoseconds float64
		if _, err := fmt.Sscanf(line, "%s %d %f ns/op %d B/op %d allocs/op", &name, &runs, &nanoseconds, &bytes, &allocations); err != nil {
			continue
		}
		if strings.Contains(name, "x10") {
			tenTimes = append(tenTimes, time.Duration(nanoseconds))
		} else {
			plain, cost.allocations = append(plain, time.Duration(nanoseconds)), allocations
		}
	}
	if plain == nil || tenTimes == nil {
		return handlerCost{}, fmt.Errorf("no results in:\n%s", output)
	}
	cost.time, cost.tenTimesTime = median(plain), median(tenTimes)
	return cost, nil
}

// measureCompile returns the CPU time, the collector's included, to parse and compile rules.
func measureCompile(rules int) (time.Duration, error) {
	// The collector runs as it does in berth serve.
	defer debug.SetGCPercent(debug.SetGCPercent(200))
	stream := []byte(strings.Join(rulesets(rules), "---\n"))
	var times []time.Duration
	for range 5 {
		before := ownCPU()
		parsed, err := ruleset.Parse("rules", stream)
		if err != nil {
			return 0, err
		}
		if _, err := engine.Compile(parsed); err != nil {
			return 0, err
		}
		times = append(times, ownCPU()-before)
	}
	return median(times), nil
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	// This fails only for an unknown first argument.
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
