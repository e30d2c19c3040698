package operate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-k8s/berth/e2e/internal/controlplane"
)

// slow goes into the spec of a pod that is ready only once the watcher says so.
const slow = "readinessGates: [{conditionType: example.com/started}]"

// startTime is long enough for a run that does not wait to be caught with two pods down.
const startTime = 300 * time.Millisecond

// watcher sees every change to the stage's pods, in order. It also plays their applications' start.
type watcher struct {
	*stage
	mu   sync.Mutex
	pods map[types.UID]*corev1.Pod
	// fewest holds the lowest number of each workload's pods that were ready, and ended the pods that were told to go, as they were.
	fewest map[string]int
	ended  []*corev1.Pod
	// beforeStart may block a new pod from becoming ready.
	beforeStart func(*corev1.Pod)
}

func (s *stage) watch() *watcher {
	w := &watcher{stage: s, pods: map[types.UID]*corev1.Pod{}}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(cluster.Client.CoreV1().RESTClient(), "pods", s.name, fields.Everything()), ObjectType: &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: func(pod any) { w.see(pod, false) }, UpdateFunc: func(_, pod any) { w.see(pod, false) }, DeleteFunc: func(pod any) { w.see(pod, true) },
		},
	})
	go informer.RunWithContext(s.Context())
	return w
}

func (w *watcher) see(object any, deleted bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	pod := object.(*corev1.Pod)
	old := w.pods[pod.UID]
	if old == nil && len(pod.Spec.ReadinessGates) > 0 {
		go w.start(w.Context(), pod, w.beforeStart)
	}
	if old != nil && old.DeletionTimestamp == nil && (deleted || pod.DeletionTimestamp != nil) {
		w.ended = append(w.ended, old)
	}
	if w.pods[pod.UID] = pod; deleted {
		delete(w.pods, pod.UID)
	}
	ready := w.ready()
	for name := range w.fewest {
		w.fewest[name] = min(w.fewest[name], ready[name])
	}
}

func (w *watcher) ready() map[string]int {
	ready := map[string]int{}
	for _, pod := range w.pods {
		if controlplane.IsReady(pod) {
			ready[workloadOf(pod)]++
		}
	}
	return ready
}

func (w *watcher) start(ctx context.Context, pod *corev1.Pod, before func(*corev1.Pod)) {
	if before != nil {
		before(pod)
	}
	time.Sleep(startTime)
	patch := fmt.Appendf(nil, `{"metadata": {"uid": %q}, "status": {"conditions": [{"type": "example.com/started", "status": "True"}]}}`, pod.UID)
	// It fails if the pod has gone.
	_, _ = cluster.Client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
}

// catchUp waits until it has seen the pods as they are.
func (w *watcher) catchUp() {
	w.Helper()
	w.eventually(func() error {
		live := w.stage.pods("")
		w.mu.Lock()
		defer w.mu.Unlock()
		if len(live) != len(w.pods) || slices.ContainsFunc(live, func(pod corev1.Pod) bool {
			return w.pods[pod.UID] == nil || w.pods[pod.UID].ResourceVersion != pod.ResourceVersion
		}) {
			return fmt.Errorf("the watcher has %d pods, and the cluster %d", len(w.pods), len(live))
		}
		return nil
	})
}

// begin starts to count once so many pods are ready.
func (w *watcher) begin(pods int, beforeStart func(*corev1.Pod)) {
	w.Helper()
	w.waitReady(pods)
	w.catchUp()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fewest, w.ended, w.beforeStart = w.ready(), nil, beforeStart
}

// check takes the lowest number of ready pods that each workload should have had, and returns the names of the pods that ended.
func (w *watcher) check(fewest map[string]int) (ended []string) {
	w.Helper()
	w.catchUp()
	w.mu.Lock()
	defer w.mu.Unlock()
	assert.Equal(w, fewest, maps.Clone(w.fewest))
	for _, pod := range w.ended {
		ended = append(ended, pod.Name)
		assert.NotEqual(w, "master", pod.Labels["spilo-role"], pod.Name)
		if pod.Spec.NodeName != "" {
			require.True(w, slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == "EvictionByEvictionAPI" }), "%s was deleted", pod.Name)
		}
	}
	return ended
}
