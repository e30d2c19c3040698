package admission

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/engine/guard"
	"github.com/berth-k8s/berth/pkg/kube"
)

// sendInTurn times the handler over some bodies, after checking that it patches each.
func sendInTurn(b *testing.B, rules string, facts engine.Facts, bodies ...[]byte) {
	h, _ := newHandler(b, rules)
	h.config.Facts = facts
	for _, body := range bodies {
		response := responseOf(b, post(h.Mutate, body))
		require.NotEmpty(b, response.Patch)
		require.Empty(b, response.Warnings)
	}
	request, reader, w := newRequest(bodies[0]), new(bytes.Reader), &sink{header: http.Header{}}
	request.Body = io.NopCloser(reader)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		reader.Reset(bodies[i%len(bodies)])
		if h.Mutate(w, request); w.status != 0 {
			b.Fatalf("status %d", w.status)
		}
	}
}

// BenchmarkReservedPools is the reference case as an outsider to 20 pools, beside a rule on requests.
func BenchmarkReservedPools(b *testing.B) {
	reserving := func(label string) string {
		rules := referenceRules + "\n- {name: gpus, match: {requests: nvidia.com/gpu}, pool: p0}\npools:"
		for i := range 20 {
			rules += fmt.Sprintf("\n- {name: p%d, nodeLabel: "+label+", taints: [dedicated=p%[1]d:NoSchedule], reserved: true, "+
				"allow: {namespaceSelector: {matchLabels: {team: t%[1]d}}}}", i)
		}
		return rules
	}
	for _, c := range []struct{ name, rules string }{
		{"none", referenceRules},
		{"one-key", reserving("pool=team-%[1]d")},
		{"own-keys", reserving("example.com/team-%[1]d=true")},
	} {
		b.Run(c.name, func(b *testing.B) { sendInTurn(b, c.rules, newWarmFacts(), captured(b, "zalando-database-pod.json")) })
	}
}

// BenchmarkTenants sends 1,000 copies of the reference pod, from tenants that have a namespace and three nodes each.
func BenchmarkTenants(b *testing.B) {
	const rules = referenceRules + `
- {name: tenants, match: {namespaceSelector: {matchExpressions: [{key: tenant, operator: Exists}]}}, pool: tenant, enforce: true}
pools: [{name: tenant, nodeLabel: tenant, namespaceLabel: tenant, taints: [dedicated:NoSchedule], reserved: true}]`
	for _, tenants := range []int{2, 1000} {
		b.Run(fmt.Sprint(tenants), func(b *testing.B) {
			facts, reference := newWarmFacts(), captured(b, "zalando-database-pod.json")
			var nodes []kube.Node
			var bodies [][]byte
			for i := range 1000 {
				name := fmt.Sprintf("t%03d", i%tenants)
				bodies = append(bodies, bytes.ReplaceAll(reference, []byte(`"shop"`), []byte(`"`+name+`"`)))
				if i >= tenants {
					continue
				}
				facts.Namespaces[name] = engine.NewNamespace(name, map[string]string{"tenant": name}, nil)
				for _, zone := range []string{"a", "b", "c"} {
					nodes = append(nodes, kube.Node{
						Name: name + zone, Taints: []corev1.Taint{{Key: "dedicated", Value: name, Effect: corev1.TaintEffectNoSchedule}},
						Labels: kube.LabelsOf(map[string]string{
							"tenant": name, "pool": "db", corev1.LabelArchStable: "arm64", corev1.LabelTopologyZone: zone, corev1.LabelHostname: name + zone,
						}),
					})
				}
			}
			facts.nodes = guard.NewNodes(nodes)
			sendInTurn(b, rules, facts, bodies...)
		})
	}
}
