package serve

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
)

// wire carries connections to the API server, until it is told to swallow their bytes.
type wire struct {
	// Connections are numbered from 1, and those up to dead carry nothing.
	opened, dead atomic.Int64
}

func (w *wire) killOpen() { w.dead.Store(w.opened.Load()) }

func (w *wire) killAll() { w.dead.Store(1 << 62) }

// wired returns the flag that makes Berth reach the API server through a wire.
func (s site) wired() (*wire, string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(s.t, err)
	var w wire
	var running sync.WaitGroup
	s.t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for in, err := listener.Accept(); err == nil; in, err = listener.Accept() {
			out, err := net.Dial("tcp", strings.TrimPrefix(cluster.Config.Host, "https://"))
			if !assert.NoError(s.t, err) {
				return
			}
			number := w.opened.Add(1)
			running.Go(func() { w.carry(number, in, out); in.Close(); out.Close() })
			running.Go(func() { w.carry(number, out, in) })
		}
	})
	config, err := clientcmd.LoadFromFile(cluster.Kubeconfig)
	require.NoError(s.t, err)
	for _, target := range config.Clusters {
		target.Server = "https://" + listener.Addr().String()
	}
	path := filepath.Join(s.t.TempDir(), "kubeconfig")
	require.NoError(s.t, clientcmd.WriteToFile(*config, path))
	return &w, "--kubeconfig=" + path
}

func (w *wire) carry(number int64, from, to net.Conn) {
	buffer := make([]byte, 32<<10)
	for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
		if number > w.dead.Load() {
			_, _ = to.Write(buffer[:n])
		}
	}
}

func (r replica) comesToBeUnready(cause string) {
	r.t.Helper()
	r.eventually(func() error {
		if _, err := r.Get(r.t.Context(), "/readyz"); err == nil || !strings.Contains(err.Error(), cause) {
			return fmt.Errorf("want /readyz to say %q, got %w", cause, err)
		}
		return nil
	})
}

func TestAConnectionThatGoesDeadIsReplaced(t *testing.T) {
	t.Parallel()
	s := newSite(t, "dead")
	s.writeRules("main", poolRule("main", "before"))
	wire, kubeconfig := s.wired()
	// Left to itself, client-go takes 45 s, so the replica would turn stale first.
	r := s.serve(kubeconfig, "--max-staleness=30s")
	wire.killOpen()
	s.writeRules("main", poolRule("main", "after"))
	s.apply("", "apiVersion: v1\nkind: Namespace\nmetadata: {name: %s, annotations: {berth.dev/node-selector: ns=after}}", s.apps)
	var unready error
	r.eventually(func() error {
		_, err := r.Get(t.Context(), "/readyz")
		unready = errors.Join(unready, err)
		return r.selects(s.pod(nil), "main=after,ns=after")
	})
	assert.NoError(t, unready)
}

func TestAReplicaThatIsCutOffIsNotReady(t *testing.T) {
	t.Parallel()
	s := newSite(t, "cut-off")
	s.writeRules("main", poolRule("main", "before"))
	wire, kubeconfig := s.wired()
	strict, lenient := s.serve(kubeconfig, "--max-staleness=8s"), s.serve(kubeconfig, "--max-staleness=0")
	wire.killAll()
	s.writeRules("main", poolRule("main", "after"))

	strict.comesToBeUnready("the rules may be stale")
	for _, r := range []replica{strict, lenient} {
		r.comesToReport(`berth_watch_failures_total{resource="configmaps"}`)
		require.NoError(t, r.selects(s.pod(nil), "main=before"), "a review that still arrives is answered")
	}
	lenient.comesToReport("berth_ready 1")

	wire.killOpen()
	strict.comesToReport("berth_ready 1")
	strict.comesToSelect(s.pod(nil), "main=after")
}

func TestSettingsAreReadPastABrokenConversionWebhook(t *testing.T) {
	t.Parallel()
	s := newSite(t, "conversion")
	broken := httptest.NewTLSServer(http.NotFoundHandler())
	t.Cleanup(broken.Close)
	define := func(storage string) {
		const version = "{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object}}}"
		s.apply("", `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusters.postgresql.cnpg.io}
spec:
  group: postgresql.cnpg.io
  scope: Namespaced
  names: {plural: clusters, kind: Cluster}
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: %q}}}
  versions: [`+version+", "+version+"]", broken.URL, "v1", storage == "v1", "v2", storage == "v2")
	}
	define("v1")
	// Apply would have the API server convert the object, to track its fields.
	s.eventually(func() error {
		_, err := cluster.Client.CoreV1().RESTClient().Post().AbsPath("/apis/postgresql.cnpg.io/v1/namespaces", s.apps, "clusters").
			SetHeader("Content-Type", "application/json").
			Body([]byte(`{"apiVersion": "postgresql.cnpg.io/v1", "kind": "Cluster", "metadata": {"name": "db", "annotations": {"berth.dev/node-selector": "disk=ssd"}}}`)).
			DoRaw(t.Context())
		return err
	})
	pod := s.pod(map[string]string{"cnpg.io/cluster": "db"})
	r := s.serve()
	require.NoError(t, r.selects(pod, "disk=ssd"))
	r.comesToCache(pod, "disk=ssd")
	assert.Empty(t, r.series(`berth_watch_failures_total{resource="clusters.`), "v2 is preferred, and never tried")

	// Now v2 is the storage version too, but the object is still stored as v1.
	define("v2")
	s.serve().comesToSelect(pod, "disk=ssd")
}
