package admission

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"os"
	"slices"
	"time"
)

// ClientTimeout is how long a client has to send a request. The server enforces it.
const ClientTimeout = 10 * time.Second

const (
	// maxBody holds an object and its old self, of 3 MiB each, even if the API
	// server writes every byte as an escape of six.
	maxBody = 40 << 20
	// smallBody is what a request may send before it needs room in bodyBudget.
	// The limit on connections bounds their sum.
	smallBody  = 64 << 10
	bodyBudget = 56 << 20
	// A client that holds room in a budget must move a stride within each strideTimeout.
	stride        = 512 << 10
	strideTimeout = 2 * time.Second

	// workBudget is for reading reviews and deciding on them.
	workBudget = 32 << 20
	// usualWeight is that of a pod of about 15 KB.
	usualWeight, maxWeight = 512 << 10, 24 << 20
	// entryWeight is the memory that one value in a review may come to take.
	entryWeight = 400
)

// weigh estimates the memory that a decision needs. That follows the number of
// values more than their length: three bytes make a toleration.
func weigh(body []byte) int {
	entries := bytes.Count(body, []byte(",")) + bytes.Count(body, []byte("{")) + bytes.Count(body, []byte("["))
	return min(8*len(body)+entryWeight*entries, maxWeight)
}

// statusError is an error that is answered with its own HTTP status.
type statusError struct {
	status int
	error
}

func (e *statusError) Unwrap() error { return e.error }

func withStatus(status int, format string, args ...any) error {
	return &statusError{status, fmt.Errorf(format, args...)}
}

var errTooLarge = withStatus(http.StatusRequestEntityTooLarge, "the request is over the limit of %d MiB", maxBody>>20)

func checkHeaders(r *http.Request) error {
	if r.Method != http.MethodPost {
		return withStatus(http.StatusMethodNotAllowed, "use POST")
	}
	if contentType := r.Header.Get("Content-Type"); contentType != jsonType {
		if mediaType, _, _ := mime.ParseMediaType(contentType); mediaType != jsonType {
			return withStatus(http.StatusUnsupportedMediaType, "Content-Type must be %s", jsonType)
		}
	}
	return nil
}

// readBody reads the body into the exchange. With errTooLarge, it leaves the
// body's beginning there.
func (h *Handler) readBody(w http.ResponseWriter, r *http.Request, x *exchange) error {
	// The extra byte is room to find the end, or that there is none.
	size := maxBody + 1
	if 0 <= r.ContentLength && r.ContentLength <= maxBody {
		size = int(r.ContentLength) + 1
	}
	x.body = slices.Grow(x.body, min(size, smallBody+1))
	err := x.readUpTo(r.Body, min(size, smallBody+1))
	if err == nil && r.ContentLength <= maxBody {
		if err := h.bodies.take(r.Context(), size, ClientTimeout); err != nil {
			return err
		}
		x.bodyWeight = size
		x.body = append(make([]byte, 0, size), x.body...)
		for end := time.Now().Add(ClientTimeout); err == nil && len(x.body) < size; {
			// This fails only on a writer with no connection, which cannot be slow.
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(min(h.strideTimeout, time.Until(end))))
			err = x.readUpTo(r.Body, min(len(x.body)+stride, size))
		}
	}
	switch {
	case err == nil, len(x.body) > maxBody:
		return errTooLarge
	case errors.Is(err, io.EOF):
		return nil
	case errors.Is(err, os.ErrDeadlineExceeded):
		return withStatus(http.StatusRequestTimeout, "the body did not arrive in time")
	default:
		return withStatus(http.StatusBadRequest, "reading the body: %w", err)
	}
}

// readUpTo extends the body to a length. Unlike io.ReadFull, it tells a body
// that has ended (io.EOF) from one that was cut short.
func (x *exchange) readUpTo(body io.Reader, length int) (err error) {
	for err == nil && len(x.body) < length {
		var n int
		n, err = body.Read(x.body[len(x.body):length])
		x.body = x.body[:len(x.body)+n]
	}
	return err
}
