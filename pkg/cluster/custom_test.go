package cluster

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// widgetAPI serves one custom resource in the second version of its group.
type widgetAPI struct {
	hidden                                atomic.Bool
	discoveryFails, listFails, watchFails atomic.Int32
}

func (a *widgetAPI) serve(w http.ResponseWriter, r *http.Request) {
	answer := func(failure *atomic.Int32, body string) bool {
		status := int(failure.Load())
		if status != 0 {
			w.WriteHeader(status)
		} else {
			fmt.Fprint(w, body)
		}
		return status == 0
	}
	switch path := r.URL.Path; {
	case path == "/apis" && a.hidden.Load():
		fmt.Fprint(w, `{"groups": []}`)
	case path == "/apis":
		fmt.Fprint(w, `{"groups": [{"name": "acme.io", "versions": [
			{"groupVersion": "acme.io/v2", "version": "v2"}, {"groupVersion": "acme.io/v1", "version": "v1"}]}]}`)
	case path == "/apis/acme.io/v2":
		answer(&a.discoveryFails, `{"resources": [{"name": "gadgets", "namespaced": true}]}`)
	case path == "/apis/acme.io/v1":
		answer(&a.discoveryFails, `{"resources": [{"name": "widgets", "namespaced": true}]}`)
	case r.URL.Query().Has("watch"):
		if answer(&a.watchFails, "") {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
	case strings.HasSuffix(path, "/v1/widgets"):
		answer(&a.listFails, `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadataList", "metadata": {"resourceVersion": "1"}}`)
	}
}

// widgets returns a function that refreshes the resource, and says how it stands.
func widgets(t *testing.T, api *widgetAPI, observer Observer) (refresh func() string, settled func() bool) {
	client := clientOf(t, api.serve)
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	resource := newMetadataCustom(client, schema.GroupResource{Group: "acme.io", Resource: "widgets"}, slimApplication)
	return func() string {
		served, err := client.discover(ctx)
		require.NoError(t, err)
		resource.refresh(ctx, served, observer)
		switch table, err := resource.current(); {
		case err != nil:
			return "unknown"
		case table == nil:
			return "no settings"
		default:
			return "watched"
		}
	}, resource.isSettled
}

func TestAResourceIsGoneOnlyWhenSeenGoneTwice(t *testing.T) {
	var api widgetAPI
	refresh, _ := widgets(t, &api, &recorder{})
	for i, step := range []struct {
		hidden bool
		want   string
	}{{true, "no settings"}, {false, "watched"}, {true, "watched"}, {false, "watched"}, {true, "watched"}, {true, "no settings"}, {false, "watched"}} {
		api.hidden.Store(step.hidden)
		assert.Equal(t, step.want, refresh(), "step %d", i)
	}
}

func TestAForbiddenResourceIsTriedAgain(t *testing.T) {
	var api widgetAPI
	for _, verb := range []*atomic.Int32{&api.listFails, &api.watchFails} {
		observer := &recorder{}
		refresh, _ := widgets(t, &api, observer)
		verb.Store(http.StatusForbidden)
		assert.Equal(t, "no settings", refresh())
		verb.Store(0)
		assert.Equal(t, "watched", refresh())
		assert.Equal(t, map[string]int{"widgets.acme.io forbidden": 1}, observer.seen())
	}
}

func TestBrokenDiscoveryIsNotAbsence(t *testing.T) {
	var api widgetAPI
	refresh, settled := widgets(t, &api, &recorder{})
	api.discoveryFails.Store(http.StatusServiceUnavailable)
	assert.Equal(t, "unknown", refresh())
	assert.True(t, settled())
	api.discoveryFails.Store(0)
	assert.Equal(t, "watched", refresh())
	api.discoveryFails.Store(http.StatusServiceUnavailable)
	assert.Equal(t, []string{"watched", "watched"}, []string{refresh(), refresh()})
}

func TestAResourceThatCannotBeListedDoesNotHoldUpReadiness(t *testing.T) {
	var api widgetAPI
	api.listFails.Store(http.StatusInternalServerError)
	refresh, settled := widgets(t, &api, &recorder{})
	assert.Equal(t, "watched", refresh())
	assert.Eventually(t, settled, patience, tick)
}
