package placement_test

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/process"
)

// A call is a request made straight to Berth. By default it is a POST of JSON.
type call struct {
	method, contentType, body string
}

// send makes the call over a new connection, and returns the status and the body.
func (c call) send(ctx context.Context, url string, caBundle []byte) (int, string, error) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(caBundle)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	defer transport.CloseIdleConnections()
	request, err := http.NewRequestWithContext(ctx, cmp.Or(c.method, http.MethodPost), url, strings.NewReader(c.body))
	if err != nil {
		return 0, "", err
	}
	request.Header.Set("Content-Type", cmp.Or(c.contentType, "application/json"))
	response, err := (&http.Client{Transport: transport, Timeout: time.Minute}).Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return response.StatusCode, string(body), err
}

// patchFrom sends a review to /mutate, and returns the patch of an answer that allows it.
func patchFrom(t *testing.T, server *berth.Server, review string) string {
	t.Helper()
	status, body, err := call{body: review}.send(t.Context(), server.URL+"/mutate", server.CABundle)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, status, body)
	var answer admissionv1.AdmissionReview
	require.NoError(t, json.Unmarshal([]byte(body), &answer))
	require.True(t, answer.Response.Allowed, body)
	return string(answer.Response.Patch)
}

func TestMalformedRequestsGetA4xxWithAReason(t *testing.T) {
	t.Parallel()
	good := string(capturedReview(t, "bare-pod"))
	withObject := func(kind, object string) string {
		return `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","operation":"CREATE","namespace":"default",` +
			`"kind":{"group":"","version":"v1","kind":"` + kind + `"},"resource":{"group":"","version":"v1","resource":"` + strings.ToLower(kind) + `s"},` +
			`"object":` + object + `}}`
	}
	for path, kind := range (set{"/mutate": "Pod", "/validate": "ConfigMap"}) {
		for name, c := range map[string]call{
			"GET":                 {method: http.MethodGet},
			"wrong content type":  {contentType: "text/plain", body: good},
			"empty":               {},
			"not JSON":            {body: "kind: AdmissionReview"},
			"truncated":           {body: good[:len(good)/2]},
			"trailing data":       {body: good + "{}"},
			"array":               {body: "[]"},
			"null":                {body: "null"},
			"no request":          {body: `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"}`},
			"no object":           {body: withObject(kind, "null")},
			"object is a number":  {body: withObject(kind, "1")},
			"labels are an array": {body: withObject(kind, `{"metadata":{"labels":["app"]}}`)},
			"deep nesting":        {body: withObject(kind, `{"status":`+strings.Repeat("[", 50_000)+strings.Repeat("]", 50_000)+"}")},
		} {
			t.Run(path[1:]+"/"+name, func(t *testing.T) {
				status, reason, err := c.send(t.Context(), server.URL+path, server.CABundle)
				require.NoError(t, err)
				assert.Equal(t, 4, status/100, "%d %s", status, reason)
				assert.NotEmpty(t, strings.TrimSpace(reason))
			})
		}
	}
	assert.Empty(t, patchFrom(t, server, withObject("Pod", `{"metadata":{"name":"web"},"spec":{}}`)))
}

func TestServingFromAFileAndReloadingTheCertificate(t *testing.T) {
	t.Parallel()
	offline, err := berth.ServeIn(t.Context(), t.TempDir(), "--rules=../../examples/zalando/rules.yaml")
	require.NoError(t, err)
	defer func() { assert.NoError(t, offline.Stop()) }()
	review := string(capturedReview(t, "zalando-database-pod"))
	assert.Contains(t, patchFrom(t, offline, review), "arm64")

	require.NoError(t, os.WriteFile(filepath.Join(offline.CertDir, "tls.key"), []byte("half written"), 0o600))
	assert.Contains(t, patchFrom(t, offline, review), "arm64", "the old pair still serves")

	// Only the new CA is trusted from here on.
	offline.CABundle, err = berth.WriteCertificate(offline.CertDir)
	require.NoError(t, err)
	require.NoError(t, process.Eventually(t.Context(), func(ctx context.Context) error {
		_, _, err := call{body: review}.send(ctx, offline.URL+"/mutate", offline.CABundle)
		return err
	}))
	assert.Contains(t, patchFrom(t, offline, review), "arm64")
}
