package ruleset

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/validate/content"
)

// assertOneError checks that a text has one error, and how it starts after the
// given part of its field path.
func assertOneError(t *testing.T, text, parent, want string) {
	t.Helper()
	_, err := Parse("rules.yaml", []byte(header+text))
	var list ErrorList
	if assert.ErrorAs(t, err, &list, text) && assert.Len(t, list, 1, text) {
		got := list[0].Field + ": " + list[0].Detail
		assert.Equal(t, parent+want, got[:min(len(got), len(parent+want))], text)
	}
}

func TestRuleErrors(t *testing.T) {
	for body, want := range map[string]string{
		"nodeselector: {}":                        `.nodeselector: unknown field; did you mean "nodeSelector"?`,
		"nodeAffinity: {}":                        ".nodeAffinity: unknown field; it belongs under affinity",
		"maxSkew:2":                               `.maxSkew:2: unknown field; put a space after the colon`,
		`"\e[31m": 1`:                             `."\x1b[31m": unknown field; use one of name, match,`,
		"name: b":                                 ".name: is given twice",
		`priority: "10"`:                          ".priority: must be a number; remove the quotes",
		"priority: 010":                           ".priority: could be octal or decimal",
		"priority: 1.5":                           `.priority: must be a whole number, not "1.5"`,
		"priority: 2147483648":                    `.priority: "2147483648" does not fit in 32 bits`,
		`enforce: "true"`:                         ".enforce: must be true or false, without quotes",
		"target: pod":                             `.target: "pod" is not supported; did you mean "pods"?`,
		"match: postgres":                         `.match: must be a mapping, not "postgres"`,
		"match: {role: []}":                       ".match.role: is empty",
		"match: {role: }":                         ".match.role: is empty",
		"match: ":                                 ".match: has no value",
		"match: {namespaceSelector: }":            ".match.namespaceSelector: has no value",
		"match: {selector: {matchLabels: }}":      ".match.selector.matchLabels: has no value",
		"match: {role: 'a,b'}":                    `.match.role: "a,b" is not a label value; write a list as [a, b]`,
		"match: {instance: [a, '']}":              ".match.instance[1]: is required",
		"match: {application: {a: b}}":            ".match.application: must be a string, not a mapping",
		"match: {kinds: statefulsets}":            `.match.kinds: "statefulsets" is not supported; did you mean "StatefulSet"?`,
		"match: {namespaces: '*-prod'}":           `.match.namespaces: "*-prod" may have "*" only at its end`,
		"match: {namespaces: 'Team-*'}":           `.match.namespaces: no namespace can start with "Team-"`,
		"match: {namespaces: [a, team-]}":         `.match.namespaces[1]: "team-" is not a DNS label`,
		"match: {selector: {app: web}}":           ".match.selector.app: unknown field; labels go under matchLabels",
		"nodeSelector: pool=db":                   `.nodeSelector: must be a mapping, not "pool=db"; write {key: value}`,
		"nodeSelector: {a: b, a: c}":              ".nodeSelector[a]: is given twice",
		"nodeSelector: {a: }":                     ".nodeSelector[a]: has no value",
		"nodeSelector: {a: !spot b}":              `.nodeSelector[a]: YAML reads "!spot" as a tag`,
		"nodeSelector: {a/b/c: d}":                `.nodeSelector[a/b/c]: "a/b/c" is not a label key`,
		"nodeSelector: {a: b c}":                  `.nodeSelector[a]: "b c" is not a label value`,
		"tolerations: {key: a}":                   ".tolerations: must be a list, not a mapping",
		"tolerations: [null]":                     ".tolerations[0]: must be a mapping, not empty",
		"tolerations: [{}]":                       ".tolerations[0].key: is required; to tolerate every taint, use operator Exists",
		"tolerations: [{key: a, operator: Gt}]":   `.tolerations[0].operator: "Gt" is not supported; use one of Equal, Exists`,
		"topologyPolicy: spreadAcrossZone":        `.topologyPolicy: "spreadAcrossZone" is not supported; did you mean "spreadAcrossZones"?`,
		"topologyPolicy: 'singleZone,onePerNode'": `.topologyPolicy: "singleZone,onePerNode" is not a preset; write a list as [a, b]`,
		"topologyPolicy: [none, onePerNode]":      ".topologyPolicy[0]: none clears both levels, so it stands alone",
		"topologyOptions: {maxSkew: 0}":           ".topologyOptions.maxSkew: must be at least 1",
		"topologyOptions: {minZones: -1}":         ".topologyOptions.minZones: must be at least 1",
		"topologyOptions: {zoneKey: a b}":         `.topologyOptions.zoneKey: "a b" is not a label key`,
		"peerLabels: [a, a]":                      `.peerLabels[1]: "a" is listed twice`,
		"replace: [affinity]":                     ".replace[0]: affinity is replaced in parts",
		"replace: [toleration]":                   `.replace[0]: "toleration" is not supported; did you mean "tolerations"?`,

		"topologyPolicy: [singleZone, spreadAcrossZones]":                   ".topologyPolicy[1]: singleZone and spreadAcrossZones both decide the zones",
		"topologyPolicy: [onePerNode, preferSpreadAcrossNodes]":             ".topologyPolicy[1]: onePerNode and preferSpreadAcrossNodes both decide the nodes",
		"tolerations: [{key: a, operator: Exists, value: b}]":               ".tolerations[0].value: Exists takes no value",
		"tolerations: [{key: a, tolerationSeconds: 5}]":                     ".tolerations[0].effect: must be NoExecute",
		"match: {selector: {matchExpressions: [{key: a, operator: In}]}}":   ".match.selector.matchExpressions[0].values: In needs a value",
		"tolerations: [" + strings.Repeat("{key: abcdefghij},", 4000) + "]": ": would add more than 64 KiB to a pod",
	} {
		assertOneError(t, "rules: [{name: a, "+body+"}]", "rules[0]", want)
	}
}

func TestSpreadConstraintErrors(t *testing.T) {
	const soft = "maxSkew: 1, topologyKey: rack, whenUnsatisfiable: ScheduleAnyway"
	for body, want := range map[string]string{
		"topologyKey: rack, whenUnsatisfiable: DoNotSchedule":                "[0].maxSkew: must be at least 1",
		"maxSkew: 1, topologyKey: rack":                                      "[0].whenUnsatisfiable: is required; use one of DoNotSchedule, ScheduleAnyway",
		soft + ", minDomains: 2":                                             "[0].minDomains: cannot be used with ScheduleAnyway",
		soft + ", nodeTaintsPolicy: Honour":                                  `[0].nodeTaintsPolicy: "Honour" is not supported; did you mean "Honor"?`,
		soft + "}, {" + soft:                                                 "[1]: has the same topologyKey and whenUnsatisfiable as item 0",
		soft + ", matchLabelKeys: [a], labelSelector: {matchLabels: {a: b}}": `[0].matchLabelKeys[0]: "a" is also in labelSelector`,
	} {
		assertOneError(t, "profiles: [{name: a, topologySpreadConstraints: [{"+body+"}]}]", "profiles[0].topologySpreadConstraints", want)
	}
}

func TestNodeTermErrors(t *testing.T) {
	for terms, want := range map[string]string{
		"":                        ": needs a term",
		strings.Repeat("{},", 17): ": has 17 terms, and the limit is 16",
		"{matchExpressions: [{key: a, operator: Gt, values: [many]}]}":        `[0].matchExpressions[0].values[0]: Gt cannot compare with "many"`,
		"{matchExpressions: [{key: a, operator: Lt, values: [-1]}]}":          `[0].matchExpressions[0].values[0]: Lt cannot compare with "-1"`,
		"{matchExpressions: [{key: a, operator: Gt, values: [1, 2]}]}":        "[0].matchExpressions[0].values: Gt takes exactly one value",
		"{matchExpressions: [{key: a, operator: Exists, values: [b]}]}":       "[0].matchExpressions[0].values: Exists takes no values",
		"{matchFields: [{key: name, operator: In, values: [a]}]}":             `[0].matchFields[0].key: "name" is not supported; use metadata.name`,
		"{matchFields: [{key: metadata.name, operator: In, values: [a, b]}]}": "[0].matchFields[0].values: takes exactly one node name",
	} {
		assertOneError(t, "rules: [{name: a, affinity: {nodeAffinity: {"+requiredField+": {nodeSelectorTerms: ["+terms+"]}}}}]",
			"rules[0].affinity.nodeAffinity."+requiredField+".nodeSelectorTerms", want)
	}
}

func TestPodTermErrors(t *testing.T) {
	for body, want := range map[string]string{
		"podAffinityTerm: {topologyKey: a}": "weight: must be from 1 to 100",
		"weight: 1":                         "podAffinityTerm.topologyKey: is required",
		"weight: 1, podAffinityTerm: {topologyKey: a, namespaces: [A]}":                             `podAffinityTerm.namespaces[0]: "A" is not a DNS label`,
		"weight: 1, podAffinityTerm: {topologyKey: a, matchLabelKeys: [b], mismatchLabelKeys: [b]}": `podAffinityTerm.mismatchLabelKeys[0]: "b" is also in matchLabelKeys`,
	} {
		assertOneError(t, "rules: [{name: a, affinity: {podAntiAffinity: {"+preferredField+": [{"+body+"}]}}}]",
			"rules[0].affinity.podAntiAffinity."+preferredField+"[0].", want)
	}
}

func TestApplicationErrors(t *testing.T) {
	const base = "application: a, selector: {matchLabels: {a: b}}"
	for body, want := range map[string]string{
		"application: a":                                             "selector: must name a label",
		"application: a, selector: {}":                               "selector: must name a label",
		"selector: {matchLabels: {a: b}}":                            "application: is required",
		base + ", roleLabel: a, roles: [{name: b}]":                  "roleLabel: cannot be used with roles",
		base + ", roles: [{name: a}, {name: b}]":                     "roles[0].selector: is missing, so this role hides those after it",
		base + ", roles: [{name: a, primary: {selector: {}}}]":       "roles[0].primary.selector: must name a label",
		base + `, roles: [{name: a, primary: {switchover: "a\nb"}}]`: "roles[0].primary.switchover: must be one line",
		base + ", groupLabels: [a b]":                                `groupLabels[0]: "a b" is not a label key`,
	} {
		assertOneError(t, "applications: [{"+body+"}]", "applications[0].", want)
	}
}

func TestRulesMayLeaveTheSelectorToThePeers(t *testing.T) {
	rule := mustParse(t, header+`rules:
  - name: a
    match: {namespaces: "*"}
    topologySpreadConstraints: [{maxSkew: 1, topologyKey: rack, whenUnsatisfiable: DoNotSchedule, matchLabelKeys: [version]}]
    affinity: {podAffinity: {`+requiredField+`: [{topologyKey: rack, mismatchLabelKeys: [tenant]}]}}
`)[0].Rules[0]
	assert.Nil(t, rule.TopologySpreadConstraints[0].LabelSelector)
	assert.Nil(t, rule.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector)
}

func FuzzNamesAgreeWithKubernetes(f *testing.F) {
	for _, seed := range []string{"", "a", "A_b.c-d", "-a", "a-", "a..b", "a.b/c", "A/b", "/a", "a/", "a/b/c", "é", "a\n"} {
		f.Add(seed)
	}
	for _, length := range []int{63, 64, 253, 254} {
		f.Add(strings.Repeat("a", length))
		f.Add(strings.Repeat("a", length) + "/b")
	}
	f.Fuzz(func(t *testing.T, name string) {
		require.Equal(t, len(content.IsDNS1123Label(name)) == 0, isDNSLabel(name))
		require.Equal(t, len(content.IsDNS1123Subdomain(name)) == 0, isDNSSubdomain(name))
		require.Equal(t, len(content.IsLabelKey(name)) == 0, isLabelKey(name))
		require.Equal(t, len(content.IsLabelValue(name)) == 0, isLabelValue(name))
	})
}
