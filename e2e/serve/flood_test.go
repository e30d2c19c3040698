package serve

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/berth-k8s/berth/e2e/internal/berth"
)

const (
	// patience is less than the 10 s that a review would wait behind a flood's, and leaves room for a busy machine.
	patience = 8 * time.Second
	// shortestLimit is the least time after which Berth may give a client up.
	shortestLimit = 2 * time.Second
)

const floodRules = `{apiVersion: berth.dev/v1, kind: Ruleset, rules: [
  {name: main, match: {}, enforce: true, nodeSelector: {main: db}, tolerations: [{key: main, value: db}], topologyPolicy: [spreadAcrossZones, onePerNode]}]}`

// A flood returns once its clients have been answered, or have stalled.
type flood func(r replica) error

func reviews(clients int, pod string) flood { return posts(clients, "/mutate", "Pod", pod) }

func checks(clients int, configMap string) flood {
	return posts(clients, "/validate", "ConfigMap", configMap)
}

// posts sends an object from many clients at once. Each must get an answer, unless a time limit has passed.
func posts(clients int, route, kind, object string) flood {
	return func(r replica) error {
		review := bytes.Replace(reviewOf(kind, r.apps, []byte(`"OBJECT"`), false), []byte(`"OBJECT"`), []byte(object), 1)
		var all errgroup.Group
		var answered atomic.Bool
		for range clients {
			all.Go(func() error {
				start := time.Now()
				_, err := r.post(route, review)
				if err == nil {
					answered.Store(true)
				} else if time.Since(start) < shortestLimit {
					return err
				}
				return nil
			})
		}
		if err := all.Wait(); err != nil || answered.Load() {
			return err
		}
		return errors.New("no client was answered")
	}
}

// stalled opens connections that send something and then wait for the test to end.
func stalled(clients int, dial func(replica) (net.Conn, error), sent string) flood {
	return func(r replica) error {
		var all errgroup.Group
		all.SetLimit(50)
		for range clients {
			all.Go(func() error {
				conn, err := dial(r)
				if err != nil {
					return err
				}
				r.t.Cleanup(func() { conn.Close() })
				// Berth may close the connection, or stop reading from it.
				_ = conn.SetWriteDeadline(time.Now().Add(time.Second))
				_, _ = io.WriteString(conn, sent)
				return nil
			})
		}
		return all.Wait()
	}
}

func overTLS(r replica) (net.Conn, error) { return tls.Dial("tcp", r.address(), trusting(r.CABundle)) }
func overTCP(r replica) (net.Conn, error) { return net.Dial("tcp", r.address()) }
func toOps(r replica) (net.Conn, error) {
	return net.Dial("tcp", strings.TrimPrefix(r.OpsURL, "http://"))
}

func empties(n int) string { return "[{}" + strings.Repeat(",{}", n-1) + "]" }

func unfinishedHeaders(size int) string {
	headers := []byte("POST /mutate HTTP/1.1\r\nHost: berth\r\n")
	for i := int64(0); len(headers) < size; i++ {
		headers = append(strconv.AppendInt(headers, i, 36), ":\n"...)
	}
	return string(headers)
}

func unfinishedBody(sent, size int) string {
	return fmt.Sprintf("POST /mutate HTTP/1.1\r\nHost: berth\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n", size) + strings.Repeat(" ", sent)
}

// servesAsUsual uses new connections.
func (r replica) servesAsUsual() error {
	r.client = &http.Client{Timeout: patience, Transport: &http.Transport{TLSClientConfig: trusting(r.CABundle), DisableKeepAlives: true}}
	large := r.pod(nil)
	large.Spec.Containers[0].Args = []string{strings.Repeat("x", 100_000)}
	probe, err := r.client.Get(r.OpsURL + "/readyz")
	if err == nil {
		err = probe.Body.Close()
	}
	return errors.Join(err, r.selects(r.pod(nil), "main=db"), r.selects(large, "main=db"))
}

func TestAFloodTakesUnder256MiBAndOthersAreStillServed(t *testing.T) {
	t.Setenv("BERTH_MEMORY_LIMIT", fmt.Sprint(512<<20))
	binary, err := berth.PlainBinary()
	require.NoError(t, err)
	for name, flood := range map[string]flood{
		"19,000 tolerations": reviews(200, `{"spec":{"tolerations":`+empties(19_000)+`}}`),
		"9,000 tolerations":  reviews(100, `{"spec":{"tolerations":`+empties(9_000)+`}}`),
		"every list full": reviews(30, fmt.Sprintf(`{"spec":{"tolerations":%s,"topologySpreadConstraints":%[1]s,
			"affinity":{"podAntiAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":%[1]s}}}}`, empties(19_000))),
		"deep nesting":          reviews(400, `{"a":`+strings.Repeat("[", 10_000)+strings.Repeat("]", 10_000)+`}`),
		"long labels":           reviews(20, `{"metadata":{"labels":{"app":"`+strings.Repeat("x", 2_000_000)+`"}}}`),
		"the longest label":     reviews(4, `{"metadata":{"labels":{"app":"\n`+strings.Repeat("x", 39<<20)+`"}}}`),
		"the largest bodies":    reviews(8, `{"a":"`+strings.Repeat("x", 39<<20)+`"}`),
		"a dense ConfigMap":     checks(2, `{"metadata":{"managedFields":`+empties(3_000_000)+`}}`),
		"long headers":          stalled(100, overTLS, unfinishedHeaders(970_000)),
		"long headers, ops":     stalled(100, toOps, unfinishedHeaders(970_000)),
		"many headers":          stalled(1000, overTLS, unfinishedHeaders(8_000)),
		"many headers, no body": stalled(1000, overTLS, unfinishedHeaders(4_000)+"Content-Type: application/json\r\nContent-Length: 65000\r\n\r\n"),
		"many headers, ops":     stalled(150, toOps, unfinishedHeaders(8_000)),
		"no handshake":          stalled(1000, overTCP, ""),
		"stalled bodies":        stalled(1000, overTLS, unfinishedBody(69_000, 70_000)),
		"stalled large bodies":  stalled(50, overTLS, unfinishedBody(6<<20, 7<<20)),
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			rules := filepath.Join(dir, "rules.yaml")
			require.NoError(t, os.WriteFile(rules, []byte(floodRules), 0o600))
			server, err := berth.ServeBinary(t.Context(), binary, dir, "--rules="+rules)
			require.NoError(t, err)
			r := site{t: t, apps: "anywhere"}.adopt(server)

			ended := make(chan error, 1)
			go func() { ended <- flood(r) }()
			var slowest time.Duration
			for last := false; !last; time.Sleep(50 * time.Millisecond) {
				last = len(ended) > 0
				start := time.Now()
				assert.NoError(t, r.servesAsUsual())
				slowest = max(slowest, time.Since(start))
			}
			require.NoError(t, <-ended)
			peak, err := r.PeakMiB()
			require.NoError(t, err)
			t.Logf("peak %.0f MiB; a probe and two ordinary reviews took at most %v", peak, slowest.Round(time.Millisecond))
			assert.Less(t, peak, 256.0)
		})
	}
}

func TestFailedHandshakesAreLoggedAtABoundedRate(t *testing.T) {
	t.Parallel()
	r := serveFile(t)
	for range 200 {
		_, err := tls.Dial("tcp", r.address(), trusting(nil))
		require.Error(t, err)
	}
	require.NoError(t, r.Stop())
	assert.Contains(t, r.Log(), "TLS handshake error")
	assert.Less(t, strings.Count(r.Log(), "TLS handshake error"), 20)
}
