// Package webhook wires the webhook together: TLS, probes, metrics and shutdown.
package webhook

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/berth-k8s/berth/pkg/cluster"
	"github.com/berth-k8s/berth/pkg/cluster/heap"
	"github.com/berth-k8s/berth/pkg/ruleset"
	"github.com/berth-k8s/berth/pkg/text/version"
	"github.com/berth-k8s/berth/pkg/webhook/admission"
	"github.com/berth-k8s/berth/pkg/webhook/metrics"
)

// Options are the settings of one server.
type Options struct {
	// Listen takes reviews over HTTPS, and OpsListen probes and scrapes over HTTP.
	Listen, OpsListen string
	TLS               TLSOptions
	// ShutdownDelay is how long reviews are still taken after readiness fails.
	ShutdownDelay time.Duration
	// MaxStaleness is how long a replica that is cut off from the API server stays ready. 0 is for ever.
	MaxStaleness time.Duration

	// Cluster supplies rules and facts. If it is nil, Rules alone decide.
	Cluster *rest.Config
	Mode    cluster.Mode
	Rules   []ruleset.Ruleset

	Log *slog.Logger
}

// Run serves until ctx ends, and then drains.
func Run(ctx context.Context, o Options) error {
	if err := heap.LimitToContainer(); err != nil {
		return err
	}
	log := logr.FromSlogHandler(o.Log.Handler())
	observer := metrics.New(version.Get())
	backend, err := newBackend(ctx, o, observer)
	if err != nil {
		return err
	}
	certificate, err := newCertificate(o)
	if err != nil {
		return err
	}
	observer.WatchCertificate(certificate.validity)
	backend.config.Log = log
	hook, err := newWebhook(o.Listen, certificate, admission.New(backend.config), log)
	if err != nil {
		return err
	}
	defer hook.listener.Close()
	ready := func() error { return errors.Join(backend.ready(), hook.ready()) }
	observer.WatchReadiness(ready)
	ops, opsListener, err := newOps(o.OpsListen, ready, observer.Handler(), log)
	if err != nil {
		return err
	}

	// Rules, facts and certificates stay current until the last review is answered.
	background, stop := context.WithCancel(logr.NewContext(context.WithoutCancel(ctx), log))
	var running sync.WaitGroup
	defer running.Wait()
	defer ops.Close()
	defer stop()
	for _, run := range append(backend.workers, certificate.run, heap.PaceServer) {
		running.Go(func() { run(background) })
	}
	running.Go(func() {
		isReady := func(context.Context) (bool, error) { return ready() == nil, nil }
		if wait.PollUntilContextCancel(background, 20*time.Millisecond, true, isReady) == nil {
			log.Info("Ready")
		}
	})
	running.Go(func() {
		if err := ops.Serve(opsListener); !errors.Is(err, http.ErrServerClosed) {
			log.Error(err, "Probes and metrics have stopped")
		}
	})

	log.Info("Starting", "version", version.Get(), "listen", hook.listener.Addr().String(), "opsListen", opsListener.Addr().String())
	if err := hook.serve(ctx, log, o.ShutdownDelay); err != nil {
		return fmt.Errorf("serving on %s: %w", o.Listen, err)
	}
	log.Info("Stopped")
	return nil
}
