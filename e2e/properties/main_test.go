// Package properties checks the engine's invariants on generated pods and rulesets.
package properties

import (
	"encoding/json"
	"flag"
	"log"
	"os"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// TestMain makes runs repeatable. To search further:
//
//	go test ./e2e/properties -rapid.seed=0 -rapid.checks=20000
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "200", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	os.Exit(m.Run())
}

func check(t *testing.T, property func(g gen)) {
	rapid.Check(t, func(t *rapid.T) { property(gen{t}) })
}

func (g gen) encode(value any) []byte {
	data, err := json.Marshal(value)
	require.NoError(g, err)
	return data
}

func decode[T any](g gen, data []byte) *T {
	value := new(T)
	require.NoError(g, json.Unmarshal(data, value))
	return value
}

// compile goes through the parser, so only rules that validate are tested.
func (g gen) compile(set ruleset.Ruleset) *engine.Policy {
	data := g.encode(set)
	g.Logf("ruleset: %s", data)
	parsed, err := ruleset.Parse("generated", data)
	require.NoError(g, err)
	policy, err := engine.Compile(parsed)
	require.NoError(g, err)
	return policy
}

func (g gen) read(data []byte) *kube.Object {
	if data == nil {
		return nil
	}
	obj, err := kube.ReadObject(data)
	require.NoError(g, err)
	return obj
}

// apply uses the library that the API server does.
func (g gen) apply(data, patch []byte) []byte {
	g.Logf("object: %s\npatch: %s", data, patch)
	if patch == nil {
		return data
	}
	decoded, err := jsonpatch.DecodePatch(patch)
	require.NoError(g, err)
	patched, err := decoded.Apply(data)
	require.NoError(g, err)
	return patched
}

// creator makes the generated launcher pods genuine, as Explain takes them to be.
const creator = "system:serviceaccount:kubevirt:kubevirt-controller"

// admit decides on a creation, or an update if old is given, and applies the patch.
func (g gen) admit(policy *engine.Policy, facts engine.Facts, old, data []byte) (*engine.Decision, []byte) {
	decision, err := policy.Decide(g.Context(), &engine.Input{Facts: facts, Object: g.read(data), OldObject: g.read(old), User: creator})
	require.NoError(g, err)
	return decision, g.apply(data, decision.Patch())
}
