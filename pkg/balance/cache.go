package balance

import (
	"context"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/selection"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/berth-k8s/berth/pkg/engine"
)

// family names the pods of one controller, as NAMESPACE/UID. Anyone can name
// another's UID as a pod's owner, but not from another namespace.
type family string

func familyOf(pod *corev1.Pod) family {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return family(pod.Namespace + "/" + string(owner.UID))
	}
	return family(pod.Namespace + "/" + string(pod.UID))
}

// The indexes are named as the cache names those that serve a field selector in all namespaces.
const (
	familyField, gatedField = "family", "gated"
	fieldIndex, anywhere    = "field:", "__all_namespaces/"
)

// listPage bounds the whole pods that are in memory at once.
const listPage = 250

// podCache holds the pods that admission labelled. Callers must not change them.
type podCache struct{ cache.Cache }

func cacheOptions() cache.Options {
	labelled, _ := labels.NewRequirement(engine.BalanceLabel, selection.Exists, nil) // The key is valid.
	return cache.Options{
		DefaultLabelSelector: labels.NewSelector().Add(*labelled), DefaultUnsafeDisableDeepCopy: new(true), SyncPeriod: new(time.Duration(0)),
		DefaultTransform: func(object any) (any, error) {
			// In place, or each pod would be held twice until the first list is done.
			if pod, ok := object.(*corev1.Pod); ok {
				*pod = *trim(pod)
			}
			return object, nil
		},
		NewInformer: newInformer,
	}
}

// newInformer has its indexes from the start: IndexField would fill the cache in every replica.
func newInformer(from toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	maps.Copy(indexers, toolscache.Indexers{
		fieldIndex + familyField: func(object any) ([]string, error) {
			return []string{anywhere + string(familyOf(object.(*corev1.Pod)))}, nil
		},
		fieldIndex + gatedField: func(object any) ([]string, error) {
			if isGated(object.(*corev1.Pod)) {
				return []string{anywhere + "true"}, nil
			}
			return nil, nil
		},
	})
	pods := toolscache.ToListerWatcherWithContext(from)
	return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		WatchFuncWithContext: pods.WatchWithContext,
		// Where the API server cannot stream a list, the informer's own would be whole pods, all at
		// once, and maybe from before the last leader's writes.
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			page, err := pods.ListWithContext(ctx, metav1.ListOptions{Limit: listPage, Continue: options.Continue})
			if err != nil {
				return nil, err
			}
			list := page.(*corev1.PodList)
			for i := range list.Items {
				list.Items[i] = *trim(&list.Items[i])
			}
			return list, nil
		},
	}, example, resync, indexers)
}

func (c *podCache) list(ctx context.Context, field, value string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := c.List(ctx, &pods, client.MatchingFields{field: value})
	return pods.Items, err
}

func (c *podCache) of(ctx context.Context, f family) ([]corev1.Pod, error) {
	return c.list(ctx, familyField, string(f))
}

// gated is for a cache that has synced, whose lists cannot fail.
func (c *podCache) gated() []corev1.Pod {
	pods, _ := c.list(context.Background(), gatedField, "true")
	return pods
}

type (
	queue      = workqueue.TypedRateLimitingInterface[family]
	podHandler = handler.TypedFuncs[*corev1.Pod, family]
)

// The pauses after a family's first failure, and after many.
const firstRetry, longestRetry = 20 * time.Millisecond, 5 * time.Second

// control adds a controller that runs while the replica leads.
func (c *podCache) control(m manager.Manager, name string, r reconcile.TypedReconciler[family], workers int, events podHandler) error {
	ctrl, err := controller.NewTyped(name, m, controller.TypedOptions[family]{
		Reconciler: r, MaxConcurrentReconciles: workers, RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[family](firstRetry, longestRetry),
		// Each term has its own, under the same name.
		SkipNameValidation: new(true),
	})
	if err != nil {
		return err
	}
	return ctrl.Watch(source.TypedKind(c.Cache, &corev1.Pod{}, handler.TypedEventHandler[*corev1.Pod, family](events)))
}
