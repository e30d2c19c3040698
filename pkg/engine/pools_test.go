package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/engine/merge"
)

const openPools = `pools: [
	{name: general, nodeLabel: pool=general},
	{name: spot, nodeLabel: capacity=spot, taints: ["spot:NoSchedule"]},
	{name: tenant, nodeLabel: owner, namespaceLabel: tenant, taints: ["dedicated:NoSchedule", "kind=own:NoExecute"]}], `

const (
	onSpot = "nodeSelector: {capacity: spot}, tolerations: [{key: spot, EQUAL, effect: NoSchedule}]"
	onRed  = "nodeSelector: {owner: red}, tolerations: [{key: dedicated, EQUAL, value: red, effect: NoSchedule}, {key: kind, EQUAL, value: own, effect: NoExecute}]"
)

var inRed = cluster{labels: map[string]string{"tenant": "red"}}

func TestAPodHasOnePool(t *testing.T) {
	const two = openPools + "rules: [{name: all, priority: -1, pool: general}, {name: own, pool: tenant}]"
	runPodCases(t, map[string]podCase{
		"it stands for a selector and tolerations": {ruleset: openPools + "rules: [{name: a, pool: spot}]", want: onSpot},
		"the stronger displaces the weaker":        {ruleset: two, cluster: inRed, want: onRed, applied: "rule/all,rule/own"},
		"the weaker stays if the stronger is skipped": {
			ruleset: two, want: "nodeSelector: {pool: general}", notices: []string{"PoolSkipped: rule/own: pool tenant skipped: the namespace lacks the label tenant"},
		},
		"a displaced source keeps its other fields": {
			ruleset: openPools + "rules: [{name: a, pool: spot, nodeSelector: {disk: ssd}}, {name: b, pool: general}]", want: "nodeSelector: {disk: ssd, pool: general}",
		},
		"a profile's displaces a rule's": {
			ruleset:  openPools + "rules: [{name: a, pool: general}], profiles: [{name: cheap, allow: {}, pool: spot}]",
			metadata: "annotations: {berth.dev/profile: cheap}", want: onSpot,
		},
		"an enforced rule's displaces a profile's": {
			ruleset:  openPools + "rules: [{name: a, pool: general, enforce: true}], profiles: [{name: cheap, allow: {}, pool: spot}]",
			metadata: "annotations: {berth.dev/profile: cheap}", want: "nodeSelector: {pool: general}",
		},
		"the pod's own selector wins its key": {
			ruleset: openPools + "rules: [{name: a, pool: general}]", spec: "nodeSelector: {pool: db}", want: "nodeSelector: {pool: db}",
		},
		"it wins its key in its own source": {ruleset: openPools + "rules: [{name: a, pool: general, nodeSelector: {pool: db}}]", want: "nodeSelector: {pool: general}"},
		"a pod that names its node gets the tolerations": {
			ruleset: openPools + "rules: [{name: a, pool: spot}]", spec: "nodeName: n1", want: "tolerations: [{key: spot, EQUAL, effect: NoSchedule}]",
		},
		"an undefined one is skipped": {ruleset: "rules: [{name: a, pool: gone}]", notices: []string{"PoolSkipped: no ruleset in force defines it"}},
	})
}

func TestAStoredPodLosesThePoolThatItNoLongerGets(t *testing.T) {
	policy := compile(t, openPools+"rules: [{name: a, pool: tenant, match: {selector: {matchLabels: {tier: web}}}}, {name: b, pool: spot, priority: -1}]")
	_, stored := admit(t, policy, inRed, "", (&podCase{}).pod(t))
	_, again := admit(t, policy, inRed, "", apply(t, stored, []byte(`[{"op":"replace","path":"/metadata/labels/tier","value":"batch"}]`)))
	decode[placed](t, again).assertScheduling(t, onSpot)
}

func TestExplainShowsADisplacedPool(t *testing.T) {
	decision, _ := admit(t, compile(t, openPools+"rules: [{name: a, pool: general}, {name: b, pool: spot}]"), cluster{}, "", (&podCase{}).pod(t))
	explanation, err := decision.Explain()
	require.NoError(t, err)
	first := explanation.Entries[0]
	assert.JSONEq(t, `{"pool":"general"}`, string(first.Value))
	assert.Equal(t, []any{"general", merge.Overridden, "rule/b"}, []any{first.Source.Pool, first.Fate, first.By})
}

func TestMatchingOnTheSpec(t *testing.T) {
	const gpu = "{image: a, resources: {limits: {nvidia.com/gpu: 1}}}"
	for _, c := range []struct {
		match, spec string
		// miss is a part of why the rule does not apply, if it does not.
		miss string
	}{
		{"requests: nvidia.com/gpu", "containers: [{}, " + gpu + "]", ""},
		{"requests: nvidia.com/gpu", "initContainers: [" + gpu + "]", ""},
		{"requests: [amd.com/gpu, nvidia.com/*]", "containers: [" + gpu + "]", ""},
		{"requests: cpu", "containers: [{resources: {requests: {cpu: 1m}}}]", ""},
		{"requests: nvidia.com/gpu", "containers: [{resources: {requests: {nvidia.com/gpu: '0'}}}]", "requests: wants nvidia.com/gpu"},
		{"requests: nvidia.com/gp", "containers: [" + gpu + "]", "requests"},
		{"requests: nvidia.com/gpu", "containers: [{env: [{name: nvidia.com/gpu}]}]", "requests"},
		{"requests: nvidia.com/*, images: a", "containers: [" + gpu + "]", ""},
		{"images: 'r.io/*'", "containers: [{image: r.io/a/b}]", ""},
		{"images: '*/db:*-amd64'", "initContainers: [{image: 'r.io/db/db:1-amd64'}]", ""},
		{"images: 'ab*ba'", "containers: [{image: aba}]", "images: wants ab*ba"},
		{"images: nginx", "containers: [{image: 'nginx:1'}, {image: docker.io/nginx}]", "images"},
		{"selectsOn: pool", "nodeSelector: {pool: a}", ""},
		{"selectsOn: pool", nodeTerms(in("a", "b"), "{key: pool, operator: NotIn, values: [a]}"), ""},
		{"selectsOn: pool=a", nodeTerms(in("pool", "b, a")), ""},
		{"selectsOn: pool=a", nodeTerms("{key: pool, operator: NotIn, values: [a]}"), "selectsOn: wants pool=a"},
		{"selectsOn: 'pool=gpu-*'", "nodeSelector: {pool: gpu-a}", ""},
		{"selectsOn: 'acme.io/*'", "nodeSelector: {acme.io/rack: a}", ""},
		{"selectsOn: pool", "nodeSelector: {pools: a}, affinity: {nodeAffinity: {PREFERRED: [{weight: 1, preference: {matchExpressions: [" + in("pool", "a") + "]}}]}}", "selectsOn"},
		{"except: {selectsOn: placed}", "", ""},
		{"except: {selectsOn: pool, images: b}", "nodeSelector: {pool: a}, containers: [{image: a}]", ""},
		{"except: [{images: b}, {namespaces: 'sh*', selector: {matchLabels: {tier: web}}}]", "", "except: the pod meets namespaces sh*, and selector tier=web"},
	} {
		t.Run(c.match, func(t *testing.T) {
			policy := compile(t, "rules: [{name: a, match: {"+c.match+"}, nodeSelector: {placed: here}}]")
			decision, patched := admit(t, policy, cluster{}, "", (&podCase{spec: c.spec}).pod(t))
			if misses := decision.Misses(); c.miss == "" {
				assert.Equal(t, []string{"a"}, decision.Rules)
				assert.Empty(t, misses)
			} else if assert.Empty(t, decision.Rules) && assert.Len(t, misses, 1) {
				assert.Contains(t, misses[0].Failed[0], c.miss)
			}
			again, _ := admit(t, policy, cluster{}, "", patched)
			assert.Empty(t, string(again.Patch()), "what Berth added does not count")
		})
	}
}

func TestAForgedRecordHidesNoSelectorFromAnEnforcedRule(t *testing.T) {
	_, forged := admit(t, compile(t, "rules: [{name: a, nodeSelector: {disk: ssd}}]"), cluster{}, "", (&podCase{}).pod(t))
	decision, _ := admit(t, compile(t, "rules: [{name: b, enforce: true, match: {selectsOn: disk}, nodeSelector: {billed: more}}]"), cluster{}, "", forged)
	assert.Equal(t, []string{"b"}, decision.Rules)
}

func TestContainersAreReadOnlyForARuleThatNeedsThem(t *testing.T) {
	unreadable := &podCase{spec: "containers: [{image: [cpu]}]"}
	for match, wantRead := range map[string]bool{"images: a": true, "requests: cpu": true, "requests: nvidia.com/gpu": false, "images: a, kinds: Job": false, "selectsOn: a": false} {
		policy := compile(t, "rules: [{name: a, match: {"+match+"}, nodeSelector: {a: b}}]")
		_, err := policy.Decide(t.Context(), &engine.Input{Facts: cluster{}, Object: read(t, unreadable.pod(t))})
		assert.Equal(t, wantRead, err != nil, match)
	}
}

func TestKeyCoversWhatRulesTest(t *testing.T) {
	for match, other := range map[string]string{
		"images: b": "{image: b}", "except: {images: b}": "{image: b}", "requests: cpu": "{image: a, resources: {limits: {cpu: 1}}}",
	} {
		key := func(policy *engine.Policy, container string) engine.Key {
			key, err := policy.Key(t.Context(), &engine.Input{Facts: cluster{}, Object: read(t, (&podCase{spec: "containers: [" + container + "]"}).pod(t))})
			require.NoError(t, err)
			return key
		}
		tests, plain := compile(t, "rules: [{name: a, match: {"+match+"}}]"), compile(t, "")
		assert.NotEqual(t, key(tests, "{image: a}"), key(tests, other), match)
		assert.Equal(t, key(plain, "{image: a}"), key(plain, other), match)
	}
}
