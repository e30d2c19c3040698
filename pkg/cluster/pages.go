package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

// These bound the whole objects that are in memory at once.
const (
	pageSize     = 250
	maxPageBytes = 4 << 20
)

// pageTimeout is the API server's own default, for a connection that has gone dead.
const pageTimeout = time.Minute

// each visits a consistent list page by page, and returns its resource version.
// An object that visit keeps holds its whole page in memory.
func (s resourceReader) each(ctx context.Context, namespace, selector string, visit func(runtime.Object) error) (string, error) {
	// No resource version is set: with "0" the API server ignores the limit.
	options := metav1.ListOptions{LabelSelector: selector, Limit: pageSize}
	for {
		page, size, err := s.page(ctx, namespace, options)
		if size > maxPageBytes && err != nil && options.Limit > 1 {
			options.Limit = max(options.Limit/4, 1)
			continue
		}
		if err != nil {
			return "", fmt.Errorf("listing %s: %w", s.resource, err)
		}
		if size < maxPageBytes/4 {
			options.Limit = min(options.Limit*2, pageSize)
		}
		if err := meta.EachListItem(page, visit); err != nil {
			return "", err
		}
		list, err := meta.ListAccessor(page)
		if err != nil {
			return "", err
		}
		if options.Continue = list.GetContinue(); options.Continue == "" {
			return list.GetResourceVersion(), nil
		}
	}
}

// page also returns how many bytes it read. A page of several objects fails once it passes maxPageBytes.
func (s resourceReader) page(ctx context.Context, namespace string, options metav1.ListOptions) (runtime.Object, int, error) {
	// client-go would log a page that is given up as an error.
	ctx, cancel := context.WithTimeout(logr.NewContext(ctx, logr.Discard()), pageTimeout)
	defer cancel()
	meter := &pageMeter{limited: options.Limit > 1}
	page, err := s.list(context.WithValue(ctx, pageMeterKey{}, meter), namespace, options)
	return page, meter.size, err
}

var pageBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// readPage is Do and Get, less the garbage of a new buffer for each page. Decoding copies all that it keeps.
func readPage(ctx context.Context, request *rest.Request) (runtime.Object, error) {
	body, err := request.Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	buffer := pageBuffers.Get().(*bytes.Buffer)
	defer pageBuffers.Put(buffer)
	buffer.Reset()
	if _, err := buffer.ReadFrom(body); err != nil {
		return nil, err
	}
	return runtime.Decode(scheme.Codecs.UniversalDeserializer(), buffer.Bytes())
}

type pageMeterKey struct{}

// pageMeter counts a response as it is read. The API server limits a page by
// count alone, and a tenant's objects may be a thousand times the usual size.
type pageMeter struct {
	io.ReadCloser
	size    int
	limited bool
}

func (m *pageMeter) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	if m.size += n; m.limited && m.size > maxPageBytes {
		return n, errors.New("the page is too large")
	}
	return n, err
}

// meteredTransport passes a response through its request's pageMeter, if it has one.
type meteredTransport struct{ http.RoundTripper }

func meterPages(next http.RoundTripper) http.RoundTripper { return meteredTransport{next} }

func (t meteredTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if meter, metered := request.Context().Value(pageMeterKey{}).(*pageMeter); metered && err == nil {
		meter.ReadCloser, response.Body = response.Body, meter
	}
	return response, err
}

// WrappedRoundTripper lets client-go find the transport underneath.
func (t meteredTransport) WrappedRoundTripper() http.RoundTripper { return t.RoundTripper }
