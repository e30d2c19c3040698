package placement_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/example"
	"github.com/berth-k8s/berth/e2e/internal/process"
)

const (
	// siteKey is the node label that confines a namespace's pods. The API server's
	// PodNodeSelector plugin adds it to them, so the isolation owes nothing to Berth.
	siteKey      = "example.com/site"
	examplesSite = "examples"

	zoneKey    = corev1.LabelTopologyZone
	nodeKey    = corev1.LabelHostname
	policyKey  = "berth.dev/topology-policy"
	profileKey = "berth.dev/profile"
	selectKey  = "berth.dev/node-selector"
	appliedKey = "berth.dev/applied"

	rulesetHeader = "apiVersion: berth.dev/v1\nkind: Ruleset\n"
)

type (
	pool = controlplane.Pool
	set  = map[string]string
)

var (
	threeZones = []string{"a", "b", "c"}
	oneZone    = threeZones[:1]
	dryRun     = []string{metav1.DryRunAll}
	scenarios  atomic.Int32
)

// A scenario is a test with a namespace that takes part. Its methods fail the test on an error.
// In the YAML that they take, $NS stands for the namespace.
type scenario struct {
	*testing.T
	ns string
}

// newScenario returns a parallel test whose pods can run only on the nodes that it adds.
func newScenario(t *testing.T) scenario {
	t.Helper()
	t.Parallel()
	return newSerialScenario(t)
}

func newSerialScenario(t *testing.T) scenario {
	t.Helper()
	s := scenario{t, fmt.Sprintf("test%d", scenarios.Add(1))}
	s.createNamespace(s.ns, berth.Enabled())
	return s
}

// newExample applies an example unchanged. Its pods run on the nodes that all examples share.
func newExample(t *testing.T, name, namespace string) scenario {
	t.Helper()
	t.Parallel()
	s := scenario{t, namespace}
	files, err := example.Read(name)
	require.NoError(t, err)
	s.createNamespace(examplesSite, berth.Enabled())
	s.apply(files.Rules)
	require.NoError(t, berth.Sync(t.Context(), cluster))
	s.apply(files.Workloads)
	return s
}

func (s scenario) createNamespace(site string, labels set) {
	s.Helper()
	_, err := cluster.Client.CoreV1().Namespaces().Create(s.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: s.ns, Labels: labels, Annotations: set{"scheduler.alpha.kubernetes.io/node-selector": siteKey + "=" + site},
	}}, metav1.CreateOptions{})
	require.NoError(s, err)
}

// run runs a subtest in the same namespace.
func (s scenario) run(name string, test func(s scenario)) {
	s.Run(name, func(t *testing.T) { test(scenario{t, s.ns}) })
}

func (s scenario) expand(yaml string) string { return strings.ReplaceAll(yaml, "$NS", s.ns) }

func (s scenario) apply(manifests string) {
	s.Helper()
	require.NoError(s, cluster.Apply(s.Context(), s.ns, s.expand(manifests)))
}

// setRules puts a ruleset in force, given all but its header.
func (s scenario) setRules(body string) {
	s.Helper()
	require.NoError(s, berth.SetRules(s.Context(), cluster, s.ns, rulesetHeader+s.expand(body)))
}

// setRule puts one rule in force for all the namespace's pods, given its other fields. It has the namespace's name.
func (s scenario) setRule(fields string) {
	s.Helper()
	s.setRules("rules: [{name: $NS, match: {namespaces: $NS}, " + fields + "}]")
}

func (s scenario) setPreset(preset string) {
	s.Helper()
	s.setRule("topologyPolicy: " + preset)
}

func (s scenario) eventually(check func(ctx context.Context) error) {
	s.Helper()
	require.NoError(s, process.Eventually(s.Context(), check))
}

// nodes returns the nodes of pools, named and labelled as this scenario's own.
func (s scenario) nodes(pools ...pool) []*corev1.Node {
	var nodes []*corev1.Node
	for _, p := range pools {
		labels := set{"pool": p.Name, siteKey: s.ns}
		maps.Copy(labels, p.Labels)
		p.Name, p.Labels = s.ns+"-"+p.Name, labels
		nodes = append(nodes, p.Nodes()...)
	}
	return nodes
}

func (s scenario) addNodes(nodes ...*corev1.Node) {
	s.Helper()
	require.NoError(s, cluster.AddNodes(s.Context(), nodes...))
	// A pod that was made sooner could be placed by a scheduler that knows only some of the nodes.
	probe := controlplane.NewPod("", nil)
	probe.GenerateName = "node-probe-"
	probe.Spec.NodeSelector = set{nodeKey: nodes[len(nodes)-1].Name}
	probe.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	probes := cluster.Client.CoreV1().Pods(metav1.NamespaceDefault)
	probe, err := probes.Create(s.Context(), probe, metav1.CreateOptions{})
	require.NoError(s, err)
	_, err = cluster.WaitScheduled(s.Context(), probe)
	require.NoError(s, err)
	require.NoError(s, probes.Delete(s.Context(), probe.Name, *metav1.NewDeleteOptions(0)))
	require.NoError(s, berth.SyncNodes(s.Context(), cluster, nodes[len(nodes)-1].Name))
}

func (s scenario) addPools(pools ...pool) {
	s.Helper()
	s.addNodes(s.nodes(pools...)...)
}

func (s scenario) pods() typedcorev1.PodInterface { return cluster.Client.CoreV1().Pods(s.ns) }

func (s scenario) createPod(pod *corev1.Pod) *corev1.Pod {
	s.Helper()
	pod, err := s.pods().Create(s.Context(), pod, metav1.CreateOptions{})
	require.NoError(s, err)
	return pod
}

// schedule creates a pod and returns it once it is bound.
func (s scenario) schedule(pod *corev1.Pod) corev1.Pod {
	s.Helper()
	pod, err := cluster.WaitScheduled(s.Context(), s.createPod(pod))
	require.NoError(s, err)
	return *pod
}

// admit returns the pod as it would be stored.
func (s scenario) admit(pod *corev1.Pod) *corev1.Pod {
	s.Helper()
	pod, err := s.pods().Create(s.Context(), pod, metav1.CreateOptions{DryRun: dryRun})
	require.NoError(s, err)
	return pod
}

// waitSelects waits for a change to reach Berth's caches: until the pod would get that value in its node selector.
func (s scenario) waitSelects(pod *corev1.Pod, key, want string) {
	s.Helper()
	s.eventually(func(context.Context) error {
		if got := s.admit(pod).Spec.NodeSelector[key]; got != want {
			return fmt.Errorf("the pod selects %s=%q, want %q", key, got, want)
		}
		return nil
	})
}

func (s scenario) bound(selector string, count int) []corev1.Pod {
	s.Helper()
	pods, err := cluster.WaitBound(s.Context(), s.ns, selector, count)
	require.NoError(s, err)
	return pods
}

func (s scenario) unschedulable(name string) string {
	s.Helper()
	reason, err := cluster.WaitUnschedulable(s.Context(), s.ns, name)
	require.NoError(s, err)
	return reason
}

// waitsFor waits until the scheduler gives this reason. While its caches lag, it may give another.
func (s scenario) waitsFor(name, reason string) {
	s.Helper()
	s.eventually(func(ctx context.Context) error {
		got, err := cluster.WaitUnschedulable(ctx, s.ns, name)
		if err == nil && !strings.Contains(got, reason) {
			return fmt.Errorf("pod %s waits for another reason than %q: %s", name, reason, got)
		}
		return err
	})
}

func (s scenario) restart(selector string) {
	s.Helper()
	require.NoError(s, s.pods().DeleteCollection(s.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: selector}))
}

// tally counts pods by the value of a label on their nodes.
func (s scenario) tally(key string, pods ...corev1.Pod) map[string]int {
	s.Helper()
	perNode := map[string]int{}
	for _, pod := range pods {
		perNode[pod.Spec.NodeName]++
	}
	counts := map[string]int{}
	for name, count := range perNode {
		node, err := cluster.Client.CoreV1().Nodes().Get(s.Context(), name, metav1.GetOptions{})
		require.NoError(s, err)
		counts[node.Labels[key]] += count
	}
	return counts
}

// spread is the tally's counts, largest first.
func (s scenario) spread(key string, pods ...corev1.Pod) []int {
	s.Helper()
	return slices.SortedFunc(maps.Values(s.tally(key, pods...)), func(a, b int) int { return cmp.Compare(b, a) })
}

// on returns the one value that a label has on all the pods' nodes.
func (s scenario) on(key string, pods ...corev1.Pod) string {
	s.Helper()
	values := slices.Collect(maps.Keys(s.tally(key, pods...)))
	require.Len(s, values, 1, "values of %s", key)
	return values[0]
}

// patch merges JSON into an object of the apps group.
func (s scenario) patch(resource, name, patch string) error {
	return cluster.Client.AppsV1().RESTClient().Patch(types.StrategicMergePatchType).
		Namespace(s.ns).Resource(resource).Name(name).Body([]byte(patch)).Do(s.Context()).Error()
}

// roll starts a Deployment's next rollout and waits for its end.
func (s scenario) roll(name string, revision int) {
	s.Helper()
	require.NoError(s, s.patch("deployments", name, fmt.Sprintf(`{"spec":{"template":{"metadata":{"annotations":{"revision":"%d"}}}}}`, revision)))
	s.rolledOut(name)
}

func (s scenario) rolledOut(name string) {
	s.Helper()
	require.NoError(s, cluster.WaitRolledOut(s.Context(), s.ns, name))
}

func (s scenario) replicaSets() int {
	s.Helper()
	list, err := cluster.Client.AppsV1().ReplicaSets(s.ns).List(s.Context(), metav1.ListOptions{})
	require.NoError(s, err)
	return len(list.Items)
}

// create stores a typed object, which must carry its kind.
func (s scenario) create(object metav1.Object) {
	s.Helper()
	require.NoError(s, s.tryCreate(object))
}

func (s scenario) tryCreate(object metav1.Object) error {
	manifest, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return cluster.Apply(s.Context(), s.ns, string(manifest))
}

// events returns Berth's Events about the object of that name.
func (s scenario) events(name string) []corev1.Event {
	s.Helper()
	list, err := cluster.Client.CoreV1().Events(s.ns).List(s.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + name})
	require.NoError(s, err)
	return slices.DeleteFunc(list.Items, func(event corev1.Event) bool {
		return !strings.Contains(event.Source.Component+event.ReportingController, "berth")
	})
}

// waitEvent waits for an Event from Berth about the named object that mentions text.
func (s scenario) waitEvent(name, text string) (event corev1.Event) {
	s.Helper()
	s.eventually(func(context.Context) error {
		failure := fmt.Sprintf("no Event about %s mentions %q", name, text)
		for _, event = range s.events(name) {
			if strings.Contains(event.Message, text) {
				return nil
			}
			failure += "; got " + event.Message
		}
		return errors.New(failure)
	})
	return event
}
