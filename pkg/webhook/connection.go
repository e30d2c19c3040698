package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// maxHeaderLines is a limit that net/http lacks. Once parsed, a header of four
// bytes takes over a hundred.
const maxHeaderLines = 100

var errTooManyHeaders = errors.New("too many headers")

// epoch lets a monotonic time fit an atomic integer.
var epoch = time.Now()

// connection is one client of a listener.
type connection struct {
	// Conn is the plain text, and socket what carries it.
	net.Conn
	socket   net.Conn
	listener *listener
	// unshaken is Conn until its TLS handshake is tried.
	unshaken *tls.Conn
	// ctx ends with the connection, and so ends a request that waits for its turn.
	ctx    context.Context
	cancel context.CancelFunc

	// state is the http.ConnState that it entered at the time since.
	state, since atomic.Int64
	// lines counts those that were read while waiting for a request's headers.
	lines int
}

func newConnection(l *listener, socket net.Conn) *connection {
	c := &connection{Conn: socket, socket: socket, listener: l}
	if l.tls != nil {
		c.unshaken = tls.Server(socket, l.tls)
		c.Conn = c.unshaken
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.enter(http.StateNew)
	return c
}

func (c *connection) enter(state http.ConnState) {
	c.state.Store(int64(state))
	c.since.Store(int64(time.Since(epoch)))
	if state == http.StateIdle {
		c.lines = 0
	}
}

func (c *connection) is(state http.ConnState) bool {
	return c.state.Load() == int64(state)
}

func (c *connection) age() time.Duration {
	return time.Since(epoch) - time.Duration(c.since.Load())
}

func (c *connection) Read(p []byte) (int, error) {
	if c.is(http.StateActive) {
		// net/http reads one byte beside each handler, to notice a client that
		// leaves. A review is over before that could help, and the read costs a
		// system call and two wake-ups. Reading nothing ends it.
		if len(p) == 1 {
			return 0, nil
		}
		return c.Conn.Read(p)
	}
	if err := c.shakeHands(); err != nil {
		return 0, err
	}
	// A read can reach into the body, so lines count only once more is asked for.
	if c.lines > maxHeaderLines {
		return 0, errTooManyHeaders
	}
	n, err := c.Conn.Read(p)
	c.lines += bytes.Count(p[:n], []byte("\n"))
	return n, err
}

func (c *connection) shakeHands() error {
	if c.unshaken == nil {
		return nil
	}
	err := c.unshaken.HandshakeContext(c.ctx)
	c.unshaken = nil
	if err != nil {
		c.listener.handshakeLog.Do(func() {
			c.listener.log.Info("TLS handshake error", "client", c.RemoteAddr().String(), "reason", fmt.Sprintf("%.300s", err))
		})
	}
	return err
}

func (c *connection) Close() error {
	defer c.drop()
	return c.Conn.Close()
}

// drop closes the connection without TLS's farewell, which a client can stall.
func (c *connection) drop() {
	_ = c.socket.Close()
	c.cancel()
	c.listener.forget(c)
}
