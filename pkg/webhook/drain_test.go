package webhook

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestARequestIsEitherAwaitedOrDetached(t *testing.T) {
	stopped, stop := context.WithCancel(t.Context())
	stop()
	for _, draining := range []bool{false, true} {
		var d drain
		d.begun.Store(draining)
		var awaited, detached bool
		d.wrap(func(_ http.ResponseWriter, r *http.Request) {
			awaited, detached = d.attached.Load() == 1, r.Context().Err() == nil
		})(httptest.NewRecorder(), httptest.NewRequestWithContext(stopped, http.MethodPost, "/mutate", nil))
		assert.Equal(t, !draining, awaited)
		assert.Equal(t, draining, detached)
		assert.Zero(t, d.attached.Load())
	}
}
