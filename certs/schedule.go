package certs

import (
	"crypto/x509"
	"fmt"
	"time"
)

// minValidity leaves room for a rotation's steps, given that X.509 counts in
// whole seconds.
const minValidity = 10 * time.Second

// schedule holds the times of a rotation. The waits shrink with short-lived
// certificates, so that a switch fits in the last third of their life.
type schedule struct {
	caValidity, leafValidity time.Duration
	// settle is how long API servers get to see a new bundle.
	settle time.Duration
	// overlap is how long replicas get to leave the previous authority.
	overlap time.Duration
	// resync is the longest time between two checks.
	resync time.Duration
}

func newSchedule(caValidity, leafValidity time.Duration) (schedule, error) {
	if leafValidity < minValidity {
		return schedule{}, fmt.Errorf("a certificate must be valid for at least %s, not %s", minValidity, leafValidity)
	}
	if caValidity < leafValidity {
		return schedule{}, fmt.Errorf("the CA's validity (%s) is shorter than its certificates' (%s)", caValidity, leafValidity)
	}
	return schedule{
		caValidity:   caValidity,
		leafValidity: leafValidity,
		settle:       min(15*time.Second, leafValidity/10),
		overlap:      min(10*time.Minute, caValidity/4),
		resync:       min(time.Minute, leafValidity/20),
	}, nil
}

// due reports whether less than a third of validity is left of cert.
func due(cert *x509.Certificate, validity time.Duration, now time.Time) bool {
	return cert.NotAfter.Sub(now) < validity/3
}
