package engine

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/pkg/engine/match"
	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// Each test here gives one stage its inputs by hand, and calls no other.

func objectOf(t *testing.T, members string) *kube.Object {
	t.Helper()
	data, err := yaml.YAMLToJSONStrict([]byte("{" + members + "}"))
	require.NoError(t, err)
	object, err := kube.ReadObject(data)
	require.NoError(t, err)
	object.Namespace = "shop"
	return object
}

// recognised stands for the first stage's result.
func recognised(t *testing.T, members string) *pod {
	t.Helper()
	object := objectOf(t, "kind: Pod, "+members)
	return &pod{
		Object: object, object: object, namespace: NewNamespace("shop", nil, nil), top: owner{Reference: kube.Reference{Kind: kube.KindPod}},
		subject: match.Subject{Application: "postgres", Kind: kube.KindPod, Namespace: "shop", Labels: object.Labels},
	}
}

func TestRecognise(t *testing.T) {
	policy, err := Compile(nil)
	require.NoError(t, err)
	ownedBy := func(kind, name string) string {
		return fmt.Sprintf("ownerReferences: [{apiVersion: apps/v1, kind: %s, name: %s, controller: true}]", kind, name)
	}
	for name, c := range map[string]struct {
		object, user string
		want         Identity
		exemption    Exemption
		restriction  Restriction
	}{
		"an operator's pod": {
			object: "kind: Pod, metadata: {labels: {application: db-connection-pooler, cluster-name: orders}}",
			want:   Identity{Application: "postgres", Instance: "orders", Role: "pooler", Kind: kube.KindPod},
		},
		"a chart's pod, up to its Deployment": {
			object: "kind: Pod, metadata: {labels: {app: web, pod-template-hash: abc}, " + ownedBy("ReplicaSet", "web-abc") + "}",
			want:   Identity{Application: "web", Kind: kube.KindDeployment},
		},
		"a DaemonSet's pod": {
			object: "kind: Pod, metadata: {" + ownedBy("DaemonSet", "agent") + "}", user: "system:kube-controller-manager", exemption: DaemonSetPod,
		},
		"one that only claims to be": {
			object: "kind: Pod, metadata: {" + ownedBy("DaemonSet", "agent") + "}", want: Identity{Kind: kube.KindDaemonSet}, restriction: ForgedMark,
		},
		"an operator's workload": {
			object: "kind: StatefulSet, spec: {template: {metadata: {labels: {application: spilo}}}}", exemption: ManagedWorkload,
		},
		"a workload with no template": {object: "kind: Deployment", exemption: NoTemplate},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := recognise(t.Context(), policy, &Input{Object: objectOf(t, c.object), User: c.user, Facts: Offline{}})
			require.NoError(t, err)
			assert.Equal(t, c.want, got.identity())
			assert.Equal(t, c.exemption, got.exemption)
			assert.Equal(t, c.restriction, got.restriction)
		})
	}
}

func TestGather(t *testing.T) {
	rulesets, err := ruleset.Parse("rules.yaml", []byte(`
apiVersion: berth.dev/v1
kind: Ruleset
rules:
  - {name: must, enforce: true, priority: -1, nodeSelector: {a: b}}
  - {name: high, priority: 1, match: {application: postgres}, nodeSelector: {a: b}}
  - {name: low, nodeSelector: {a: b}}
  - {name: other, match: {application: redis}, nodeSelector: {a: b}}
  - {name: trial, dryRun: true, nodeSelector: {a: b}}
  - {name: grouped, match: {selector: {matchLabels: {berth.dev/group: g}}}, nodeSelector: {a: b}}
profiles: [{name: spot, allow: {}, nodeSelector: {a: b}}]`))
	require.NoError(t, err)
	policy, err := Compile(rulesets)
	require.NoError(t, err)

	type voice struct {
		name string
		tier merge.Tier
	}
	low, high, own, must := voice{"rule/low", merge.Rule}, voice{"rule/high", merge.Rule}, voice{OwnSource, merge.Own}, voice{"rule/must", merge.Enforced}
	for annotations, want := range map[string][]voice{
		"":                         {low, high, own, must},
		`berth.dev/ignore: "true"`: {own, must},
		"berth.dev/profile: spot":  {low, high, {"profile/spot", merge.Setting}, own, must},
		"berth.dev/group: g":       {low, {"rule/grouped", merge.Rule}, high, {"pod", merge.Setting}, own, must},
	} {
		p := recognised(t, "metadata: {annotations: {"+annotations+"}}")
		var s sources
		require.NoError(t, s.gather(t.Context(), policy, Offline{}, p, new(Notices)))
		var got []voice
		for _, one := range s.ranked {
			got = append(got, voice{one.origin.name, one.tier})
		}
		assert.Equal(t, want, got, annotations)
		assert.Empty(t, p.subject.Labels, "the first stage's result is only read")
	}
}

func TestResolve(t *testing.T) {
	selecting := func(tier merge.Tier, key, value string) source {
		return source{&placement{items: scheduling.Items{scheduling.PairItem(kube.Label{Key: key, Value: value})}}, tier}
	}
	for name, c := range map[string]struct {
		spec   string
		ranked []source
		want   map[string]string
	}{
		"sources add up": {
			ranked: []source{selecting(merge.Rule, "pool", "a"), selecting(merge.Setting, "disk", "ssd"), ownSource},
			want:   map[string]string{"pool": "a", "disk": "ssd"},
		},
		"the pod's own beats a setting": {
			spec: "nodeSelector: {pool: own}", ranked: []source{selecting(merge.Setting, "pool", "a"), ownSource}, want: map[string]string{"pool": "own"},
		},
		"so does a tie": {spec: "os: {name: windows}", ranked: []source{selecting(merge.Setting, "kubernetes.io/os", "linux"), ownSource}},
		"an enforced rule beats both": {
			spec:   "os: {name: windows}, nodeSelector: {kubernetes.io/os: windows}",
			ranked: []source{ownSource, selecting(merge.Enforced, "kubernetes.io/os", "linux")}, want: map[string]string{"kubernetes.io/os": "linux"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var r resolution
			require.NoError(t, r.resolve(t.Context(), &Policy{}, Offline{}, recognised(t, "spec: {"+c.spec+"}"), &sources{ranked: c.ranked}, new(Notices)))
			got, err := r.after.Decode()
			require.NoError(t, err)
			assert.Equal(t, c.want, got.NodeSelector)
		})
	}
}
