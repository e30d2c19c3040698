package admission

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func podOfSize(size int) []byte {
	body := reviewOf("/Pod", `{"padding":""}`)
	return edited(body, `"padding":"`, `"padding":"`+strings.Repeat("x", size-len(body)))
}

func TestRequestLimits(t *testing.T) {
	chunked := func(r *http.Request) { r.ContentLength = -1 }
	for name, c := range map[string]struct {
		size   int
		adjust func(*http.Request)
		want   int
	}{
		"the largest body":          {maxBody, func(*http.Request) {}, http.StatusOK},
		"a byte more":               {maxBody + 1, func(*http.Request) {}, http.StatusRequestEntityTooLarge},
		"the largest body, chunked": {maxBody, chunked, http.StatusOK},
		"a byte more, chunked":      {maxBody + 1, chunked, http.StatusRequestEntityTooLarge},
		"shorter than announced":    {500, func(r *http.Request) { r.ContentLength++ }, http.StatusBadRequest},
		"GET":                       {500, func(r *http.Request) { r.Method = http.MethodGet }, http.StatusMethodNotAllowed},
		"YAML":                      {500, func(r *http.Request) { r.Header.Set("Content-Type", "application/yaml") }, http.StatusUnsupportedMediaType},
		"JSON with a charset":       {500, func(r *http.Request) { r.Header.Set("Content-Type", "application/json; charset=utf-8") }, http.StatusOK},
	} {
		t.Run(name, func(t *testing.T) {
			h, _ := newHandler(t, everyPod)
			request, recorder := newRequest(podOfSize(c.size)), httptest.NewRecorder()
			c.adjust(request)
			h.Mutate(recorder, request)
			assert.Equal(t, c.want, recorder.Code)
			assert.Empty(t, h.large, "a turn was not given back")
		})
	}
}

// stall starts requests whose bodies never come. It returns once all are being read.
func stall(t *testing.T, h *Handler, count int, size int64) {
	var handlers sync.WaitGroup
	t.Cleanup(handlers.Wait)
	for range count {
		body, sender := io.Pipe()
		t.Cleanup(func() { sender.Close() })
		request := newRequest(nil)
		request.Body, request.ContentLength = body, size
		handlers.Go(func() { h.Mutate(httptest.NewRecorder(), request) })
		_, err := sender.Write([]byte("{"))
		require.NoError(t, err)
	}
}

func TestLargeBodiesTakeTurnsAndSmallOnesPass(t *testing.T) {
	h, _ := newHandler(t, everyPod)
	stall(t, h, maxLarge, maxBody)

	assert.Equal(t, http.StatusOK, post(h.Mutate, podOfSize(smallBody)).Code)

	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	recorder := httptest.NewRecorder()
	h.Mutate(recorder, newRequest(podOfSize(smallBody+1)).WithContext(impatient))
	assert.Equal(t, http.StatusServiceUnavailable, recorder.Code)
}

func TestRequestsInFlightAreBounded(t *testing.T) {
	h, _ := newHandler(t, everyPod)
	stall(t, h, maxInFlight, 100)
	assert.Equal(t, http.StatusServiceUnavailable, post(h.Mutate, podOfSize(500)).Code)
}

func TestASlowBodyIsCutOff(t *testing.T) {
	for contentType, want := range map[string]int{jsonType: http.StatusRequestTimeout, "text/plain": http.StatusUnsupportedMediaType} {
		t.Run(contentType, func(t *testing.T) {
			h, _ := newHandler(t, everyPod)
			h.clientTimeout = 50 * time.Millisecond
			server := httptest.NewServer(http.HandlerFunc(h.Mutate))
			defer server.Close()
			conn, err := net.Dial("tcp", server.Listener.Addr().String())
			require.NoError(t, err)
			defer conn.Close()
			require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))

			fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: berth\r\nContent-Type: %s\r\nContent-Length: 100\r\n\r\n{", contentType)
			response, err := http.ReadResponse(bufio.NewReader(conn), nil)
			require.NoError(t, err)
			defer response.Body.Close()
			assert.Equal(t, want, response.StatusCode)
			assert.True(t, response.Close)
		})
	}
}
