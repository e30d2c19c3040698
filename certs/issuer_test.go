package certs

import (
	"crypto/x509"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func testIssuer(t *testing.T) *issuer {
	t.Helper()
	s, err := newSchedule(year, 30*day)
	require.NoError(t, err)
	return &issuer{schedule: s, dnsName: "berth.berth-system.svc"}
}

func testAuthority(t *testing.T, now time.Time, previous ...*x509.Certificate) *authority {
	t.Helper()
	ca, err := newAuthority(now, year, previous)
	require.NoError(t, err)
	return ca
}

func renews(t *testing.T, i *issuer, now time.Time) bool {
	t.Helper()
	renewed, err := i.renew(now)
	require.NoError(t, err)
	return renewed
}

// verify does what an API server with this bundle does in a handshake.
func verify(i *issuer, bundle []byte, now time.Time) error {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	_, err := i.leaf.Load().Leaf.Verify(x509.VerifyOptions{DNSName: "berth.berth-system.svc", Roots: roots, CurrentTime: now})
	return err
}

func TestFirstLeafIsIssuedAsSoonAsTheBundleIsPublished(t *testing.T) {
	i, ca := testIssuer(t), testAuthority(t, start)
	assert.False(t, renews(t, i, start))

	i.published(ca, start)
	require.True(t, renews(t, i, start))
	assert.NoError(t, verify(i, ca.bundle(), start))
	assert.NoError(t, verify(i, ca.bundle(), start.Add(-30*time.Minute)), "an API server whose clock is behind")
}

func TestLeafIsRenewedWithAThirdLeftAndNeverOutlivesItsAuthority(t *testing.T) {
	i, ca := testIssuer(t), testAuthority(t, start)
	i.published(ca, start)
	require.True(t, renews(t, i, start))

	assert.False(t, renews(t, i, start.Add(19*day)))
	require.True(t, renews(t, i, start.Add(21*day)))
	assert.Equal(t, start.Add(51*day), i.leaf.Load().Leaf.NotAfter)

	require.True(t, renews(t, i, start.Add(360*day)))
	assert.Equal(t, ca.cert.NotAfter, i.leaf.Load().Leaf.NotAfter)
	assert.False(t, renews(t, i, start.Add(361*day)), "another leaf would end on the same day")
}

func TestNewAuthoritySignsOnlyAfterAPIServersHadTimeToSeeIt(t *testing.T) {
	running, starting, old := testIssuer(t), testIssuer(t), testAuthority(t, start)
	running.published(old, start)
	require.True(t, renews(t, running, start))

	now := start.Add(day)
	next := testAuthority(t, now, old.cert)
	assert.Zero(t, running.trustedFor(next, now), "not in the bundle yet")
	for _, i := range []*issuer{running, starting} {
		i.published(next, now)
		i.published(next, now.Add(10*time.Second))
		assert.False(t, renews(t, i, now.Add(10*time.Second)))
		assert.Equal(t, 5*time.Second, i.nextCheck(now.Add(10*time.Second)))
	}
	assert.NoError(t, verify(running, old.bundle(), now))
	assert.NoError(t, verify(running, next.bundle(), now))
	assert.Nil(t, starting.leaf.Load())

	now = now.Add(15 * time.Second)
	for _, i := range []*issuer{running, starting} {
		require.True(t, renews(t, i, now))
		assert.NoError(t, verify(i, encodeCertificates(next.cert), now))
		assert.Equal(t, time.Minute, i.nextCheck(now))
	}
}

func TestNewAuthorityCarriesEachValidPredecessorOnce(t *testing.T) {
	expired, valid := testAuthority(t, start.Add(-2*year)), testAuthority(t, start)
	trusted := append(encodeCertificates(valid.cert, expired.cert, valid.cert), "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"...)
	ca := testAuthority(t, start, parseCertificates(trusted)...)
	assert.Equal(t, encodeCertificates(ca.cert, valid.cert), ca.bundle())
}

func TestScheduleRefusesLifetimesThatCannotRotate(t *testing.T) {
	_, err := newSchedule(year, time.Second)
	require.EqualError(t, err, "a certificate must be valid for at least 10s, not 1s")
	_, err = newSchedule(time.Hour, day)
	require.EqualError(t, err, "the CA's validity (1h0m0s) is shorter than its certificates' (24h0m0s)")
}

func TestRotationEndsBeforeALeafExpiresOrLosesItsAuthority(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		leaf := time.Duration(rapid.Int64Range(int64(minValidity), int64(10*year)).Draw(t, "leaf"))
		ca := time.Duration(rapid.Int64Range(int64(leaf), int64(100*year)).Draw(t, "ca"))
		s, err := newSchedule(ca, leaf)
		require.NoError(t, err)

		slowestSwitch := s.resync + s.settle
		assert.Less(t, slowestSwitch, s.overlap)
		assert.Less(t, slowestSwitch, ca/3-time.Second)
		assert.Less(t, slowestSwitch, leaf/3-time.Second, "a leaf that falls due just as the authority changes")
	})
}
