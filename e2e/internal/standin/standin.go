// Package standin plays the parts of a cluster that cannot run on one machine: the kubelets and a storage driver.
package standin

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// Start creates the storage classes and runs the stand-ins until stop is called. ctx bounds only the start.
func Start(ctx context.Context, client kubernetes.Interface) (stop func(), err error) {
	if err := createStorageClasses(ctx, client); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	watch := func(resource string, selector fields.Selector) cache.ListerWatcher {
		return cache.NewListWatchFromClient(client.CoreV1().RESTClient(), resource, metav1.NamespaceAll, selector)
	}
	var running sync.WaitGroup
	running.Go(func() {
		reconcile(ctx, watch("pods", fields.OneTermNotEqualSelector("spec.nodeName", "")), (&kubelet{client: client}).sync)
	})
	running.Go(func() {
		reconcile(ctx, watch("persistentvolumeclaims", fields.Everything()), provisioner{client: client}.sync)
	})
	return func() { cancel(); running.Wait() }, nil
}

// reconcile calls handle for each new or changed object, and again after an error, until ctx ends.
func reconcile[T any, PT interface {
	*T
	runtime.Object
}](ctx context.Context, source cache.ListerWatcher, handle func(context.Context, PT) error) {
	const workers = 4
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedItemBasedRateLimiter[string]())
	enqueue := func(object any) {
		if key, err := cache.MetaNamespaceKeyFunc(object); err == nil {
			queue.Add(key)
		}
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: source, ObjectType: PT(new(T)),
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(_, object any) { enqueue(object) }},
	})
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for key, closed := queue.Get(); !closed; key, closed = queue.Get() {
				stored, _, _ := store.GetByKey(key)
				if object, ok := stored.(PT); ok && handle(ctx, object) != nil {
					queue.AddRateLimited(key)
				} else {
					queue.Forget(key)
				}
				queue.Done(key)
			}
		})
	}
	informer.RunWithContext(ctx)
	queue.ShutDown()
	running.Wait()
}
