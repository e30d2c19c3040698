package certs

import (
	"crypto"
	"errors"
	"maps"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func sampleV1(t testing.TB) map[string][]byte {
	t.Helper()
	text, err := os.ReadFile("testdata/secret-v1.yaml")
	require.NoError(t, err)
	var secret corev1.Secret
	require.NoError(t, yaml.UnmarshalStrict(text, &secret))
	data := map[string][]byte{}
	for key, value := range secret.StringData {
		data[key] = []byte(value)
	}
	return data
}

func TestFormatV1IsReadAndWrittenBackUnchanged(t *testing.T) {
	sample := sampleV1(t)
	ca, err := decodeAuthority(sample)
	require.NoError(t, err)
	assert.Equal(t, "berth-ca-sample-a", ca.cert.Subject.CommonName)
	require.Len(t, ca.previous, 1)
	assert.Equal(t, "berth-ca-sample-b", ca.previous[0].Subject.CommonName)
	assert.Equal(t, string(sample["ca.crt"])+string(sample["previous.crt"]), string(ca.bundle()))

	written := map[string][]byte{}
	require.NoError(t, ca.encodeInto(written))
	assert.Equal(t, sample, written)
}

func TestRetiringDropsThePreviousAuthorityAndKeepsUnknownKeys(t *testing.T) {
	data := sampleV1(t)
	data["later"] = []byte("kept")
	want := maps.Clone(data)
	delete(want, "previous.crt")

	ca, err := decodeAuthority(data)
	require.NoError(t, err)
	ca.previous = nil
	require.NoError(t, ca.encodeInto(data))
	assert.Equal(t, want, data)
}

func TestOnlyOurOwnDamagedSecretMayBeOverwritten(t *testing.T) {
	ca, err := newAuthority(time.Now(), time.Hour, nil)
	require.NoError(t, err)
	leaf, err := ca.issue("berth.test.svc", time.Now(), time.Hour)
	require.NoError(t, err)
	notCA := map[string][]byte{}
	require.NoError(t, (&authority{cert: leaf.Leaf, key: leaf.PrivateKey.(crypto.Signer)}).encodeInto(notCA))

	type data = map[string][]byte
	for name, tc := range map[string]struct {
		change  func(data)
		want    string
		notOurs bool
	}{
		"empty":            {func(d data) { clear(d) }, "the Secret is empty", false},
		"no key":           {func(d data) { delete(d, "ca.key") }, "no key pair", false},
		"half a key":       {func(d data) { d["ca.key"] = d["ca.key"][:100] }, "no key pair", false},
		"another's key":    {func(d data) { d["ca.crt"] = d["previous.crt"] }, "no key pair", false},
		"a leaf":           {func(d data) { maps.Copy(d, notCA) }, "cannot sign", false},
		"someone else's":   {func(d data) { delete(d, "format") }, "Berth did not write it", true},
		"a later format":   {func(d data) { d["format"] = []byte("berth.dev/v2") }, `"berth.dev/v2"`, true},
		"escapes are text": {func(d data) { d["format"] = []byte("\x1b[2J") }, `"\x1b[2J"`, true},
	} {
		t.Run(name, func(t *testing.T) {
			sample := sampleV1(t)
			tc.change(sample)
			_, err := decodeAuthority(sample)
			require.ErrorContains(t, err, tc.want)
			assert.Equal(t, tc.notOurs, errors.Is(err, errNotOurs))
		})
	}
}

func FuzzDecodeAuthority(f *testing.F) {
	sample := sampleV1(f)
	f.Add(sample[keyCert], sample[keyKey], sample[keyPrevious])
	f.Fuzz(func(t *testing.T, cert, key, previous []byte) {
		data := map[string][]byte{keyFormat: []byte(formatV1), keyCert: cert, keyKey: key, keyPrevious: previous}
		ca, err := decodeAuthority(data)
		if err != nil {
			return
		}
		require.NoError(t, ca.encodeInto(data))
		again, err := decodeAuthority(data)
		require.NoError(t, err)
		assert.Equal(t, ca.bundle(), again.bundle())
	})
}
