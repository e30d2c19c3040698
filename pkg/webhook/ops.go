package webhook

import (
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/go-logr/logr"
)

// maxOpsConnections is plenty for a kubelet's probes and a few scrapers.
const maxOpsConnections = 64

// newOps returns the server for probes and metrics, and its open listener.
func newOps(address string, ready func() error, metrics http.Handler, log logr.Logger) (*http.Server, net.Listener, error) {
	listener, err := listen(address, maxOpsConnections, nil, log)
	if err != nil {
		return nil, nil, fmt.Errorf("--ops-listen: %w", err)
	}
	mux := http.NewServeMux()
	// Liveness ignores the API server: a restart would not bring that back.
	mux.Handle("GET /healthz", probe(func() error { return nil }))
	mux.Handle("GET /readyz", probe(ready))
	mux.Handle("GET /metrics", metrics)
	server := newServer(mux)
	server.WriteTimeout = 30 * time.Second
	return server, listener, nil
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}
