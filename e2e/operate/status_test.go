package operate

import (
	"encoding/base64"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/process"
)

type statusReport struct {
	Checks []struct{ Severity, Reason, Message, Remedy string }
	Rules  []ruleUse
}

type ruleUse struct {
	Name      string
	Workloads int
}

// wantStatus waits until a reason is the only problem, since the API server takes a moment to follow a registration.
// It returns the message and the remedy. The reason "" is for none.
func (s *stage) wantStatus(reason string, args ...string) (said string) {
	s.Helper()
	s.eventually(func() error {
		got, code := report[statusReport](s, append([]string{"status"}, args...)...)
		var found []string
		for _, check := range got.Checks {
			if check.Severity == "problem" || check.Severity == "unchecked" {
				found, said = append(found, check.Reason), check.Message+" | "+check.Remedy
			}
		}
		if !slices.Equal(found, strings.Fields(reason)) || code != len(found) {
			return fmt.Errorf("exit code %d, with %+v", code, got.Checks)
		}
		return nil
	})
	return said
}

// reregister changes the webhook for pods until the test ends. Such a test cannot run in parallel.
func (s *stage) reregister(change func(*admissionv1.MutatingWebhook)) {
	configurations := cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	configuration, err := configurations.Get(s.Context(), "berth", metav1.GetOptions{})
	require.NoError(s, err)
	change(&configuration.Webhooks[0])
	_, err = configurations.Update(s.Context(), configuration, metav1.UpdateOptions{})
	require.NoError(s, err)
}

func (s *stage) unregister() {
	require.NoError(s, cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Delete(s.Context(), "berth", atOnce))
}

func (s *stage) registerAfresh() {
	_ = cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Delete(s.Context(), "berth", atOnce) // It may be gone.
	require.NoError(s, server.Register(s.Context(), berth.Registration{}))
}

func failOpen(hook *admissionv1.MutatingWebhook) { hook.FailurePolicy = new(admissionv1.Ignore) }

// nobodyListens points the webhook at a free port on loopback.
func (s *stage) nobodyListens(hook *admissionv1.MutatingWebhook) {
	address, err := process.FreeAddress()
	require.NoError(s, err)
	hook.ClientConfig.URL = new("https://" + address + "/mutate")
}

func TestStatusFindsFaultsOfTheWebhook(t *testing.T) {
	s := newStage(t, "status")
	defer s.registerAfresh()
	s.wantStatus("")

	otherDir := t.TempDir()
	otherCA, err := berth.WriteCertificate(otherDir)
	require.NoError(t, err)
	s.reregister(func(hook *admissionv1.MutatingWebhook) { hook.ClientConfig.CABundle = otherCA })
	assert.Regexp(t, `new pods are refused: x509: .* \| put the CA`, s.wantStatus("BundleMismatch"))
	s.reregister(failOpen)
	assert.Regexp(t, `new pods are admitted unplaced: x509: `, s.wantStatus("BundleMismatch"))

	s.reregister(s.nobodyListens)
	assert.Regexp(t, `did not answer a dry run in status.* \| check that the control plane can reach`, s.wantStatus("NotAnswering"))
	s.reregister(func(hook *admissionv1.MutatingWebhook) { hook.FailurePolicy = new(admissionv1.Fail) })
	s.eventually(func() error {
		if said := s.wantStatus("NotAnswering"); !strings.Contains(said, "connection refused") {
			return fmt.Errorf("it said %q", said)
		}
		return nil
	})

	// Behind a Service, the replica first has no node.
	replica := workload{name: "berth", replicas: 1, labels: "app.kubernetes.io/name: berth", spec: "nodeSelector: {stage: status}, volumes: [{name: tls, secret: {secretName: berth-tls}}]"}
	served, err := os.ReadFile(filepath.Join(server.CertDir, corev1.TLSCertKey))
	require.NoError(t, err)
	require.NoError(t, cluster.Apply(t.Context(), berth.Namespace, "---\n"+strings.ReplaceAll(strings.Join([]string{
		strings.NewReplacer("{name: berth}", "{name: berth, labels: {"+replica.labels+"}}", "name: main", "name: main, args: [serve]").Replace(replica.deployment()),
		`{apiVersion: v1, kind: Service, metadata: {name: berth}, spec: {selector: {` + replica.labels + `}, ports: [{port: 8443}]}}`,
		`{apiVersion: v1, kind: Secret, metadata: {name: berth-tls}, data: {tls.crt: ` + base64.StdEncoding.EncodeToString(served) + `}}`,
	}, "\n---\n"), "\t", " ")))
	service, err := cluster.Client.CoreV1().Services(berth.Namespace).Get(t.Context(), "berth", metav1.GetOptions{})
	require.NoError(t, err)
	require.True(t, net.ParseIP(service.Spec.ClusterIP).IsLoopback())
	s.reregister(func(hook *admissionv1.MutatingWebhook) {
		failOpen(hook)
		hook.ClientConfig.URL, hook.ClientConfig.Service = nil, &admissionv1.ServiceReference{Namespace: berth.Namespace, Name: "berth", Port: new(int32(8443))}
	})
	assert.Regexp(t, `0 of \d ready.* \| see why it has no`, s.wantStatus("NoReadyReplica"))
	require.NoError(t, cluster.AddNodes(t.Context(), s.nodes("any", "a")...))
	assert.Regexp(t, `x509: `, s.wantStatus("BundleMismatch"), "from the Secret")

	// Berth's only replica is on the stage's node, and has no other.
	s.reregister(func(hook *admissionv1.MutatingWebhook) { hook.ClientConfig.CABundle = nil })
	s.apply(workload{name: "web", replicas: 1}.deployment())
	s.waitReady(1)
	drilled := s.run("drill", "--lose", "stage=status")
	assert.Regexp(t, `down +deployment/berth +1 of 1 +1\n +This is Berth`, drilled.Stdout)
	require.NoError(t, cluster.Client.AppsV1().Deployments(berth.Namespace).Delete(t.Context(), "berth", atOnce))

	s.unregister()
	assert.Contains(t, s.wantStatus("NotRegistered"), "webhook.enabled=true")
}

func TestStatusFindsFaultsOfRulesPoolsAndNamespaces(t *testing.T) {
	s := newStage(t, "idle")
	s.setRules("web, api: topologyPolicy: onePerNode", "nothing: topologyPolicy: onePerNode")
	s.apply(workload{name: "web"}.deployment(), workload{name: "api"}.statefulSet(""), workload{name: "other"}.deployment())
	got, code := report[statusReport](s, "status")
	assert.Zero(t, code, got.Checks)
	assert.Subset(t, got.Rules, []ruleUse{{"idle-0", 2}, {"idle-1", 0}})

	configMaps := cluster.Client.CoreV1().ConfigMaps(berth.Namespace)
	unlabelled := berth.RulesConfigMap("forgotten", "apiVersion: berth.dev/v1\nkind: Ruleset\nrules: [{name: x, match: {application: x}, nodeSelecter: {a: b}}]")
	unlabelled.Labels = nil
	_, err := configMaps.Create(t.Context(), unlabelled, metav1.CreateOptions{})
	require.NoError(t, err)
	assert.Contains(t, s.wantStatus("UnlabelledRuleset"), "kubectl label configmap -n berth-system forgotten --overwrite berth.dev/ruleset=true")

	// An invalid one gets in only while the validating webhook is away.
	require.NoError(t, cluster.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete(t.Context(), "berth", atOnce))
	s.eventually(func() error {
		return berth.WriteRules(t.Context(), cluster, "forgotten", unlabelled.Data["rules.yaml"])
	})
	assert.Regexp(t, `forgotten is invalid, and none of it is in force: forgotten/rules.yaml:3:.*nodeSelecter.* \| kubectl edit`, s.wantStatus("InvalidRuleset"))
	require.NoError(t, configMaps.Delete(t.Context(), "forgotten", atOnce))
	s.registerAfresh()

	nodes := s.nodes("idle", "a", "b")
	nodes[0].Spec.Taints = []corev1.Taint{{Key: "dedicated", Value: "idle", Effect: corev1.TaintEffectNoSchedule}}
	require.NoError(t, cluster.AddNodes(t.Context(), nodes...))
	require.NoError(t, berth.WriteRules(t.Context(), cluster, "idle", "apiVersion: berth.dev/v1\nkind: Ruleset\npools: [{name: idle, nodeLabel: pool=idle, taints: ['dedicated=idle:NoSchedule']}]"))
	_, remedy, _ := strings.Cut(s.wantStatus("UntaintedNode"), "for now: ")
	assert.Equal(t, "kubectl taint node --overwrite idle-idle-b1 dedicated=idle:NoSchedule", remedy)
	require.Zero(t, s.shell(t.TempDir(), remedy).Code)
	s.wantStatus("")

	assert.Contains(t, s.wantStatus("NoNamespace", "-n", "default"), "kubectl label namespace default")
	namespaces, err := cluster.Client.CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{LabelSelector: "berth.dev/enabled"})
	require.NoError(t, err)
	everywhere := []string{"-A"}
	for _, namespace := range namespaces.Items {
		everywhere = append(everywhere, "--exclude-namespaces="+namespace.Name)
	}
	assert.Contains(t, s.wantStatus("NoNamespace", everywhere...), "none takes part")
	assert.Contains(t, s.wantStatus("NamespaceNotCalled", "-A", "--namespaces=all"), "default")
}
