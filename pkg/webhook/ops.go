package webhook

import (
	"fmt"
	"net"
	"net/http"
	"time"
)

// newOps returns the server for probes and metrics, and its open listener.
func newOps(listen string, ready func() error, metrics http.Handler) (*http.Server, net.Listener, error) {
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return nil, nil, fmt.Errorf("--ops-listen: %w", err)
	}
	mux := http.NewServeMux()
	// Liveness ignores the API server: a restart would not bring that back.
	mux.Handle("GET /healthz", probe(func() error { return nil }))
	mux.Handle("GET /readyz", probe(ready))
	mux.Handle("GET /metrics", metrics)
	return &http.Server{
		Handler:        mux,
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   30 * time.Second,
		IdleTimeout:    90 * time.Second,
		MaxHeaderBytes: 64 << 10,
	}, listener, nil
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
