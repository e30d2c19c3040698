package cli

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

const (
	webPod = `apiVersion: v1
kind: Pod
metadata:
  name: web
  labels: {app: web}
spec:
  hostname: 'web' # kept
`
	placedWebPod = `apiVersion: v1
kind: Pod
metadata:
  name: web
  labels: {app: web}
  annotations:
    berth.dev/applied: rule/web
spec:
  hostname: 'web' # kept
  nodeSelector:
    pool: web
`
	shopNamespace = "apiVersion: v1\nkind: Namespace\nmetadata: {name: shop, labels: {gold: true}}\n"
)

func TestMutate(t *testing.T) {
	const service = "# unrelated\napiVersion: v1\nkind:   Service\n"
	inDirectoryWith(t, map[string]string{
		"web.yaml":  webRules,
		"shop.yaml": strings.Replace(webRules, "application: web", "namespaces: shop", 1),
		"db.yaml":   strings.Replace(webRules, "application: web", "application: db, namespaces: shop", 1),
		"gold.yaml": strings.Replace(webRules, "application: web", "namespaceSelector: {matchLabels: {gold: true}}", 1),
		"cm.yaml": fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"labels": {"berth.dev/ruleset": "true"}}, "data": {"k": %q}}`,
			webRules),
		"profile.yaml": rulesetHeader + "profiles: [{name: gold, allow: {namespaceSelector: {matchLabels: {gold: true}}}}]",
		"shops.yaml":   rulesetHeader + "profiles: [{name: gold, allow: {namespaces: shop}}]",
		"ns.yaml":      shopNamespace,
		"empty.yaml":   "",
		"pod.yaml":     webPod,
		"service.yaml": strings.TrimSuffix(service, "\n"),
	})
	for name, tc := range map[string]struct {
		args, stdin string
		want        outcome
	}{
		"a stream":                              {"--rules web.yaml", service + "---\n" + webPod, outcome{stdout: service + "---\n" + placedWebPod}},
		"its own output":                        {"--rules web.yaml", placedWebPod, outcome{stdout: placedWebPod}},
		"Windows text":                          {"--rules web.yaml", "\ufeff" + strings.ReplaceAll(webPod, "\n", "\r\n"), outcome{stdout: placedWebPod}},
		"nothing":                               {"--rules web.yaml", "", outcome{}},
		"rules in a ConfigMap":                  {"--rules cm.yaml", webPod, outcome{stdout: placedWebPod}},
		"rules from stdin":                      {"--rules - -f pod.yaml", webRules, outcome{stdout: placedWebPod}},
		"two files":                             {"--rules web.yaml -f service.yaml -f pod.yaml", "", outcome{stdout: service + "---\n" + placedWebPod}},
		"a given namespace":                     {"--rules shop.yaml -n shop", webPod, outcome{stdout: placedWebPod}},
		"a namespace that no rule for it tests": {"--rules db.yaml --strict", webPod, outcome{stdout: webPod}},
		"a Namespace that comes last":           {"--rules gold.yaml -n shop", webPod + "---\n" + shopNamespace, outcome{stdout: placedWebPod + "---\n" + shopNamespace}},
		"a Namespace in a file of its own":      {"--rules gold.yaml -n shop --namespace-file ns.yaml", webPod, outcome{stdout: placedWebPod}},
		"two files of rules":                    {"--rules web.yaml --rules profile.yaml", webPod, outcome{stdout: placedWebPod}},
	} {
		assert.Equal(t, tc.want, runBerth(t, tc.stdin, "berth mutate "+tc.args), name)
	}

	choosing := func(profile string) string {
		return strings.Replace(webPod, "spec:", "  annotations: {berth.dev/profile: "+profile+"}\nspec:", 1)
	}
	for name, tc := range map[string]struct{ args, stdin, want string }{
		"no namespace": {"--rules shop.yaml", webPod, "stdin:1:1: Pod/web: its placement depends on its namespace, and it names none; pass --namespace NAME\n"},
		"no labels": {"--rules gold.yaml -n shop", webPod + "---\n" + webPod, `stdin:1:1: Pod/web: rule/web is skipped: it needs the labels of namespace "shop", ` +
			"which are not known; add that Namespace to the input, or pass it with --namespace-file FILE\n"},
		"another's labels":           {"--rules gold.yaml -n mall --namespace-file ns.yaml", webPod, `labels of namespace "mall"`},
		"no namespace for a profile": {"--rules shops.yaml", choosing("gold"), "pass --namespace NAME"},
		"no labels for a profile":    {"--rules profile.yaml -n shop", choosing("gold"), "--namespace-file FILE"},
		"no Namespace in its file":   {"--rules web.yaml --namespace-file empty.yaml", webPod, "empty.yaml: holds no Namespace"},
		"a warning, if strict":       {"--rules profile.yaml -n shop --strict", choosing("silver"), "warning: "},
		"empty rules":                {"--rules empty.yaml", webPod, "empty.yaml:1:1: holds no ruleset"},
		"a missing file":             {"--rules web.yaml -f pod.yaml -f gone.yaml", "", "gone.yaml: no such file"},
		"a late tab":                 {"--rules web.yaml", webPod + "---\na:\n\tb: c\n", "stdin:10:1: indented with a tab"},
		"a wrong type":               {"--rules web.yaml", webPod + "---\n" + webPod + "  tolerations: [all]\n", "stdin:9:1: Pod/web: malformed object"},
	} {
		got := runBerth(t, tc.stdin, "berth mutate "+tc.args)
		assert.Equal(t, exitFailure, got.code, name)
		assert.Empty(t, got.stdout, name)
		assert.Contains(t, got.stderr, tc.want, name)
		assert.Equal(t, 1, strings.Count(got.stderr, "\n"), got.stderr)
	}
}

func TestMutateTakesRulesFromAFunctionConfig(t *testing.T) {
	const list = "apiVersion: config.kubernetes.io/v1\nkind: ResourceList\n"
	const config = "functionConfig: {apiVersion: berth.dev/v1, kind: Ruleset, metadata: {name: placement},\n" +
		"  rules: [{name: web, nodeSelector: {pool: web}}]}\n"
	items := func(pod string) string {
		return "items:\n- " + strings.ReplaceAll(strings.TrimSpace(pod), "\n", "\n  ") + "\n"
	}
	assert.Equal(t, outcome{stdout: list + items(placedWebPod) + config}, runBerth(t, list+items(webPod)+config, "berth mutate"))
}

// placements are fields that a pod and a rule can both have, chosen to collide.
var placements = [][]string{
	{"nodeSelector: {pool: a}", "nodeSelector: {pool: b, disk: ssd}", "nodeSelector: {}"},
	{"tolerations: [{key: a, operator: Exists}]", "tolerations: [{key: b, value: c}, {key: a, operator: Exists}]", "tolerations: []"},
	{
		"affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [a]}]}]}}}",
		"affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" +
			"{matchExpressions: [{key: pool, operator: In, values: [b, c]}]}, {matchExpressions: [{key: disk, operator: Exists}]}]}}}",
		"affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: rack, labelSelector: {matchLabels: {a: b}}}]}}",
	},
	{"topologySpreadConstraints: [{maxSkew: 2, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {a: b}}}]"},
}

var ruleOnlyFields = [][]string{
	{"topologyPolicy: spreadAcrossZones", "topologyPolicy: [singleZone, onePerNode]", "topologyPolicy: preferSpreadAcrossNodes", "topologyPolicy: none"},
	{"replace: [nodeSelector, tolerations]", "replace: [nodeAffinity]", "replace: [podAffinity, podAntiAffinity, topologySpreadConstraints]"},
	{"enforce: true"},
}

func drawFields(t *rapid.T, indent string, choices [][]string) string {
	var text string
	for _, fields := range choices {
		if rapid.Bool().Draw(t, "present") {
			text += indent + rapid.SampledFrom(fields).Draw(t, "field") + "\n"
		}
	}
	return text
}

func TestMutateIsStableOnItsOwnOutput(outer *testing.T) {
	inDirectoryWith(outer, nil)
	rapid.Check(outer, func(t *rapid.T) {
		rules := rulesetHeader + "rules:\n"
		for i := range rapid.IntRange(1, 3).Draw(t, "rules") {
			rules += fmt.Sprintf("- name: rule-%d\n", i) + drawFields(t, "  ", placements) + drawFields(t, "  ", ruleOnlyFields)
		}
		require.NoError(t, os.WriteFile("rules.yaml", []byte(rules), 0o600))
		if strings.Contains(runBerth(outer, "", "berth validate rules.yaml").stderr, "no node can fit") {
			t.Skip("a rule contradicts itself")
		}
		pod := webPod + drawFields(t, "  ", placements)
		once := runBerth(outer, pod, "berth mutate --rules rules.yaml")
		require.Equal(t, exitOK, once.code, once.stderr)
		require.Equal(t, once.stdout, runBerth(outer, once.stdout, "berth mutate --rules rules.yaml").stdout, "%s---\n%s", rules, pod)
	})
}
