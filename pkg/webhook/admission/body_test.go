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
	"testing/iotest"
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
	cutShort := func(r *http.Request) {
		r.Body = io.NopCloser(io.MultiReader(r.Body, iotest.ErrReader(io.ErrUnexpectedEOF)))
		r.ContentLength++
	}
	for name, c := range map[string]struct {
		size   int
		adjust func(*http.Request)
		want   int
	}{
		"the largest body":          {maxBody, func(*http.Request) {}, http.StatusOK},
		"a byte more":               {maxBody + 1, func(*http.Request) {}, http.StatusRequestEntityTooLarge},
		"the largest body, chunked": {maxBody, chunked, http.StatusOK},
		"a byte more, chunked":      {maxBody + 1, chunked, http.StatusRequestEntityTooLarge},
		"the largest small body":    {smallBody, func(*http.Request) {}, http.StatusOK},
		"the smallest large body":   {smallBody + 1, func(*http.Request) {}, http.StatusOK},
		"a small body, chunked":     {500, chunked, http.StatusOK},
		"cut short":                 {500, cutShort, http.StatusBadRequest},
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
			assert.Zero(t, h.bodies.used+h.work.used, "memory was not given back")
		})
	}
}

// stall starts requests that send some bytes of their bodies, and no more.
func stall(t *testing.T, h *Handler, count, sent int, size int64) {
	var handlers sync.WaitGroup
	t.Cleanup(handlers.Wait)
	for range count {
		body, sender := io.Pipe()
		t.Cleanup(func() { sender.Close() })
		request := newRequest(nil).WithContext(t.Context())
		request.Body, request.ContentLength = body, size
		handlers.Go(func() { h.Mutate(httptest.NewRecorder(), request) })
		_, err := sender.Write(make([]byte, sent))
		require.NoError(t, err)
	}
}

func TestStalledBodiesHoldUpNoOther(t *testing.T) {
	h, _ := newHandler(t, everyPod)
	stall(t, h, 100, 1, maxBody)
	stall(t, h, 100, 69_000, 70_000)
	stall(t, h, 100, smallBody+1, 7<<20)

	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	for _, size := range []int{500, 70_000, 3 << 20} {
		recorder := httptest.NewRecorder()
		h.Mutate(recorder, newRequest(podOfSize(size)).WithContext(impatient))
		assert.Equal(t, http.StatusOK, recorder.Code, "%d bytes", size)
	}
}

func TestASlowBodyIsCutOff(t *testing.T) {
	h, _ := newHandler(t, everyPod)
	h.strideTimeout = 50 * time.Millisecond
	server := httptest.NewServer(http.HandlerFunc(h.Mutate))
	defer server.Close()
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))

	fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: berth\r\nContent-Type: %s\r\nContent-Length: 100000\r\n\r\n%70000s", jsonType, "")
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, http.StatusRequestTimeout, response.StatusCode)
	assert.True(t, response.Close)
}
