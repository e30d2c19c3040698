// Package certs gives the replicas of a webhook their serving certificates,
// with no outside issuer.
//
// The replicas share one certificate authority through a Secret. Each of them
// keeps the authority's bundle in the webhook configurations, and signs its own
// leaf, whose key never leaves memory. There is no leader: every write carries
// the resource version that it was decided from.
//
// A new authority takes over in three steps, so that no handshake fails:
//
//  1. It joins the old one in the bundle.
//  2. Once every API server has had time to see that, replicas sign with it.
//  3. Once every replica has had time to do so, the old one leaves the bundle.
package certs

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	admissionclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

const (
	fieldManager = "berth"

	syncTimeout = 10 * time.Second
	retryDelay  = time.Second
	// minSyncGap keeps a fight with another injector from becoming a busy loop.
	minSyncGap = 100 * time.Millisecond
)

// Options names the objects that a Manager works on.
type Options struct {
	// Namespace holds the Service and the Secret.
	Namespace string
	// Service is what the API server calls. Only webhooks that name it get the bundle.
	Service string
	// Secret holds the authority. It needs get, watch, create, patch and update,
	// all of which can be granted for this name alone.
	Secret string
	// WebhookConfiguration names both the mutating and the validating
	// configuration; either may be absent. They need get, watch and patch.
	WebhookConfiguration string

	// CAValidity and LeafValidity are lifetimes. A certificate is replaced when
	// a third of its lifetime is left.
	CAValidity, LeafValidity time.Duration

	// Log defaults to slog.Default().
	Log *slog.Logger
}

// Manager keeps one replica's certificate valid and trusted.
type Manager struct {
	log           *slog.Logger
	schedule      schedule
	store         store
	registrations []registration
	issuer        *issuer
}

// New returns a Manager that has no certificate until it runs.
func New(config *rest.Config, o Options) (*Manager, error) {
	if o.Namespace == "" || o.Service == "" || o.Secret == "" || o.WebhookConfiguration == "" {
		return nil, errors.New("the namespace, Service, Secret and webhook configuration must all be named")
	}
	schedule, err := newSchedule(o.CAValidity, o.LeafValidity)
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.QPS, config.RateLimiter = -1, nil // minSyncGap is the limit, and a repair must not queue
	core, err := coreclient.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("creating the Secret client: %w", err)
	}
	admission, err := admissionclient.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("creating the webhook configuration client: %w", err)
	}
	return &Manager{
		log:           cmp.Or(o.Log, slog.Default()),
		schedule:      schedule,
		store:         store{secrets: core.Secrets(o.Namespace), namespace: o.Namespace, name: o.Secret},
		registrations: newRegistrations(admission.RESTClient(), o),
		issuer:        &issuer{schedule: schedule, dnsName: o.Service + "." + o.Namespace + ".svc"},
	}, nil
}

// GetCertificate is for tls.Config. It fails until there is a certificate that
// the API server trusts, so it also tells whether the replica is ready.
func (m *Manager) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if leaf := m.issuer.leaf.Load(); leaf != nil {
		return leaf, nil
	}
	return nil, errors.New("no trusted serving certificate yet")
}

// Run works until ctx ends. It logs and retries every failure, and keeps the
// present certificate meanwhile.
func (m *Manager) Run(ctx context.Context) {
	changed := make(chan struct{}, 1)
	var watches sync.WaitGroup
	defer watches.Wait()
	watches.Go(func() { notify(ctx, m.store.watch, changed) })
	for _, r := range m.registrations {
		watches.Go(func() { notify(ctx, r.watch, changed) })
	}

	var lastFailure string
	for sleep(ctx, minSyncGap) {
		err := errors.Join(m.sync(ctx), m.renewLeaf())
		wait := m.issuer.nextCheck(time.Now())
		switch {
		case err == nil:
			lastFailure = ""
		case apierrors.IsConflict(err): // another replica was first
			continue
		default:
			wait = retryDelay
			if ctx.Err() == nil && err.Error() != lastFailure {
				m.log.Error("Cannot maintain certificates; retrying", "err", err)
			}
			lastFailure = err.Error()
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(wait):
		}
	}
}

// sync brings the Secret and the bundles up to date.
func (m *Manager) sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()

	// The bundles are read before the Secret. A replica that injects a newer
	// bundle than the one decided here thus makes our write conflict.
	var found []webhooks
	var trusted []byte
	for _, r := range m.registrations {
		hooks, err := r.read(ctx)
		if err != nil {
			return err
		}
		found, trusted = append(found, hooks), append(trusted, hooks.bundles()...)
	}
	ca, err := m.agreeOnAuthority(ctx, trusted)
	if err != nil {
		return err
	}
	bundle := ca.bundle()
	for i, r := range m.registrations {
		injected, err := r.inject(ctx, found[i], bundle)
		if err != nil {
			return err
		}
		if injected {
			m.log.Info("Injected the CA bundle", "resource", r.resource, "name", r.name)
		}
	}
	m.issuer.published(ca, time.Now())
	return nil
}

// agreeOnAuthority returns the authority in the Secret, after any step of a
// rotation that is due. trusted holds what the API server accepts today.
func (m *Manager) agreeOnAuthority(ctx context.Context, trusted []byte) (*authority, error) {
	secret, err := m.store.read(ctx)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	ca, err := decodeAuthority(secret.Data)
	var step string
	switch {
	case errors.Is(err, errNotOurs):
		return nil, fmt.Errorf("leaving Secret %s alone: %w", m.store, err)
	case err != nil:
		// Running replicas may still serve leaves of the lost authority.
		step = "new authority: " + err.Error()
		ca, err = newAuthority(now, m.schedule.caValidity, parseCertificates(trusted))
	case due(ca.cert, m.schedule.caValidity, now):
		step = "new authority: the last one expires " + ca.cert.NotAfter.Format(time.RFC3339)
		ca, err = newAuthority(now, m.schedule.caValidity, append(ca.previous, ca.cert))
	case len(ca.previous) > 0 && m.issuer.trustedFor(ca, now) >= m.schedule.overlap:
		step = "previous authority retired"
		ca.previous = nil
	default:
		return ca, nil
	}
	if err != nil {
		return nil, err
	}
	if err := m.store.write(ctx, secret, ca); err != nil {
		return nil, err
	}
	m.log.Info("Updated the certificate authority", "secret", m.store.String(), "step", step)
	return ca, nil
}

func (m *Manager) renewLeaf() error {
	renewed, err := m.issuer.renew(time.Now())
	if renewed {
		m.log.Info("Issued a serving certificate", "expires", m.issuer.leaf.Load().Leaf.NotAfter)
	}
	return err
}
