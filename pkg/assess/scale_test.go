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
	scaleSpec = `containers: [{name: main, resources: {requests: {cpu: 1500m}}}], tolerations: [
 {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
 {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]`
	scaleRule = "nodeSelector: {disk: ssd}, topologyPolicy: spreadAcrossZones"
	// One workload in missedEvery missed the webhook, and the plan strands one in strandedEvery.
	missedEvery, strandedEvery = 10, 100
)

// BenchmarkScale audits and plans for pods in one namespace, on nodes in five
// zones whose CPUs are 70% taken. A fifth of the workloads are StatefulSets with
// bound volumes, and the rest Deployments. The plan changes every pod. The time
// counts the slimming of each object, but not the making of it.
func BenchmarkScale(b *testing.B) {
	commands := map[string]func(*world, *simulate.Snapshot, *engine.Policy, int){
		"audit": func(w *world, snapshot *simulate.Snapshot, _ *engine.Policy, workloads int) {
			today := w.policy(scaleRule, "match: {selector: {matchLabels: {missed: 'true'}}}, "+ownAffinity("zone", "a, b"))
			report, err := Audit(b.Context(), snapshot, today, simulate.Fixed)
			require.NoError(b, err)
			// Some that missed the webhook are in those zones by chance.
			require.Equal(b, workloads, report.Workloads)
			require.Greater(b, len(report.Findings), workloads/missedEvery/2)
		},
		"plan": func(w *world, snapshot *simulate.Snapshot, today *engine.Policy, workloads int) {
			proposed := w.policy(scaleRule, "topologyPolicy: onePerNode, tolerations: [{key: spot, operator: Exists}]",
				"match: {selector: {matchLabels: {doomed: 'true'}}}, nodeSelector: {zone: z}")
			report, err := Plan(b.Context(), snapshot, today, proposed, simulate.Fixed)
			require.NoError(b, err)
			require.Equal(b, []int{workloads, workloads / strandedEvery}, []int{report.Changed, report.Stranded})
		},
	}
	for _, size := range []struct{ pods, replicas int }{{37_500, 5}, {75_000, 5}, {150_000, 5}, {50_000, 1}} {
		b.Run(fmt.Sprintf("pods=%d/replicas=%d", size.pods, size.replicas), func(b *testing.B) {
			w, snapshot, today, slimming := largeWorld(b, size.pods, size.replicas)
			for _, name := range []string{"audit", "plan"} {
				b.Run(name, func(b *testing.B) {
					debug.FreeOSMemory()
					require.NoError(b, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)) // resets the peak
					start := cpuTime(b)
					for b.Loop() {
						commands[name](w, snapshot, today, size.pods/size.replicas)
					}
					b.ReportMetric((slimming + (cpuTime(b)-start)/time.Duration(b.N)).Seconds(), "cpu-s")
					b.ReportMetric(peakMiB(b), "peak-MiB")
				})
			}
		})
	}
}

func largeWorld(b *testing.B, pods, replicas int) (w *world, snapshot *simulate.Snapshot, today *engine.Policy, slimming time.Duration) {
	const podsPerNode, pageSize = 30, 250
	nodes := make([]string, pods/podsPerNode)
	for i := range nodes {
		nodes[i] = fmt.Sprintf("%c%d", 'a'+i%5, i)
	}
	w = newWorld(b, strings.Join(nodes, " "))
	today, snapshot = w.policy(scaleRule), &simulate.Snapshot{Facts: w, Nodes: w.nodes}
	none, model := w.policy(), w.replica("model", 0, scaleSpec)
	for app := range pods / replicas {
		name, pod, policy := fmt.Sprint("app", app), model.DeepCopy(), today
		pod.Labels, pod.OwnerReferences[0].Name = map[string]string{"app": name, "doomed": fmt.Sprint(app%strandedEvery == 1)}, name
		stateful := app%5 == 0
		if !stateful {
			w.deploy(name, replicas, "25%", pod)
		}
		if app%missedEvery == 2 {
			policy, pod.Labels["missed"] = none, "true"
		}
		pod = w.run(policy, pod, "_")
		w.objects = w.objects[:len(w.objects)-1]
		for i := range replicas {
			pod := pod.DeepCopy()
			pod.Name, pod.Spec.NodeName = fmt.Sprint(name, "-", i), nodes[(app*replicas+i)%len(nodes)]
			if stateful {
				pod.Labels[appsv1.StatefulSetPodNameLabel], pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName = pod.Name, pod.Name
				w.bind(pod.Name, pod.Spec.NodeName[:1])
			} else {
				pod.Spec.Volumes = []corev1.Volume{}
			}
			w.objects = append(w.objects, pod)
		}
		if len(w.objects) >= pageSize || app+1 == pods/replicas {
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
