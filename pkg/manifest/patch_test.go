package manifest

import (
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	kubeyaml "sigs.k8s.io/yaml"
)

const podHeader = "apiVersion: v1\nkind: Pod\n"

// patchCases start after podHeader.
var patchCases = []struct{ name, input, patch, want string }{
	{
		name: "adding keeps blank lines, comments, quotes and folded text",
		input: `metadata:
  name:   'web'   # spaced

  annotations:
    note: >
      folded
        and indented
spec:
  containers:
    - name: "web"
      args: [a,   b]
  # about the spec

# the end
`,
		patch: `[{"op":"add","path":"/metadata/annotations/berth.dev~1applied","value":"rule/a"},
			{"op":"add","path":"/spec/tolerations","value":[{"key":"a","value":"yes"},{"key":"b","value":"1"}]}]`,
		want: `metadata:
  name:   'web'   # spaced

  annotations:
    note: >
      folded
        and indented
    berth.dev/applied: rule/a
spec:
  containers:
    - name: "web"
      args: [a,   b]
  tolerations:
    - key: a
      value: "yes"
    - key: b
      value: "1"
  # about the spec

# the end
`,
	},
	{
		name:  "new lines follow the document's indentation",
		input: "spec:\n    hostname: a\n",
		patch: `[{"op":"add","path":"/spec/affinity","value":{"a":{"b":1}}}]`,
		want:  "spec:\n    hostname: a\n    affinity:\n        a:\n            b: 1\n",
	},
	{
		name:  "items are inserted, removed and appended in place",
		input: "spec:\n  tolerations:\n  - key: a # first\n  - key: b\n    value: x\n  # third\n  - {key: c}\n",
		patch: `[{"op":"remove","path":"/spec/tolerations/1"},{"op":"add","path":"/spec/tolerations/0","value":{"key":"z"}},
			{"op":"add","path":"/spec/tolerations/-","value":{"key":"d"}}]`,
		want: "spec:\n  tolerations:\n  - key: z\n  - key: a # first\n  # third\n  - {key: c}\n  - key: d\n",
	},
	{
		name:  "the first key of an item is replaced beside its dash",
		input: "spec:\n  tolerations:\n  - key: 'a' # why\n    value:  b\n",
		patch: `[{"op":"replace","path":"/spec/tolerations/0/key","value":"c"}]`,
		want:  "spec:\n  tolerations:\n  - key: 'c' # why\n    value:  b\n",
	},
	{
		name:  "the first key of an item is removed",
		input: "spec:\n  tolerations:\n  - key: a\n    value: b\n\n  hostname:  a\n",
		patch: `[{"op":"remove","path":"/spec/tolerations/0/key"}]`,
		want:  "spec:\n  tolerations:\n  - value: b\n\n  hostname:  a\n",
	},
	{
		name:  "empty and null values become blocks and keep their comments",
		input: "spec:\n  nodeSelector: {} # none\n  tolerations: # unset\n  hostname: a\n",
		patch: `[{"op":"add","path":"/spec/nodeSelector/pool","value":"db"},{"op":"add","path":"/spec/tolerations","value":[{"key":"a"}]}]`,
		want:  "spec:\n  nodeSelector: # none\n    pool: db\n  tolerations: # unset\n  - key: a\n  hostname: a\n",
	},
	{
		name:  "comments around a replaced value stay, once",
		input: "spec:\n  # above\n  tolerations: []\n    # - key: example\n\n  nodeSelector: &a\n    # first\n    a: b\n    # last\n\n  hostname: a\n",
		patch: `[{"op":"add","path":"/spec/tolerations/-","value":{"key":"a"}},{"op":"add","path":"/spec/nodeSelector/c","value":"d"}]`,
		want:  "spec:\n  # above\n  tolerations:\n  - key: a\n    # - key: example\n\n  nodeSelector:\n    # first\n    a: b\n    c: d\n    # last\n\n  hostname: a\n",
	},
	{
		name:  "flow style stays",
		input: "spec:\n  nodeSelector: {a: 'b', c: }\n",
		patch: `[{"op":"add","path":"/spec/nodeSelector/pool","value":"db"}]`,
		want:  "spec:\n  nodeSelector: {a: 'b', c: null, pool: db}\n",
	},
	{
		name:  "removing the last key leaves an empty mapping",
		input: "spec:\n  nodeSelector:\n    a: b\n",
		patch: `[{"op":"remove","path":"/spec/nodeSelector/a"}]`,
		want:  "spec:\n  nodeSelector: {}\n",
	},
	{
		name:  "replacing a whole value keeps the parts that stay",
		input: "spec:\n  affinity:\n    a:\n    - 'x' # stays\n    - gone\n    b: gone\n",
		patch: `[{"op":"replace","path":"/spec/affinity","value":{"a":["x","new"],"c":1}}]`,
		want:  "spec:\n  affinity:\n    a:\n    - 'x' # stays\n    - new\n    c: 1\n",
	},
	{
		name:  "a change through an alias does not reach the anchor",
		input: "metadata:\n  labels: &labels\n    app: web\nspec:\n  nodeSelector: *labels\n",
		patch: `[{"op":"add","path":"/spec/nodeSelector/pool","value":"db"}]`,
		want:  "metadata:\n  labels: &labels\n    app: web\nspec:\n  nodeSelector:\n    app: web\n    pool: db\n",
	},
	{
		name:  "a change to an anchor does not reach its aliases",
		input: "metadata:\n  labels: &labels\n    app: web\nspec:\n  nodeSelector: *labels\n  overhead: *labels\n",
		patch: `[{"op":"add","path":"/metadata/labels/tier","value":"db"}]`,
		want:  "metadata:\n  labels:\n    app: web\n    tier: db\nspec:\n  nodeSelector: &labels\n    app: web\n  overhead: *labels\n",
	},
	{
		name:  "a merged key is overridden",
		input: "base: &base\n  nodeSelector: {a: b}\nspec:\n  <<: *base\n",
		patch: `[{"op":"add","path":"/spec/nodeSelector/pool","value":"db"}]`,
		want:  "base: &base\n  nodeSelector: {a: b}\nspec:\n  <<: *base\n  nodeSelector: {a: b, pool: db}\n",
	},
	{
		name:  "a merged key is removed",
		input: "base: &base\n  nodeSelector: {a: b}\n  hostname: a\nspec:\n  <<: *base\n",
		patch: `[{"op":"remove","path":"/spec/nodeSelector"}]`,
		want:  "base: &base\n  nodeSelector: {a: b}\n  hostname: a\nspec:\n  hostname: a\n",
	},
	{
		name:  "a duplicate key is removed whole",
		input: "spec:\n  nodeSelector: {a: b}\n  hostname: a\n  nodeSelector: {c: d}\n",
		patch: `[{"op":"remove","path":"/spec/nodeSelector"}]`,
		want:  "spec:\n  hostname: a\n",
	},
	{
		name:  "a script that ends in a comment stays whole",
		input: "spec:\n  script: |\n    run\n    # done\n",
		patch: `[{"op":"add","path":"/spec/hostname","value":"a"}]`,
		want:  "spec:\n  script: |\n    run\n    # done\n  hostname: a\n",
	},
	{
		name:  "kept trailing lines stay in their string",
		input: "spec:\n  script:   |+\n    run\n\n",
		patch: `[{"op":"add","path":"/spec/hostname","value":"a"}]`,
		want:  "spec:\n  script:   |+\n    run\n\n  hostname: a\n",
	},
	{
		name:  "a missing final newline is supplied",
		input: "spec:\n  hostname: a",
		patch: `[{"op":"add","path":"/spec/subdomain","value":"b"}]`,
		want:  "spec:\n  hostname: a\n  subdomain: b\n",
	},
}

func TestPatchChangesOnlyWhatItMust(t *testing.T) {
	for _, tc := range patchCases {
		t.Run(tc.name, func(t *testing.T) {
			stream := mustParse(t, podHeader+tc.input)
			require.NoError(t, stream.Objects[0].Patch([]byte(tc.patch)))
			got := mustYAML(t, stream)
			assert.Equal(t, podHeader+tc.want, got)

			// kubectl's reader and the API server's patcher must agree.
			before, err := kubeyaml.YAMLToJSON([]byte(podHeader + tc.input))
			require.NoError(t, err)
			after, err := kubeyaml.YAMLToJSON([]byte(got))
			require.NoError(t, err)
			patch, err := jsonpatch.DecodePatch([]byte(tc.patch))
			require.NoError(t, err)
			want, err := patch.Apply(before)
			require.NoError(t, err)
			assert.JSONEq(t, string(want), string(after))
		})
	}
}

func TestPatchRefusesWhatDoesNotApply(t *testing.T) {
	for patch, want := range map[string]string{
		`[{"op":"add","path":"/spec/a/b","value":1}]`:           "cannot add /spec/a/b: no such path",
		`[{"op":"add","path":"/kind/a","value":1}]`:             "cannot add /kind/a: no such path",
		`[{"op":"add","path":"/spec/containers/2","value":1}]`:  "cannot add /spec/containers/2: no such path",
		`[{"op":"remove","path":"/spec/containers/-"}]`:         "cannot remove /spec/containers/-: no such path",
		`[{"op":"replace","path":"/spec/a","value":1}]`:         "cannot replace /spec/a: no such path",
		`[{"op":"add","path":"/spec/a"}]`:                       "cannot add /spec/a: not one JSON value",
		`[{"op":"move","path":"/spec/a","from":"/apiVersion"}]`: "cannot move /spec/a: unsupported operation",
	} {
		stream := mustParse(t, podHeader+"spec: {containers: [{}]}\n")
		assert.EqualError(t, stream.Objects[0].Patch([]byte(patch)), want)
	}
}

func TestPatchOfOneItemLeavesTheItemThatMergesIt(t *testing.T) {
	stream := mustParse(t, `kind: List
items:
- &first
  apiVersion: v1
  kind: Pod
  spec: &spec
    hostname: a
- <<: *first
  metadata: {name: second}
`)
	require.NoError(t, stream.Objects[0].Patch([]byte(`[{"op":"add","path":"/spec/subdomain","value":"b"}]`)))
	objects := mustParse(t, mustYAML(t, stream)).Objects
	require.Len(t, objects, 2)
	assert.JSONEq(t, `{"apiVersion":"v1","kind":"Pod","spec":{"hostname":"a","subdomain":"b"}}`, string(objects[0].JSON()))
	assert.JSONEq(t, `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"second"},"spec":{"hostname":"a"}}`, string(objects[1].JSON()))
}

func canonical(t *testing.T, value jsontext.Value) string {
	t.Helper()
	require.NoError(t, value.Canonicalize())
	return string(value)
}

// FuzzPatch holds the whole path, from text to text, to the API server's patcher.
func FuzzPatch(f *testing.F) {
	for which, tc := range patchCases {
		f.Add(podHeader+tc.input, uint(which))
	}
	f.Fuzz(func(t *testing.T, input string, which uint) {
		stream, err := Parse("in.yaml", []byte(input))
		if err != nil || len(stream.Objects) == 0 {
			return
		}
		object, operations := stream.Objects[0], []byte(patchCases[which%uint(len(patchCases))].patch)
		patch, err := jsonpatch.DecodePatch(operations)
		require.NoError(t, err)
		want, err := patch.Apply(toJSON(object.node))
		if object.Patch(operations) != nil {
			require.Error(t, err)
			return
		}
		require.NoError(t, err)
		again := mustParse(t, mustYAML(t, stream))
		require.Len(t, again.Objects, len(stream.Objects))
		require.Equal(t, canonical(t, want), canonical(t, toJSON(again.Objects[0].node)))
	})
}
