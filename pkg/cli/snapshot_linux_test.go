package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// BenchmarkSnapshot runs the real binary on a file. Every pod differs from the rules, and the plan changes them all.
func BenchmarkSnapshot(b *testing.B) {
	dir := b.TempDir()
	binary, name := filepath.Join(dir, "berth"), filepath.Join(dir, "cluster.json")
	output, err := exec.CommandContext(b.Context(), "go", "build", "-o", binary, "../../cmd/berth").CombinedOutput()
	require.NoError(b, err, "%s", output)
	for _, pods := range []int{37_500, 75_000, 150_000} {
		b.Run(fmt.Sprint("pods=", pods), func(b *testing.B) {
			file, err := os.Create(name)
			require.NoError(b, err)
			writeSnapshot(b, file, pods, time.Now())
			info, err := file.Stat()
			require.NoError(b, errors.Join(err, file.Close()))
			for _, command := range []string{"audit", "plan --rules -"} {
				b.Run(strings.Fields(command)[0], func(b *testing.B) {
					for b.Loop() {
						cmd := exec.CommandContext(b.Context(), binary, append(strings.Fields(command), "--snapshot", name)...)
						cmd.Stdin = strings.NewReader(strings.Replace(spreadRules, "spreadAcrossZones", "[spreadAcrossZones, onePerNode]", 1))
						output, _ := cmd.Output() // Findings are expected.
						require.Contains(b, string(output), fmt.Sprint(" ", pods/5, " workloads in all namespaces"))
						b.ReportMetric((cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), "cpu-s")
						b.ReportMetric(float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024, "peak-MiB")
					}
					b.ReportMetric(float64(info.Size()>>20), "file-MiB")
				})
			}
		})
	}
}
