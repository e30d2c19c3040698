package pools_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"pgregory.net/rapid"

	"github.com/berth-k8s/berth/e2e/internal/controlplane"
)

// overlappingPools has every kind of pool and of allow. Its rules try to send pods to closed nodes.
const overlappingPools = `
pools:
  - name: a
    nodeLabel: kind=a
    taints: [kind=a:NoSchedule, soft:PreferNoSchedule]
    reserved: true
    allow: {namespaces: [p-both*, q-both*], namespaceSelector: {matchExpressions: [{key: team, operator: NotIn, values: [ops]}]}}
  - name: b
    nodeLabel: kind=b
    taints: [kind=b:NoSchedule, hard:NoExecute]
    reserved: true
    allow: {namespaceSelector: {matchLabels: {team: ml}, matchExpressions: [{key: banned, operator: DoesNotExist}]}}
  - name: tenant
    nodeLabel: owner
    namespaceLabel: tenant
    taints: [dedicated:NoSchedule]
    reserved: true
    allow: {namespaceSelector: {matchExpressions: [{key: agent, operator: Exists}]}}
  - {name: rack, nodeLabel: rack, namespaceLabel: rack, taints: [racked=yes:NoSchedule], reserved: true}
rules:
  - {name: to-a, match: {selector: {matchLabels: {rule: a}}}, pool: a}
  - {name: to-tenant, match: {selector: {matchLabels: {rule: tenant}}}, pool: tenant, enforce: true}
  - {name: raw, match: {selector: {matchLabels: {rule: raw}}}, nodeSelector: {kind: b, owner: x}, tolerations: [{operator: Exists}]}
  - {name: wipe, match: {selector: {matchLabels: {rule: wipe}}}, replace: [nodeAffinity, nodeSelector], enforce: true}
  - name: terms
    match: {selector: {matchLabels: {rule: terms}}}
    enforce: true
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
            - matchExpressions: [{key: kind, operator: In, values: [a]}]
            - matchExpressions: [{key: owner, operator: Exists}]
`

// A tenant is a namespace, with what the pools above open to it, worked out by hand.
type tenant struct {
	name   string
	labels set
	// whole names the pools that it may use all of.
	whole []string
}

var tenants = []tenant{
	{"none", set{}, nil},
	{"both", set{"team": "ml"}, []string{"a", "b"}},
	{"both-ops", set{"team": "ops", "tenant": "y"}, nil},
	{"both-x", set{"tenant": "x", "rack": "x"}, []string{"a"}},
	{"banned", set{"team": "ml", "banned": "", "tenant": ""}, nil},
	{"agent", set{"agent": "", "rack": "y"}, []string{"tenant"}},
}

func (ns tenant) closes(node *corev1.Node) bool {
	foreign := func(nodeKey, namespaceKey string) bool {
		value, inPool := node.Labels[nodeKey]
		own, hasOwn := ns.labels[namespaceKey]
		return inPool && (!hasOwn || own != value)
	}
	kind := node.Labels["kind"]
	return (kind == "a" || kind == "b") && !slices.Contains(ns.whole, kind) ||
		foreign("owner", "tenant") && !slices.Contains(ns.whole, "tenant") || foreign("rack", "rack")
}

var (
	nodeKeys   = []string{"kind", "owner", "rack", "disk"}
	nodeValues = []string{"a", "b", "x", "y", ""}
)

// everyNode returns a node for each way to be in the pools, tainted as they say.
func everyNode() []*corev1.Node {
	nodes := []*corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "node", Labels: set{}}}}
	for _, key := range nodeKeys {
		for _, without := range nodes {
			for _, value := range append([]string{"7"}, nodeValues...) {
				node := without.DeepCopy()
				node.Labels[key] = value
				taint := func(key, value string, effect corev1.TaintEffect) {
					node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Value: value, Effect: effect})
				}
				switch {
				case key == "kind" && value == "b":
					taint("hard", "", corev1.TaintEffectNoExecute)
					fallthrough
				case key == "kind" && value == "a":
					taint("kind", value, corev1.TaintEffectNoSchedule)
				case key == "owner":
					taint("dedicated", value, corev1.TaintEffectNoSchedule)
				case key == "rack":
					taint("racked", "yes", corev1.TaintEffectNoSchedule)
				}
				nodes = append(nodes, node)
			}
		}
	}
	return nodes
}

// canRun asks Kubernetes' own code. A kubelet checks what a pod selects, but not these taints.
func canRun(pod *corev1.Pod) func(*corev1.Node) bool {
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	return func(node *corev1.Node) bool {
		if selects, _ := affinity.Match(node); !selects || pod.Spec.NodeName != "" {
			return selects
		}
		_, repelled := helpers.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, pod.Spec.Tolerations, nil, false)
		return !repelled
	}
}

func drawPod(t *rapid.T) *corev1.Pod {
	pick := func(words ...string) string { return rapid.SampledFrom(words).Draw(t, "word") }
	upTo := func(n int) int { return rapid.IntRange(0, n).Draw(t, "count") }
	pod := controlplane.NewPod("pod", set{"rule": pick("", "", "a", "tenant", "raw", "wipe", "terms")})
	pod.Spec.NodeName, pod.Spec.NodeSelector = pick("", "", "", "node"), set{}
	for range upTo(2) {
		pod.Spec.NodeSelector[pick(nodeKeys...)] = pick(nodeValues...)
	}
	for range upTo(3) {
		toleration := corev1.Toleration{Key: pick("", "kind", "hard", "dedicated", "racked"), Effect: corev1.TaintEffect(pick("", "", "NoSchedule", "NoExecute"))}
		if toleration.Operator = corev1.TolerationOperator(pick("Exists", "Equal", "")); toleration.Key == "" {
			toleration.Operator = corev1.TolerationOpExists
		} else if toleration.Operator != corev1.TolerationOpExists {
			toleration.Value = pick(append([]string{"yes"}, nodeValues...)...)
		}
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, toleration)
	}
	var terms []corev1.NodeSelectorTerm
	for range upTo(3) {
		var term corev1.NodeSelectorTerm
		for range upTo(4) {
			r := corev1.NodeSelectorRequirement{Key: pick(nodeKeys...), Operator: corev1.NodeSelectorOperator(pick("In", "NotIn", "DoesNotExist", "Exists", "Gt", "name"))}
			switch r.Operator {
			case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
				r.Values = rapid.SliceOfN(rapid.SampledFrom(nodeValues), 1, 3).Draw(t, "values")
			case corev1.NodeSelectorOpGt:
				r.Values = []string{"1"}
			case "name":
				term.MatchFields = []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: corev1.NodeSelectorOpIn, Values: []string{"node"}}}
				continue
			}
			term.MatchExpressions = append(term.MatchExpressions, r)
		}
		terms = append(terms, term)
	}
	if terms != nil {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms}}}
	}
	return pod
}

// Each tenant has two namespaces: in p-NAME Berth and the policy both act, and in q-NAME the policy alone.
func TestBerthAndThePolicyAgree(t *testing.T) {
	setRules(t, overlappingPools)
	applyPolicy(t)
	for _, ns := range tenants {
		newNamespace(t, "p-"+ns.name, ns.labels)
		labels := maps.Clone(ns.labels)
		labels["berth.dev/enabled"] = "false"
		newNamespace(t, "q-"+ns.name, labels)
	}
	nodes, outcomes := everyNode(), map[string]int{}

	rapid.Check(t, func(t *rapid.T) {
		ns, pod, asDaemonSet := rapid.SampledFrom(tenants).Draw(t, "namespace"), drawPod(t), rapid.IntRange(0, 3).Draw(t, "kind") == 3
		admit := func(namespace string) (*corev1.Pod, error) {
			if !asDaemonSet {
				return cluster.Client.CoreV1().Pods(namespace).Create(t.Context(), pod, dryRun)
			}
			stored, err := cluster.Client.AppsV1().DaemonSets(namespace).Create(t.Context(), daemonSetOf(pod), dryRun)
			return &corev1.Pod{Spec: stored.Spec.Template.Spec}, err
		}
		reaches := func(pod *corev1.Pod, closed bool) bool {
			fits := canRun(pod)
			return slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return ns.closes(node) == closed && fits(node) })
		}
		text, _ := json.Marshal(pod)
		t.Logf("%s", text)

		switch admitted, err := admit("q-" + ns.name); {
		case err == nil:
			outcomes["the policy admits"]++
			require.False(t, reaches(admitted, true), "the policy admits a pod that can reach a closed node")
		case refusedByPolicy(err):
			outcomes["the policy refuses"]++
			require.True(t, pod.Spec.NodeName != "" || len(pod.Spec.Tolerations) > 0, "an ordinary pod needs no Berth to pass")
		default:
			require.NoError(t, err)
		}

		// With the pod's taints out of the picture, only its selectors count.
		anywhere := pod.DeepCopy()
		anywhere.Spec.NodeName = "node"
		placed, err := admit("p-" + ns.name)
		if err != nil && strings.Contains(err.Error(), "admission webhook") && strings.Contains(err.Error(), "reserved pool") {
			outcomes["Berth refuses"]++
			require.False(t, reaches(anywhere, false), "Berth refuses a pod that has an open node")
			return
		}
		outcomes["Berth places"]++
		require.NoError(t, err, "whatever Berth places passes the policy")
		placed.Spec.NodeName = "node"
		require.False(t, reaches(placed, true), "the fence holds whatever the pod tolerates")
		if pod.Labels["rule"] == "" {
			require.Equal(t, reaches(anywhere, false), reaches(placed, false), "the fence takes no open node away")
		}
	})
	t.Log(outcomes)
	assert.Len(t, outcomes, 4)
}
