// Package serve tests berth serve against a real API server: where its rules
// and facts come from, and how it starts and stops.
package serve

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/process"
)

// cluster has no webhook registered, so tests call each replica themselves, and
// can write broken rules. Each test gives Berth a namespace of its own.
var cluster *controlplane.Cluster

func TestMain(m *testing.M) {
	var err error
	if cluster, err = controlplane.Start(context.Background(), controlplane.Options{APIServerOnly: true}); err != nil {
		log.Fatal(err)
	}
	defer cluster.Stop()
	m.Run()
}

// site is one test's pair of namespaces: Berth's own, and one that takes part.
type site struct {
	t          *testing.T
	home, apps string
}

func newSite(t *testing.T, name string) site {
	s := site{t: t, home: name + "-berth", apps: name}
	require.NoError(t, cluster.CreateNamespace(t.Context(), s.home, nil))
	require.NoError(t, cluster.CreateNamespace(t.Context(), s.apps, berth.Enabled()))
	return s
}

func (s site) apply(namespace, manifests string, args ...any) {
	s.t.Helper()
	require.NoError(s.t, cluster.Apply(s.t.Context(), namespace, fmt.Sprintf(manifests, args...)))
}

// poolRule is a ruleset of one rule, which selects a pool under its own name.
func poolRule(name, pool string) string {
	return fmt.Sprintf("{apiVersion: berth.dev/v1, kind: Ruleset, rules: [{name: %[1]s, match: {}, nodeSelector: {%[1]s: %s}}]}", name, pool)
}

func (s site) writeRules(name, rules string) {
	s.t.Helper()
	s.apply(s.home, `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": %q, "labels": {"berth.dev/ruleset": "true"}}, "data": {"rules.yaml": %q}}`, name, rules)
}

// replica is a running berth serve.
type replica struct {
	*berth.Server
	site
	client *http.Client
}

func (s site) serve(args ...string) replica {
	s.t.Helper()
	server, err := berth.Serve(s.t.Context(), cluster, append([]string{"--namespace=" + s.home}, args...)...)
	require.NoError(s.t, err)
	return s.adopt(server)
}

func (s site) adopt(server *berth.Server) replica {
	s.t.Cleanup(func() { assert.NoError(s.t, server.Stop()) })
	return replica{server, s, &http.Client{Transport: &http.Transport{TLSClientConfig: trusting(server.CABundle)}}}
}

func trusting(bundle []byte) *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	return &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"}
}

func mustJSON(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

func reviewOf(kind, namespace string, object []byte, dryRun bool) []byte {
	return mustJSON(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID: "1", Operation: admissionv1.Create, Namespace: namespace, DryRun: &dryRun,
			Kind:     metav1.GroupVersionKind{Version: "v1", Kind: kind},
			Resource: metav1.GroupVersionResource{Version: "v1", Resource: strings.ToLower(kind) + "s"},
			Object:   runtime.RawExtension{Raw: object},
		},
	})
}

func (r replica) post(path string, review []byte) (*admissionv1.AdmissionResponse, error) {
	response, err := r.client.Post(r.URL+path, "application/json", bytes.NewReader(review))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("POST %s: %s", path, response.Status)
	}
	var answer admissionv1.AdmissionReview
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer.Response, err
}

func (s site) pod(labels map[string]string) *corev1.Pod {
	pod := controlplane.NewPod("web", labels)
	pod.APIVersion, pod.Kind, pod.Namespace = "v1", "Pod", s.apps
	return pod
}

// admit returns the pod as the API server would have it after this replica.
func (r replica) admit(pod *corev1.Pod) (*corev1.Pod, error) {
	object := mustJSON(pod)
	response, err := r.post("/mutate", reviewOf("Pod", pod.Namespace, object, false))
	if err != nil || response.Patch == nil {
		return pod, err
	}
	patch, err := jsonpatch.DecodePatch(response.Patch)
	if err != nil {
		return nil, err
	}
	if object, err = patch.Apply(object); err != nil {
		return nil, err
	}
	var admitted corev1.Pod
	return &admitted, json.Unmarshal(object, &admitted)
}

// selects checks a pod's node selector, written as "a=b,c=d".
func (r replica) selects(pod *corev1.Pod, want string) error {
	admitted, err := r.admit(pod)
	if err != nil {
		return err
	}
	if got := labels.Set(admitted.Spec.NodeSelector).String(); got != want {
		return fmt.Errorf("the node selector is %q, want %q", got, want)
	}
	return nil
}

func (s site) eventually(check func() error) {
	s.t.Helper()
	require.NoError(s.t, process.Eventually(s.t.Context(), func(context.Context) error { return check() }))
}

func (r replica) comesToSelect(pod *corev1.Pod, want string) {
	r.t.Helper()
	r.eventually(func() error { return r.selects(pod, want) })
}

// series returns the lines of /metrics that start with prefix.
func (r replica) series(prefix string) []string {
	r.t.Helper()
	page, err := r.Get(r.t.Context(), "/metrics")
	require.NoError(r.t, err)
	var lines []string
	for line := range strings.SplitSeq(page, "\n") {
		if strings.HasPrefix(line, prefix) {
			lines = append(lines, line)
		}
	}
	return lines
}

func (r replica) comesToReport(line string) {
	r.t.Helper()
	r.eventually(func() error {
		if len(r.series(line)) == 0 {
			return fmt.Errorf("/metrics lacks %s; it has %q", line, r.series("berth_"))
		}
		return nil
	})
}

// warnings waits until a namespace has an Event on the named object, and returns them all.
func (s site) warnings(namespace, name string) []corev1.Event {
	s.t.Helper()
	var events *corev1.EventList
	s.eventually(func() (err error) {
		events, err = cluster.Client.CoreV1().Events(namespace).List(s.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + name})
		if err == nil && len(events.Items) == 0 {
			err = fmt.Errorf("%s has no Event", name)
		}
		return err
	})
	return events.Items
}

// account makes a ServiceAccount that may read the built-in facts and rules, and
// write nothing. It returns the flag that makes Berth use it.
func (s site) account() string { return s.accountFor(`"*"`) }

func (s site) accountFor(resources string) string {
	s.t.Helper()
	s.apply(s.home, "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: berth}")
	s.grant("built-in", `"", apps, batch`, resources)
	kubeconfig, err := cluster.ServiceAccountKubeconfig(s.t.Context(), s.home, "berth")
	require.NoError(s.t, err)
	return "--kubeconfig=" + kubeconfig
}

func (s site) grant(name, groups, resources string) {
	s.t.Helper()
	s.apply("", `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s-%[2]s}
rules: [{apiGroups: [%[3]s], resources: [%[4]s], verbs: [get, list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s-%[2]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s-%[2]s}
subjects: [{kind: ServiceAccount, name: berth, namespace: %[1]s}]
`, s.home, name, groups, resources)
}
