package balance

import (
	"context"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
)

func TestTheCacheFillsFromAnAPIServerThatCannotStreamAList(t *testing.T) {
	pods := []corev1.Pod{newPod("a", "web", "0"), newPod("b", "web", ""), newPod("c", "web", "1")}
	server := &toolscache.ListWatch{
		ListWithContextFunc: func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
			assert.Empty(t, options.ResourceVersion, "the list must be current")
			at, _ := strconv.Atoi(options.Continue)
			page := &corev1.PodList{Items: pods[at : at+1]}
			if at+1 < len(pods) {
				page.Continue = strconv.Itoa(at + 1)
			}
			return page, nil
		},
		WatchFuncWithContext: func(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
			if options.SendInitialEvents != nil {
				return nil, assert.AnError
			}
			return watch.NewFake(), nil
		},
	}
	c := &podCache{}
	informer := c.newInformer(server, &corev1.Pod{}, 0, nil)
	require.NoError(t, informer.SetTransform(c.options().DefaultTransform))
	go informer.RunWithContext(t.Context())
	require.True(t, toolscache.WaitForCacheSync(t.Context().Done(), informer.HasSynced))

	for i := range pods {
		assert.Equal(t, members(pods[i]), c.of(familyOf(&pods[i])))
	}
	assert.Equal(t, members(pods[1]), c.gated())
}
