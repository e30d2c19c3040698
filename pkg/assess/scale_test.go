//go:build linux

package assess

import (
	"fmt"
	"os"
	"regexp"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/simulate"
)

const (
	scaleSpec = `tolerations: [
 {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
 {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]`
	scaleRule = "nodeSelector: {disk: ssd}, topologyPolicy: spreadAcrossZones"
)

// BenchmarkScale audits and plans for 1,000 nodes in five zones, and pods in one
// namespace, a fifth of them with bound volumes. It counts the slimming of each
// pod, but not the making of it. The plan changes every pod.
func BenchmarkScale(b *testing.B) {
	commands := map[string]func(*world, *simulate.Snapshot, *engine.Policy) (workloads int){
		"audit": func(_ *world, snapshot *simulate.Snapshot, today *engine.Policy) int {
			report, err := Audit(b.Context(), snapshot, today)
			require.NoError(b, err)
			require.Empty(b, report.Findings)
			return report.Workloads
		},
		"plan": func(w *world, snapshot *simulate.Snapshot, today *engine.Policy) int {
			report, err := Plan(b.Context(), snapshot, today, w.policy(scaleRule, "topologyPolicy: onePerNode, tolerations: [{key: spot, operator: Exists}]"))
			require.NoError(b, err)
			require.Zero(b, report.Stranded)
			return report.Changed
		},
	}
	for _, size := range []struct{ pods, replicas int }{{12_500, 5}, {25_000, 5}, {50_000, 5}, {50_000, 50}, {50_000, 1}} {
		b.Run(fmt.Sprintf("pods=%d/replicas=%d", size.pods, size.replicas), func(b *testing.B) {
			w, snapshot, today, slimming := largeWorld(b, size.pods, size.replicas)
			for _, name := range []string{"audit", "plan"} {
				b.Run(name, func(b *testing.B) {
					debug.FreeOSMemory()
					require.NoError(b, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)) // resets the peak
					start := cpuTime(b)
					for b.Loop() {
						require.Equal(b, size.pods/size.replicas, commands[name](w, snapshot, today))
					}
					b.ReportMetric((slimming + (cpuTime(b)-start)/time.Duration(b.N)).Seconds(), "cpu-s")
					b.ReportMetric(peakMiB(b), "peak-MiB")
				})
			}
		})
	}
}

func largeWorld(b *testing.B, pods, replicas int) (w *world, snapshot *simulate.Snapshot, today *engine.Policy, slimming time.Duration) {
	nodes := make([]string, 1000)
	for i := range nodes {
		nodes[i] = fmt.Sprintf("%c%d", 'a'+i%5, i)
	}
	w = newWorld(b, strings.Join(nodes, " "))
	today, snapshot = w.policy(scaleRule), &simulate.Snapshot{Facts: w, Nodes: w.nodes}
	var admitted *corev1.Pod
	for i := range pods {
		node, app := nodes[i%len(nodes)], i/replicas
		if i%replicas == 0 {
			admitted = w.run(today, w.replica(fmt.Sprint("app", app), 0, scaleSpec), node)
			w.objects = w.objects[:len(w.objects)-1]
		}
		pod, name := admitted.DeepCopy(), fmt.Sprintf("app%d-%d", app, i%replicas)
		pod.Name, pod.Labels[appsv1.StatefulSetPodNameLabel], pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName = name, name, name
		pod.Spec.NodeName, w.objects = node, append(w.objects, pod)
		if app%5 == 0 {
			w.bind(pod.Name, node[:1])
		}
		if len(w.objects) == 250 {
			start := cpuTime(b)
			for _, object := range w.objects {
				require.NoError(b, snapshot.Add(object))
			}
			slimming, w.objects = slimming+cpuTime(b)-start, nil
		}
	}
	return w, snapshot, today, slimming
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func peakMiB(b *testing.B) float64 {
	status, err := os.ReadFile("/proc/self/status")
	require.NoError(b, err)
	kiB, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	require.NoError(b, err)
	return kiB / 1024
}
