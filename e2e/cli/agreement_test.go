package cli

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/pkg/engine"
)

const (
	revisionLabel = "pod-template-hash"
	broadRules    = "testdata/broad.yaml"
)

type object = unstructured.Unstructured

func mutate(t *testing.T, input []byte, args ...string) []byte {
	t.Helper()
	cmd, err := berth.Command(t.Context(), append([]string{"mutate"}, args...)...)
	require.NoError(t, err)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &stderr
	output, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	return output
}

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	files, err := filepath.Glob(pattern)
	require.NoError(t, err)
	require.NotEmpty(t, files)
	return files
}

func readFile(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(name)
	require.NoError(t, err)
	return data
}

// allObjects returns every example's workloads and every captured object. It
// leaves out the Namespaces, which a server without a cluster cannot see.
func allObjects(t *testing.T) []object {
	t.Helper()
	var objects []object
	for _, file := range glob(t, "../../examples/*/workloads.yaml") {
		for doc := range strings.SplitSeq(string(readFile(t, file)), "\n---\n") {
			var o object
			require.NoError(t, kubeyaml.Unmarshal([]byte(doc), &o))
			if o.GetKind() == "Pod" || o.GetAPIVersion() == "apps/v1" || o.GetAPIVersion() == "batch/v1" {
				objects = append(objects, o)
			}
		}
	}
	for _, file := range glob(t, "../../testdata/reviews/*.json") {
		var review admissionv1.AdmissionReview
		require.NoError(t, json.Unmarshal(readFile(t, file), &review))
		var o object
		require.NoError(t, o.UnmarshalJSON(review.Request.Object.Raw))
		o.SetNamespace(review.Request.Namespace)
		objects = append(objects, o)
	}
	return objects
}

func templateOf(t *testing.T, o object) corev1.PodTemplateSpec {
	t.Helper()
	path := []string{"spec", "template"}
	switch o.GetKind() {
	case "Pod":
		path = nil
	case "CronJob":
		path = []string{"spec", "jobTemplate", "spec", "template"}
	}
	value, _, err := unstructured.NestedFieldNoCopy(o.Object, path...)
	require.NoError(t, err)
	var template corev1.PodTemplateSpec
	require.NoError(t, json.Unmarshal(mustJSON(t, value), &template))
	return template
}

// admitted returns the object through which the webhook places a workload: one
// of its pods, but for a DaemonSet.
func admitted(t *testing.T, o object) object {
	t.Helper()
	if o.GetKind() == "Pod" || o.GetKind() == "DaemonSet" {
		return o
	}
	template := templateOf(t, o)
	pod := corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	owner := metav1.NewControllerRef(&o, o.GroupVersionKind())
	switch o.GetKind() {
	case "Deployment":
		owner.Kind, owner.Name = "ReplicaSet", owner.Name+"-5d4f8b7c9"
		metav1.SetMetaDataLabel(&pod.ObjectMeta, revisionLabel, "5d4f8b7c9")
	case "CronJob":
		owner.Kind, owner.Name = "Job", owner.Name+"-29969763"
	}
	if owner.Kind == "Job" {
		metav1.SetMetaDataLabel(&pod.ObjectMeta, batchv1.JobNameLabel, owner.Name)
	}
	pod.Namespace, pod.GenerateName, pod.OwnerReferences = o.GetNamespace(), owner.Name+"-", []metav1.OwnerReference{*owner}
	// The server sees no workload, so the pod carries the workload's settings.
	settings := map[string]string{}
	maps.Copy(settings, o.GetAnnotations())
	maps.Copy(settings, pod.Annotations)
	pod.Annotations = settings
	var result object
	require.NoError(t, result.UnmarshalJSON(mustJSON(t, pod)))
	return result
}

func review(t *testing.T, server *berth.Server, o object) object {
	t.Helper()
	raw, kind := mustJSON(t, o.Object), o.GroupVersionKind()
	request := &admissionv1.AdmissionRequest{
		UID: "1", Operation: admissionv1.Create, Namespace: o.GetNamespace(), Object: runtime.RawExtension{Raw: raw},
		Kind:     metav1.GroupVersionKind(kind),
		Resource: metav1.GroupVersionResource{Group: kind.Group, Version: kind.Version, Resource: strings.ToLower(kind.Kind) + "s"},
	}
	request.UserInfo.Username = "system:kube-controller-manager"
	answer := admissionv1.AdmissionReview{TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}, Request: request}

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(server.CABundle)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	response, err := client.Post(server.URL+"/mutate", "application/json", bytes.NewReader(mustJSON(t, answer)))
	require.NoError(t, err)
	defer response.Body.Close()
	require.NoError(t, json.NewDecoder(response.Body).Decode(&answer))
	require.True(t, answer.Response.Allowed)
	if answer.Response.Patch != nil {
		patch, err := jsonpatch.DecodePatch(answer.Response.Patch)
		require.NoError(t, err)
		raw, err = patch.Apply(raw)
		require.NoError(t, err)
	}
	var result object
	require.NoError(t, result.UnmarshalJSON(raw))
	return result
}

// placement is what mutate and the webhook must agree on.
type placement struct {
	Spec                   corev1.PodSpec
	Applied, DryRun, Group string
}

func placementOf(t *testing.T, o object) placement {
	t.Helper()
	template := templateOf(t, o)
	// A pod names its revision and its Job, where a template has matchLabelKeys.
	late := []string{revisionLabel, batchv1.JobNameLabel}
	unscope := func(selector *metav1.LabelSelector, keys *[]string) {
		switch {
		case selector == nil:
		case slices.Contains(*keys, batchv1.JobNameLabel), selector.MatchLabels[batchv1.JobNameLabel] != "":
			*selector = metav1.LabelSelector{MatchLabels: map[string]string{"pods": "of its own Job"}}
		default:
			delete(selector.MatchLabels, revisionLabel)
		}
		if *keys = slices.DeleteFunc(*keys, func(key string) bool { return slices.Contains(late, key) }); len(*keys) == 0 {
			*keys = nil
		}
	}
	for i := range template.Spec.TopologySpreadConstraints {
		c := &template.Spec.TopologySpreadConstraints[i]
		unscope(c.LabelSelector, &c.MatchLabelKeys)
	}
	if affinity := template.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		required, preferred := affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution
		for i := range required {
			unscope(required[i].LabelSelector, &required[i].MatchLabelKeys)
		}
		for i := range preferred {
			unscope(preferred[i].PodAffinityTerm.LabelSelector, &preferred[i].PodAffinityTerm.MatchLabelKeys)
		}
	}
	return placement{
		Spec:    template.Spec,
		Applied: strings.ReplaceAll(template.Annotations[engine.AppliedAnnotation], "workload", "pod"),
		DryRun:  template.Annotations[engine.DryRunAnnotation],
		Group:   template.Labels[engine.GroupKey],
	}
}

// rulesForAnyNamespace leaves out the examples that need the namespaces' labels.
func rulesForAnyNamespace(t *testing.T) []string {
	return append(slices.DeleteFunc(glob(t, "../../examples/*/rules.yaml"), func(file string) bool { return file == poolRules || file == shareRules }), broadRules)
}

const poolRules, shareRules = "../../examples/pools/rules.yaml", "../../examples/karpenter/rules.yaml"

func TestMutateIsStableOnItsOwnOutputWithPools(t *testing.T) {
	once := mutate(t, readFile(t, "../../examples/pools/workloads.yaml"), "--rules", poolRules)
	assert.Contains(t, string(once), "rule/default-pool,rule/gpus,fence")
	assert.Equal(t, string(once), string(mutate(t, once, "--rules", poolRules)))
}

func TestMutateAgreesWithServe(t *testing.T) {
	objects := allObjects(t)
	var input []byte
	for _, o := range objects {
		input = append(input, mustJSON(t, o.Object)...)
	}
	var examples []byte
	for _, file := range glob(t, "../../examples/*/workloads.yaml") {
		examples = append(append(examples, "---\n"...), readFile(t, file)...)
	}
	for _, rules := range rulesForAnyNamespace(t) {
		t.Run(filepath.Base(filepath.Dir(rules)), func(t *testing.T) {
			server, err := berth.ServeIn(t.Context(), t.TempDir(), "--rules", rules)
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, server.Stop()) })

			var list unstructured.UnstructuredList
			require.NoError(t, list.UnmarshalJSON(mutate(t, input, "--rules", rules, "-o", "json")))
			mutated, placed := list.Items, 0
			require.Len(t, mutated, len(objects))
			for i, o := range objects {
				got := placementOf(t, mutated[i])
				assert.Equal(t, placementOf(t, review(t, server, admitted(t, o))), got, "%s %s%s", o.GetKind(), o.GetName(), o.GetGenerateName())
				if got.Applied != "" {
					placed++
				}
			}
			if rules != broadRules {
				return
			}
			assert.Equal(t, len(objects)-1, placed, "all but the DaemonSet's pod")
			for _, input := range [][]byte{input, examples} {
				once := mutate(t, input, "--rules", rules)
				assert.Equal(t, string(once), string(mutate(t, once, "--rules", rules)), "stable on its own output")
			}
		})
	}
}
