package serve

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/process"
)

// serveFile starts a replica that has one rule and no cluster.
func serveFile(t *testing.T, args ...string) replica {
	dir := t.TempDir()
	rules := filepath.Join(dir, "rules.yaml")
	require.NoError(t, os.WriteFile(rules, []byte(poolRule("main", "db")), 0o600))
	server, err := berth.ServeIn(t.Context(), dir, append(args, "--rules="+rules)...)
	require.NoError(t, err)
	return site{t: t, apps: "anywhere"}.adopt(server)
}

func (r replica) address() string { return strings.TrimPrefix(r.URL, "https://") }

func (r replica) dial() *tls.Conn {
	config := trusting(r.CABundle)
	config.NextProtos = []string{"h2", "http/1.1"}
	conn, err := tls.Dial("tcp", r.address(), config)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	return conn
}

func TestWithAFileItNeedsNoClusterAndLogsNothingPerRequest(t *testing.T) {
	t.Parallel()
	r := serveFile(t)
	for range 20 {
		require.NoError(t, r.selects(r.pod(nil), "main=db"))
	}
	for _, line := range []string{
		`berth_admission_requests_total{outcome="patched",resource="pod"} 20`, `berth_admission_duration_seconds_count{resource="pod"} 20`,
		`berth_rule_hits_total{rule="main"} 20`, "berth_rules 1", "berth_ruleset_generation 1", "berth_build_info{", "berth_certificate_expiry_timestamp_seconds ",
	} {
		r.comesToReport(line)
	}
	assert.Equal(t, "http/1.1", r.dial().ConnectionState().NegotiatedProtocol)

	require.NoError(t, r.Stop())
	lines := strings.Split(strings.TrimSpace(r.Log()), "\n")
	assert.Less(t, len(lines), 20)
	for _, line := range lines {
		assert.True(t, json.Valid([]byte(line)), line)
	}
}

func TestItAnswersNoReviewUntilEverythingIsLoaded(t *testing.T) {
	t.Parallel()
	for resource, others := range map[string]string{
		"configmaps": "namespaces, nodes, persistentvolumes, persistentvolumeclaims",
		"nodes":      "namespaces, configmaps, persistentvolumes, persistentvolumeclaims",
	} {
		s := newSite(t, "without-"+resource)
		s.writeRules("main", poolRule("main", "db"))
		r := s.start(s.accountFor(others + ", deployments, replicasets, statefulsets, daemonsets, jobs, cronjobs"))
		r.eventually(func() error {
			if !strings.Contains(r.Log(), resource+" is forbidden") {
				return errors.New("the log does not give the cause")
			}
			_, err := r.Get(t.Context(), "/healthz")
			return err
		})
		_, err := r.Get(t.Context(), "/readyz")
		require.ErrorContains(t, err, "503")
		require.ErrorContains(t, r.selects(s.pod(nil), ""), "503")
		r.comesToReport("berth_ready 0")
		r.comesToReport(`berth_watch_failures_total{resource="` + resource + `"}`)

		s.grant("rest", `""`, resource)
		r.comesToSelect(s.pod(nil), "main=db")
		r.comesToReport("berth_ready 1")
	}
}

// start is serve that does not wait for readiness.
func (s site) start(args ...string) replica {
	dir := s.t.TempDir()
	address, err := process.FreeAddress()
	require.NoError(s.t, err)
	opsAddress, err := process.FreeAddress()
	require.NoError(s.t, err)
	server := &berth.Server{URL: "https://" + address, OpsURL: "http://" + opsAddress}
	server.CABundle, err = berth.WriteCertificate(dir)
	require.NoError(s.t, err)
	cmd, err := berth.Command(context.Background(), append([]string{
		"serve", "--listen", address, "--ops-listen", opsAddress, "--cert-dir", dir, "--namespace", s.home, "--shutdown-delay=0s",
	}, args...)...)
	require.NoError(s.t, err)
	server.Process, err = process.Start(cmd, filepath.Join(dir, "log"))
	require.NoError(s.t, err)
	return s.adopt(server)
}

func (r replica) comesToDrain() {
	r.t.Helper()
	require.NoError(r.t, r.Signal(syscall.SIGTERM))
	r.eventually(func() error {
		if _, err := r.Get(r.t.Context(), "/readyz"); err == nil || !strings.Contains(err.Error(), "shutting down") {
			return fmt.Errorf("want /readyz to say so, got %w", err)
		}
		return nil
	})
}

func TestDuringTheDelayItIsUnreadyServesAndSendsClientsAway(t *testing.T) {
	t.Parallel()
	r := serveFile(t, "--shutdown-delay=20s")
	r.comesToDrain()
	response, err := r.client.Post(r.URL+"/mutate", "application/json", strings.NewReader(string(reviewOf("Pod", r.apps, mustJSON(r.pod(nil)), false))))
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, http.StatusOK, response.StatusCode)
	assert.True(t, response.Close)
	<-r.Done()
}

// An API server pools a connection that it dialled and then did not need.
func TestNoConnectionStaysOpenThatWouldDropAReview(t *testing.T) {
	t.Parallel()
	r := serveFile(t)
	spare, idle := r.dial(), r.dial()
	fmt.Fprint(idle, "GET /mutate HTTP/1.1\r\nHost: berth\r\n\r\n")
	response, err := http.ReadResponse(bufio.NewReader(idle), nil)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())

	require.NoError(t, r.Signal(syscall.SIGTERM))
	r.eventually(func() error {
		if !strings.Contains(r.Log(), "Shutting down webhook server") {
			return errors.New("still taking reviews")
		}
		return nil
	})
	// net/http alone would hold the spare one open for five seconds.
	for name, conn := range map[string]net.Conn{"spare": spare, "idle": idle} {
		require.NoError(t, conn.SetReadDeadline(time.Now().Add(3*time.Second)))
		_, err := io.Copy(io.Discard, conn)
		assert.NotErrorIs(t, err, os.ErrDeadlineExceeded, name)
	}
	<-r.Done()
}

func TestAReviewInFlightAtShutdownStillReadsItsFacts(t *testing.T) {
	t.Parallel()
	s := newSite(t, "in-flight")
	s.writeRules("main", poolRule("main", "db"))
	r := s.serve()
	pod := s.ownedPod("web", "berth.dev/group", "web")
	pod.OwnerReferences[0].Name = "read-live"
	review := reviewOf("Pod", s.apps, mustJSON(pod), false)

	// "100 Continue" shows that the handler has begun to read.
	conn := r.dial()
	replies := bufio.NewReader(conn)
	status := func() int {
		response, err := http.ReadResponse(replies, nil)
		require.NoError(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	fmt.Fprintf(conn, "POST /mutate HTTP/1.1\r\nHost: berth\r\nContent-Type: application/json\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(review))
	require.Equal(t, http.StatusContinue, status())
	r.comesToDrain()
	_, err := conn.Write(review)
	require.NoError(t, err)
	assert.Equal(t, http.StatusOK, status())
	<-r.Done()
}

func TestSlowAndIdleClientsBlockNobodyAndAreDropped(t *testing.T) {
	t.Parallel()
	r := serveFile(t)
	silent, err := net.Dial("tcp", r.address())
	require.NoError(t, err)
	defer silent.Close()
	clients := map[string]net.Conn{"no handshake": silent}
	for name, sent := range map[string]string{
		"no request":       "",
		"half the headers": "POST /mutate HTTP/1.1\r\nHost: be",
		"half the body":    "POST /mutate HTTP/1.1\r\nHost: berth\r\nContent-Type: application/json\r\nContent-Length: 100\r\n\r\n{",
		"no such route":    "POST /other HTTP/1.1\r\nHost: berth\r\nContent-Length: 100\r\n\r\n{",
		"idle":             "GET /mutate HTTP/1.1\r\nHost: berth\r\n\r\n",
	} {
		clients[name] = r.dial()
		_, err := io.WriteString(clients[name], sent)
		require.NoError(t, err)
	}
	require.NoError(t, r.selects(r.pod(nil), "main=db"))
	for name, conn := range clients {
		require.NoError(t, conn.SetReadDeadline(time.Now().Add(5*time.Minute)))
		_, err := io.Copy(io.Discard, conn)
		assert.NotErrorIs(t, err, os.ErrDeadlineExceeded, name)
	}
}

func TestANewCertificateIsServedWithoutARestart(t *testing.T) {
	t.Parallel()
	r := serveFile(t)
	bundle, err := berth.WriteCertificate(r.CertDir)
	require.NoError(t, err)
	r.eventually(func() error {
		conn, err := tls.Dial("tcp", r.address(), trusting(bundle))
		if err == nil {
			err = conn.Close()
		}
		return err
	})
}
