package berth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/cert"

	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/process"
)

// Namespace is Berth's own namespace.
const Namespace = "berth-system"

// A Server is a running berth serve. Always check the error from its Stop: that is where a data race shows.
type Server struct {
	*process.Process
	// URL is the base of /mutate and /validate, and OpsURL that of /healthz, /readyz and /metrics.
	URL, OpsURL string
	// CertDir holds tls.crt and tls.key, and CABundle verifies them.
	CertDir  string
	CABundle []byte

	cluster *controlplane.Cluster
}

// Serve starts berth serve as the cluster's administrator, and waits until it is ready.
// args come last, so they can override --kubeconfig or --shutdown-delay. ctx bounds only the start.
func Serve(ctx context.Context, cluster *controlplane.Cluster, args ...string) (*Server, error) {
	if err := cluster.CreateNamespace(ctx, Namespace, nil); err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, err
	}
	dir, err := os.MkdirTemp(cluster.Dir, "berth-")
	if err != nil {
		return nil, err
	}
	server, err := ServeIn(ctx, dir, append([]string{"--kubeconfig=" + cluster.Kubeconfig}, args...)...)
	if err != nil {
		return nil, err
	}
	server.cluster = cluster
	return server, nil
}

// ServeIn is Serve without a cluster, for use with --rules. The certificate and the log go to dir.
func ServeIn(ctx context.Context, dir string, args ...string) (*Server, error) {
	binary, err := Binary()
	if err != nil {
		return nil, err
	}
	return ServeBinary(ctx, binary, dir, args...)
}

// ServeBinary is ServeIn for any build of Berth.
func ServeBinary(ctx context.Context, binary, dir string, args ...string) (*Server, error) {
	address, err := process.FreeAddress()
	if err != nil {
		return nil, err
	}
	opsAddress, err := process.FreeAddress()
	if err != nil {
		return nil, err
	}
	s := &Server{URL: "https://" + address, OpsURL: "http://" + opsAddress, CertDir: filepath.Join(dir, "certs")}
	if s.CABundle, err = WriteCertificate(s.CertDir); err != nil {
		return nil, err
	}
	cmd := command(context.WithoutCancel(ctx), binary, append([]string{
		"serve", "--listen=" + address, "--ops-listen=" + opsAddress, "--cert-dir=" + s.CertDir, "--shutdown-delay=0s",
	}, args...)...)
	if s.Process, err = process.Start(cmd, filepath.Join(dir, "berth.log")); err != nil {
		return nil, err
	}
	err = s.WaitReady(ctx, func(ctx context.Context) error {
		_, err := s.Get(ctx, "/readyz")
		return err
	})
	if err != nil {
		s.Kill()
		return nil, err
	}
	return s, nil
}

// Get returns a page of the operations port, such as /metrics. Any status but 200 is an error.
func (s *Server) Get(ctx context.Context, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.OpsURL+path, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", path, response.Status, body)
	}
	return string(body), err
}

// WriteCertificate writes tls.crt and tls.key for 127.0.0.1 from a new CA, and returns the bundle that verifies them.
func WriteCertificate(dir string) ([]byte, error) {
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return nil, err
	}
	return chain, errors.Join(
		os.MkdirAll(dir, 0o700),
		os.WriteFile(filepath.Join(dir, "tls.key"), key, 0o600),
		os.WriteFile(filepath.Join(dir, "tls.crt"), chain, 0o600))
}
