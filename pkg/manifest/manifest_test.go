package manifest

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/pkg/text/document"
)

func mustParse(t *testing.T, text string) *Stream {
	t.Helper()
	stream, err := Parse("in.yaml", []byte(text))
	require.NoError(t, err, text)
	return stream
}

func mustYAML(t *testing.T, stream *Stream) string {
	t.Helper()
	text, err := stream.YAML()
	require.NoError(t, err)
	return string(text)
}

func TestParseFindsTheObjectsInAnyContainer(t *testing.T) {
	const (
		a = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}}`
		b = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "b"}}`
	)
	for name, input := range map[string]string{
		"YAML stream":   "# top\n---\n" + a + "\n---\n---\n" + b + "\n...\n",
		"JSON stream":   a + b,
		"JSON with ---": a + "\n---\n" + b,
		"array":         "[" + a + "," + b + "]",
		"List":          "apiVersion: v1\nkind: List\nitems:\n- " + a + "\n- " + b,
		"misspelt List": "apiVersion: v1\nkind: list\nitems:\n- " + a + "\n- " + b,
		"nested List":   "kind: List\nitems:\n- " + a + "\n- kind: List\n  items: [" + b + "]\n- kind: List\n  items:\n",
		"typed list":    "apiVersion: v1\nkind: PodList\nitems:\n- metadata: {name: a}\n- metadata: {name: b}\n",
		"ResourceList":  "apiVersion: config.kubernetes.io/v1\nkind: ResourceList\nitems: [" + a + "," + b + "]",
	} {
		t.Run(name, func(t *testing.T) {
			objects := mustParse(t, input).Objects
			require.Len(t, objects, 2)
			assert.JSONEq(t, a, string(objects[0].JSON()))
			assert.JSONEq(t, b, string(objects[1].JSON()))
			assert.Equal(t, "Pod/b", objects[1].String())
		})
	}
}

func TestParseNamesTheLineAndTheFix(t *testing.T) {
	for input, want := range map[string]string{
		"Thank you for installing\n":           `in.yaml:1:1: "Thank you for installing" is not a Kubernetes object; remove it, or make it a comment`,
		"replicas: 2\n":                        "in.yaml:1:1: not a Kubernetes object; it needs apiVersion and kind",
		"apiVersion: v1\nKind: Pod\n":          `in.yaml:2:1: "Kind" has the wrong letter case; write "kind"`,
		"apiVersion: apps/v1\nkind: daemonset": "in.yaml:1:1: no such type; did you mean apiVersion: apps/v1 and kind: DaemonSet?",
		"apiVersion: v1\nkind: namespace":      "in.yaml:1:1: no such type; did you mean apiVersion: v1 and kind: Namespace?",
		"apiVersion: Batch/v1\nkind: CronJobs": "in.yaml:1:1: no such type; did you mean apiVersion: batch/v1 and kind: CronJob?",
		"apiVersion: apps/v1\nkind: Deployment\nspec:\n  template:\n    spec:\n      nodeselector: {}\n": `in.yaml:6:7: "nodeselector" has the wrong letter case; write "nodeSelector"`,
		podHeader + "metadata: {name: a}\n" + podHeader + "metadata: {name: b}\n":                        `in.yaml:6:1: metadata is also on line 3; put "---" between two objects`,
		podHeader + "spec:\n  tolerations:\n    key: a\n":                                                `in.yaml:4:3: tolerations must be a list; write [...], or start each item with "- "`,
		podHeader + "spec:\n  nodeSelector: [a]\n":                                                       "in.yaml:4:3: nodeSelector must be a mapping; write {key: value}",
		podHeader + "---\nspec:\n\thostname: a\n":                                                        "in.yaml:5:1: indented with a tab; YAML needs plain spaces",
	} {
		_, err := Parse("in.yaml", []byte(input))
		assert.EqualError(t, err, want)
	}
}

func TestParseTakesOtherKindsOfTheSameGroups(t *testing.T) {
	for apiVersion, kinds := range map[string]string{
		"v1":                   "Node PodTemplate ResourceQuota Secret Service",
		"apps/v1":              "ControllerRevision",
		"argoproj.io/v1alpha1": "Application Workflow RolloutManager",
	} {
		for kind := range strings.FieldsSeq(kinds) {
			assert.Len(t, mustParse(t, "apiVersion: "+apiVersion+"\nkind: "+kind).Objects, 1)
		}
	}
}

func TestParseLimits(t *testing.T) {
	_, err := Parse("in.yaml", make([]byte, MaxSize+1))
	assert.EqualError(t, err, "in.yaml: is over the limit of 64 MiB; split it")

	_, err = Parse("in.yaml", []byte(strings.Repeat("---\nword\n", maxErrors+3)))
	require.Error(t, err)
	assert.Equal(t, []string{"and 3 more"}, strings.Split(err.Error(), "\n")[maxErrors:])
}

func TestJSONReadsScalarsAsKubectlDoes(t *testing.T) {
	const input = podHeader + `spec:
  values: [1, -1.5, 1e3, 0644, 0x1F, .5, 1_000, yes, Off, "yes", ~, 2024-01-02, "a\tb", 12:30, !!str 1]
  twice: 1
  twice: 2
`
	want, err := kubeyaml.YAMLToJSON([]byte(input))
	require.NoError(t, err)
	assert.JSONEq(t, string(want), string(mustParse(t, input).Objects[0].JSON()))
}

func TestJSONReadsLabelValuesAsTyped(t *testing.T) {
	object := mustParse(t, podHeader+`metadata:
  labels: {a: true, b: 1.10, c: 010, d: no}
spec:
  tolerations: [{value: true, tolerationSeconds: 5}]
  onExitCodes: {values: [1]}
`).Objects[0]
	assert.JSONEq(t, `{"apiVersion": "v1", "kind": "Pod",
		"metadata": {"labels": {"a": "true", "b": "1.10", "c": "010", "d": "no"}},
		"spec": {"tolerations": [{"value": "true", "tolerationSeconds": 5}], "onExitCodes": {"values": [1]}}}`, string(object.JSON()))
	assert.Equal(t, map[string]string{"a": "true", "b": "1.10", "c": "010", "d": "no"}, object.Labels())
}

func TestHasPod(t *testing.T) {
	for input, want := range map[string]bool{
		podHeader + "spec: {}": true,
		"apiVersion: batch/v1\nkind: CronJob\nspec: {jobTemplate: {spec: {template: {spec: {}}}}}": true,
		"apiVersion: batch.volcano.sh/v1alpha1\nkind: Job\nspec: {template: {spec: {}}}":           false,
		"apiVersion: argoproj.io/v1alpha1\nkind: Rollout\nspec: {workloadRef: {name: a}}":          false,
		"apiVersion: v1\nkind: Service\nspec: {}":                                                  false,
	} {
		assert.Equal(t, want, mustParse(t, input).Objects[0].HasPod(), input)
	}
}

func TestYAMLOfAnUnpatchedStreamIsTheInput(t *testing.T) {
	const input = "%YAML 1.2\n# licence\n\n--- # first\n" + podHeader + "spec:   {a:  1}\n...\n" + podHeader + "---\n---\n# only a comment\n"
	assert.Equal(t, input, mustYAML(t, mustParse(t, input)))
}

func TestYAMLOfJSONIsBlockStyleWithStringsKept(t *testing.T) {
	stream := mustParse(t, `{"apiVersion": "v1", "kind": "Pod", "spec": {"on": ["no", "1", "\ud83d\ude00", 1, null]}}
		{"apiVersion": "v1", "kind": "Pod"}`)
	assert.Equal(t, podHeader+"spec:\n  \"on\":\n  - \"no\"\n  - \"1\"\n  - \"\\U0001F600\"\n  - 1\n  - null\n---\n"+podHeader, mustYAML(t, stream))
}

func TestJSONOfAStreamIsOneValue(t *testing.T) {
	const pod = `{"apiVersion": "v1", "kind": "Pod"}`
	const resourceList = `{"kind": "ResourceList", "items": [` + pod + `], "functionConfig": {"a": 1}}`
	for input, want := range map[string]string{
		podHeader:                            pod,
		podHeader + "---\n" + podHeader:      `{"apiVersion": "v1", "kind": "List", "items": [` + pod + `,` + pod + `]}`,
		"kind: List\nitems: [" + pod + "]\n": `{"apiVersion": "v1", "kind": "List", "items": [` + pod + `]}`,
		"# nothing\n":                        `{"apiVersion": "v1", "kind": "List", "items": []}`,
		resourceList:                         resourceList,
	} {
		got, err := mustParse(t, input).JSON()
		require.NoError(t, err)
		assert.JSONEq(t, want, string(got))
	}
}

func TestAnyStringIsWrittenAnewAsKubectlReadsIt(t *testing.T) {
	pieces := []string{"a", " ", "\n", "\t", "\r", "#", ": ", "- ", "---", "'", `"`, "\u0085", "\u2028", "\ufeff", "\u00a0", "no", "~", "<<", "=", "1", ":", "_", "0x", "."}
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 6).Draw(t, "pieces"), "")
		want, err := json.Marshal(map[string]any{"a": text, "b": []any{text, map[string]any{text: []string{text}}}, "c": text, "items": []string{text, text}})
		require.NoError(t, err)
		value, err := fromJSON(want)
		require.NoError(t, err)
		written, err := writeAnew(value)
		require.NoError(t, err)
		got, err := kubeyaml.YAMLToJSON(written)
		require.NoError(t, err, "%s", written)
		require.JSONEq(t, string(want), string(got), "%s", written)
	})
}

func podList(count int) string {
	pod := `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"script": "run\n\n"}}`
	return `{"apiVersion": "v1", "kind": "List", "items": [` + strings.Repeat(pod+",", count-1) + pod + `], "metadata": {}}`
}

const addToleration = `[{"op": "add", "path": "/spec/tolerations", "value": [{"key": "a"}]}, {"op": "add", "path": "/spec/tolerations/-", "value": {"key": "b"}}]`

func TestAListIsWrittenItemByItem(t *testing.T) {
	const item = "- apiVersion: v1\n  kind: Pod\n  metadata:\n    name: a\n  spec:\n    script: |+\n      run\n\n    tolerations:\n    - key: a\n    - key: b\n"
	for _, input := range []string{podList(maxFlowItems + 1), "# YAML, in flow style\n" + podList(maxFlowItems+1)} {
		stream := mustParse(t, input)
		for _, object := range stream.Objects {
			require.NoError(t, object.Patch([]byte(addToleration)))
		}
		assert.Equal(t, "apiVersion: v1\nkind: List\nitems:\n"+strings.Repeat(item, maxFlowItems+1)+"metadata: {}\n", mustYAML(t, stream))
	}
}

func TestABlockListIsCheckedItemByItem(t *testing.T) {
	const list = "kind: List\nitems:\n  - a: |+\n      - text\n\n  # two\n  - b: [1]\n  - c: 2\nmetadata: {}\n"
	docs, errs := new(document.Reader).Read([]byte(list))
	require.Empty(t, errs)
	want := docs[0].Root
	assert.True(t, itemsReadAs([]byte(list), want))
	for old, changed := range map[string]string{"List": "Lost", "text\n\n": "text\n", "[1]": "[2]", "c: 2": "c: 3", "{}": "{a: b}", "  - c: 2\n": ""} {
		assert.False(t, itemsReadAs([]byte(strings.Replace(list, old, changed, 1)), want), changed)
	}
}

func BenchmarkPatchList(b *testing.B) {
	for _, count := range []int{1000, 10_000} {
		input := []byte(podList(count))
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				stream, err := Parse("in.json", input)
				require.NoError(b, err)
				for _, object := range stream.Objects {
					require.NoError(b, object.Patch([]byte(addToleration)))
				}
				_, err = stream.YAML()
				require.NoError(b, err)
			}
		})
	}
}
