package engine_test

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/engine/guard"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

const noJob = "{key: batch.kubernetes.io/job-name, operator: DoesNotExist}"

// shorthand keeps the cases short enough to read.
var shorthand = strings.NewReplacer(
	"REQUIRED", "requiredDuringSchedulingIgnoredDuringExecution",
	"PREFERRED", "preferredDuringSchedulingIgnoredDuringExecution",
	"ZONE", corev1.LabelTopologyZone,
	"HOST", corev1.LabelHostname,
	"NOT_READY", "key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute",
	"UNREACHABLE", "key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute",
	"EQUAL", "operator: Equal",
	"HARD", "maxSkew: 1, whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor",
	"SOFT", "maxSkew: 1, whenUnsatisfiable: ScheduleAnyway",
	"WEB_PEERS", "labelSelector: {matchLabels: {tier: web}, matchExpressions: ["+noJob+"]}",
	"NO_JOB", noJob,
	"\t", " ",
)

// nodeTerms writes required node affinity. Each term is its requirements.
func nodeTerms(terms ...string) string {
	for i, term := range terms {
		if terms[i] = "{}"; term != "" {
			terms[i] = "{matchExpressions: [" + term + "]}"
		}
	}
	return "affinity: {nodeAffinity: {REQUIRED: {nodeSelectorTerms: [" + strings.Join(terms, ", ") + "]}}}"
}

func in(key, values string) string {
	return "{key: " + key + ", operator: In, values: [" + values + "]}"
}

// toJSON reads the members of a YAML flow mapping.
func toJSON(t testing.TB, members string) []byte {
	t.Helper()
	data, err := yaml.YAMLToJSONStrict([]byte("{" + shorthand.Replace(members) + "}"))
	require.NoError(t, err)
	return data
}

// compile takes the members of a ruleset, less its apiVersion and kind.
func compile(t testing.TB, members string) *engine.Policy {
	t.Helper()
	rulesets, err := ruleset.Parse("rules.yaml", toJSON(t, "apiVersion: berth.dev/v1, kind: Ruleset, "+cmp.Or(members, "rules: []")))
	require.NoError(t, err)
	policy, err := engine.Compile(rulesets)
	require.NoError(t, err)
	return policy
}

// cluster is Facts for the one namespace "shop".
type cluster struct {
	labels, annotations map[string]string
	// workloads is by KIND/NAME and objects by RESOURCE.GROUP/NAME.
	workloads      map[string]*engine.Workload
	objects        map[string]map[string]string
	releases       map[engine.Lineage]*engine.Release
	claims         map[string]engine.Claim
	storageClasses map[string]*engine.StorageClass
	runtimeClasses map[string]scheduling.Items
	nodes          []kube.Node
	// broken names the method that fails.
	broken string
}

func (c cluster) fault(method string) error {
	if c.broken == method {
		return assert.AnError
	}
	return nil
}

func (c cluster) Namespace(_ context.Context, name string) (*engine.Namespace, error) {
	if name != "shop" {
		return nil, nil
	}
	return engine.NewNamespace(name, c.labels, c.annotations), c.fault("Namespace")
}

func (c cluster) Workload(_ context.Context, _ string, ref kube.Reference) (*engine.Workload, error) {
	return c.workloads[ref.Kind+"/"+ref.Name], c.fault("Workload")
}

func (c cluster) ApplicationObject(_ context.Context, resource schema.GroupResource, _, name string) (engine.Settings, error) {
	annotations, found := c.objects[resource.String()+"/"+name]
	if !found {
		return nil, c.fault("ApplicationObject")
	}
	return append(engine.Settings{}, engine.SettingsOf(annotations)...), c.fault("ApplicationObject")
}

func (c cluster) Release(_ context.Context, _ string, lineage engine.Lineage) (*engine.Release, error) {
	return c.releases[lineage], c.fault("Release")
}

func (c cluster) Claim(_ context.Context, _, name string) (engine.Claim, error) {
	return c.claims[name], c.fault("Claim")
}

func (c cluster) StorageClass(_ context.Context, name string) (*engine.StorageClass, error) {
	return c.storageClasses[name], c.fault("StorageClass")
}

func (c cluster) RuntimeClass(_ context.Context, name string) (scheduling.Items, error) {
	return c.runtimeClasses[name], c.fault("RuntimeClass")
}

func (c cluster) Nodes() *guard.Nodes { return guard.NewNodes(c.nodes) }

func selecting(value string) engine.Settings {
	return engine.SettingsOf(map[string]string{engine.NodeSelectorKey: value})
}

func ownedBy(apiVersion, kind, name string) string {
	return "ownerReferences: [{apiVersion: " + apiVersion + ", kind: " + kind + ", name: " + name + ", controller: true}]"
}

func read(t testing.TB, data []byte) *kube.Object {
	t.Helper()
	if data == nil {
		return nil
	}
	obj, err := kube.ReadObject(data)
	require.NoError(t, err)
	obj.Namespace = cmp.Or(obj.Namespace, "shop")
	return obj
}

func apply(t testing.TB, data, patch []byte) []byte {
	t.Helper()
	if patch == nil {
		return data
	}
	decoded, err := jsonpatch.DecodePatch(patch)
	require.NoError(t, err)
	patched, err := decoded.Apply(data)
	require.NoError(t, err, "%s", patch)
	return patched
}

// admit returns the decision for a creation, and the object once patched.
func admit(t testing.TB, policy *engine.Policy, facts engine.Facts, user string, data []byte) (*engine.Decision, []byte) {
	t.Helper()
	decision, err := policy.Decide(t.Context(), &engine.Input{Facts: facts, Object: read(t, data), User: user})
	require.NoError(t, err)
	return decision, apply(t, data, decision.Patch())
}

// placed is a pod or a template. Its spec is a map, so that nothing is lost.
type placed struct {
	Metadata struct{ Labels, Annotations map[string]string }
	Spec     map[string]json.RawMessage
}

func decode[T any](t testing.TB, data []byte) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal(data, &value))
	return value
}

// assertScheduling checks all the scheduling fields.
func (p placed) assertScheduling(t testing.TB, want string) {
	t.Helper()
	fields := map[string]json.RawMessage{}
	for _, name := range []string{"nodeSelector", "tolerations", "affinity", "topologySpreadConstraints"} {
		if value, found := p.Spec[name]; found {
			fields[name] = value
		}
	}
	got, err := json.Marshal(fields)
	require.NoError(t, err)
	assert.JSONEq(t, string(toJSON(t, want)), string(got))
}

// podCase is a pod's creation and its outcome.
type podCase struct {
	ruleset string
	cluster cluster
	user    string
	// metadata and spec are the pod's. It has the label tier=web by default.
	metadata, spec string

	want string
	// applied is checked if set. Each notice is "Reason: part of the message".
	applied string
	notices []string
	// untouched asks for no patch at all, in place of want.
	untouched bool
}

func (c *podCase) pod(t testing.TB) []byte {
	metadata := c.metadata
	if !strings.Contains(metadata, "labels:") {
		metadata = "labels: {tier: web}, " + metadata
	}
	return toJSON(t, "apiVersion: v1, kind: Pod, metadata: {"+metadata+"}, spec: {"+c.spec+"}")
}

func runPodCases(t *testing.T, cases map[string]podCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			policy := compile(t, c.ruleset)
			decision, patched := admit(t, policy, c.cluster, c.user, c.pod(t))
			assertNotices(t, c.notices, decision.Notices)
			if c.untouched {
				assert.Empty(t, string(decision.Patch()))
				return
			}
			pod := decode[placed](t, patched)
			pod.assertScheduling(t, c.want)
			if c.applied != "" {
				assert.Equal(t, c.applied, pod.Metadata.Annotations[engine.AppliedAnnotation])
			}
			again, _ := admit(t, policy, c.cluster, c.user, patched)
			assert.Empty(t, string(again.Patch()), "second pass")
		})
	}
}

func assertNotices(t testing.TB, want []string, got []engine.Notice) {
	t.Helper()
	require.Len(t, got, len(want))
	for i, notice := range got {
		reason, part, _ := strings.Cut(want[i], ": ")
		assert.Equal(t, reason, string(notice.Reason))
		assert.Contains(t, notice.Message, part)
	}
}
