package placement_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/stretchr/testify/assert"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
)

// registerWebhook plays another's mutating webhook for the namespace's pods, which is
// called once. Webhooks run in order of name, and Berth's is "berth".
func (s scenario) registerWebhook(name string, operations func(*corev1.Pod) []string) {
	s.Helper()
	hook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if !assert.NoError(s, json.NewDecoder(r.Body).Decode(&review)) {
			return
		}
		var pod corev1.Pod
		assert.NoError(s, json.Unmarshal(review.Request.Object.Raw, &pod))
		review.Request, review.Response = nil, &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true,
			PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte("[" + strings.Join(operations(&pod), ",") + "]"),
		}
		assert.NoError(s, json.NewEncoder(w).Encode(review))
	}))
	s.Cleanup(hook.Close)

	bundle := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: hook.Certificate().Raw})
	s.apply(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: %s}
webhooks:
  - name: other.example.com
    clientConfig: {url: %q, caBundle: %s}
    rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
    admissionReviewVersions: [v1]
    timeoutSeconds: 30
    sideEffects: None`, name, hook.URL, base64.StdEncoding.EncodeToString(bundle)))
}
