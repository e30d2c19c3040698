package shares

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/json"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
)

func median[T time.Duration | float64](samples []T) T {
	slices.Sort(samples)
	return samples[len(samples)/2]
}

// watchUntil returns a function that waits until so many more pods have passed a test.
func (s *stage) watchUntil(test func(*corev1.Pod) bool) (wait func(pods int)) {
	var events watch.Interface
	start := func() {
		var err error
		events, err = cluster.Client.CoreV1().Pods(s.name).Watch(s.Context(), metav1.ListOptions{ResourceVersion: "0"})
		require.NoError(s, err)
		s.Cleanup(events.Stop)
	}
	start()
	passed := sets.New[types.UID]()
	return func(pods int) {
		deadline := time.After(5 * time.Minute)
		for want := len(passed) + pods; len(passed) < want; {
			var event watch.Event
			select {
			case event = <-events.ResultChan():
			case <-deadline:
				s.Fatalf("%d pods are still waiting", want-len(passed))
			}
			pod, ok := event.Object.(*corev1.Pod)
			if !ok {
				// The API server ends a watch that falls behind. A new one starts with every pod.
				start()
				continue
			}
			if event.Type != watch.Deleted && test(pod) {
				passed.Insert(pod.UID)
			}
		}
	}
}

// BenchmarkLonePod times one pod after another, from the request that creates it until a watch shows it released.
func BenchmarkLonePod(b *testing.B) {
	s := newStage(b, "lone")
	waitForRelease := s.watchUntil(func(pod *corev1.Pod) bool { return pod.Annotations[slotKey] != "" })
	var times []time.Duration
	for b.Loop() {
		name := strconv.Itoa(len(times))
		pod := controlplane.NewPod("pod-"+name, map[string]string{"app": "split"})
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Thing", Name: name, UID: types.UID(name), Controller: new(true)}}
		start := time.Now()
		_, err := cluster.Client.CoreV1().Pods(s.name).Create(b.Context(), pod, metav1.CreateOptions{})
		require.NoError(b, err)
		waitForRelease(1)
		times = append(times, time.Since(start))
	}
	b.ReportMetric(median(times).Seconds()*1000, "median-ms")
}

// BenchmarkBurst times a new Deployment until all its pods are bound, with shares and with one pool, in turn.
// The pods stay, because deleting them takes longer than the burst.
func BenchmarkBurst(b *testing.B) {
	const pods = 1000
	times := map[string][]float64{}
	burst := func(app string) {
		s := newStage(b, fmt.Sprint("burst-", app, "-", len(times[app])))
		waitForNodes := s.watchUntil(func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
		start := time.Now()
		s.deploy(workload{app: app, replicas: pods})
		waitForNodes(pods)
		times[app] = append(times[app], time.Since(start).Seconds())
		// The next burst starts when the kubelets are done with this one.
		if running := s.rolledOut(app, pods); app == "split" {
			assertSlots(b, running)
		}
	}
	var ratios []float64
	for order := []string{"plain", "split"}; b.Loop(); slices.Reverse(order) {
		round := len(ratios)
		// Each round brings room for its pods: a node takes 1,000.
		for _, pool := range []string{"on-demand", "spot"} {
			room := controlplane.Pool{Name: fmt.Sprint(pool, "-", round), Zones: []string{"a", "b"}, Labels: map[string]string{"karpenter.sh/capacity-type": pool}}
			require.NoError(b, cluster.AddNodes(b.Context(), room.Nodes()...))
		}
		for _, app := range order {
			burst(app)
		}
		ratios = append(ratios, times["split"][round]/times["plain"][round])
	}
	b.ReportMetric(median(times["split"]), "shares-s")
	b.ReportMetric(median(times["plain"]), "one-pool-s")
	b.ReportMetric(median(ratios), "ratio")
}

// BenchmarkMemory compares the peak of a leader that has listed many pods with that of a replica that does not balance.
func BenchmarkMemory(b *testing.B) {
	const pods, perController = 20_000, 20
	ctx := b.Context()
	large, err := controlplane.Start(ctx, controlplane.Options{APIServerOnly: true})
	require.NoError(b, err)
	defer large.Stop()
	text, err := os.ReadFile("../../testdata/reviews/kusion-server-pod.json")
	require.NoError(b, err)
	var review admissionv1.AdmissionReview
	var model corev1.Pod
	require.NoError(b, json.UnmarshalCaseSensitivePreserveInts(text, &review))
	require.NoError(b, json.UnmarshalCaseSensitivePreserveInts(review.Request.Object.Raw, &model))
	require.NoError(b, large.CreateNamespace(ctx, model.Namespace, nil))

	var creating errgroup.Group
	creating.SetLimit(16)
	for i := range pods {
		creating.Go(func() error {
			pod := model.DeepCopy()
			pod.Name, pod.Spec.NodeName, pod.Labels["berth.dev/balance"] = fmt.Sprint(pod.GenerateName, i), fmt.Sprint("node-", i%1000), "true"
			pod.Annotations = map[string]string{slotKey: strconv.Itoa(i % perController), corev1.PodDeletionCost: strconv.Itoa(-i % perController)}
			pod.OwnerReferences[0].UID = types.UID(fmt.Sprintf("%036d", i/perController))
			for _, key := range []string{corev1.LabelTopologyZone, corev1.LabelHostname} {
				pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, corev1.TopologySpreadConstraint{
					MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: &metav1.LabelSelector{MatchLabels: model.Labels},
				})
			}
			_, err := large.Client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{})
			return err
		})
	}
	require.NoError(b, creating.Wait())

	peak := func(balances bool) float64 {
		replica, err := berth.Serve(ctx, large, fmt.Sprint("--balance=", balances))
		require.NoError(b, err)
		if balances {
			require.NoError(b, waitToLead(ctx, replica))
		}
		mib, err := replica.PeakMiB()
		require.NoError(b, err)
		require.NoError(b, replica.Stop())
		return mib
	}
	var more []float64
	for b.Loop() {
		more = append(more, peak(true)-peak(false))
	}
	b.ReportMetric(median(more), "more-MiB")
}
