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
	"k8s.io/client-go/rest"

	"github.com/berth-k8s/berth/pkg/cluster"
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

	// Cluster supplies rules and facts. If it is nil, Rules alone decide.
	Cluster *rest.Config
	Mode    cluster.Mode
	Rules   []ruleset.Ruleset

	Log *slog.Logger
}

// Run serves until ctx ends, and then drains.
func Run(ctx context.Context, o Options) error {
	if err := tuneGC(); err != nil {
		return err
	}
	log := logr.FromSlogHandler(o.Log.Handler())
	observer := metrics.New(version.Get())
	source, err := newSource(o, observer)
	if err != nil {
		return err
	}
	certificate, err := newCertificate(o)
	if err != nil {
		return err
	}
	observer.WatchCertificate(certificate.expiry)
	source.config.Log = log
	hook, err := newWebhook(o.Listen, certificate, admission.New(source.config))
	if err != nil {
		return err
	}
	ready := func() error { return errors.Join(source.ready(), hook.ready()) }
	observer.WatchReadiness(ready)
	ops, opsListener, err := newOps(o.OpsListen, ready, observer.Handler())
	if err != nil {
		return err
	}

	// Rules, facts and certificates stay current until the last review is answered.
	background, stop := context.WithCancel(logr.NewContext(context.WithoutCancel(ctx), log))
	var running sync.WaitGroup
	defer running.Wait()
	defer ops.Close()
	defer stop()
	for _, run := range append(source.workers, certificate.run) {
		running.Go(func() { run(background) })
	}
	running.Go(func() { announceReady(background, log, ready) })
	running.Go(func() {
		if err := ops.Serve(opsListener); !errors.Is(err, http.ErrServerClosed) {
			log.Error(err, "Probes and metrics have stopped")
		}
	})

	log.Info("Starting", "version", version.Get(), "listen", hook.address, "opsListen", opsListener.Addr().String())
	if err := hook.serve(ctx, log, o.ShutdownDelay); err != nil {
		return fmt.Errorf("serving on %s: %w", o.Listen, err)
	}
	log.Info("Stopped")
	return nil
}

func announceReady(ctx context.Context, log logr.Logger, ready func() error) {
	if await(ctx, func() bool { return ready() == nil }) {
		log.Info("Ready")
	}
}

// await returns true once done holds, or false if ctx ends first.
func await(ctx context.Context, done func() bool) bool {
	for !done() {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(20 * time.Millisecond):
		}
	}
	return true
}
