package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"github.com/berth-k8s/berth/pkg/webhook/admission"
)

const (
	// longestReview is the most that an API server waits for a webhook.
	longestReview = 30 * time.Second
	// maxConnections is over twice an API server's own limit of 200 writes at once.
	maxConnections = 512
)

// webhook is the HTTPS side of the server.
type webhook struct {
	listener    *listener
	certificate certificate
	handler     *admission.Handler
	draining    atomic.Bool
}

func newWebhook(address string, certificate certificate, handler *admission.Handler, log logr.Logger) (*webhook, error) {
	listener, err := listen(address, maxConnections, &tls.Config{
		MinVersion:     tls.VersionTLS12,
		NextProtos:     []string{"http/1.1"},
		GetCertificate: certificate.get,
		// An answer is of use only when it is whole, so one write is best.
		DynamicRecordSizingDisabled: true,
	}, log)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	return &webhook{listener: listener, certificate: certificate, handler: handler}, nil
}

func (h *webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if h.draining.Load() {
		// The API server would keep this connection, and lose a review when we
		// close it under one. This way it dials another replica.
		w.Header().Set("Connection", "close")
	}
	switch r.URL.Path {
	case "/mutate":
		h.handler.Mutate(w, r)
	case "/validate":
		h.handler.Validate(w, r)
	default:
		w.Header().Set("Connection", "close")
		http.Error(w, "the routes are /mutate and /validate", http.StatusNotFound)
	}
}

func (h *webhook) ready() error {
	if h.draining.Load() {
		return errors.New("shutting down")
	}
	_, err := h.certificate.get(&tls.ClientHelloInfo{})
	return err
}

// serve takes reviews until delay after ctx ends: endpoints lag behind readiness.
// It returns when the last is answered.
func (h *webhook) serve(ctx context.Context, log logr.Logger, delay time.Duration) error {
	server := newServer(h)
	server.RegisterOnShutdown(h.listener.closeUnused)
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(h.listener) }()
	select {
	case err := <-stopped:
		return err
	case <-ctx.Done():
	}

	h.draining.Store(true)
	log.Info("Draining", "delay", delay.String())
	time.Sleep(delay)
	log.Info("Shutting down webhook server")
	patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), longestReview)
	defer cancel()
	if err := server.Shutdown(patience); err != nil {
		log.Error(err, "Dropping the requests that are still open")
	}
	return nil
}
