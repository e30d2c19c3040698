package lint

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

func TestWarningsAboutPoolsAndTheSpec(t *testing.T) {
	nodes := []kube.Node{
		{Name: "gpu-1", Labels: kube.LabelsOf(map[string]string{"pool": "gpu"}), Taints: []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}},
		{Name: "red-1", Labels: kube.LabelsOf(map[string]string{"pool": "web", "tenant": "red"}), Taints: []corev1.Taint{{Key: "own", Value: "red", Effect: corev1.TaintEffectNoSchedule}}},
	}
	const gpu = "pools: [{name: gpu, nodeLabel: pool=gpu, taints: gpu:NoSchedule, reserved: true"
	const web = "pools: [{name: web, nodeLabel: pool=web}]\nrules: [{name: a, pool: web, "
	for text, want := range map[string]string{
		gpu + ", allow: {namespaces: ml}}]\nrules: [{name: a, pool: gpu, enforce: true, match: {requests: a.io/gpu}}]": "",
		gpu + ", allow: {}}]":                                                                               "pools[0].allow: takes in every namespace",
		gpu + "}]\nprofiles: [{name: a, pool: gpu}]":                                                        "profiles[0].pool: gpu is reserved for no namespace",
		gpu + "}, {name: too, nodeLabel: pool=gpu}]":                                                        "pools[1].nodeLabel: its nodes are also in the reserved pool gpu",
		gpu + "}, {name: web, nodeLabel: pool=web}]":                                                        "",
		"pools: [{name: a, nodeLabel: pool=gpus}]":                                                          "pools[0].nodeLabel: no node has pool=gpus",
		"pools: [{name: a, nodeLabel: pool=gpu, allow: {namespaces: ml}}]":                                  "pools[0].allow: has no effect",
		"pools: [{name: a, nodeLabel: tenant, namespaceLabel: t, taints: own:NoSchedule, reserved: true}]":  "",
		"pools: [{name: a, nodeLabel: tenant, namespaceLabel: t, taints: mine:NoSchedule, reserved: true}]": "pools[0].taints: node red-1 lacks mine=red:NoSchedule",

		web + "nodeSelector: {pool: gpu}}]": "rules[0].nodeSelector: its pool has no effect",
		web + "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: " +
			"[{matchExpressions: [{key: pool, operator: NotIn, values: [web]}]}]}}}}]": "rules[0].affinity.nodeAffinity: no node can fit: it rules out those of pool web",
		web + "match: {role: [a, b], except: {role: a}}}]":               "",
		web + "match: {role: a, kinds: Job, except: {role: [a, b]}}}]":   "rules[0].match.except: holds for every pod",
		web + "match: {requests: [cpu, hugepages-2Mi, nvidia*]}}]":       "",
		web + "match: {requests: [cpu, gpu]}}]":                          "rules[0].match.requests: no container can ask for gpu",
		web + "enforce: true, match: {images: a}}]":                      "rules[0].enforce: a tenant can evade this rule, by writing its image",
		web + "enforce: true, match: {except: {selectsOn: pool}}}]":      "rules[0].enforce: a tenant can evade this rule, by writing a pod that meets its except",
		web + "enforce: true, match: {except: {namespaces: platform}}}]": "",
	} {
		rulesets, err := ruleset.Parse("rules.yaml", []byte("apiVersion: berth.dev/v1\nkind: Ruleset\n"+text))
		require.NoError(t, err)
		warnings := New(nil, rulesets, nodes).Check(rulesets)
		if want == "" {
			assert.Empty(t, warnings, text)
		} else if assert.Len(t, warnings, 1, text) {
			assert.Contains(t, warnings[0].Error(), want)
		}
	}
}
