package engine_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
)

const (
	reservedGPU = `pools: [{name: general, nodeLabel: pool=general},
		{name: gpu, nodeLabel: pool=gpu, taints: ["gpu:NoSchedule"], reserved: true, allow: {namespaceSelector: {matchLabels: {team: ml}}}}], `
	reservedTenant = `pools: [{name: tenant, nodeLabel: owner, namespaceLabel: tenant, taints: ["dedicated:NoSchedule"], reserved: true}], `

	offGPU  = "{key: pool, operator: NotIn, values: [gpu]}"
	noOwner = "{key: owner, operator: DoesNotExist}"
)

// withGPUNode has a general node, a GPU node, and a claim whose volume is on the latter.
func withGPUNode() cluster {
	node := func(pool string, taints ...corev1.Taint) kube.Node {
		return kube.Node{Name: pool + "-1", Labels: kube.LabelsOf(map[string]string{"pool": pool, "model": pool, corev1.LabelHostname: pool + "-1"}), Taints: taints}
	}
	onGPU := []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: "In", Values: []string{"gpu-1"}}}}}
	return cluster{
		nodes:  []kube.Node{node("general"), node("gpu", corev1.Taint{Key: "gpu", Effect: corev1.TaintEffectNoSchedule})},
		claims: map[string]engine.Claim{"data": {Exists: true, Volume: &engine.Volume{Name: "pv", Terms: onGPU}}},
	}
}

func TestFences(t *testing.T) {
	runPodCases(t, map[string]podCase{
		"an outsider is fenced": {ruleset: reservedGPU, want: nodeTerms(offGPU), applied: "fence"},
		"an insider is not":     {ruleset: reservedGPU, cluster: cluster{labels: map[string]string{"team": "ml"}}, untouched: true},
		"each term is fenced, but one that matches nothing or rules the nodes out": {
			ruleset: reservedGPU, spec: nodeTerms("", in("pool", "db"), in("pool", "db, gpu")),
			want: nodeTerms("", in("pool", "db"), in("pool", "db, gpu")+","+offGPU),
		},
		"a selector may say it all":                     {ruleset: reservedGPU + "rules: [{name: a, pool: general}]", want: "nodeSelector: {pool: general}"},
		"then a pod with no other source is left alone": {ruleset: reservedGPU, spec: "nodeSelector: {pool: db}", untouched: true},
		"a pod that its operator compares is fenced too": {
			ruleset: reservedGPU, metadata: "labels: {opensearch.org/opensearch-cluster: a}", want: nodeTerms(offGPU), notices: []string{"ReservedPool: its operator may replace"},
		},
		"a tenant may use its own nodes": {ruleset: reservedTenant, cluster: inRed, want: nodeTerms(noOwner, in("owner", "red"))},
		"others may use none":            {ruleset: reservedTenant, want: nodeTerms(noOwner)},
		"a tenant's term keeps the way that it can take": {
			ruleset: reservedTenant, cluster: inRed, spec: nodeTerms(in("owner", "red, blue")), want: nodeTerms(in("owner", "red, blue") + "," + in("owner", "red")),
		},
		"ignore does not lift it": {ruleset: reservedGPU, metadata: "annotations: {berth.dev/ignore: 'true'}", want: nodeTerms(offGPU)},
		"nor does a forged owner": {ruleset: reservedGPU, metadata: ownedBy("apps/v1", "DaemonSet", "a"), want: nodeTerms(offGPU)},
		"nor does replace":        {ruleset: reservedGPU + "rules: [{name: a, enforce: true, replace: [nodeAffinity]}]", spec: nodeTerms(in("pool", "gpu")), want: nodeTerms(offGPU)},
		"a hotplug pod gets the fence alone": {
			ruleset: reservedGPU + "rules: [{name: a, enforce: true, nodeSelector: {a: b}}]", metadata: "labels: {kubevirt.io: hotplug-disk}",
			user: "system:serviceaccount:kubevirt:kubevirt-controller", want: nodeTerms(offGPU),
		},
		"the kubelet holds a pod that names an unknown node to it": {ruleset: reservedGPU, cluster: withGPUNode(), spec: "nodeName: gpu-2", want: nodeTerms(offGPU)},
		"a closed pool is skipped": {
			ruleset: reservedGPU + "rules: [{name: a, pool: gpu}]", want: nodeTerms(offGPU),
			notices: []string{"PoolSkipped: rule/a: pool gpu skipped: its nodes are reserved for namespaces labelled team=ml"},
		},
		"even an enforced rule gives way": {
			ruleset: reservedGPU + "rules: [{name: a, pool: general}, {name: b, enforce: true, nodeSelector: {pool: gpu, a: b}}]", want: "nodeSelector: {pool: general, a: b}",
			notices: []string{"ReservedPool: rule/b: node constraint on pool dropped"},
		},
		"a rule gives way to the pod's one open term": {
			ruleset: reservedGPU + "rules: [{name: a, nodeSelector: {disk: ssd}}]", spec: nodeTerms(in("pool", "gpu"), in("disk", "hdd")),
			want: nodeTerms(in("pool", "gpu")+","+offGPU, in("disk", "hdd")+","+offGPU), notices: []string{"NodeConflict: rule/a: node constraint on disk dropped"},
		},
		"an enforced rule may take the pod to an open pool": {
			ruleset: reservedGPU + "rules: [{name: a, enforce: true, pool: general}]", spec: "nodeSelector: {pool: gpu}", want: "nodeSelector: {pool: general}",
		},
		"a volume there waits, and gains no toleration": {
			ruleset: reservedGPU + "rules: [{name: a, pool: general}]", cluster: withGPUNode(), spec: "volumes: [{persistentVolumeClaim: {claimName: data}}]",
			want: nodeTerms(offGPU), notices: []string{"VolumeConflict: pool", "ReservedPool: its volume pv is on nodes of the reserved pool gpu, which is for namespaces labelled team=ml"},
		},
		"a label that only closed nodes have today may come to open ones": {
			ruleset: reservedGPU, cluster: withGPUNode(), spec: "nodeSelector: {model: gpu}", want: "nodeSelector: {model: gpu}, " + nodeTerms(offGPU),
			notices: []string{"ReservedPool: every node that it selects, such as gpu-1, is in the reserved pool gpu"},
		},
	})
}

func workloadOf(t *testing.T, kind, metadata, spec string) []byte {
	return toJSON(t, "apiVersion: "+kube.KindNamed(kind).APIVersion()+", kind: "+kind+", metadata: {"+metadata+"}, spec: {template: {metadata: {}, spec: {"+spec+"}}}")
}

func TestWhatCanRunOnlyOnClosedNodesIsRefused(t *testing.T) {
	const gpu = " the reserved pool gpu, which is for namespaces labelled team=ml"
	for spec, want := range map[string]string{
		"nodeSelector: {pool: gpu}":                         "it selects pool=gpu, the nodes of" + gpu,
		nodeTerms(in("pool", "gpu"), ""):                    "it selects pool=gpu, the nodes of" + gpu,
		"nodeName: gpu-1":                                   "it names node gpu-1, which is in" + gpu,
		"nodeSelector: {HOST: gpu-1}":                       "it names node gpu-1, which is in" + gpu,
		"nodeName: general-1":                               "",
		nodeTerms(in("HOST", "gpu-1, general-1")):           "",
		nodeTerms(in("HOST", "gpu-1, yet-to-come")):         "",
		nodeTerms(in("pool", "gpu"), in("pool", "general")): "",
	} {
		policy := compile(t, reservedGPU)
		objects := [][]byte{(&podCase{spec: spec}).pod(t)}
		for _, kind := range []string{kube.KindDeployment, kube.KindJob, kube.KindDaemonSet} {
			objects = append(objects, workloadOf(t, kind, "", spec))
		}
		for _, object := range objects {
			decision, _ := admit(t, policy, withGPUNode(), "", object)
			assert.Contains(t, decision.Refusal, want, "%s", object)
			assert.Equal(t, want == "", decision.Refusal == "", "%s: %s", object, decision.Refusal)
		}
	}

	for spec, want := range map[string]string{
		"nodeSelector: {owner: blue}": "it selects owner=blue, the nodes of the reserved pool tenant, which is for namespaces labelled tenant=blue",
		nodeTerms("{key: owner, operator: Exists}, {key: owner, operator: NotIn, values: [red]}"): "which is for namespaces whose tenant is the node's",
		nodeTerms(strings.Split(strings.Repeat(in("a", "b")+"|", 200), "|")...):                   "too many terms",
	} {
		decision, _ := admit(t, compile(t, reservedTenant), inRed, "", (&podCase{spec: spec}).pod(t))
		assert.Contains(t, decision.Refusal, want)
	}
}

func TestWorkloadsUnderAFence(t *testing.T) {
	const selectsGPU = "nodeSelector: {pool: gpu}"
	policy := compile(t, reservedGPU)
	update := func(old, data []byte) *engine.Decision {
		decision, err := policy.Decide(t.Context(), &engine.Input{Facts: cluster{}, Object: read(t, data), OldObject: read(t, old)})
		require.NoError(t, err)
		return decision
	}
	terms := func(data []byte) string {
		return fmt.Sprint(decode[struct {
			Spec struct{ Template corev1.PodTemplateSpec }
		}](t, data).Spec.Template.Spec.Affinity)
	}

	assert.Nil(t, update(nil, workloadOf(t, kube.KindDeployment, "", "nodeSelector: {a: b}")).Patch(), "its pods get the fence")
	for _, kind := range []string{kube.KindDeployment, kube.KindJob, kube.KindDaemonSet} {
		decision := update(workloadOf(t, kind, "", selectsGPU), workloadOf(t, kind, "finalizers: []", selectsGPU))
		assert.Empty(t, decision.Refusal+string(decision.Patch()), "a template that stays as it was")
	}

	changed := workloadOf(t, kube.KindDaemonSet, "", "containers: [{image: new}]")
	fenced := apply(t, changed, update(workloadOf(t, kube.KindDaemonSet, "", ""), changed).Patch())
	assert.Contains(t, terms(fenced), "NotIn")
	assert.Contains(t, terms(apply(t, changed, update(fenced, changed).Patch())), "NotIn", "applied again without it")

	managed := workloadOf(t, kube.KindDaemonSet, ownedBy("acme.io/v1", "Agent", "a"), selectsGPU)
	decision := update(nil, managed)
	assert.Empty(t, decision.Refusal, "that would wedge its operator")
	assert.Contains(t, terms(apply(t, managed, decision.Patch())), "NotIn")

	policy = compile(t, reservedGPU+"rules: [{name: a, enforce: true, pool: general}]")
	assert.Empty(t, update(nil, workloadOf(t, kube.KindDeployment, "", selectsGPU)).Refusal, "its pods will be moved")
}

func TestNoRecordRemovesAFence(t *testing.T) {
	policy := compile(t, reservedTenant)
	// The record of a namespace that once had the pool, and one that claims the fence itself.
	for _, maker := range []*engine.Policy{compile(t, "rules: [{name: a, replace: [nodeAffinity], "+nodeTerms(noOwner)+"}]"), policy} {
		_, forged := admit(t, maker, cluster{}, "", (&podCase{spec: nodeTerms(in("a", "b"))}).pod(t))
		_, patched := admit(t, policy, cluster{}, "", forged)
		decode[placed](t, patched).assertScheduling(t, nodeTerms(in("a", "b")+","+noOwner))
	}

	_, forged := admit(t, compile(t, "rules: [{name: a, "+nodeTerms(in("owner", "red"))+"}]"), inRed, "", (&podCase{}).pod(t))
	_, patched := admit(t, policy, inRed, "", forged)
	decode[placed](t, patched).assertScheduling(t, nodeTerms(in("owner", "red")))
}

func TestAPoolIsClosedToANamespaceWhoseLabelsAreNotKnown(t *testing.T) {
	decision, patched := admit(t, compile(t, reservedGPU+"rules: [{name: a, pool: gpu}]"), engine.Offline{}, "", (&podCase{}).pod(t))
	assertNotices(t, []string{"UnknownNamespace: rule/a: pool gpu is skipped", "UnknownNamespace: the reserved pool gpu counts as closed"}, decision.Notices)
	decode[placed](t, patched).assertScheduling(t, nodeTerms(offGPU))

	byName := compile(t, `pools: [{name: gpu, nodeLabel: pool=gpu, taints: "gpu:NoSchedule", reserved: true, allow: {namespaces: shop}}]`)
	decision, _ = admit(t, byName, engine.Offline{}, "", (&podCase{}).pod(t))
	assert.Empty(t, decision.Notices)
	assert.Nil(t, decision.Patch())
	assert.True(t, byName.Enforces())
}
