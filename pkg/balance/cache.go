package balance

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/selection"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/berth-k8s/berth/pkg/engine"
)

const familyIndex, gatedIndex = "family", "gated"

// listPage bounds the whole pods that are in memory at once.
const listPage = 250

// podCache holds a member for each pod that admission labelled. It may be read
// once its informer has synced.
type podCache struct{ members toolscache.Indexer }

func (c *podCache) options() cache.Options {
	labelled, _ := labels.NewRequirement(engine.BalanceLabel, selection.Exists, nil) // The key is valid.
	return cache.Options{
		DefaultLabelSelector: labels.NewSelector().Add(*labelled), SyncPeriod: new(time.Duration(0)), NewInformer: c.newInformer,
		DefaultTransform: func(object any) (any, error) {
			if pod, ok := object.(*corev1.Pod); ok {
				return memberOf(pod), nil
			}
			return object, nil
		},
	}
}

// newInformer is called when a replica starts to lead, so the others hold no pods.
func (c *podCache) newInformer(from toolscache.ListerWatcher, example runtime.Object, resync time.Duration, _ toolscache.Indexers) toolscache.SharedIndexInformer {
	pods := toolscache.ToListerWatcherWithContext(from)
	informer := toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		WatchFuncWithContext: pods.WatchWithContext,
		// Where the API server cannot stream a list, the informer's own would be whole pods, all at
		// once, and maybe from before the last leader's writes.
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			object, err := pods.ListWithContext(ctx, metav1.ListOptions{Limit: listPage, Continue: options.Continue})
			if err != nil {
				return nil, err
			}
			page := object.(*corev1.PodList)
			list := &metainternalversion.List{ListMeta: page.ListMeta}
			for i := range page.Items {
				list.Items = append(list.Items, memberOf(&page.Items[i]))
			}
			return list, nil
		},
	}, example, resync, toolscache.Indexers{
		familyIndex: func(object any) ([]string, error) { return []string{string(object.(*member).family)}, nil },
		gatedIndex: func(object any) ([]string, error) {
			if object.(*member).gated != nil {
				return []string{gatedIndex}, nil
			}
			return nil, nil
		},
	})
	c.members = informer.GetIndexer()
	return informer
}

func (c *podCache) list(index, value string) []*member {
	objects, _ := c.members.ByIndex(index, value) // The index exists.
	members := make([]*member, len(objects))
	for i, object := range objects {
		members[i] = object.(*member)
	}
	return members
}

func (c *podCache) of(f family) []*member { return c.list(familyIndex, string(f)) }

func (c *podCache) gated() []*member { return c.list(gatedIndex, gatedIndex) }

type (
	queue      = workqueue.TypedRateLimitingInterface[family]
	podHandler = handler.TypedFuncs[*member, family]
)

// The pauses after a family's first failure, and after many.
const firstRetry, longestRetry = 20 * time.Millisecond, 5 * time.Second

// control adds a controller that runs while the replica leads.
func control(m manager.Manager, name string, r reconcile.TypedReconciler[family], workers int, events podHandler) error {
	ctrl, err := controller.NewTyped(name, m, controller.TypedOptions[family]{
		Reconciler: r, MaxConcurrentReconciles: workers, RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[family](firstRetry, longestRetry),
		// Each term has its own, under the same name.
		SkipNameValidation: new(true),
	})
	if err != nil {
		return err
	}
	return ctrl.Watch(source.TypedFunc[family](func(ctx context.Context, q queue) error {
		// This waits for the whole list: no slot may be given before all that are held are known.
		informer, err := m.GetCache().GetInformer(ctx, &corev1.Pod{})
		if err != nil {
			return err
		}
		return (&source.TypedInformer[*member, family]{Informer: informer, Handler: events}).Start(ctx, q)
	}))
}
