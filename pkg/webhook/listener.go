package webhook

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"

	"github.com/berth-k8s/berth/pkg/webhook/admission"
)

const (
	// evictionAge is how long a connection may stay in one state while others
	// wait for its place. A handshake or a review takes far less.
	evictionAge = 500 * time.Millisecond
	// maxHeaderBytes gives 8 KiB, since net/http adds 4 of its own.
	maxHeaderBytes = 4 << 10
	// idleTimeout is that of the API server's client.
	idleTimeout = 90 * time.Second
)

// listener keeps at most limit connections open. At the limit, the one that has
// gone longest without progress makes room: a plain limit would let stalled
// clients lock the API server out.
type listener struct {
	net.Listener
	limit int
	// tls is nil for plain HTTP.
	tls *tls.Config
	log logr.Logger
	// Any client can fail a handshake, so few failures are logged.
	handshakeLog rate.Sometimes

	mu   sync.Mutex
	open map[*connection]struct{}
}

func listen(address string, limit int, config *tls.Config, log logr.Logger) (*listener, error) {
	socket, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return &listener{
		Listener: socket, limit: limit, tls: config, log: log,
		handshakeLog: rate.Sometimes{First: 5, Interval: 10 * time.Second},
		open:         map[*connection]struct{}{},
	}, nil
}

// newServer returns a server for a listener's connections.
func newServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler:        handler,
		MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout:    admission.ClientTimeout,
		IdleTimeout:    idleTimeout,
		ConnState:      func(conn net.Conn, state http.ConnState) { conn.(*connection).enter(state) },
		ConnContext:    func(_ context.Context, conn net.Conn) context.Context { return conn.(*connection).ctx },
	}
}

// Accept must have only one caller at a time.
func (l *listener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	for oldest := l.oldestIfFull(); oldest != nil; oldest = l.oldestIfFull() {
		if oldest.age() >= evictionAge {
			oldest.drop()
		} else {
			time.Sleep(evictionAge / 100)
		}
	}
	conn := newConnection(l, socket)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open[conn] = struct{}{}
	return conn, nil
}

func (l *listener) oldestIfFull() (oldest *connection) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.open) < l.limit {
		return nil
	}
	for conn := range l.open {
		if oldest == nil || conn.since.Load() < oldest.since.Load() {
			oldest = conn
		}
	}
	return oldest
}

func (l *listener) forget(conn *connection) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.open, conn)
}

// closeUnused takes spare connections out of the API server's pool. Shutdown
// would leave them open, and yet drop a review that is sent on one.
func (l *listener) closeUnused() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for conn := range l.open {
		if conn.is(http.StateNew) {
			_ = conn.socket.Close()
		}
	}
}
