package oracle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/process"
)

// slots is how many cases run at once, on the same nodes. Each has two
// namespaces, a host port and a resource to itself, so they never meet.
const slots = 20

// Only a slot's home namespace takes part.
func homeOf(slot int) string { return fmt.Sprint("home-", slot) }
func awayOf(slot int) string { return fmt.Sprint("away-", slot) }

const probeNamespace = "probe"

var (
	atOnce = metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}
	dryRun = []string{metav1.DryRunAll}
)

// stage is an API server, a scheduler and Berth, as one test sees them.
type stage struct {
	*testing.T
	*controlplane.Cluster
	// verdicts holds a channel for each pod's UID. It gets the pod once the scheduler has tried it.
	verdicts *sync.Map
}

func newStage(t *testing.T) *stage {
	cluster, err := controlplane.Start(t.Context(), controlplane.Options{NoControllers: true, APIServerArgs: []string{
		// No controller would remove the first one's finalizers. The rest have nothing to do here but take time.
		"--disable-admission-plugins=StorageObjectInUseProtection,LimitRanger,ResourceQuota,PodSecurity,ValidatingAdmissionPolicy",
	}})
	require.NoError(t, err)
	t.Cleanup(cluster.Stop)
	config := rest.CopyConfig(cluster.Config)
	config.ContentType = runtime.ContentTypeProtobuf
	cluster.Client, err = kubernetes.NewForConfig(config)
	require.NoError(t, err)

	s := &stage{t, cluster, &sync.Map{}}
	require.NoError(t, s.CreateNamespace(t.Context(), probeNamespace, berth.Enabled()))
	for slot := range slots {
		require.NoError(t, s.CreateNamespace(t.Context(), homeOf(slot), map[string]string{"slot": fmt.Sprint(slot), "berth.dev/enabled": "true"}))
		require.NoError(t, s.CreateNamespace(t.Context(), awayOf(slot), map[string]string{"slot": fmt.Sprint(slot)}))
	}
	s.dropSchedulerEvents()
	s.watchVerdicts()
	// With no node at all, Berth would pass the probe of setRules too soon.
	require.NoError(t, s.AddNodes(t.Context(), controlplane.Pool{Name: "first", Zones: zones[:1]}.Nodes()...))
	server, err := berth.Serve(t.Context(), cluster)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Stop()) })
	require.NoError(t, server.Register(t.Context(), berth.Registration{}))
	return s
}

// dropSchedulerEvents saves a write for each pod.
func (s *stage) dropSchedulerEvents() {
	roles := s.Client.RbacV1().ClusterRoles()
	role, err := roles.Get(s.Context(), "system:kube-scheduler", metav1.GetOptions{})
	require.NoError(s, err)
	role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "events") })
	_, err = roles.Update(s.Context(), role, metav1.UpdateOptions{})
	require.NoError(s, err)
}

func (s *stage) verdict(uid types.UID) chan *corev1.Pod {
	verdict, _ := s.verdicts.LoadOrStore(uid, make(chan *corev1.Pod, 1))
	return verdict.(chan *corev1.Pod)
}

func refusalOf(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Reason == corev1.PodReasonUnschedulable {
			reasons, _, _ := strings.Cut(condition.Message, " preemption:")
			return reasons
		}
	}
	return ""
}

func (s *stage) watchVerdicts() {
	see := func(object any) {
		if pod := object.(*corev1.Pod); pod.Spec.NodeName != "" || refusalOf(pod) != "" {
			select {
			case s.verdict(pod.UID) <- pod:
			default:
			}
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(s.Client.CoreV1().RESTClient(), "pods", metav1.NamespaceAll, fields.Everything()),
		ObjectType:    &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: see, UpdateFunc: func(_, object any) { see(object) }, DeleteFunc: func(object any) {
			if pod, known := object.(*corev1.Pod); known {
				s.verdicts.Delete(pod.UID)
			}
		}},
	})
	go informer.RunWithContext(s.Context())
}

// admit creates a pod.
func (s *stage) admit(pod *corev1.Pod, dryRun ...string) *corev1.Pod {
	stored, err := s.Client.CoreV1().Pods(pod.Namespace).Create(s.Context(), pod, metav1.CreateOptions{DryRun: dryRun})
	require.NoError(s, err, "the API server must accept every placed pod")
	return stored
}

// offer creates a pod, and returns it with the scheduler's verdict. It deletes one that found
// no node, which could otherwise be bound at any later time.
func (s *stage) offer(pod *corev1.Pod, inspect ...func(stored *corev1.Pod)) (_ *corev1.Pod, bound bool) {
	pod = s.admit(pod)
	select {
	case pod = <-s.verdict(pod.UID):
	case <-time.After(3 * time.Minute):
		s.Fatalf("the scheduler has not tried pod %s/%s", pod.Namespace, pod.Name)
	}
	for _, visit := range inspect {
		visit(pod)
	}
	if pod.Spec.NodeName == "" {
		s.deletePod(pod)
	}
	return pod, pod.Spec.NodeName != ""
}

func (s *stage) deletePod(pod *corev1.Pod) {
	require.NoError(s, s.Client.CoreV1().Pods(pod.Namespace).Delete(s.Context(), pod.Name, atOnce))
}

// changeNodes adds some nodes and deletes others. It returns once the scheduler knows of that, and of
// every volume so far: each watch is in order, and a pod needs the last node and the last volume.
// A label of the mark's name is then on one node.
func (s *stage) changeNodes(mark string, add []*corev1.Node, remove []string) {
	nodes := s.Client.CoreV1().Nodes()
	require.NoError(s, s.AddNodes(s.Context(), add...))
	for _, name := range remove {
		require.NoError(s, nodes.Delete(s.Context(), name, atOnce))
	}
	_, err := nodes.Patch(s.Context(), add[0].Name, types.MergePatchType, fmt.Appendf(nil, `{"metadata": {"labels": {%q: "here"}}}`, mark), metav1.PatchOptions{})
	require.NoError(s, err)
	s.createVolume(probeNamespace, mark, volume{tie: anywhere})
	probe := controlplane.NewPod(mark, nil)
	probe.Namespace, probe.Spec.NodeSelector, probe.Spec.Volumes = probeNamespace, map[string]string{mark: "here"}, mounting(mark)
	require.NoError(s, process.Eventually(s.Context(), func(context.Context) error {
		if pod, bound := s.offer(probe); !bound {
			return errors.New(refusalOf(pod))
		}
		return nil
	}))
	s.deletePod(probe)
	s.deleteVolume(probeNamespace, mark)
}

func rulesetOf(rules []string) string {
	return "apiVersion: berth.dev/v1\nkind: Ruleset\nrules: [\n" + strings.Join(rules, ",\n") + "\n]\n"
}

// setRules returns once Berth has the rules and the node with a mark: only then is a spread over that key hard.
func (s *stage) setRules(name, mark string, rules []string) {
	probe := fmt.Sprintf("{name: %[1]s, match: {application: %[1]s}, topologyPolicy: spreadAcrossZones, topologyOptions: {zoneKey: %[2]s}}", name, mark)
	require.NoError(s, berth.WriteRules(s.Context(), s.Cluster, "rules", rulesetOf(append(rules, probe))))
	pod := controlplane.NewPod(name, map[string]string{"app": name})
	pod.Namespace = probeNamespace
	require.NoError(s, process.Eventually(s.Context(), func(context.Context) error {
		if !slices.ContainsFunc(s.admit(pod, dryRun...).Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
			return c.TopologyKey == mark && c.WhenUnsatisfiable == corev1.DoNotSchedule
		}) {
			return errors.New("the rules or the nodes have not reached Berth")
		}
		return nil
	}))
}
