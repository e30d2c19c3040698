package webhook

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/certwatcher"

	"github.com/berth-k8s/berth/certs"
)

// TLSOptions says where the serving certificate comes from.
type TLSOptions struct {
	// CertDir holds tls.crt and tls.key, which are read again when they change.
	CertDir string
	// SelfManaged takes the place of CertDir if it names a Secret. Its namespace
	// and log are the server's.
	SelfManaged certs.Options
}

// certificate supplies the serving certificate.
type certificate struct {
	// get fails while there is none, and so keeps the server unready.
	get func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	// run keeps it current until the last review is answered.
	run func(context.Context)
	// lifetime is set where the certificate's own dates overstate it, by backdating.
	lifetime time.Duration
}

func newCertificate(o Options) (certificate, error) {
	if o.TLS.SelfManaged.Secret != "" {
		return selfManagedCertificate(o)
	}
	return mountedCertificate(o)
}

func selfManagedCertificate(o Options) (certificate, error) {
	options := o.TLS.SelfManaged
	options.Namespace, options.Log = o.Mode.Namespace, o.Log
	manager, err := certs.New(o.Cluster, options)
	if err != nil {
		return certificate{}, fmt.Errorf("self-managed certificates: %w", err)
	}
	return certificate{get: manager.GetCertificate, run: manager.Run, lifetime: options.LeafValidity}, nil
}

func mountedCertificate(o Options) (certificate, error) {
	// A half-written pair does not load, and the one before it stays.
	watcher, err := certwatcher.New(filepath.Join(o.TLS.CertDir, corev1.TLSCertKey), filepath.Join(o.TLS.CertDir, corev1.TLSPrivateKeyKey))
	if err != nil {
		return certificate{}, fmt.Errorf("--cert-dir must hold tls.crt and tls.key: %w", err)
	}
	return certificate{get: watcher.GetCertificate, run: func(ctx context.Context) {
		if err := watcher.Start(ctx); err != nil && ctx.Err() == nil {
			o.Log.Error("Cannot watch the certificate; a new one needs a restart", "err", err)
		}
	}}, nil
}

func (c certificate) validity() (expiry time.Time, lifetime time.Duration, known bool) {
	current, err := c.get(&tls.ClientHelloInfo{})
	if err != nil || current.Leaf == nil {
		return time.Time{}, 0, false
	}
	return current.Leaf.NotAfter, cmp.Or(c.lifetime, current.Leaf.NotAfter.Sub(current.Leaf.NotBefore)), true
}
