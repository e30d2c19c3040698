package certs

import (
	"crypto/tls"
	"crypto/x509"
	"sync/atomic"
	"time"
)

// issuer decides when this replica takes a new leaf. It measures waits from
// what the replica saw itself, so clocks need not agree, and a restart can only
// make a wait longer. Only leaf may be read from other goroutines.
type issuer struct {
	schedule schedule
	dnsName  string

	// ca is the last authority seen in every bundle, first at trustedSince.
	ca           *authority
	trustedSince time.Time

	leaf   atomic.Pointer[tls.Certificate]
	signer *x509.Certificate
}

// published records that every bundle holds ca.
func (i *issuer) published(ca *authority, now time.Time) {
	if i.ca == nil || !i.ca.cert.Equal(ca.cert) {
		i.trustedSince = now
	}
	i.ca = ca
}

// trustedFor is how long every bundle is known to have held ca.
func (i *issuer) trustedFor(ca *authority, now time.Time) time.Duration {
	if i.ca == nil || !i.ca.cert.Equal(ca.cert) {
		return 0
	}
	return now.Sub(i.trustedSince)
}

// settling is how much longer an API server may know only the previous
// authority. With none, nothing else is trusted and waiting gains nothing.
func (i *issuer) settling(now time.Time) time.Duration {
	if i.ca == nil || len(i.ca.previous) == 0 {
		return 0
	}
	return max(0, i.schedule.settle-now.Sub(i.trustedSince))
}

// renew replaces the leaf if it is absent, old or from another authority.
func (i *issuer) renew(now time.Time) (bool, error) {
	if i.ca == nil || i.settling(now) > 0 {
		return false, nil
	}
	if leaf := i.leaf.Load(); leaf != nil && i.signer.Equal(i.ca.cert) {
		canExtend := leaf.Leaf.NotAfter.Before(i.ca.cert.NotAfter)
		if !canExtend || !due(leaf.Leaf, i.schedule.leafValidity, now) {
			return false, nil
		}
	}
	leaf, err := i.ca.issue(i.dnsName, now, i.schedule.leafValidity)
	if err != nil {
		return false, err
	}
	i.signer = i.ca.cert
	i.leaf.Store(leaf)
	return true, nil
}

// nextCheck is how long to wait if nothing changes.
func (i *issuer) nextCheck(now time.Time) time.Duration {
	if i.ca != nil && !i.ca.cert.Equal(i.signer) {
		return i.settling(now)
	}
	return i.schedule.resync
}
