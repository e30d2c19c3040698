package assess

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/example"
	"github.com/berth-k8s/berth/e2e/internal/tools"
)

var namespacePattern = regexp.MustCompile(`namespace: ([a-z-]+)`)

type explainReport struct {
	Objects []struct {
		Name, Skipped string
		Sources       []struct{ Name string }
		Before, After json.RawMessage
	}
}

// requireExplained checks that explain gives each stored pod the fields and sources that admission did.
func (s *stage) requireExplained(pods []corev1.Pod) {
	s.Helper()
	for _, pod := range pods {
		got, _ := report[explainReport](s, "", "explain", "-n", pod.Namespace, "pod/"+pod.Name)
		explained := got.Objects[0]
		if explained.Skipped != "" {
			require.Equal(s, "DaemonSet", pod.OwnerReferences[0].Kind)
			continue
		}
		var sources []string
		for _, source := range explained.Sources {
			if source.Name != "the pod's own spec" {
				sources = append(sources, source.Name)
			}
		}
		assert.Equal(s, pod.Annotations["berth.dev/applied"], strings.Join(sources, ","), pod.Name)
		// A claim that was bound after admission softens today's answer.
		if !strings.Contains(pod.Spec.String(), "ClaimName") {
			assert.JSONEq(s, string(explained.Before), string(explained.After), pod.Name)
		}
	}
}

func TestLiveExplainAgreesWithAdmission(t *testing.T) {
	s := newStage(t, example.Nodes()...)
	directories, err := filepath.Glob("../../examples/*/rules.yaml")
	require.NoError(t, err)
	require.NoError(t, cluster.InstallCRD(t.Context(), schema.GroupVersionResource{Group: "postgresql.cnpg.io", Version: "v1", Resource: "clusters"}, "Cluster"))
	var namespaces []string
	for _, rules := range directories {
		if name := filepath.Base(filepath.Dir(rules)); name == "pools" || name == "karpenter" {
			continue // They have nodes of their own: see e2e/pools and e2e/shares.
		}
		files, err := example.Read(filepath.Base(filepath.Dir(rules)))
		require.NoError(t, err)
		s.apply(berth.Namespace, files.Rules)
		require.NoError(t, berth.Sync(t.Context(), cluster))
		s.apply("", files.Workloads)
		namespaces = append(namespaces, namespacePattern.FindStringSubmatch(files.Workloads)[1])
	}
	// No operator runs here. The pod is made once Berth has noticed the CRD.
	instance := controlplane.NewPod("billing-1", map[string]string{"cnpg.io/cluster": "billing", "cnpg.io/podRole": "instance", "cnpg.io/instanceName": "billing-1"})
	s.eventually(func() error {
		if !strings.Contains(s.server.Log(), "clusters.postgresql.cnpg.io") {
			return errors.New("the CRD is not watched yet")
		}
		_, err := cluster.Client.CoreV1().Pods("billing").Create(t.Context(), instance, metav1.CreateOptions{})
		return err
	})
	for _, namespace := range namespaces {
		var firsts []corev1.Pod
		s.eventually(func() error {
			firsts = nil
			seen := map[string]bool{}
			for _, pod := range s.pods(namespace) {
				if pod.Spec.NodeName == "" {
					return fmt.Errorf("%s/%s has no node", namespace, pod.Name)
				} else if !seen[pod.GenerateName] {
					firsts, seen[pod.GenerateName] = append(firsts, pod), true
				}
			}
			if firsts == nil {
				return fmt.Errorf("%s has no pods", namespace)
			}
			return nil
		})
		s.requireExplained(firsts)
		audit, _ := report[auditReport](s, "", "audit", "-n", namespace)
		assert.Empty(t, audit.Findings, namespace)
	}

	s.setRules(rulesetOf("{name: broad, match: {namespaces: captured}, topologyPolicy: [spreadAcrossZones, onePerNode], replace: [nodeAffinity], nodeSelector: {pool: general}}"))
	s.namespace("captured")
	s.requireExplained(s.createCaptured("captured"))

	// What kubectl prints is explained as the live pod is.
	kubectl, err := cluster.Command(t.Context(), tools.Kubectl, "get", "pod", "-n", "shop", "acid-orders-0", "-o", "yaml")
	require.NoError(t, err)
	saved, err := kubectl.Output()
	require.NoError(t, err)
	live := s.run("", "explain", "-n", "shop", "pod", "acid-orders-0")
	assert.Contains(t, live.Stdout, "rule/databases (zalando/rules.yaml:4:5)")
	assert.Equal(t, live.Stdout, s.run(string(saved), "explain", "-f", "-").Stdout)
}

// createCaptured creates each captured pod, with a finalizer because its owner does not exist.
func (s *stage) createCaptured(namespace string) []corev1.Pod {
	files, err := filepath.Glob("../../testdata/reviews/*-pod.json")
	require.NoError(s, err)
	require.NotEmpty(s, files)
	var pods []corev1.Pod
	for _, file := range files {
		data, err := os.ReadFile(file)
		require.NoError(s, err)
		var review admissionv1.AdmissionReview
		require.NoError(s, json.Unmarshal(data, &review))
		var pod corev1.Pod
		require.NoError(s, json.Unmarshal(review.Request.Object.Raw, &pod))
		pod.Namespace, pod.ManagedFields, pod.Finalizers = namespace, nil, []string{"example.com/keep"}
		created, err := cluster.Client.CoreV1().Pods(namespace).Create(s.Context(), &pod, metav1.CreateOptions{})
		require.NoError(s, err, file)
		pods = append(pods, *created)
	}
	return pods
}
