package install_test

import (
	"errors"
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/util/jsonpath"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/process"
	"github.com/berth-k8s/berth/e2e/internal/tools"
)

// offline runs a tool with no cluster. The error holds what it wrote to stderr.
func offline(t *testing.T, tool tools.Tool, args ...string) (string, error) {
	t.Helper()
	path, err := tools.Find(t.Context(), tool)
	require.NoError(t, err)
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Env, cmd.Stderr = process.Environ(), &stderr
	output, err := cmd.Output()
	if err != nil {
		err = errors.Join(err, errors.New(stderr.String()))
	}
	return string(output), err
}

func tryRender(t *testing.T, helm tools.Tool, values string) (string, error) {
	t.Helper()
	return offline(t, helm, "template", name, chartDir, "--namespace", berth.Namespace, "-f", tempFile(t, values))
}

func render(t *testing.T, helm tools.Tool, values string) string {
	t.Helper()
	manifests, err := tryRender(t, helm, values)
	require.NoError(t, err)
	return manifests
}

// objects are keyed by KIND/NAME.
func objects(t *testing.T, manifests string) map[string]unstructured.Unstructured {
	t.Helper()
	found := map[string]unstructured.Unstructured{}
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests)); ; {
		var object unstructured.Unstructured
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return found
		}
		require.NoError(t, err)
		if object.Object != nil {
			found[object.GetKind()+"/"+object.GetName()] = object
		}
	}
}

// field prints as kubectl -o jsonpath does.
func field(t *testing.T, object unstructured.Unstructured, path string) string {
	t.Helper()
	template := jsonpath.New("").AllowMissingKeys(true)
	require.NoError(t, template.Parse("{"+path+"}"))
	var out strings.Builder
	require.NoError(t, template.Execute(&out, object.Object))
	return out.String()
}

const monitoringValues = "monitoring: {serviceMonitor: {enabled: true}, prometheusRule: {enabled: true}, dashboard: {enabled: true}}"

func TestChartRendersTheSameEachTimeAndInBothHelms(t *testing.T) {
	t.Parallel()
	for _, values := range []string{"", rules(1) + monitoringValues, "certs: {mode: cert-manager}"} {
		manifests := render(t, tools.Helm4, values)
		assert.Equal(t, manifests, render(t, tools.Helm4, values))
		assert.Equal(t, objects(t, manifests), objects(t, render(t, tools.Helm3, values)))
		assert.NotContains(t, manifests, "caBundle")
	}
	output, err := offline(t, tools.Helm4, "lint", "--strict", chartDir)
	assert.NoError(t, err, output)
}

func TestKustomizeBaseIsTheChartWithDefaultValues(t *testing.T) {
	t.Parallel()
	built, err := offline(t, tools.Kustomize, "build", "../../deploy/kustomize")
	require.NoError(t, err)
	base := objects(t, built)
	require.Contains(t, base, "Namespace/"+berth.Namespace)
	delete(base, "Namespace/"+berth.Namespace)
	assert.Equal(t, objects(t, render(t, tools.Helm4, "")), base, "run `make kustomize`")
}

func TestValuesReachTheObjects(t *testing.T) {
	t.Parallel()
	const (
		deployment = "Deployment/berth"
		mutating   = "MutatingWebhookConfiguration/berth"
		pod        = ".spec.template.spec"
		container  = pod + ".containers[0]"
	)
	type check struct{ object, path, want string }
	digest := "sha256:" + strings.Repeat("0", 64)
	for values, checks := range map[string][]check{
		"{}": {
			{mutating, ".webhooks[*].failurePolicy", "Fail Fail Ignore Fail"},
			{mutating, ".webhooks[*].reinvocationPolicy", "IfNeeded Never IfNeeded IfNeeded"},
			{mutating, ".webhooks[*].rules[*].operations", `["CREATE"]` + strings.Repeat(` ["CREATE","UPDATE"]`, 5)},
			{mutating, ".webhooks[*].rules[*].resources[*]", "pods deployments statefulsets cronjobs deployments statefulsets daemonsets jobs cronjobs daemonsets"},
			{mutating, ".webhooks[*].objectSelector", ""},
			{"PodDisruptionBudget/berth", ".spec.maxUnavailable", "1"},
			{deployment, container + ".env[0].valueFrom.resourceFieldRef.resource", "limits.memory"},
		},
		"{webhook: {failurePolicy: Ignore, timeoutSeconds: 9}, service: {port: 444}, ports: {webhook: 10250, ops: 10251}}": {
			{mutating, ".webhooks[*].failurePolicy", "Ignore Ignore Ignore Ignore"},
			{mutating, ".webhooks[*].timeoutSeconds", "9 9 9 9"},
			{mutating, ".webhooks[*].clientConfig.service.port", "444 444 444 444"},
			{"Service/berth", ".spec.ports[*].port", "444 10251"},
			{deployment, container + ".ports[*].containerPort", "10250 10251"},
			{deployment, container + ".args[1:3]", "--listen=:10250 --ops-listen=:10251"},
		},
		"{hostNetwork: true, priorityClass: {name: system-cluster-critical}, podSecurityContext: {runAsUser: null}}": {
			{deployment, pod + ".hostNetwork", "true"},
			{deployment, ".spec.strategy.rollingUpdate", `{"maxSurge":0,"maxUnavailable":1}`},
			{deployment, pod + ".priorityClassName", "system-cluster-critical"},
			{"PriorityClass/berth", ".kind", ""},
			{deployment, pod + ".securityContext.runAsUser", ""},
		},
		"{strategy: {type: Recreate}, monitoring: {serviceMonitor: {enabled: true, labels: {app.kubernetes.io/instance: prometheus}}}}": {
			{deployment, ".spec.strategy", `{"type":"Recreate"}`},
			{"ServiceMonitor/berth", `.metadata.labels.app\.kubernetes\.io/instance`, "prometheus"},
		},
		"{nodeSelector: {pool: system}, tolerations: [{key: a}], affinity: {nodeAffinity: {}}, topologySpreadConstraints: [{topologyKey: rack}]}": {
			{deployment, pod + ".nodeSelector", `{"kubernetes.io/os":"linux","pool":"system"}`},
			{deployment, pod + ".tolerations", `[{"key":"a"}]`},
			{deployment, pod + ".affinity", `{"nodeAffinity":{}}`},
			{deployment, pod + ".topologySpreadConstraints", `[{"topologyKey":"rack"}]`},
		},
		"{image: {repository: example.invalid/berth, tag: v9, digest: '" + digest + "'}, extraArgs: [--x], extraEnv: [{name: A}], podLabels: {app.kubernetes.io/name: other}}": {
			{deployment, container + ".image", "example.invalid/berth@" + digest},
			{deployment, container + ".args[-1:]", "--x"},
			{deployment, container + ".env[*].name", "BERTH_MEMORY_LIMIT A"},
			{deployment, `.spec.template.metadata.labels.app\.kubernetes\.io/name`, "berth"},
		},
		"{fullnameOverride: placer, certs: {mode: cert-manager, certManager: {issuerRef: {name: corp, kind: ClusterIssuer}}}}": {
			{"Certificate/placer", ".spec.issuerRef", `{"kind":"ClusterIssuer","name":"corp"}`},
			{"Certificate/placer", ".spec.dnsNames[*]", "placer.berth-system.svc"},
			{"Issuer/placer", ".kind", ""},
		},
		// Empty and absent mean different things in a ruleset, and large numbers must stay whole.
		"{rules: [{name: a, match: {}, priority: 10000000}], profiles: [{name: b, allow: {}}], appSettings: {nodeSelectorKeys: []}}": {
			{"ConfigMap/berth-values", `.data.ruleset\.yaml`, rulesetHeader + `
appSettings:
  nodeSelectorKeys: []
profiles:
- allow: {}
  name: b
rules:
- match: {}
  name: a
  priority: 10000000
`},
		},
	} {
		rendered := objects(t, render(t, tools.Helm4, values))
		for _, c := range checks {
			assert.Equal(t, c.want, field(t, rendered[c.object], c.path), "%s of %s with %s", c.path, c.object, values)
		}
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"replica: 3":                                                 "replica",
		"namespaces: every":                                          "labelled",
		"excludeNamespaces: [team-*]":                                "excludeNamespaces",
		"webhook: {timeoutSeconds: 31}":                              "timeoutSeconds",
		"rules: [{match: {}}]":                                       "name",
		"rules: [{name: a, nodeSelector: {version: 1.20}}]":          "version",
		"profiles: [{name: a, tolerations: [{key: a, value: yes}]}]": "value",
		"certs: {caValidity: 2159h59m}":                              "no longer than certs.caValidity",
		"certs: {mode: cert-manager, caValidity: 6480h}":             "under a third",
		"certs: {mode: cert-manager, leafValidity: 59m}":             "at least 1h",
		"service: {port: 8080}":                                      "ports.ops must differ",
		"certs: {mode: selfmanaged}":                                 "self-managed",
		"certs: {leafValidity: 90d}":                                 "leafValidity",
		"certs: {mode: secret}":                                      "needs certs.secret",
		"certs: {mode: secret, secret: {name: a}}":                   "needs certs.secret.caBundle",
		"certs: {secret: {caBundle: LS0tLS1C}}":                      "caBundle",
	} {
		_, err := tryRender(t, tools.Helm4, values)
		assert.ErrorContains(t, err, want, values)
	}
	_, err := offline(t, tools.Helm4, "template", "1berth", chartDir)
	assert.ErrorContains(t, err, "set fullnameOverride")
}
