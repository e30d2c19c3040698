package assess

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-k8s/berth/e2e/internal/controlplane"
)

// setWith is statefulSet, with more in its pods' spec.
func setWith(name string, replicas int, container, spec string) string {
	return strings.Replace(statefulSet(name, replicas, ""), "example.invalid/app}]", "example.invalid/app, "+container+"}], "+spec, 1)
}

func TestOnlyNewTroubleFailsTheGate(t *testing.T) {
	type pool = controlplane.Pool
	gpu, cordoned := pool{Name: "gpu", Zones: []string{"a"}}.Nodes(), pool{Name: "closed", Zones: []string{"a"}}.Nodes()
	gpu[0].Status.Allocatable["example.com/gpu"], cordoned[0].Spec.Unschedulable = resource.MustParse("1"), true
	s := newStage(t, slices.Concat(pool{Name: "main", Zones: []string{"a", "b"}}.Nodes(), pool{Name: "small", Zones: []string{"a"}}.Nodes(), gpu, cordoned)...)
	const (
		fallback = "{name: fallback, match: {application: trainer}, priority: -1, nodeSelector: {pool: main}}"
		gpus     = "{name: gpus, match: {application: trainer}, nodeSelector: {pool: gpu}, enforce: true}"
		nearDB   = "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}}]}}"
	)
	s.setRules(rulesetOf(fallback, gpus))
	s.namespace("verdicts")
	manifests := setWith("trainer", 1, "resources: {limits: {example.com/gpu: 1}}", "") + setWith("large", 3, "resources: {requests: {cpu: 40}}", "") +
		setWith("db", 1, "", "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [main]}]}]}}}") +
		setWith("cache", 1, "", "nodeSelector: {pool: main}, "+nearDB) +
		strings.NewReplacer("StatefulSet", "DaemonSet", "  replicas: 0\n", "", "  podManagementPolicy: Parallel\n", "").Replace(setWith("agent", 0, "", "nodeSelector: {pool: closed}"))
	for _, name := range []string{"red", "green", "blue"} {
		manifests += strings.Replace(statefulSet(name, 1, ""), "{labels: {", "{labels: {berth.dev/group: colours, ", 1)
	}
	s.apply("verdicts", manifests)
	s.bound("verdicts", 10)
	s.apply("verdicts", setWith("stuck", 1, "", "nodeSelector: {pool: absent}"))
	s.eventually(func() error {
		_, err := cluster.WaitUnschedulable(t.Context(), "verdicts", "stuck-0")
		return err
	})

	toSmall := "{name: change, match: {application: large}, nodeSelector: {pool: small}}"
	for name, test := range map[string]struct {
		rules []string
		flag  string
		code  int
		says  string
	}{
		"no change":            {rules: []string{gpus}, flag: "--strict", says: "Stranded already: no node for 1 of 1 pod"},
		"a typo":               {rules: []string{strings.Replace(gpus, "trainer", "traner", 1)}, flag: "--capacity=elastic", code: 1, says: "Rules that match nothing in namespace verdicts: gpus."},
		"too little room":      {rules: []string{gpus, toSmall}, code: 1, says: "Stranded: no node for 2 of 3 pods"},
		"an autoscaler":        {rules: []string{gpus, toSmall}, flag: "--capacity=elastic", says: "An autoscaler must add room for 2 of 3 pods"},
		"a group":              {rules: []string{gpus, "{name: change, match: {application: [red, green, blue]}, nodeSelector: {pool: main}, topologyPolicy: onePerNode}"}, code: 1, says: "Likely stranded"},
		"a pod left behind":    {rules: []string{gpus, "{name: change, match: {application: db}, replace: [nodeAffinity], nodeSelector: {pool: small}}"}, code: 1, says: "ruled out by podAffinity.required"},
		"no longer enforced":   {rules: []string{strings.Replace(gpus, ", enforce: true", "", 1)}, says: "is enforced on it today, and would not be"},
		"the same, if strict":  {rules: []string{strings.Replace(gpus, ", enforce: true", "", 1)}, flag: "--strict", code: 1, says: "With --strict"},
		"a daemon on a cordon": {rules: []string{gpus, "{name: change, match: {kinds: DaemonSet}, nodeSelector: {kubernetes.io/os: linux}}"}, says: "1 would change and 0 would be stranded"},
	} {
		// Each rule is in a file of its own, and all of them count.
		args := slices.DeleteFunc([]string{"plan", "-n", "verdicts", test.flag}, func(arg string) bool { return arg == "" })
		for i, rule := range append(test.rules, fallback) {
			file := filepath.Join(t.TempDir(), fmt.Sprint(i, ".yaml"))
			require.NoError(t, os.WriteFile(file, []byte(rulesetOf(rule)), 0o600))
			args = append(args, "--rules", file)
		}
		got := s.run("", args...)
		assert.Equal(t, test.code, got.Code, "%s: %s%s", name, got.Stdout, got.Stderr)
		assert.Contains(t, got.Stdout, test.says, name)
	}

	require.NoError(t, cluster.CreateNamespace(t.Context(), "outside", nil))
	for namespace, cause := range map[string]string{"outside": "takes no part", "absent": "does not exist"} {
		got := s.run(rulesetOf(), "plan", "-n", namespace, "--rules", "-")
		assert.Equal(t, 1, got.Code)
		assert.Contains(t, got.Stderr, cause)
	}
	s.apply("outside", strings.Replace(setWith("queue", 1, "resources: {requests: {cpu: 65}}", "nodeSelector: {pool: main}"), "{labels: {", "{labels: {app.kubernetes.io/component: broker, ", 1))
	s.eventually(func() error {
		_, err := cluster.WaitUnschedulable(t.Context(), "outside", "queue-0")
		return err
	})
	assert.Regexp(t, `(?s)application +queue.*role +broker.*Pending: 0 of 5 nodes[^\n]*\n[^\n]*insufficient cpu[^\n]*\(decisive\)`, s.run("", "explain", "-n", "outside", "pod/queue-0").Stdout)
}
