package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// These bound the whole objects that are in memory at once.
const (
	pageSize     = 250
	maxPageBytes = 4 << 20
)

// pageTimeout is the API server's own default, for a connection that has gone dead.
const pageTimeout = time.Minute

// each visits a consistent list page by page, and returns its resource version.
// An object that visit keeps may hold its whole page in memory.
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
		if err := s.eachItem(page, visit); err != nil {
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
