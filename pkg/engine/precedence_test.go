package engine_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-k8s/berth/pkg/engine"
)

func TestStrength(t *testing.T) {
	runPodCases(t, map[string]podCase{
		"no rule matches: no patch": {
			ruleset:   `rules: [{name: a, match: {application: redis}, nodeSelector: {pool: a}}]`,
			untouched: true,
		},
		"a namespace that takes no part: no patch": {
			ruleset:   `rules: [{name: a, match: {}, enforce: true, nodeSelector: {pool: a}}]`,
			metadata:  `namespace: other`,
			untouched: true,
		},
		"sources add up, and priority then position settle a key": {
			ruleset: `rules: [
				{name: high, priority: 5, match: {}, nodeSelector: {pool: high}},
				{name: first, match: {}, nodeSelector: {pool: first, disk: first, a/b: c}},
				{name: second, match: {}, nodeSelector: {disk: second}}]`,
			want:    `nodeSelector: {pool: high, disk: second, a/b: c}`,
			applied: "rule/first,rule/second,rule/high",
		},
		"a namespace ranks as the last rule of priority 0": {
			ruleset: `rules: [
				{name: one, priority: 1, match: {}, nodeSelector: {a: one}},
				{name: zero, match: {}, nodeSelector: {a: zero, b: zero}}]`,
			cluster: cluster{annotations: map[string]string{engine.NodeSelectorKey: "a=ns,b=ns"}},
			want:    `nodeSelector: {a: one, b: ns}`,
			applied: "rule/zero,namespace,rule/one",
		},
		"the pod's own beats a rule, and an enforced rule beats that": {
			ruleset: `rules: [
				{name: must, priority: -9, enforce: true, match: {}, nodeSelector: {a/a: must}},
				{name: may, priority: 9, match: {}, nodeSelector: {a/a: may, b: may}}]`,
			spec:    `nodeSelector: {a/a: own, b: own}`,
			want:    `nodeSelector: {a/a: must, b: own}`,
			applied: "rule/may,rule/must",
		},
		"a spread constraint is settled per key and whenUnsatisfiable": {
			ruleset: `rules: [{name: a, match: {}, topologySpreadConstraints: [
				{topologyKey: rack, HARD}, {topologyKey: rack, SOFT}]}]`,
			spec: `topologySpreadConstraints: [{topologyKey: rack, maxSkew: 7, whenUnsatisfiable: DoNotSchedule, WEB_PEERS}]`,
			want: `topologySpreadConstraints: [
				{topologyKey: rack, maxSkew: 7, whenUnsatisfiable: DoNotSchedule, WEB_PEERS}, {topologyKey: rack, SOFT, WEB_PEERS},
				{topologyKey: ZONE, SOFT, WEB_PEERS}, {topologyKey: HOST, SOFT, WEB_PEERS}]`,
		},
		"terms are a union without duplicates": {
			ruleset: `rules: [{name: a, match: {}, affinity: {podAntiAffinity: {REQUIRED: [{topologyKey: HOST}, {topologyKey: rack}]}}}]`,
			spec:    `affinity: {podAntiAffinity: {REQUIRED: [{topologyKey: HOST, WEB_PEERS}]}}`,
			want:    `affinity: {podAntiAffinity: {REQUIRED: [{topologyKey: HOST, WEB_PEERS}, {topologyKey: rack, WEB_PEERS}]}}`,
		},
		"a chart's empty blocks add nothing": {
			ruleset: `rules: [{name: a, match: {}, nodeSelector: {}, tolerations: [], affinity: {}, topologySpreadConstraints: []}]`,
			applied: "rule/a",
		},
		"null fields count as absent": {
			ruleset: `rules: [{name: a, match: {}, nodeSelector: {a: b}, tolerations: [{key: k}], ` + nodeTerms(in("c", "d")) + `}]`,
			spec:    `nodeSelector: null, tolerations: null, affinity: {nodeAffinity: null}`,
			want:    `nodeSelector: {a: b}, tolerations: [{key: k, EQUAL}], ` + nodeTerms(in("c", "d")),
		},
	})
}

func TestReplace(t *testing.T) {
	runPodCases(t, map[string]podCase{
		"discards the pod's and weaker sources', not stronger ones'": {
			ruleset: `rules: [
				{name: weak, match: {}, nodeSelector: {weak: "1"}},
				{name: middle, match: {}, replace: [nodeSelector], nodeSelector: {middle: "1"}},
				{name: strong, match: {}, nodeSelector: {strong: "1"}}]`,
			spec: `nodeSelector: {own: "1"}`,
			want: `nodeSelector: {middle: "1", strong: "1"}`,
		},
		"with no new value removes the field, and parents left empty": {
			ruleset: `rules: [{name: a, match: {}, replace: [nodeAffinity, nodeSelector]}]`,
			spec:    `nodeSelector: {a: b}, ` + nodeTerms(in("pool", "db")),
		},
		"keeps a parent that holds an unknown member": {
			ruleset: `rules: [{name: a, match: {}, replace: [podAffinity]}]`,
			spec:    `affinity: {future: 1, podAffinity: {REQUIRED: [{topologyKey: rack}]}}`,
			want:    `affinity: {future: 1}`,
		},
		"discards a weaker source's preset output": {
			ruleset: `rules: [
				{name: weak, match: {}, topologyPolicy: [spreadAcrossZones, onePerNode]},
				{name: strong, match: {}, replace: [topologySpreadConstraints]}]`,
			want: `affinity: {podAntiAffinity: {REQUIRED: [{topologyKey: HOST, WEB_PEERS}]}}`,
		},
		"keeps the two default tolerations": {
			ruleset: `rules: [{name: a, match: {}, replace: [tolerations], tolerations: [{key: new}]}]`,
			spec:    `tolerations: [{key: old}, {NOT_READY, tolerationSeconds: 300}, {UNREACHABLE, tolerationSeconds: 300}]`,
			want:    `tolerations: [{NOT_READY, tolerationSeconds: 300}, {UNREACHABLE, tolerationSeconds: 300}, {key: new, EQUAL}]`,
		},
	})
}

func TestTolerations(t *testing.T) {
	const quick = `rules: [{name: a, match: {}, tolerations: [{NOT_READY, tolerationSeconds: 30}]`
	runPodCases(t, map[string]podCase{
		"an empty operator is Equal": {
			ruleset: `rules: [{name: a, match: {}, tolerations: [{key: k, value: v}, {key: k, value: w}]}]`,
			spec:    `tolerations: [{key: k, operator: Equal, value: v, future: 1}]`,
			want:    `tolerations: [{key: k, operator: Equal, value: v, future: 1}, {key: k, EQUAL, value: w}]`,
		},
		"a rule edits the default entry where it is": {
			ruleset: quick + `}]`,
			spec:    `tolerations: [{NOT_READY, tolerationSeconds: 300}, {UNREACHABLE, tolerationSeconds: 300}]`,
			want:    `tolerations: [{NOT_READY, tolerationSeconds: 30}, {UNREACHABLE, tolerationSeconds: 300}]`,
		},
		"the pod's own choice of seconds stays": {
			ruleset: quick + `}]`,
			spec:    `tolerations: [{NOT_READY, tolerationSeconds: 900}]`,
			want:    `tolerations: [{NOT_READY, tolerationSeconds: 900}]`,
		},
		"an enforced rule edits even that": {
			ruleset: quick + `, enforce: true}]`,
			spec:    `tolerations: [{NOT_READY, tolerationSeconds: 900}]`,
			want:    `tolerations: [{NOT_READY, tolerationSeconds: 30}]`,
		},
	})
}

func TestRequiredNodeAffinity(t *testing.T) {
	many := func(key string, n int) (terms []string) {
		for i := range n {
			terms = append(terms, in(key, fmt.Sprint("v", i)))
		}
		return terms
	}
	arm, amd, ssd, db := in("arch", "arm"), in("arch", "amd"), in("disk", "ssd"), in("pool", "db")
	runPodCases(t, map[string]podCase{
		"is a cross product, less contradictions and repeats": {
			ruleset: oneRule(nodeTerms(ssd, amd)),
			spec:    nodeTerms(arm, amd),
			want:    nodeTerms(arm+","+ssd, amd),
		},
		"keeps matchFields and unknown members": {
			ruleset: oneRule(nodeTerms(ssd)),
			spec:    `affinity: {nodeAffinity: {REQUIRED: {nodeSelectorTerms: [{future: [1], matchFields: [` + in("metadata.name", "n1") + `]}]}}}`,
			want: `affinity: {nodeAffinity: {REQUIRED: {nodeSelectorTerms: [
				{future: [1], matchExpressions: [` + ssd + `], matchFields: [` + in("metadata.name", "n1") + `]}]}}}`,
		},
		"an empty term still matches no node": {
			ruleset: oneRule(nodeTerms(ssd)),
			spec:    nodeTerms(""),
			want:    nodeTerms(""),
		},
		"a rule's selector gives way to the pod's affinity on that key alone": {
			ruleset: oneRule(`nodeSelector: {pool: pooler, arch: amd}`),
			spec:    nodeTerms(db),
			want:    `nodeSelector: {arch: amd}, ` + nodeTerms(db),
			notices: []string{"NodeConflict: rule/a: node constraint on pool dropped: it contradicts the pod's own spec; use replace"},
		},
		"the pod's affinity gives way to an enforced selector, leaving no empty term": {
			ruleset: oneRule(`enforce: true, nodeSelector: {pool: pooler}`),
			spec:    nodeTerms(db, db+","+ssd),
			want:    `nodeSelector: {pool: pooler}`,
			notices: []string{"NodeConflict: contradicts rule/a"},
		},
		"a rule that contradicts itself has no weaker side, and warns": {
			ruleset: oneRule(`nodeSelector: {pool: pooler}, ` + nodeTerms(db)),
			want:    `nodeSelector: {pool: pooler}, ` + nodeTerms(db),
			notices: []string{"NodeConflict: rule/a: no node can meet its own"},
		},
		"one satisfiable term is no conflict": {
			ruleset: oneRule(`nodeSelector: {pool: pooler}`),
			spec:    nodeTerms(db, ssd),
			want:    `nodeSelector: {pool: pooler}, ` + nodeTerms(db, ssd),
		},
		"a term that the pod's own selector rules out is no way out": {
			ruleset: oneRule(`nodeSelector: {pool: pooler}`),
			spec:    `nodeSelector: {disk: hdd}, ` + nodeTerms(db, ssd),
			want:    `nodeSelector: {disk: hdd}, ` + nodeTerms(db, ssd),
			notices: []string{"NodeConflict: on pool"},
		},
		"Gt and Lt with no integer between them conflict": {
			ruleset: oneRule(nodeTerms(`{key: cores, operator: Lt, values: ["5"]}, ` + ssd)),
			spec:    nodeTerms(`{key: cores, operator: Gt, values: ["4"]}`),
			want:    nodeTerms(`{key: cores, operator: Gt, values: ["4"]}, ` + ssd),
			notices: []string{"NodeConflict: on cores"},
		},
		"over 256 terms, the rule's are skipped": {
			ruleset: oneRule(nodeTerms(many("a", 16)...)),
			spec:    nodeTerms(many("b", 17)...),
			want:    nodeTerms(many("b", 17)...),
			notices: []string{"OverLimit: rule/a: required node affinity skipped"},
		},
		"many terms do not switch an enforced rule off": {
			ruleset: oneRule(`enforce: true, ` + nodeTerms(many("a", 16)...)),
			spec:    nodeTerms(many("b", 17)...),
			want:    nodeTerms(many("a", 16)...),
			notices: []string{"OverLimit: the pod's own spec"},
		},
		"a large term is not copied many times": {
			ruleset: oneRule(nodeTerms(many("a", 16)...)),
			spec:    nodeTerms(strings.Join(many("b", 300), ",")),
			want:    nodeTerms(strings.Join(many("b", 300), ",")),
			notices: []string{"OverLimit: too large"},
		},
		"FoundationDB takes a selector as affinity": {
			ruleset:  oneRule(`replace: [nodeSelector], nodeSelector: {disk: ssd, os: other}`),
			metadata: `labels: {foundationdb.org/fdb-cluster-name: fdb}`,
			spec:     `nodeSelector: {os: linux}`,
			want:     `nodeSelector: {os: linux}, ` + nodeTerms(ssd),
		},
	})
}

func TestDryRunOnlyNamesTheRule(t *testing.T) {
	c := podCase{spec: `nodeSelector: {a: own}`}
	policy := compile(t, `rules: [
		{name: one, dryRun: true, enforce: true, match: {}, replace: [nodeSelector]},
		{name: two, dryRun: true, match: {}, topologyPolicy: onePerNode}]`)
	decision, patched := admit(t, policy, cluster{}, "", c.pod(t))
	pod := decode[placed](t, patched)
	pod.assertScheduling(t, c.spec)
	assert.Equal(t, "two,one", pod.Metadata.Annotations[engine.DryRunAnnotation])
	assert.NotContains(t, pod.Metadata.Annotations, engine.AppliedAnnotation)
	assert.Equal(t, []string{"two", "one"}, decision.Rules)
}

func TestExemptPods(t *testing.T) {
	const rules = `rules: [
		{name: may, match: {}, nodeSelector: {may: "1"}, tolerations: [{key: may}], topologyPolicy: onePerNode},
		{name: must, enforce: true, match: {}, nodeSelector: {must: "1"}}]`
	const (
		enforced = `nodeSelector: {must: "1"}`
		mirror   = `annotations: {kubernetes.io/config.mirror: x}`
		hotplug  = `labels: {kubevirt.io: hotplug-disk}`
	)
	daemon := ownedBy("apps/v1", "DaemonSet", "agent")
	runPodCases(t, map[string]podCase{
		"a mirror pod from a kubelet":       {ruleset: rules, metadata: mirror, user: "system:node:n1", untouched: true},
		"a forged mirror pod":               {ruleset: rules, metadata: mirror, user: "tenant", want: enforced},
		"a DaemonSet's from its controller": {ruleset: rules, metadata: daemon, user: "system:serviceaccount:kube-system:daemon-set-controller", untouched: true},
		"a DaemonSet's from the manager":    {ruleset: rules, metadata: daemon, user: "system:kube-controller-manager", untouched: true},
		"a forged DaemonSet's":              {ruleset: rules, metadata: daemon, user: "system:serviceaccount:shop:daemon-set-controller", want: enforced},
		"a hotplug pod from KubeVirt":       {ruleset: rules, metadata: hotplug, user: "system:serviceaccount:cozy-kubevirt:kubevirt-controller", untouched: true},
		"a hotplug pod from a namesake":     {ruleset: rules, metadata: hotplug, user: "system:serviceaccount:shop:kubevirt-controller", want: enforced},
		"OpenSearch's bootstrap pod":        {ruleset: rules, metadata: `labels: {opster.io/opensearch-cluster: logs}`, want: enforced},
		"an ignored pod":                    {ruleset: rules, metadata: `annotations: {berth.dev/ignore: "true"}`, want: enforced, applied: "rule/must"},
		"a pod tied to a node":              {ruleset: rules, spec: `nodeName: n1`, want: enforced + `, tolerations: [{key: may, EQUAL}]`},
	})
}
