package assess

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
)

// audit requires an exit code, and returns the text.
func (s *stage) audit(namespace string, code int) string {
	s.Helper()
	got := s.run("", "audit", "-n", namespace)
	require.Equal(s, code, got.Code, got)
	return got.Stdout
}

var evictionCommand = regexp.MustCompile(`echo '.*/pods/(.*)/eviction`)

// evictAsAdvised runs the first eviction in a report, and waits for the pod's replacement if that succeeds.
func (s *stage) evictAsAdvised(namespace, report string) (refusal string) {
	s.Helper()
	command := evictionCommand.FindStringSubmatch(report)
	require.NotNil(s, command, report)
	pods := cluster.Client.CoreV1().Pods(namespace)
	old, err := pods.Get(s.Context(), command[1], metav1.GetOptions{})
	require.NoError(s, err)
	if output, ok := s.shell(s.TempDir(), cluster.Kubeconfig, command[0]); !ok {
		return output
	}
	s.eventually(func() error {
		pod, err := pods.Get(s.Context(), old.Name, metav1.GetOptions{})
		if err == nil && (pod.UID == old.UID || pod.Status.Phase != corev1.PodRunning) {
			err = fmt.Errorf("%s has not been replaced", old.Name)
		}
		return err
	})
	return ""
}

// rebalanceAsAdvised runs the command in a report, and returns its output.
func (s *stage) rebalanceAsAdvised(report string) string {
	s.Helper()
	command := regexp.MustCompile(`berth rebalance .*`).FindString(report)
	require.NotEmpty(s, command, report)
	output, _ := s.shell(s.TempDir(), cluster.Kubeconfig, command)
	return output
}

func (s *stage) label(namespace, pod, key, value string) {
	patch := fmt.Appendf(nil, `{"metadata": {"labels": {%q: %q}}}`, key, value)
	_, err := cluster.Client.CoreV1().Pods(namespace).Patch(s.Context(), pod, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "patroni"})
	require.NoError(s, err)
}

func (s *stage) setBudget(namespace string, minAvailable, wantAllowed int32) {
	s.apply(namespace, fmt.Sprintf("apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: all}\nspec: {selector: {}, minAvailable: %d}", minAvailable))
	s.eventually(func() error {
		b, err := cluster.Client.PolicyV1().PodDisruptionBudgets(namespace).Get(s.Context(), "all", metav1.GetOptions{})
		if err == nil && (b.Status.ObservedGeneration != b.Generation || b.Status.DisruptionsAllowed != wantAllowed) {
			err = fmt.Errorf("the budget has %+v", b.Status)
		}
		return err
	})
}

// oldAndNew starts with the node old-a1, and returns what adds new-a1.
func oldAndNew(t *testing.T, namespace string) (s *stage, addNew func()) {
	s = newStage(t, controlplane.Pool{Name: "old", Zones: []string{"a"}}.Nodes()...)
	s.namespace(namespace)
	return s, func() {
		require.NoError(t, cluster.AddNodes(t.Context(), controlplane.Pool{Name: "new", Zones: []string{"a"}}.Nodes()...))
	}
}

func TestAuditsAdviceSparesThePrimaryAndHeedsTheBudget(t *testing.T) {
	s, addNew := oldAndNew(t, "spilo")
	s.apply("spilo", strings.ReplaceAll(statefulSet("orders", 2, ""), "{app: orders}", "{application: spilo, cluster-name: orders}"))
	s.bound("spilo", 2)
	s.label("spilo", "orders-0", "spilo-role", "master")
	s.setRules(rulesetOf("{name: db, match: {application: postgres}, nodeSelector: {pool: old}}"))
	assert.Contains(t, s.audit("spilo", 0), "No restart is needed now: these would get other fields, but already run where the rules want them\n  StatefulSet/orders in spilo: 2 pods")

	addNew()
	s.setRules(rulesetOf("{name: db, match: {application: postgres}, nodeSelector: {pool: new}}"))
	require.NoError(t, cluster.WaitReady(t.Context(), "spilo", "", 2))
	s.setBudget("spilo", 2, 0)
	advice := s.audit("spilo", 1)
	assert.Contains(t, advice, "refused until disruption budget all allows")
	assert.Contains(t, advice, "Leave orders-0 for last: it is the primary")
	refusal := s.evictAsAdvised("spilo", advice)
	assert.Contains(t, refusal, "disruption budget")

	s.setBudget("spilo", 1, 1)
	assert.Contains(t, s.rebalanceAsAdvised(s.audit("spilo", 1)), "[1/1] Evicted spilo/orders-1")
	advice = s.audit("spilo", 1)
	assert.NotRegexp(t, evictionCommand, advice)
	assert.Contains(t, advice, "orders-0 is the primary")
	assert.Contains(t, advice, "kubectl annotate pod -n spilo -l application=spilo,cluster-name=orders zalando-postgres-operator-rolling-update-required=true\n")
}

func TestAuditFollowsAPodThatStaysInTheOldPool(t *testing.T) {
	s, addNew := oldAndNew(t, "stays")
	addNew()
	const own = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [old]}]}]}}}, "
	s.setRules(rulesetOf("{name: move, match: {namespaces: stays}, nodeSelector: {pool: new}}"))
	s.apply("stays", strings.Replace(statefulSet("db", 1, ""), "spec: {containers", "spec: {"+own+"containers", 1))
	require.Equal(t, "old-a1", s.bound("stays", 1)[0].Spec.NodeName)
	advice := s.audit("stays", 1)
	assert.Contains(t, advice, "rule/move loses on the node label pool to the pod's own nodeAffinity")
	assert.Contains(t, advice, `a restart will not help; add "replace: [nodeAffinity]" to rule/move`)
	assert.NotContains(t, advice, "kubectl")

	s.setRules(rulesetOf("{name: move, match: {namespaces: stays}, nodeSelector: {pool: new}, replace: [nodeAffinity]}"))
	s.evictAsAdvised("stays", s.audit("stays", 1))
	require.Equal(t, "new-a1", s.bound("stays", 1)[0].Spec.NodeName)
	s.requireClean("stays", 1)

	relabel := func(node, pool string) {
		_, err := cluster.Client.CoreV1().Nodes().Patch(t.Context(), node, types.MergePatchType, []byte(`{"metadata": {"labels": {"pool": "`+pool+`"}}}`), metav1.PatchOptions{})
		require.NoError(t, err)
	}
	relabel("new-a1", "other")
	advice = s.audit("stays", 1)
	assert.Contains(t, advice, "Node new-a1 was relabelled under db-0, and no longer passes nodeSelector: pool=new")
	assert.Contains(t, advice, "do not replace its pods yet")
	relabel("old-a1", "new")
	s.evictAsAdvised("stays", s.audit("stays", 1))
	s.requireClean("stays", 1)
}

func TestAuditNamesTheFieldThatKeepsAPodPending(t *testing.T) {
	s, addNew := oldAndNew(t, "waits")
	t.Cleanup(func() { s.empty("waits") })
	s.setRules(rulesetOf("{name: apart, match: {namespaces: waits}, nodeSelector: {kubernetes.io/os: linux}, topologyPolicy: onePerNode}"))
	s.apply("waits", statefulSet("db", 2, ""))
	var waiting string
	s.eventually(func() error {
		pods := s.pods("waits")
		if len(pods) != 2 || (pods[0].Spec.NodeName == "") == (pods[1].Spec.NodeName == "") {
			return errors.New("not one of two pods is bound")
		}
		if waiting = pods[0].Name; pods[0].Spec.NodeName != "" {
			waiting = pods[1].Name
		}
		return nil
	})
	reason, err := cluster.WaitUnschedulable(t.Context(), "waits", waiting)
	require.NoError(t, err)
	require.Contains(t, reason, "anti-affinity")
	assert.Contains(t, s.audit("waits", 1), "Pending on Berth's fields: 1 pod ("+waiting+")\n    1 of 1 node ruled out by podAntiAffinity.required: kubernetes.io/hostname")

	addNew()
	s.bound("waits", 2)
	s.requireClean("waits", 2)
}

const behindAService = `
apiVersion: v1
kind: Service
metadata: {name: berth}
spec: {selector: {app: replica}, ports: [{port: 443}]}
`

func TestAuditSaysFirstThatTheWebhookIsDown(t *testing.T) {
	s, _ := oldAndNew(t, "alone")
	configurations := cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	t.Cleanup(func() { _ = configurations.Delete(context.WithoutCancel(t.Context()), "berth", metav1.DeleteOptions{}) })
	firstLine := func(code int, want string) {
		t.Helper()
		live := s.audit("alone", code)
		assert.Regexp(t, "^"+want, live)
		file, _ := s.snapshot("-n", "alone")
		assert.Equal(t, live, s.run("", "audit", "--snapshot", file).Stdout)
	}
	firstLine(0, "Checked 0 pods")

	s.apply(berth.Namespace, behindAService)
	toService := `{"webhooks": [{"name": "pods.berth.dev", "failurePolicy": "Fail", "clientConfig": {"url": null, "service": {"namespace": "berth-system", "name": "berth"}}}]}`
	_, err := configurations.Patch(t.Context(), "berth", types.StrategicMergePatchType, []byte(toService), metav1.PatchOptions{})
	require.NoError(t, err)
	firstLine(1, "No replica of the webhook is ready, so a new or replaced pod would be refused")

	_, err = cluster.Client.CoreV1().Pods(berth.Namespace).Create(t.Context(), controlplane.NewPod("replica", map[string]string{"app": "replica"}), metav1.CreateOptions{})
	require.NoError(t, err)
	require.NoError(t, cluster.WaitReady(t.Context(), berth.Namespace, "app=replica", 1))
	firstLine(0, "Checked 0 pods")

	require.NoError(t, configurations.Delete(t.Context(), "berth", metav1.DeleteOptions{}))
	firstLine(1, "The webhook is not registered")
}
