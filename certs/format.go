package certs

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
)

// The Secret's keys. Replicas of two releases share the Secret during an
// upgrade, so a release may add keys but must keep the meaning of these.
const (
	keyFormat   = "format"
	keyCert     = "ca.crt"
	keyKey      = "ca.key"
	keyPrevious = "previous.crt"

	formatV1 = "berth.dev/v1"
)

// errNotOurs marks data that must not be overwritten. After any other error of
// decodeAuthority there is nothing to lose.
var errNotOurs = errors.New("delete it or name another")

func decodeAuthority(data map[string][]byte) (*authority, error) {
	switch format := string(data[keyFormat]); {
	case len(data) == 0:
		return nil, errors.New("the Secret is empty")
	case format == "":
		return nil, fmt.Errorf("it has no %q key, so Berth did not write it: %w", keyFormat, errNotOurs)
	case format != formatV1:
		return nil, fmt.Errorf("its format is %.40q and this release reads %q: %w", format, formatV1, errNotOurs)
	}
	pair, err := tls.X509KeyPair(data[keyCert], data[keyKey])
	if err != nil {
		return nil, fmt.Errorf("%s and %s are no key pair: %w", keyCert, keyKey, err)
	}
	key, ok := pair.PrivateKey.(crypto.Signer)
	if !ok || !pair.Leaf.IsCA {
		return nil, fmt.Errorf("%s cannot sign certificates", keyCert)
	}
	return &authority{cert: pair.Leaf, key: key, previous: parseCertificates(data[keyPrevious])}, nil
}

// encodeInto sets the keys that it knows and keeps the others.
func (a *authority) encodeInto(data map[string][]byte) error {
	key, err := x509.MarshalPKCS8PrivateKey(a.key)
	if err != nil {
		return fmt.Errorf("encoding the CA's key: %w", err)
	}
	data[keyFormat] = []byte(formatV1)
	data[keyCert] = encodeCertificates(a.cert)
	data[keyKey] = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
	delete(data, keyPrevious)
	if len(a.previous) > 0 {
		data[keyPrevious] = encodeCertificates(a.previous...)
	}
	return nil
}
