package balance

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-k8s/berth/pkg/engine"
)

const (
	// releaseWorkers families are served at once, each with up to parallelWrites
	// requests, so that one that is large or slow holds up no other.
	releaseWorkers, parallelWrites = 16, 16
	// orderedSlots are released one by one if the pods are spread. The scheduler then places
	// them in the order of their slots, so that those which outlast a scale-down are spread too.
	orderedSlots = 64
	// patience is how long a pod waits for a fact that cannot be read, before it goes without its share.
	patience = 20 * time.Second
)

// promise is a slot that a gated pod has been given. It holds from before the
// write, which may succeed though it seems to fail, until the cache shows the outcome.
type promise struct {
	slot  int
	since time.Time
	// spent is the resource version that the release has superseded.
	spent string
}

type promises map[types.UID]*promise

// releaser gives a family's gated pods their slots.
type releaser struct {
	Config
	pods *podCache

	// mu guards the outer map. The queue hands each family to one worker at a time.
	mu       sync.Mutex
	promised map[family]promises
}

func newReleaser(config Config, pods *podCache) *releaser {
	return &releaser{Config: config, pods: pods, promised: map[family]promises{}}
}

// whenGated also fires when a pod stops being gated, so that its promise is forgotten.
func whenGated() podHandler {
	add := func(q queue, pods ...*member) {
		for _, pod := range pods {
			if pod.gated != nil {
				q.Add(pod.family)
			}
		}
	}
	return podHandler{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[*member], q queue) { add(q, e.Object) },
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[*member], q queue) {
			add(q, e.ObjectOld, e.ObjectNew)
		},
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[*member], q queue) { q.Add(e.Object.family) },
	}
}

func (r *releaser) Reconcile(ctx context.Context, f family) (reconcile.Result, error) {
	r.mu.Lock()
	promised := r.promised[f]
	r.mu.Unlock()
	promised, due := promised.renew(r.pods.of(f))
	r.mu.Lock()
	if r.promised[f] = promised; len(promised) == 0 {
		delete(r.promised, f)
	}
	r.mu.Unlock()

	var err error
	var writes errgroup.Group
	writes.SetLimit(parallelWrites)
	for _, pod := range due {
		p := promised[pod.UID]
		// After a failure, which may have taken long, order is not worth more waiting.
		if err == nil && p.slot < orderedSlots && len(pod.Spec.TopologySpreadConstraints) > 0 {
			err = r.keep(ctx, pod, p)
		} else {
			writes.Go(func() error { return r.keep(ctx, pod, p) })
		}
	}
	if err = cmp.Or(writes.Wait(), err); isStale(err) {
		// The change is on its way to the cache, unless a webhook only said so.
		return reconcile.Result{RequeueAfter: settle}, nil
	}
	return reconcile.Result{}, err
}

// renew returns the promises to a family's gated pods, and the pods that are due a write. A
// pod that had none gets the lowest slot that is free among the live pods of its role.
func (earlier promises) renew(members []*member) (promised promises, due []*corev1.Pod) {
	type seat struct {
		role string
		slot int
	}
	promised, taken := promises{}, map[seat]bool{}
	for _, m := range members {
		switch p := earlier[m.UID]; {
		case m.gated != nil:
			if p != nil {
				promised[m.UID], taken[seat{m.role, p.slot}] = p, true
			}
			if p == nil || p.spent != m.ResourceVersion {
				due = append(due, m.gated)
			}
		case m.hasSlot && m.live:
			taken[seat{m.role, m.slot}] = true
		}
	}
	// In order of creation, as the scheduler takes them. Its time has only seconds.
	slices.SortFunc(due, func(a, b *corev1.Pod) int {
		order, _ := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
		return cmp.Or(order, strings.Compare(a.Name, b.Name))
	})
	next := map[string]int{}
	for _, pod := range due {
		if role := pod.Labels[engine.BalanceLabel]; promised[pod.UID] == nil {
			for taken[seat{role, next[role]}] {
				next[role]++
			}
			promised[pod.UID] = &promise{slot: next[role], since: time.Now()}
			next[role]++
		}
	}
	return promised, due
}

// keep releases a pod to the slot that it was promised.
func (r *releaser) keep(ctx context.Context, pod *corev1.Pod, p *promise) error {
	var slot *int
	if metav1.GetControllerOfNoCopy(pod) != nil {
		slot = &p.slot
	}
	decision, err := decide(ctx, r.Policy(), r.Facts, pod, slot)
	if err != nil && time.Since(p.since) < patience {
		r.Observer.WriteFailed()
		return err
	}
	outcome, err := release(ctx, r.Client, pod, decision, err)
	switch {
	case isStale(err):
		return err
	case err != nil:
		r.Observer.WriteFailed()
		return err
	case outcome.Problem != "":
		r.Observer.Released(false, time.Since(p.since))
		r.Events.WarnOfPod(pod, "ReleasedWithoutShare", "the pod was released without its share: "+outcome.Problem)
	default:
		r.Observer.Released(true, time.Since(p.since))
		r.Events.Decided(decision, false)
	}
	p.spent = pod.ResourceVersion
	return nil
}
