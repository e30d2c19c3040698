package operate

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/standin"
	"github.com/berth-k8s/berth/e2e/internal/tools"
)

// byChance matches what differs from run to run: generated names, the scheduler's choice between equal nodes, times and padding.
var byChance = regexp.MustCompile(`web-\w+-\w{5} *|on general-[bc]1|after \w+s|  +`)

// It needs the cluster's nodes for itself, so it does not run in parallel.
func TestTheAdoptionWalk(t *testing.T) {
	s := &stage{t, "shop"}
	require.NoError(t, cluster.Client.CoreV1().Nodes().DeleteCollection(t.Context(), atOnce, metav1.ListOptions{}))
	require.NoError(t, cluster.CreateNamespace(t.Context(), s.name, nil))
	// The cluster grows zone by zone: web stays in the first, and each gets a database.
	for i, node := range (controlplane.Pool{Name: "general", Zones: threeZones}).Nodes() {
		s.addNodes(node)
		s.apply(workload{name: "web", replicas: 3}.deployment(), workload{name: "orders", replicas: i + 1, labels: spilo, spec: `affinity: {podAntiAffinity: {
			requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {` + spilo + `}}}]}}`}.statefulSet(standin.ZonalClass))
		s.waitReady(4 + i)
	}
	s.addNodes(controlplane.Pool{Name: "db", Zones: threeZones}.Nodes()...)
	s.setRole("orders-0", "master")

	page, dir := s.page("adopt.md"), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "rules.yaml"), []byte(blocks(page, "yaml")[0]), 0o600))
	steps := regexp.MustCompile("(?ms)^```(console|sh)\n(.*?)^```$").FindAllStringSubmatch(page, -1)
	require.NotEmpty(t, steps)
	for _, step := range steps {
		if step[1] == "console" {
			command, want, _ := strings.Cut(strings.TrimPrefix(step[2], "$ "), "\n")
			got := s.shell(dir, command)
			assert.Equal(t, byChance.ReplaceAllString(want, " "), byChance.ReplaceAllString(got.Stdout, " "), "$ %s\n%s", command, got)
			continue
		}
		for command := range strings.Lines(step[2]) {
			// The API server and Berth each take a moment to see the namespace's new label.
			if strings.HasPrefix(command, "berth status") {
				s.wantStatus("")
			}
			got := s.shell(dir, command)
			require.Zero(t, got.Code, got)
			require.NoError(t, berth.Sync(t.Context(), cluster))
		}
		if strings.Contains(step[2], "rolling-update-required") {
			// As the operator would.
			s.setRole("orders-1", "master")
			require.NoError(t, cluster.Client.CoreV1().Pods(s.name).Delete(t.Context(), "orders-0", atOnce))
			s.waitReady(6)
		}
	}
}

func (s *stage) shell(dir, command string) berth.Result {
	binary, err := berth.Binary()
	require.NoError(s, err)
	kubectl, err := cluster.Command(s.Context(), tools.Kubectl)
	require.NoError(s, err)
	cmd := exec.CommandContext(s.Context(), "/bin/sh", "-c", command)
	cmd.Dir, cmd.Env = dir, kubectl.Env
	cmd.Env = append(cmd.Env, "PATH="+filepath.Dir(binary)+":"+filepath.Dir(kubectl.Path), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	return berth.Run(s, cmd)
}
