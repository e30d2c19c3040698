package assess

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-k8s/berth/e2e/internal/controlplane"
)

func TestTheCommandLinePage(t *testing.T) {
	page, err := os.ReadFile("../../docs/cli.md")
	require.NoError(t, err)
	blocks := func(language string) [][]string {
		found := regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(string(page), -1)
		require.NotEmpty(t, found)
		return found
	}
	inForce, proposed := blocks("yaml")[0][1], blocks("yaml")[1][1]

	// The pods start before the rules, while zone a has the only node.
	nodes := controlplane.Pool{Name: "db", Zones: []string{"a", "b", "c"}}.Nodes()
	s := newStage(t, nodes[0])
	s.namespace("store")
	s.apply("store", strings.ReplaceAll(statefulSet("orders", 3, ""), "{app: orders}", "{application: spilo, cluster-name: orders}"))
	s.bound("store", 3)
	require.NoError(t, cluster.AddNodes(t.Context(), nodes[1:]...))
	s.label("store", "orders-0", "spilo-role", "master")
	s.setRules(inForce)
	require.NoError(t, cluster.WaitReady(t.Context(), "store", "", 3))

	for _, block := range blocks("console") {
		command, want, _ := strings.Cut(block[1], "\n")
		args := strings.Fields(strings.Replace(strings.TrimPrefix(command, "$ berth "), "new.yaml", "-", 1))
		assert.Equal(t, want, s.run(proposed, args...).Stdout, command)
	}
	for _, command := range []string{"serve", "list", "explain", "plan", "audit"} {
		for _, flag := range regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[a-z-]+)`).FindAllStringSubmatch(s.run("", command, "--help").Stdout, -1) {
			assert.Contains(t, string(page), "`"+flag[1], "a flag of %s", command)
		}
	}
}
