package webhook

import (
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// youngConnection is over the five seconds for which net/http's Shutdown
// spares a connection that has carried no request.
const youngConnection = 10 * time.Second

// drain lets requests finish at shutdown. controller-runtime derives their
// contexts from the one that stops it, so stopping must wait for those that
// began before the drain, and later ones are detached from it.
type drain struct {
	begun    atomic.Bool
	attached atomic.Int64
	// unused holds the young connections that have carried no request, by remote address.
	unused sync.Map
}

func (d *drain) opened(conn net.Conn) {
	address := conn.RemoteAddr().String()
	d.unused.Store(address, conn)
	time.AfterFunc(youngConnection, func() { d.unused.CompareAndDelete(address, conn) })
}

// closeUnused takes spare connections out of the API server's pool. Shutdown
// would leave them open, and yet drop a review that is sent on one.
func (d *drain) closeUnused() {
	for address, value := range d.unused.Range {
		if conn, ok := value.(net.Conn); ok && d.unused.CompareAndDelete(address, conn) {
			_ = conn.Close()
		}
	}
}

func (d *drain) wrap(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		d.unused.Delete(r.RemoteAddr)
		d.attached.Add(1)
		if !d.begun.Load() {
			defer d.attached.Add(-1)
			next(w, r)
			return
		}
		d.attached.Add(-1)
		// The API server would keep this connection, and lose a review when we
		// close it under one. This way it dials another replica.
		w.Header().Set("Connection", "close")
		next(w, r.WithContext(context.WithoutCancel(r.Context())))
	}
}
