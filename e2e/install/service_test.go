package install_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/berth"
)

// A service does for Berth's Service what kube-proxy would: new connections go
// to the replicas that were last seen ready, and open ones stay where they are.
type service struct {
	address string

	mu    sync.Mutex
	ready []*replica
	turn  int
}

func startService(t *testing.T) *service {
	t.Helper()
	installed, err := cluster.Client.CoreV1().Services(berth.Namespace).Get(t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
	ip := netip.MustParseAddr(installed.Spec.ClusterIP)
	require.True(t, ip.IsLoopback())
	s := &service{address: netip.AddrPortFrom(ip, uint16(installed.Spec.Ports[0].Port)).String()}
	listener, err := net.Listen("tcp", s.address)
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go s.forward(client)
		}
	}()
	return s
}

// follow probes a replica for as long as it lives.
func (s *service) follow(r *replica, path string) {
	go func() {
		for {
			_, err := r.Get(context.Background(), path)
			s.setReady(r, err == nil)
			select {
			case <-r.Done():
				s.setReady(r, false)
				return
			case <-time.After(200 * time.Millisecond):
			}
		}
	}()
}

func (s *service) setReady(r *replica, ready bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.Index(s.ready, r); ready && i < 0 {
		s.ready = append(s.ready, r)
	} else if !ready && i >= 0 {
		s.ready = slices.Delete(s.ready, i, i+1)
	}
}

func (s *service) routesTo(r *replica) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.ready, r) {
		return errors.New("the replica is not ready")
	}
	return nil
}

func (s *service) dial() (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.ready) == 0 {
		return nil, errors.New("no replica is ready")
	}
	s.turn++
	return net.Dial("tcp", s.ready[s.turn%len(s.ready)].address)
}

// forward does not try another replica after a failure: neither does a real Service.
func (s *service) forward(client net.Conn) {
	defer client.Close()
	server, err := s.dial()
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}
