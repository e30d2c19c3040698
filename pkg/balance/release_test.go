package balance

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/berth-k8s/berth/pkg/cluster"
	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

func TestAStartingAPIServerCostsNoPodItsShare(t *testing.T) {
	rules, err := ruleset.Parse("rules.yaml", []byte(`{apiVersion: berth.dev/v1, kind: Ruleset,
  pools: [{name: a, nodeLabel: pool=a}, {name: b, nodeLabel: pool=b}], rules: [{name: all, shares: [{pool: a, min: 1, max: 1}, {pool: b}]}]}`))
	require.NoError(t, err)
	policy, err := engine.Compile(rules)
	require.NoError(t, err)
	pod := newPod("web", "web", "")
	pod.Namespace, pod.OwnerReferences = "shop", []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Thing", Name: "web", Controller: new(true)}}
	decision, err := decide(t.Context(), policy, engine.Offline{}, &pod, new(1))
	require.NoError(t, err)

	for refusals := range 6 {
		t.Run(fmt.Sprint(refusals, " refusals"), func(t *testing.T) {
			left, stored := refusals, make(chan []byte, 1)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if left--; left >= 0 {
					w.WriteHeader(http.StatusForbidden)
				} else if !r.URL.Query().Has("dryRun") {
					patch, _ := io.ReadAll(r.Body)
					stored <- patch
				}
			}))
			defer server.Close()
			client, err := cluster.NewClient(&rest.Config{Host: server.URL})
			require.NoError(t, err)

			var outcome Outcome
			for range refusals + 1 {
				if outcome, err = release(t.Context(), client, &pod, decision, nil); err == nil {
					break
				}
			}
			require.NoError(t, err)
			assert.Equal(t, Outcome{Namespace: "shop", Name: "web", Released: true, Pool: "b"}, outcome)
			assert.Contains(t, string(<-stored), `"berth.dev/slot":"1"`)
		})
	}
}
