package balance

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-k8s/berth/pkg/kube"
)

const (
	costWorkers = 4
	// settle lets a burst end, and the cache catch up, before pods are ranked.
	settle = time.Second
	// surplusCost makes a pod that has no slot go before those that have.
	surplusCost = -100_000
)

// coster sets deletion costs on a ReplicaSet's pods. It deletes those with the lowest first.
type coster struct {
	Config
	pods *podCache
}

func whenRanksChange() podHandler {
	add := func(q queue, pod *corev1.Pod) {
		if kube.ControllerOf(pod).Is(kube.KindReplicaSet) {
			q.AddAfter(familyOf(pod), settle)
		}
	}
	return podHandler{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[*corev1.Pod], q queue) { add(q, e.Object) },
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[*corev1.Pod], q queue) { add(q, e.Object) },
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[*corev1.Pod], q queue) {
			was, is := e.ObjectOld, e.ObjectNew
			if was.Spec.NodeName != is.Spec.NodeName || isLive(was) != isLive(is) || familyOf(was) != familyOf(is) || !maps.Equal(was.Annotations, is.Annotations) {
				add(q, was)
				add(q, is)
			}
		},
	}
}

func (c *coster) Reconcile(ctx context.Context, f family) (result reconcile.Result, err error) {
	pods, err := c.pods.of(ctx, f)
	if err != nil {
		return result, err
	}
	var failure error
	for pod, cost := range costsOf(pods, c.Facts.Node) {
		if value := strconv.Itoa(cost); pod.Annotations[corev1.PodDeletionCost] != value {
			costed := pod.DeepCopy()
			costed.Annotations[corev1.PodDeletionCost] = value
			switch err := write(ctx, c.Client, pod, costed); {
			case isStale(err):
				result.RequeueAfter = settle
			case isRefusal(err):
				// It would be for each of the pods, and again at each retry. Their next change brings another try.
				c.Observer.WriteFailed()
				return reconcile.Result{}, reconcile.TerminalError(err)
			case err != nil:
				c.Observer.WriteFailed()
				failure = err
			}
		}
	}
	if failure != nil {
		return reconcile.Result{}, failure
	}
	return result, nil
}

// costsOf returns the costs that a ReplicaSet's pods should have, but for those that are not the controller's to set.
func costsOf(pods []corev1.Pod, nodeNamed func(string) *kube.Node) map[*corev1.Pod]int {
	costs, offset := map[*corev1.Pod]int{}, 0
	var slotless []*corev1.Pod
	for i := range pods {
		pod := &pods[i]
		slot, found := slotOf(pod)
		if !isLive(pod) || isGated(pod) {
			continue
		}
		if found {
			offset = surplusCost
		}
		switch {
		case !mayWriteCost(pod):
		case found:
			costs[pod] = -slot
		case pod.Spec.NodeName != "":
			slotless = append(slotless, pod)
		}
	}
	var keys []string
	for _, pod := range slotless {
		keys = append(keys, spreadKeys(&pod.Spec)...)
	}
	if keys == nil && offset == 0 {
		return costs
	}
	slices.Sort(keys)
	keys = slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return key == corev1.LabelHostname })
	keys = keys[:min(len(keys), maxLevels)]

	replicas := make([]*replica, len(slotless))
	for i, pod := range slotless {
		replicas[i] = &replica{name: pod.Name, was: unranked}
		if cost, err := strconv.Atoi(pod.Annotations[corev1.PodDeletionCost]); err == nil && cost <= offset {
			replicas[i].was = offset - cost
		}
		var labels kube.Labels
		if node := nodeNamed(pod.Spec.NodeName); node != nil {
			labels = node.Labels
		}
		for _, key := range keys {
			replicas[i].domains = append(replicas[i].domains, labels.Get(key))
		}
		replicas[i].domains = append(replicas[i].domains, pod.Spec.NodeName)
	}
	rank(replicas)
	for i, pod := range slotless {
		costs[pod] = offset - replicas[i].rank
	}
	return costs
}
