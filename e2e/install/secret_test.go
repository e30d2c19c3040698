package install_test

import (
	"crypto/x509"
	"errors"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"

	"github.com/berth-k8s/berth/e2e/internal/tools"
)

const ownSecret = "own-tls"

// ownPair returns a Secret's data, and the CA that signed it.
func ownPair(t *testing.T) (data map[string][]byte, ca string) {
	t.Helper()
	chain, key, err := cert.GenerateSelfSignedCertKey(dnsName, nil, nil)
	require.NoError(t, err)
	certificates, err := cert.ParseCertsPEM(chain)
	require.NoError(t, err)
	root, err := cert.EncodeCertificates(certificates[1])
	require.NoError(t, err)
	return map[string][]byte{"tls.crt": chain, "tls.key": key}, string(root)
}

func secretMode(t *testing.T, bundle string) []string {
	t.Helper()
	return []string{"--set", "certs.mode=secret,certs.secret.name=" + ownSecret, "--set-file", "certs.secret.caBundle=" + tempFile(t, bundle)}
}

func TestOwnSecretRotationLosesNothing(t *testing.T) {
	oldPair, oldCA := ownPair(t)
	newPair, newCA := ownPair(t)
	r := install(t, tools.Helm4, secretMode(t, oldCA)...)
	writeSecret(t, ownSecret, oldPair)
	d := run(t)
	load := d.startTraffic()
	r.upgradeAndRollBack(d, load)

	r.upgrade(secretMode(t, oldCA+newCA)...)
	load.flow()
	d.replacePair(load, ownSecret, newPair)
	r.upgrade(secretMode(t, newCA)...)
	load.requireNoLoss()
}

// replacePair passes through both kinds of half-written pair on the way.
func (d *deployment) replacePair(load *traffic, secret string, pair map[string][]byte) {
	d.t.Helper()
	mismatched, truncated := getSecret(d.t, secret).Data, maps.Clone(pair)
	mismatched["tls.crt"], truncated["tls.key"] = pair["tls.crt"], pair["tls.key"][:100]
	for _, data := range []map[string][]byte{mismatched, truncated, pair} {
		writeSecret(d.t, secret, data)
		for _, r := range d.replicas {
			r.mount(d.t)
		}
		load.flow()
	}
	want := parseCertificate(d.t, pair["tls.crt"])
	d.waitForLeaves(func(leaf *x509.Certificate) error {
		if !leaf.Equal(want) {
			return errors.New("the old leaf is still served")
		}
		return nil
	})
}

// A change of mode has a moment without trust, so pods may be refused.
func TestChangingTheCertificateModeMisplacesNothing(t *testing.T) {
	r := install(t, tools.Helm4)
	d := run(t)
	load := d.startTraffic()

	pair, ca := ownPair(t)
	writeSecret(t, ownSecret, pair)
	r.upgrade(append(secretMode(t, ca), "--force-conflicts")...)
	d.roll()
	load.flow()

	r.upgrade("--set", "certs.mode=self-managed")
	d.roll()
	waitForBundles(t)
	load.requireNoneMisplaced()
}
