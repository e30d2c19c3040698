package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-k8s/berth/pkg/assess"
	"github.com/berth-k8s/berth/pkg/cluster"
)

func TestExplainTellsEachValuesFate(t *testing.T) {
	inDirectoryWith(t, map[string]string{"rules.yaml": `apiVersion: berth.dev/v1
kind: Ruleset
rules:
  - {name: far, match: {application: a, role: b}, nodeSelector: {x: "y"}}
  - {name: near, match: {application: web, role: b}, nodeSelector: {x: "y"}}
  - {name: weak, match: {}, nodeSelector: {pool: weak}, topologyPolicy: singleZone}
  - {name: strong, match: {}, enforce: true, nodeSelector: {pool: strong}, replace: [tolerations]}
  - {name: trial, match: {}, dryRun: true, nodeSelector: {x: "y"}}
`})
	got := runBerth(t, `apiVersion: v1
kind: Pod
metadata: {name: "web\e[2J", labels: {app: web}}
spec:
  tolerations: [{key: old, operator: Exists}]
  topologySpreadConstraints:
    - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}
`, "berth explain --rules rules.yaml -f -")
	require.Equal(t, exitOK, got.code, got.stderr)
	for _, want := range []string{
		`Pod/web\x1b[2J in default`,
		"- pool=weak\n        from rule/weak (rules.yaml:6:5); overridden by rule/strong",
		"+ pool=strong\n        from rule/strong (rules.yaml:7:5, enforced)",
		"- old op=Exists\n        from the pod's own spec; replaced by rule/strong",
		"singleZone from rule/weak (rules.yaml:6:5), softened to preferSingleZone",
		"rule/trial matches, but is a dry run",
	} {
		assert.Contains(t, got.stdout, want)
	}
	assert.Regexp(t, `(?s)nearest first\n  rule/near .*rule/far `, got.stdout)
}

func TestClusterCommandsRefuseBadInput(t *testing.T) {
	inDirectoryWith(t, map[string]string{"none.yaml": "apiVersion: berth.dev/v1\nkind: Ruleset\nrules: []", "bad.yaml": "kind: Ruleset\nrule: []", "empty": ""})
	for commandLine, want := range map[string]outcome{
		"explain":                                   {code: exitUsage, stderr: "name either"},
		"explain pod/a -f none.yaml":                {code: exitUsage, stderr: "name either"},
		"explain service/a":                         {code: exitUsage, stderr: "use one of pod, deployment"},
		"explain pod/":                              {code: exitUsage, stderr: "not KIND/NAME"},
		"explain pod/a -A":                          {code: exitUsage, stderr: "use -n"},
		"explain --rules - -f -":                    {code: exitUsage, stderr: "cannot hold both"},
		"plan":                                      {code: exitUsage, stderr: "--rules FILE"},
		"audit --namespaces some":                   {code: exitUsage, stderr: "use labelled or all"},
		"audit -n Shop":                             {code: exitUsage, stderr: "not a namespace name"},
		"serve --shutdown-delay -1s":                {code: exitUsage, stderr: "must not be negative"},
		"serve --log-level trace":                   {code: exitUsage, stderr: "use error, info or debug"},
		"explain --rules none.yaml -f none.yaml":    {code: exitFailure, stderr: "holds no pod or workload"},
		"plan --rules bad.yaml --kubeconfig absent": {code: exitFailure, stderr: "bad.yaml:2:1"},
		"serve --rules bad.yaml":                    {code: exitFailure, stderr: "bad.yaml:2:1"},
		"audit --kubeconfig absent":                 {code: exitFailure, stderr: "reading the kubeconfig"},
	} {
		got := runBerth(t, "", "berth "+commandLine)
		assert.Equal(t, want.code, got.code, commandLine)
		assert.Contains(t, got.stderr, want.stderr, commandLine)
		assert.Empty(t, got.stdout, commandLine)
	}
}

func TestParseTargetTakesKubectlsForms(t *testing.T) {
	for args, want := range map[string]string{
		"a": "Pod a", "po/a": "Pod a", "pods a": "Pod a", "Deployment/a": "Deployment a", "deployment.apps/a": "Deployment a", "sts/a.b": "StatefulSet a.b", "cj a": "CronJob a",
	} {
		kind, name, err := parseTarget(strings.Fields(args))
		require.NoError(t, err)
		assert.Equal(t, want, kind+" "+name)
	}
}

func TestModeOfArgsPassesOverOtherFlags(t *testing.T) {
	mode, err := modeOfArgs(strings.Fields("--listen :1 --namespace=berth --namespaces all --future --exclude-namespaces=a,b --cozystack=true"))
	require.NoError(t, err)
	assert.Equal(t, cluster.Mode{AllNamespaces: true, Excluded: []string{"a", "b"}, Cozystack: true}, mode)
}

func TestProgressIsOnlyForLongScans(t *testing.T) {
	for terminal, want := range map[bool]string{false: "at 2s\nat 8s\n", true: "\rat 2s\rat 4s\rat 6s\rat 8s\r     \r"} {
		var out strings.Builder
		var now time.Time
		p := progress{out: &out, terminal: terminal, now: func() time.Time { return now }, next: now.Add(progressDelay)}
		for seconds := 0; seconds <= 8; seconds += 2 {
			p.show(fmt.Sprintf("at %ds", seconds))
			now = now.Add(2 * time.Second)
		}
		p.clear()
		assert.Equal(t, want, out.String())
	}
}

func TestReportsColourDiffsAndScaleCharts(t *testing.T) {
	var out strings.Builder
	p := newPage(&out)
	p.enabled = true
	p.diff(0, assess.Diff{Removed: []assess.Value{{Field: "f", Text: "a"}}, Added: []assess.Value{{Field: "f", Text: "\x1bb"}}})
	p.chart(0, []assess.Domain{{Name: "a", Pods: 400}, {Name: "bb", Pods: 1}})
	require.NoError(t, p.Flush())
	assert.Equal(t, "\x1b[31m- f: a\x1b[0m\n\x1b[32m+ f: \\x1bb\x1b[0m\na  |"+strings.Repeat("#", 40)+" 400\nbb |# 1\n", out.String())
}
