package admission

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

const everyPod = `
- name: all
  match: {}
  target: template
  replace: [podAntiAffinity]
  nodeSelector: {example.com/disk: ssd}
  tolerations: [{key: dedicated, value: all}]
  affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}}
  topologyPolicy: [singleZone, spreadAcrossNodes]`

// tally is an Observer that counts.
type tally struct {
	reviews [Resources][Outcomes]atomic.Int32
}

func (t *tally) Reviewed(resource Resource, outcome Outcome, _ time.Duration) {
	t.reviews[resource][outcome].Add(1)
}

func (*tally) Decided(*engine.Decision, bool) {}

func newHandler(t testing.TB, rules string) (*Handler, *tally) {
	t.Helper()
	rulesets, err := ruleset.Parse("rules", []byte("apiVersion: berth.dev/v1\nkind: Ruleset\nrules:"+rules))
	require.NoError(t, err)
	policy, err := engine.Compile(rulesets)
	require.NoError(t, err)
	seen := new(tally)
	return New(Config{Policy: func() *engine.Policy { return policy }, Facts: engine.Offline{}, Observer: seen}), seen
}

func newRequest(body []byte) *http.Request {
	request := httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(body))
	request.Header.Set("Content-Type", jsonType)
	return request
}

func post(handle http.HandlerFunc, body []byte) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	handle(recorder, newRequest(body))
	return recorder
}

func responseOf(t testing.TB, recorder *httptest.ResponseRecorder) *admissionv1.AdmissionResponse {
	t.Helper()
	require.Equal(t, http.StatusOK, recorder.Code, recorder.Body.String())
	var answer admissionv1.AdmissionReview
	require.NoError(t, json.Unmarshal(recorder.Body.Bytes(), &answer))
	require.Equal(t, reviewAPIVersion, answer.APIVersion)
	require.Equal(t, answer.Response.Patch != nil, answer.Response.PatchType != nil)
	return answer.Response
}

// reviewOf wraps an object's JSON. kind is GROUP/KIND.
func reviewOf(kind, object string) []byte {
	group, kind, _ := strings.Cut(kind, "/")
	return []byte(`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"u","namespace":"shop",` +
		`"kind":{"group":"` + group + `","kind":"` + kind + `"},"operation":"CREATE","object":` + object + `}}`)
}

func edited(body []byte, from, to string) []byte {
	return bytes.Replace(body, []byte(from), []byte(to), 1)
}

func TestWhatIsPatched(t *testing.T) {
	pod := captured(t, "bare-pod.json")
	for name, c := range map[string]struct {
		body     []byte
		resource Resource
		outcome  Outcome
	}{
		"a pod":                       {pod, Pod, Patched},
		"a pod with nothing in it":    {reviewOf("/Pod", `{}`), Pod, Patched},
		"a Deployment":                {captured(t, "kusion-server-deployment.json"), Workload, Patched},
		"a Deployment with no spec":   {reviewOf("apps/Deployment", `{}`), Workload, Unchanged},
		"a DaemonSet's pod":           {captured(t, "daemonset-pod.json"), Pod, Unchanged},
		"Zalando's StatefulSet":       {captured(t, "zalando-database-statefulset.json"), Workload, Unchanged},
		"CloudNativePG's Deployment":  {captured(t, "cnpg-pooler-deployment.json"), Workload, Unchanged},
		"a ReplicaSet":                {captured(t, "zalando-pooler-replicaset.json"), Other, Unchanged},
		"another group's StatefulSet": {reviewOf("apps.kruise.io/StatefulSet", `{"spec":{"template":{}}}`), Other, Unchanged},
		"a pod's update":              {edited(pod, `"CREATE"`, `"UPDATE"`), Other, Unchanged},
		"a pod's subresource":         {edited(pod, `"operation"`, `"subResource":"binding","operation"`), Other, Unchanged},
		"a workload's bad setting":    {reviewOf("batch/Job", `{"metadata":{"annotations":{"berth.dev/x":""}},"spec":{"template":{}}}`), Workload, Denied},
	} {
		t.Run(name, func(t *testing.T) {
			h, seen := newHandler(t, everyPod)
			response := responseOf(t, post(h.Mutate, c.body))
			assert.Equal(t, c.outcome != Denied, response.Allowed)
			assert.Equal(t, c.outcome == Patched, response.Patch != nil)
			assert.Contains(t, string(c.body), `"uid":"`+string(response.UID)+`"`)
			assert.EqualValues(t, 1, seen.reviews[c.resource][c.outcome].Load())
		})
	}
}

func TestABadSettingOnAPodOnlyWarns(t *testing.T) {
	h, _ := newHandler(t, " []")
	response := responseOf(t, post(h.Mutate, reviewOf("/Pod", `{"metadata":{"annotations":{"berth.dev/profile":"a\"b"}}}`)))
	assert.True(t, response.Allowed)
	assert.Equal(t, []string{`berth: pod settings: berth.dev/profile: unknown profile "a\"b"; skipped`}, response.Warnings)
}

func TestMalformedRequests(t *testing.T) {
	pod := captured(t, "bare-pod.json")
	for want, body := range map[string][]byte{
		"invalid JSON: it ends":                    nil,
		"it ends too soon":                         pod[:len(pod)/2],
		"unexpected '1' at offset":                 append(bytes.Clone(pod), '1'),
		"want an object, not an array":             []byte(`[]`),
		`got apiVersion "admission.k8s.io/v1beta1`: edited(pod, "k8s.io/v1", "k8s.io/v1beta1"),
		"request.uid is missing":                   []byte(`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"}`),
		"request.kind is missing":                  reviewOf("/", `{}`),
		"request.operation is missing":             edited(pod, `"CREATE"`, "null"),
		"request.object is missing":                reviewOf("/Pod", `null`),
		"want a string, not a number":              reviewOf("/Pod", `{"metadata":{"labels":{"a":1}}}`),
		`(after the name "tolerations")`:           reviewOf("/Pod", `{"spec":{"tolerations":{}}}`),
		"spec.tolerations: want an object":         reviewOf("/Pod", `{"spec":{"tolerations":[1]}}`),
		"nested over 10100 deep":                   reviewOf("/Pod", `{"a":`+strings.Repeat("[", 10_100)+strings.Repeat("]", 10_100)+`}`),
		"more than 20000":                          reviewOf("/Pod", `{"spec":{"tolerations":[{}`+strings.Repeat(",{}", 20_000)+`]}}`),
	} {
		t.Run(want, func(t *testing.T) {
			h, _ := newHandler(t, everyPod)
			recorder := post(h.Mutate, body)
			assert.Equal(t, http.StatusBadRequest, recorder.Code)
			assert.Contains(t, recorder.Body.String(), want)
			assert.Less(t, recorder.Body.Len(), 400)
		})
	}
}

// faultyFacts fails as its function does.
type faultyFacts struct {
	engine.Offline
	fault func() error
}

func (f faultyFacts) Namespace(context.Context, string) (*engine.Namespace, error) {
	return nil, f.fault()
}

func TestAFaultIsLeftToTheFailurePolicy(t *testing.T) {
	for name, fault := range map[string]func() error{
		"error": func() error { return errors.New("etcd is down") },
		"panic": func() error { panic("etcd is down") },
	} {
		t.Run(name, func(t *testing.T) {
			h, seen := newHandler(t, everyPod)
			var log strings.Builder
			h.config.Facts = faultyFacts{fault: fault}
			h.config.Log = funcr.New(func(_, line string) { log.WriteString(line) }, funcr.Options{Verbosity: 9})

			assert.Equal(t, http.StatusInternalServerError, post(h.Mutate, captured(t, "zalando-database-pod.json")).Code)
			assert.EqualValues(t, 1, seen.reviews[Pod][Failed].Load())
			assert.Contains(t, log.String(), "etcd is down")
			assert.NotContains(t, log.String(), "PGPASSWORD")
			assert.Contains(t, log.String(), `"generateName"="acid-orders-" "owner"="StatefulSet/acid-orders"`)
			assert.Zero(t, h.work.used)
		})
	}
}

func TestNoReviewIsAnsweredBeforeRulesAreLoaded(t *testing.T) {
	h, _ := newHandler(t, everyPod)
	h.config.Policy = func() *engine.Policy { return nil }
	assert.Equal(t, http.StatusServiceUnavailable, post(h.Mutate, captured(t, "bare-pod.json")).Code)
	assert.Equal(t, http.StatusServiceUnavailable, post(h.Validate, reviewOf("/ConfigMap", `{}`)).Code)
}

func TestValidate(t *testing.T) {
	h, _ := newHandler(t, everyPod)
	h.config.CheckRuleset = func(_ context.Context, configMap *corev1.ConfigMap) ([]string, error) {
		if fault := configMap.Data["fault"] + string(configMap.BinaryData["fault"]); fault != "" {
			return nil, errors.New(configMap.Namespace + ": " + fault)
		}
		return nil, nil
	}
	const labelled = `"labels":{"berth.dev/ruleset":"true"}`
	for name, c := range map[string]struct{ configMap, refusal string }{
		"valid":         {`{"metadata":{` + labelled + `}}`, ""},
		"invalid":       {`{"metadata":{` + labelled + `},"data":{"fault":"a \"typo\""}}`, "the rules would be invalid:\nshop: a \"typo\""},
		"not UTF-8":     {`{"metadata":{` + labelled + `},"binaryData":{"fault":"eA=="}}`, "the rules would be invalid:\nshop: x"},
		"being deleted": {`{"metadata":{` + labelled + `,"deletionTimestamp":"2026-01-01T00:00:00Z"},"data":{"fault":"x"}}`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			response := responseOf(t, post(h.Validate, reviewOf("/ConfigMap", c.configMap)))
			require.Equal(t, c.refusal == "", response.Allowed)
			if !response.Allowed {
				assert.Equal(t, c.refusal, response.Result.Message)
			}
		})
	}
}

func TestRulesetsAreCheckedOneAtATime(t *testing.T) {
	h, _ := newHandler(t, everyPod)
	body := reviewOf("/ConfigMap", `{}`)
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	second := httptest.NewRecorder()
	h.config.CheckRuleset = func(context.Context, *corev1.ConfigMap) ([]string, error) {
		h.Validate(second, newRequest(body).WithContext(impatient))
		return nil, nil
	}
	assert.Equal(t, http.StatusOK, post(h.Validate, body).Code)
	assert.Equal(t, http.StatusServiceUnavailable, second.Code)
	assert.Empty(t, h.checking)
}

func TestFailuresAreLoggedAtABoundedRate(t *testing.T) {
	h, seen := newHandler(t, everyPod)
	lines := 0
	h.config.Log = funcr.New(func(_, _ string) { lines++ }, funcr.Options{})
	for range 10 * loggedFailureBurst {
		post(h.Mutate, reviewOf("/Pod", `null`))
	}
	assert.EqualValues(t, 10*loggedFailureBurst, seen.reviews[Pod][Malformed].Load())
	assert.GreaterOrEqual(t, lines, loggedFailureBurst)
	assert.Less(t, lines, 5*loggedFailureBurst)
}

// FuzzMutate checks that no body gets a 5xx, and that every patch applies.
func FuzzMutate(f *testing.F) {
	addCaptured(f)
	h, _ := newHandler(f, everyPod)
	f.Fuzz(func(t *testing.T, body []byte) {
		recorder := post(h.Mutate, body)
		require.Less(t, recorder.Code, http.StatusInternalServerError)
		if recorder.Code != http.StatusOK {
			return
		}
		if response := responseOf(t, recorder); response.Patch != nil && jsontext.Value(body).IsValid() {
			var sent review
			require.NoError(t, sent.read(body))
			patch, err := jsonpatch.DecodePatch(response.Patch)
			require.NoError(t, err)
			_, err = patch.Apply(sent.rawObject)
			require.NoError(t, err, "%s", response.Patch)
		}
	})
}
