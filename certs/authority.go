package certs

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"slices"
	"time"
)

// clockSkew backdates certificates for an API server whose clock is behind.
const clockSkew = time.Hour

// authority is the CA that signs, and the ones that it is taking over from.
type authority struct {
	cert     *x509.Certificate
	key      crypto.Signer
	previous []*x509.Certificate
}

// newAuthority makes a CA that takes over from those of previous that are
// still valid.
func newAuthority(now time.Time, validity time.Duration, previous []*x509.Certificate) (*authority, error) {
	cert, key, err := sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "berth-ca@" + now.UTC().Format(time.RFC3339)},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              now.Add(validity),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}, nil)
	if err != nil {
		return nil, fmt.Errorf("creating a certificate authority: %w", err)
	}
	ca := &authority{cert: cert, key: key}
	for _, old := range previous {
		if old.NotAfter.After(now) && !slices.ContainsFunc(ca.previous, old.Equal) {
			ca.previous = append(ca.previous, old)
		}
	}
	return ca, nil
}

// issue signs a serving certificate, which does not outlive the authority.
func (a *authority) issue(dnsName string, now time.Time, validity time.Duration) (*tls.Certificate, error) {
	cert, key, err := sign(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "berth"},
		DNSNames:    []string{dnsName},
		NotBefore:   now.Add(-clockSkew),
		NotAfter:    now.Add(min(validity, a.cert.NotAfter.Sub(now))),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, a)
	if err != nil {
		return nil, fmt.Errorf("issuing a certificate for %s: %w", dnsName, err)
	}
	return &tls.Certificate{Certificate: [][]byte{cert.Raw}, PrivateKey: key, Leaf: cert}, nil
}

// bundle is what the API server must trust.
func (a *authority) bundle() []byte {
	return append(encodeCertificates(a.cert), encodeCertificates(a.previous...)...)
}

// sign makes a key and its certificate, self-signed when parent is nil.
func sign(template *x509.Certificate, parent *authority) (*x509.Certificate, crypto.Signer, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if parent == nil {
		parent = &authority{cert: template, key: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent.cert, key.Public(), parent.key)
	if err != nil {
		return nil, nil, err
	}
	cert, err := x509.ParseCertificate(der)
	return cert, key, err
}

func encodeCertificates(certs ...*x509.Certificate) []byte {
	var out []byte
	for _, cert := range certs {
		out = append(out, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})...)
	}
	return out
}

// parseCertificates skips what it cannot read, as the API server does in a bundle.
func parseCertificates(data []byte) []*x509.Certificate {
	var certs []*x509.Certificate
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			certs = append(certs, cert)
		}
	}
	return certs
}
