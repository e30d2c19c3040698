package admission

import (
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"os"
	"slices"
	"time"
)

// The limits keep the memory of requests in flight near 128 MiB, whatever
// clients do.
const (
	// maxBody is the most that an API server sends: an object and its old
	// self, of 3 MiB each, and the rest of the review.
	maxBody = 7 << 20
	// maxInFlight is well over an API server's own limit of 200 writes.
	maxInFlight = 1024
	// A body over smallBody, or of unknown length, takes one of maxLarge turns.
	smallBody = 64 << 10
	maxLarge  = 4
	// clientTimeout is how long a client has to send a body, and then to take
	// a large answer.
	clientTimeout = 10 * time.Second
)

// statusError is an error that is answered with its own HTTP status.
type statusError struct {
	status int
	error
}

func (e *statusError) Unwrap() error { return e.error }

func withStatus(status int, format string, args ...any) error {
	return &statusError{status, fmt.Errorf(format, args...)}
}

func errTooLarge() error {
	return withStatus(http.StatusRequestEntityTooLarge, "the request is over the limit of %d MiB", maxBody>>20)
}

func checkHeaders(r *http.Request) error {
	if r.Method != http.MethodPost {
		return withStatus(http.StatusMethodNotAllowed, "use POST")
	}
	if contentType := r.Header.Get("Content-Type"); contentType != jsonType {
		if mediaType, _, _ := mime.ParseMediaType(contentType); mediaType != jsonType {
			return withStatus(http.StatusUnsupportedMediaType, "Content-Type must be %s", jsonType)
		}
	}
	if r.ContentLength > maxBody {
		return errTooLarge()
	}
	return nil
}

func isLarge(r *http.Request) bool {
	return r.ContentLength < 0 || r.ContentLength > smallBody
}

// awaitTurn lets a large request in. The caller must then receive from h.large.
func (h *Handler) awaitTurn(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, h.clientTimeout)
	defer cancel()
	select {
	case h.large <- struct{}{}:
		return nil
	case <-ctx.Done():
		return withStatus(http.StatusServiceUnavailable, "too many large requests at once")
	}
}

// readBody reads the whole body into the exchange.
func (x *exchange) readBody(w http.ResponseWriter, r *http.Request, deadline time.Time) error {
	// This fails only on a writer with no connection, which cannot be slow.
	_ = http.NewResponseController(w).SetReadDeadline(deadline)
	var err error
	if r.ContentLength >= 0 {
		x.body = slices.Grow(x.body[:0], int(r.ContentLength))[:r.ContentLength]
		_, err = io.ReadFull(r.Body, x.body)
	} else {
		x.body, err = io.ReadAll(io.LimitReader(r.Body, maxBody+1))
	}
	switch {
	case len(x.body) > maxBody:
		return errTooLarge()
	case errors.Is(err, os.ErrDeadlineExceeded):
		return withStatus(http.StatusRequestTimeout, "the body did not arrive in time")
	case err != nil:
		return withStatus(http.StatusBadRequest, "reading the body: %w", err)
	default:
		return nil
	}
}
