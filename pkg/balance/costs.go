package balance

import (
	"context"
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
	add := func(q queue, pod *member) {
		if pod.inReplicaSet {
			q.AddAfter(pod.family, settle)
		}
	}
	return podHandler{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[*member], q queue) { add(q, e.Object) },
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[*member], q queue) { add(q, e.Object) },
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[*member], q queue) {
			was, is := e.ObjectOld, e.ObjectNew
			if was.node != is.node || was.live != is.live || was.family != is.family ||
				was.hasSlot != is.hasSlot || was.slot != is.slot || was.cost != is.cost || was.mayWriteCost != is.mayWriteCost {
				add(q, was)
				add(q, is)
			}
		},
	}
}

func (c *coster) Reconcile(ctx context.Context, f family) (reconcile.Result, error) {
	var result reconcile.Result
	var failure error
	for m, cost := range costsOf(c.pods.of(f), c.Facts.Node) {
		if value := strconv.Itoa(cost); m.cost != value {
			pod, costed := &corev1.Pod{ObjectMeta: m.ObjectMeta}, &corev1.Pod{ObjectMeta: m.ObjectMeta}
			costed.Annotations = map[string]string{corev1.PodDeletionCost: value}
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
func costsOf(pods []*member, nodeNamed func(string) *kube.Node) map[*member]int {
	costs, offset := map[*member]int{}, 0
	var slotless []*member
	for _, pod := range pods {
		if !pod.live || pod.gated != nil {
			continue
		}
		if pod.hasSlot {
			offset = surplusCost
		}
		switch {
		case !pod.mayWriteCost:
		case pod.hasSlot:
			costs[pod] = -pod.slot
		case pod.node != "":
			slotless = append(slotless, pod)
		}
	}
	var keys []string
	for _, pod := range slotless {
		keys = append(keys, pod.spreadKeys...)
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
		if cost, err := strconv.Atoi(pod.cost); err == nil && cost <= offset {
			replicas[i].was = offset - cost
		}
		var labels kube.Labels
		if node := nodeNamed(pod.node); node != nil {
			labels = node.Labels
		}
		for _, key := range keys {
			replicas[i].domains = append(replicas[i].domains, labels.Get(key))
		}
		replicas[i].domains = append(replicas[i].domains, pod.node)
	}
	rank(replicas)
	for i, pod := range slotless {
		costs[pod] = offset - replicas[i].rank
	}
	return costs
}
