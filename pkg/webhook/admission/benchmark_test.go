package admission

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/engine/guard"
	"github.com/berth-k8s/berth/pkg/kube"
)

const referenceRules = `
- name: databases
  match: {application: postgres, role: database}
  nodeSelector: {kubernetes.io/arch: arm64}
  tolerations: [{key: arch, value: arm64, effect: NoSchedule}]
  topologyPolicy: spreadAcrossZones
- name: poolers
  match: {application: postgres, role: pooler}
  replace: [nodeAffinity, podAntiAffinity, tolerations]
  nodeSelector: {pool: pooler, kubernetes.io/arch: amd64}
  tolerations: [{key: dedicated, value: pooler, effect: NoSchedule}]
  topologyPolicy: [preferSpreadAcrossZones, onePerNode]`

// warmFacts answers as warm caches do: each rule has a tainted pool in three
// zones, and claims wait for their pods.
type warmFacts struct {
	engine.Offline
	workload engine.Workload
	class    engine.StorageClass
	nodes    *guard.Nodes
}

func newWarmFacts() *warmFacts {
	var nodes []kube.Node
	for _, zone := range []string{"a", "b", "c"} {
		for pool, arch := range map[string]string{"db": "arm64", "pooler": "amd64"} {
			name, taint := pool+"-"+zone, corev1.Taint{Key: "dedicated", Value: pool, Effect: corev1.TaintEffectNoSchedule}
			if pool == "db" {
				taint.Key, taint.Value = "arch", arch
			}
			nodes = append(nodes, kube.Node{
				Name: name,
				Labels: kube.LabelsOf(map[string]string{
					"pool": pool, corev1.LabelArchStable: arch, corev1.LabelTopologyZone: zone, corev1.LabelHostname: name,
				}),
				Taints: []corev1.Taint{taint},
			})
		}
	}
	return &warmFacts{
		Offline: engine.Offline{Namespaces: map[string]*engine.Namespace{
			"shop": engine.NewNamespace("shop", nil, nil), "kusion": engine.NewNamespace("kusion", nil, nil),
		}},
		class: engine.StorageClass{Name: "standard", WaitsForPod: true},
		nodes: guard.NewNodes(nodes),
	}
}

func (f *warmFacts) Claim(context.Context, string, string) (engine.Claim, error) {
	return engine.Claim{Exists: true, Class: f.class.Name, OneNode: true}, nil
}

func (f *warmFacts) StorageClass(context.Context, string) (*engine.StorageClass, error) {
	return &f.class, nil
}

func (f *warmFacts) Nodes() *guard.Nodes { return f.nodes }

func (f *warmFacts) Workload(_ context.Context, _ string, ref kube.Reference) (*engine.Workload, error) {
	if ref.Kind == "ReplicaSet" {
		return nil, nil
	}
	return &f.workload, nil
}

// sink is a ResponseWriter that costs nothing.
type sink struct {
	header http.Header
	status int
}

func (s *sink) Header() http.Header            { return s.header }
func (s *sink) WriteHeader(status int)         { s.status = status }
func (*sink) Write(b []byte) (int, error)      { return len(b), nil }
func (*sink) SetReadDeadline(time.Time) error  { return nil }
func (*sink) SetWriteDeadline(time.Time) error { return nil }

// replay returns a function that sends one body to the handler again.
func replay(t testing.TB, body []byte) func() {
	h, _ := newHandler(t, referenceRules)
	h.config.Facts = newWarmFacts()
	require.True(t, responseOf(t, post(h.Mutate, body)).Allowed)

	request, reader, w := newRequest(body), bytes.NewReader(body), &sink{header: http.Header{}}
	request.Body = io.NopCloser(reader)
	return func() {
		reader.Reset(body)
		if h.Mutate(w, request); w.status != 0 {
			t.Fatalf("status %d", w.status)
		}
	}
}

// tenTimes repeats a pod's environment variables, and their managed fields'
// kind of nesting, until the request is ten times as long.
func tenTimes(body []byte) []byte {
	const variable = `{"name":"PGPASSWORD_EXTRA","valueFrom":{"secretKeyRef":{"name":"extra.credentials","key":"password"}}},`
	return edited(body, `"env":[`, `"env":[`+strings.Repeat(variable, 9*len(body)/len(variable)))
}

func BenchmarkHandler(b *testing.B) {
	reference := captured(b, "zalando-database-pod.json")
	for _, c := range []struct {
		name string
		body []byte
	}{
		{"reference", reference},
		{"reference-x10", tenTimes(reference)},
		{"pooler", captured(b, "zalando-pooler-pod.json")},
		{"cloudnativepg", captured(b, "cnpg-instance-pod.json")},
		{"unmatched", captured(b, "kusion-server-pod.json")},
	} {
		b.Run(c.name, func(b *testing.B) {
			send := replay(b, c.body)
			b.ReportAllocs()
			for b.Loop() {
				send()
			}
		})
	}
}

// BenchmarkTenantInput shows that the time per byte does not grow with what a
// tenant writes.
func BenchmarkTenantInput(b *testing.B) {
	reference := captured(b, "zalando-database-pod.json")
	annotations := func(members string) []byte {
		return edited(reference, `"labels":`, `"annotations":{`+members+`},"labels":`)
	}
	numbered := func(format string, n int) string {
		var all strings.Builder
		for i := range n {
			fmt.Fprintf(&all, format, i)
		}
		return all.String()
	}
	for name, body := range map[string]func(n int) []byte{
		"settings": func(n int) []byte { return annotations(numbered(`"berth.dev/profile%d":"x",`, n) + `"a":""`) },
		"value": func(n int) []byte {
			return annotations(`"berth.dev/node-selector":"` + numbered("key%d=value,", n) + `"`)
		},
		"labels": func(n int) []byte { return edited(reference, `"labels":{`, `"labels":{`+numbered(`"k%d":"v",`, n)) },
		"selector": func(n int) []byte {
			return edited(reference, `"affinity":`, `"nodeSelector":{`+numbered(`"k%d":"v",`, n)+`"a":"b"},"affinity":`)
		},
		"tolerations": func(n int) []byte {
			return edited(reference, `"tolerations":[`, `"tolerations":[`+numbered(`{"key":"arch","value":"arm64","tolerationSeconds":%d},`, n))
		},
		"peers": func(n int) []byte {
			const term = `{"topologyKey":"kubernetes.io/hostname","namespaces":["n%d"]},`
			required := `{"requiredDuringSchedulingIgnoredDuringExecution":[` + numbered(term, n) + `{}]}`
			return reviewOf("/Pod", `{"metadata":{"labels":{`+numbered(`"k%d":"v",`, n)+`"a":"b"},"annotations":{"berth.dev/topology-policy":"singleZone,onePerNode"}},`+
				`"spec":{"affinity":{"podAffinity":`+required+`,"podAntiAffinity":`+required+`}}}`)
		},
		"terms": func(n int) []byte {
			return edited(reference, `"nodeSelectorTerms":[`, `"nodeSelectorTerms":[`+
				numbered(`{"matchExpressions":[{"key":"kubernetes.io/arch","operator":"In","values":["v%d"]}]},`, n))
		},
	} {
		for _, n := range []int{250, 2500} {
			b.Run(fmt.Sprintf("%s-%d", name, n), func(b *testing.B) {
				request := body(n)
				send := replay(b, request)
				b.SetBytes(int64(len(request)))
				for b.Loop() {
					send()
				}
			})
		}
	}
}
