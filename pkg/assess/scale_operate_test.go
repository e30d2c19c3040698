//go:build linux

package assess

import (
	"os"
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/simulate"
)

// BenchmarkOperate lists, drills and finds moves in the cluster of BenchmarkScale, but in
// three zones. Two of them have too little room for the third's pods.
func BenchmarkOperate(b *testing.B) {
	const pods, replicas = 150_000, 5
	w, snapshot, today, slimming := largeWorld(b, pods, replicas, 3)
	for _, pod := range snapshot.Pods {
		pod.Ready = true
	}
	drill := func(topologyKey string) (lost, cannotReturn int) {
		report, err := Drill(b.Context(), snapshot, today, snapshot.OutagesBy(topologyKey), DrillOptions{Capacity: simulate.Fixed})
		require.NoError(b, err)
		for _, loss := range report.Losses {
			for _, c := range loss.Workloads {
				lost, cannotReturn = lost+c.Lost, cannotReturn+c.CannotReturn
			}
		}
		return lost, cannotReturn
	}
	for _, command := range []struct {
		name string
		run  func()
	}{
		{"list", func() {
			report, err := List(b.Context(), snapshot, today)
			require.NoError(b, err)
			require.Len(b, report.Workloads, pods/replicas)
		}},
		{"drill-zones", func() {
			lost, cannotReturn := drill(corev1.LabelTopologyZone)
			require.Equal(b, pods, lost)
			require.GreaterOrEqual(b, cannotReturn, pods/5, "those with volumes")
		}},
		{"drill-nodes", func() {
			lost, cannotReturn := drill(corev1.LabelHostname)
			require.Equal(b, []int{pods, 0}, []int{lost, cannotReturn})
		}},
		{"rebalance", func() {
			policy := w.policy(scaleRule, "match: {selector: {matchLabels: {missed: 'true'}}}, "+ownAffinity("zone", "a, b"))
			report, err := Moves(b.Context(), snapshot, policy, MoveOptions{Capacity: simulate.Fixed})
			require.NoError(b, err)
			require.GreaterOrEqual(b, len(report.Moves), pods/missedEvery/3)
		}},
	} {
		b.Run(command.name, func(b *testing.B) {
			debug.FreeOSMemory()
			require.NoError(b, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)) // resets the peak
			start := cpuTime(b)
			for b.Loop() {
				command.run()
			}
			b.ReportMetric((slimming + (cpuTime(b)-start)/time.Duration(b.N)).Seconds(), "cpu-s")
			b.ReportMetric(peakMiB(b), "peak-MiB")
		})
	}
}
