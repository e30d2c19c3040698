package cluster

import (
	"context"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// patience is far more than anything takes, even on a busy machine.
const patience, tick = time.Minute, 5 * time.Millisecond

// recorder is an Observer that counts what it is told.
type recorder struct {
	mu     sync.Mutex
	counts map[string]int
}

func (r *recorder) add(what string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.counts == nil {
		r.counts = map[string]int{}
	}
	r.counts[what]++
}

func (r *recorder) seen() map[string]int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.counts)
}

func (r *recorder) LiveRead(resource, result string) { r.add(resource + " " + result) }
func (r *recorder) WatchFailed(string)               {}
func (r *recorder) RulesChanged([]string)            { r.add("rules changed") }
func (r *recorder) RulesetsChecked(map[string]bool)  {}
func (r *recorder) EventDropped()                    { r.add("dropped") }

func (r *recorder) Forbidden(resource string, forbidden bool) {
	if forbidden {
		r.add(resource + " forbidden")
	}
}

// clientOf returns a client of a stand-in API server, for the answers that a
// real one cannot be made to give on cue.
func clientOf(t *testing.T, handler http.HandlerFunc) *Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	client, err := NewClient(&rest.Config{Host: server.URL})
	require.NoError(t, err)
	return client
}

// serving makes a table's live reads find these objects alone.
func serving[V any](t *table[V], objects ...runtime.Object) {
	t.source.get = func(_ context.Context, namespace, name string) (runtime.Object, error) {
		for _, object := range objects {
			if keyOf(object.(metav1.Object)) == (key{namespace, name}) {
				return object, nil
			}
		}
		return nil, apierrors.NewNotFound(schema.GroupResource{}, name)
	}
}

func deploymentOf(metadata *metav1.PartialObjectMetadata) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: metadata.ObjectMeta}
}

func metadataOf(namespace, name, uid string, annotations map[string]string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(uid), Annotations: annotations}}
}
