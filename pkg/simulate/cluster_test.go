package simulate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// snapshotOf has the nodes a1, a2, b1 and c1, of 4 CPUs each, and the namespaces
// home and away. It takes pods as "METADATA | SPEC", in home unless they say otherwise.
func snapshotOf(t *testing.T, pods ...string) *Snapshot {
	s := &Snapshot{Facts: engine.Offline{}}
	for _, name := range []string{"a1", "a2", "b1", "c1"} {
		require.NoError(t, s.Add(&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"host": name, "zone": name[:1]}},
			Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{"cpu": resource.MustParse("4"), "pods": resource.MustParse("3")}},
		}))
	}
	for _, name := range []string{"home", "away"} {
		s.AddNamespace(&metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": name}})
	}
	for i, text := range pods {
		metadata, spec, _ := strings.Cut(text, "|")
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "home", Name: fmt.Sprint("pod", i)}}
		require.NoError(t, yaml.UnmarshalStrict(fmt.Appendf(nil, "{metadata: {%s}, spec: {%s}}", metadata, spec), pod))
		require.NoError(t, s.Add(pod))
	}
	return s
}

func sameAgain(t *testing.T, c *Cluster, pod *Pod) *Replacement {
	fields, err := scheduling.Read(nil, &pod.Object.Spec)
	require.NoError(t, err)
	r, err := c.NewReplacement(t.Context(), pod, pod.Labels, fields.Items)
	require.NoError(t, err)
	return r
}

const (
	db     = "labels: {app: db}"
	awayDB = "namespace: away, " + db
	ending = ", deletionTimestamp: '2026-01-01T00:00:00Z'"
	ofDB   = "labelSelector: {matchLabels: {app: db}}"
	spread = "topologySpreadConstraints: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, " + ofDB + "}]"
)

func required(kind string, terms ...string) string {
	return "affinity: {" + kind + ": {requiredDuringSchedulingIgnoredDuringExecution: [{" + strings.Join(terms, "}, {") + "}]}}"
}

func TestFiltersCountTheNodesThatFit(t *testing.T) {
	apart := func(more string) string { return required("podAntiAffinity", "topologyKey: zone, "+ofDB+more) }
	near := func(more string) string { return required("podAffinity", "topologyKey: zone, "+ofDB+more) }
	cpu := func(amount string) string { return "{name: c, resources: {requests: {cpu: " + amount + "}}}" }
	port := func(more string) string {
		return "containers: [{name: c, ports: [{containerPort: 1, hostPort: 80" + more + "}]}]"
	}
	for name, test := range map[string]struct {
		pod     string
		others  []string
		fitting int
	}{
		"its own anti-affinity":                 {"|" + apart(""), []string{db + "|nodeName: a1"}, 2},
		"a term stays in its namespace":         {"|" + apart(""), []string{awayDB + "|nodeName: a1"}, 4},
		"a term names a namespace":              {"|" + apart(", namespaces: [away]"), []string{awayDB + "|nodeName: a1", db + "|nodeName: b1"}, 2},
		"a term selects a namespace":            {"|" + near(", namespaceSelector: {matchLabels: {team: away}}"), []string{awayDB + "|nodeName: b1", db + "|nodeName: a1"}, 1},
		"a term selects all namespaces":         {"|" + apart(", namespaceSelector: {}"), []string{awayDB + "|nodeName: a1", db + "|nodeName: b1"}, 1},
		"another pod's anti-affinity":           {db + "|", []string{"|nodeName: a1, " + apart("")}, 2},
		"that of a pod in another namespace":    {db + "|", []string{"namespace: away|nodeName: a1, " + apart(", namespaces: [home]"), "namespace: away|nodeName: b1, " + apart("")}, 2},
		"a terminating pod repels":              {"|" + apart(""), []string{db + ending + "|nodeName: a1"}, 2},
		"a spread counts a running pod":         {db + "|" + spread, []string{db + "|nodeName: a1"}, 2},
		"a spread skips a terminating pod":      {db + "|" + spread, []string{db + ending + "|nodeName: a1"}, 4},
		"the first of a group goes anywhere":    {db + "|" + near(""), nil, 4},
		"a pod that is not of the group waits":  {"|" + near(""), nil, 0},
		"one pod must match all affinity terms": {"|" + required("podAffinity", "topologyKey: zone, "+ofDB, "topologyKey: zone, labelSelector: {matchLabels: {app: web}}"), []string{db + "|nodeName: a1", "labels: {app: web}|nodeName: a1"}, 0},
		"requests":                              {"|containers: [" + cpu("2") + "]", []string{"|nodeName: a1, containers: [" + cpu("2") + "]", "|nodeName: a2, containers: [" + cpu("2001m") + "]"}, 3},
		"an init container's requests":          {"|initContainers: [" + cpu("4") + "], containers: [" + cpu("1") + "]", []string{"|nodeName: a1, containers: [" + cpu("1") + "]"}, 3},
		"overhead":                              {"|overhead: {cpu: 1}, containers: [" + cpu("4") + "]", nil, 0},
		"the number of pods":                    {"|", []string{"|nodeName: a1", "|nodeName: a1", "|nodeName: a1"}, 3},
		"a host port":                           {"|" + port(", hostIP: 127.0.0.2"), []string{"|nodeName: a1, " + port(", hostIP: 0.0.0.0"), "|nodeName: a2, " + port(", hostIP: 127.0.0.3"), "|nodeName: b1, " + port(", protocol: UDP")}, 3},
	} {
		s := snapshotOf(t, append([]string{test.pod}, test.others...)...)
		c := NewCluster(s, Fixed)
		r := sameAgain(t, c, s.Pods[0])
		fits, _ := c.Fits(r)
		assert.Equal(t, test.fitting, c.Obstacles(r).Fitting, name)
		assert.Equal(t, test.fitting > 0, fits, name)
	}
}

func TestARemovedZoneIsNoDomainUntilItIsPutBack(t *testing.T) {
	s := snapshotOf(t, db+"|nodeName: c1, "+spread, db+"|nodeName: a1", db+"|nodeName: b1")
	c := NewCluster(s, Fixed)
	r := sameAgain(t, c, s.Pods[0])

	restore := c.Checkpoint()
	assert.Equal(t, s.Pods[:1], c.RemoveNodes("c1"))
	assert.Equal(t, 3, c.Obstacles(r).Fitting)
	assert.Zero(t, c.Roll([]*Rollout{{Replacements: []*Replacement{r}}}, 1)[0].Most)
	assert.Contains(t, []string{"a1", "a2", "b1"}, c.NodeName(r))

	restore()
	assert.Empty(t, c.NodeName(r))
	assert.Equal(t, 4, c.Obstacles(r).Fitting)
}

func TestATallyCountsAlikeInFewDomainsAndInMany(t *testing.T) {
	const size = 3 * fewDomains
	nodes := make([]Node, size)
	for i := range nodes {
		nodes[i].Name = fmt.Sprint(i)
		nodes[i].Labels = nodes[i].Labels.With("host", nodes[i].Name)
	}
	counts, want, pod := &tally{topology: newNodeIndex(nodes).topology("host")}, make([]int32, size), &podInfo{}
	for step := range 20 * size {
		pod.node = step * step % 37 % size
		change := int32(1)
		if want[pod.node] > 0 && step%3 > 0 {
			change = -1
		}
		counts.add(pod, change)
		want[pod.node] += change
		occupied := 0
		for node, pods := range want {
			require.Equal(t, pods, counts.at(node))
			occupied += min(int(pods), 1)
		}
		require.Equal(t, occupied, counts.occupied())
	}
	assert.NotNil(t, counts.many)
}
