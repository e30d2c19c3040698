package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	ctrlwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/berth-k8s/berth/pkg/webhook/admission"
)

// longestReview is the most that an API server waits for a webhook.
const longestReview = 30 * time.Second

// webhook is the HTTPS side of the server.
type webhook struct {
	address     string
	server      ctrlwebhook.Server
	certificate certificate
	listening   atomic.Bool
	drain       drain
}

func newWebhook(listen string, certificate certificate, handler *admission.Handler) (*webhook, error) {
	// This reports a bad or busy address at once, and picks a port for ":0",
	// which controller-runtime would read as its default.
	probe, err := net.Listen("tcp", listen)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	defer probe.Close()
	host, _, _ := net.SplitHostPort(listen)
	w := &webhook{address: probe.Addr().String(), certificate: certificate}

	// Server.Register would add per-request metrics of controller-runtime's own.
	mux := http.NewServeMux()
	mux.Handle("/mutate", w.drain.wrap(handler.Mutate))
	mux.Handle("/validate", w.drain.wrap(handler.Validate))
	mux.HandleFunc("/", noSuchRoute)
	w.server = ctrlwebhook.NewServer(ctrlwebhook.Options{
		Host:       host,
		Port:       probe.Addr().(*net.TCPAddr).Port,
		WebhookMux: mux,
		TLSOpts: []func(*tls.Config){func(config *tls.Config) {
			config.MinVersion = tls.VersionTLS12
			config.NextProtos = []string{"http/1.1"}
			config.GetCertificate = certificate.get
			config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
				w.drain.opened(hello.Conn)
				return nil, nil
			}
		}},
	})
	return w, nil
}

func noSuchRoute(w http.ResponseWriter, _ *http.Request) {
	// net/http would wait for the rest of the body for ever.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now())
	w.Header().Set("Connection", "close")
	http.Error(w, "the routes are /mutate and /validate", http.StatusNotFound)
}

func (w *webhook) ready() error {
	if w.drain.begun.Load() {
		return errors.New("shutting down")
	}
	if _, err := w.certificate.get(&tls.ClientHelloInfo{}); err != nil {
		return err
	}
	if !w.listening.Load() {
		if err := w.server.StartedChecker()(nil); err != nil {
			return err
		}
		w.listening.Store(true)
	}
	return nil
}

// serve takes reviews until delay after ctx ends: endpoints lag behind readiness.
// It returns when the last is answered.
func (w *webhook) serve(ctx context.Context, log logr.Logger, delay time.Duration) error {
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	stopped := make(chan error, 1)
	go func() { stopped <- w.server.Start(serving) }()
	select {
	case err := <-stopped:
		return err
	case <-ctx.Done():
	}

	w.drain.begun.Store(true)
	log.Info("Draining", "delay", delay.String())
	time.Sleep(delay)
	patience, cancel := context.WithTimeout(serving, longestReview)
	defer cancel()
	await(patience, func() bool { return w.drain.attached.Load() == 0 })
	w.drain.closeUnused()
	stop()
	return <-stopped
}
