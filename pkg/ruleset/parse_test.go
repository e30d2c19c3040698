package ruleset

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeyaml "sigs.k8s.io/yaml"
)

const header = "apiVersion: berth.dev/v1\nkind: Ruleset\n"

func readComplete(t testing.TB) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/complete.yaml")
	require.NoError(t, err)
	return data
}

func mustParse(t *testing.T, text string) []Ruleset {
	t.Helper()
	rulesets, err := Parse("rules.yaml", []byte(text))
	require.NoError(t, err)
	return rulesets
}

// withRule returns a ruleset with one rule, which does nothing.
func withRule(name string) string {
	return header + "rules: [{name: " + name + "}]\n"
}

// placesOf lists each rule with its position.
func placesOf(rulesets []Ruleset) []string {
	var places []string
	for _, rs := range rulesets {
		for _, rule := range rs.Rules {
			places = append(places, rule.Name+" "+rule.Position.String())
		}
	}
	return places
}

// The sample is a stored format: every later release must read it.
func TestParseReadsEveryFieldOfV1(t *testing.T) {
	want, err := kubeyaml.YAMLToJSON(readComplete(t))
	require.NoError(t, err)
	for _, input := range [][]byte{readComplete(t), want} {
		got, err := json.Marshal(mustParse(t, string(input))[0])
		require.NoError(t, err)
		assert.JSONEq(t, string(want), string(got))
	}
}

func TestParseReadsShorthands(t *testing.T) {
	rules := mustParse(t, header+`rules:
  - &base
    name: a
    enforce: yes
    match: {role: database}
    nodeSelector: {ssd: true, version: 1.10, rack: 010, none: ""}
    topologyPolicy: onePerNode
  - <<: *base
    name: b
    nodeSelector:
    tolerations: {}
    affinity: {}
`)[0].Rules
	want := Rule{
		Name: "a", Enforce: true, Match: Match{Role: OneOrMore[string]{"database"}},
		Placement: Placement{
			NodeSelector:   map[string]string{"ssd": "true", "version": "1.10", "rack": "010", "none": ""},
			TopologyPolicy: OneOrMore[Preset]{OnePerNode},
		},
		Position: Position{Source: "rules.yaml", Line: 4, Column: 5},
	}
	assert.Equal(t, want, rules[0])
	want.Name, want.NodeSelector, want.Affinity, want.Position.Line = "b", nil, &corev1.Affinity{}, 10
	want.Tolerations = []corev1.Toleration{}
	assert.Equal(t, want, rules[1])
}

func TestParseTellsEmptyFromAbsent(t *testing.T) {
	rs := mustParse(t, header+"appSettings: {nodeSelectorKeys: []}\nprofiles: [{name: a, allow: {}}, {name: b}]")[0]
	assert.Equal(t, []string{}, rs.AppSettings.NodeSelectorKeys)
	assert.Equal(t, &Allow{}, rs.Profiles[0].Allow)
	assert.Nil(t, rs.Profiles[1].Allow)
	assert.Equal(t, []string{}, mustParse(t, header+"appSettings: {nodeSelectorKeys: {}}")[0].AppSettings.NodeSelectorKeys)
	assert.Nil(t, mustParse(t, header+"appSettings: {}")[0].AppSettings.NodeSelectorKeys)
}

func TestParseReportsEveryErrorOnceAndInOrder(t *testing.T) {
	rulesets, err := Parse("rules.yaml", []byte(header+`rules:
  - Name: a
    priority: high
    tolerations: [{key: a, effect: noschedule}]
  - name: b
    role: pooler
---
a: [
---
apiVersion: berth.dev/v2
kind: Ruleset
rules: [{name: b}]
`))
	assert.Nil(t, rulesets)
	assert.ErrorAs(t, err, new(ErrorList))
	assert.EqualError(t, err, `rules.yaml:4:5: rules[0].Name: unknown field; did you mean "name"?
rules.yaml:5:15: rules[0].priority: must be a whole number, not "high"
rules.yaml:6:36: rules[0].tolerations[0].effect: "noschedule" is not supported; did you mean "NoSchedule"?
rules.yaml:8:5: rules[1].role: unknown field; it belongs under match
rules.yaml:11:1: invalid YAML: did not find expected node content; a value is missing
rules.yaml:12:13: apiVersion: "berth.dev/v2" is not supported; did you mean "berth.dev/v1"?
rules.yaml:14:9: rules[0].name: "b" is already the name of the rule at rules.yaml:7:5; rename one of them`)
}

func TestParseRefusesAStreamWithNoRuleset(t *testing.T) {
	for _, input := range []string{"", "\n", "# nothing\n---\n", "null"} {
		_, err := Parse("rules.yaml", []byte(input))
		assert.EqualError(t, err, "rules.yaml:1:1: "+noRuleset)
	}
	_, err := Parse("rules.yaml", []byte("apiVersion: v1\nkind: Pod\nspec: {}"))
	assert.EqualError(t, err, `rules.yaml:2:7: kind: must be "Ruleset", not "Pod"`)
	assert.Len(t, mustParse(t, header+"rules: []"), 1)
}

func TestParseSaysHowManyErrorsItLeftOut(t *testing.T) {
	for count, want := range map[int]string{maxErrors + 7: "and 7 more", 2 * maxCounted: "and at least 9950 more"} {
		_, err := Parse("rules.yaml", []byte(header+"rules:\n"+strings.Repeat("- name: [a, b]\n", count)))
		var list ErrorList
		require.ErrorAs(t, err, &list)
		require.Len(t, list, maxErrors+1)
		assert.Equal(t, want, list[maxErrors].Error())
	}
}

func TestParseLimitsSize(t *testing.T) {
	padded := func(size int) string { return header + "#" + strings.Repeat(" ", size-len(header)-1) }
	_, err := Parse("rules.yaml", []byte(padded(maxFileSize+1)))
	assert.ErrorContains(t, err, "rules.yaml:1:1: is over the limit of 8 MiB")
	_, err = ParseFile("rules.yaml", []byte(padded(maxFileSize+1)))
	assert.ErrorContains(t, err, "rules.yaml:1:1: is over the limit of 8 MiB")
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "cm"}, Data: map[string]string{"a": padded(maxConfigMapSize)}}
	assert.NoError(t, ParseConfigMap(cm).Err)
	cm.Data["b"] = header
	assert.ErrorContains(t, ParseConfigMap(cm).Err, "cm/b:1:1: is over the limit of 1 MiB")
}

func TestADenseFileIsRefusedBeforeItIsBuilt(t *testing.T) {
	for _, item := range []string{"{},", "1,", "[", "- ", "? "} {
		dense := func(size int) string { return header + "rules: [" + strings.Repeat(item, size/len(item)) + "]" }
		cm, file := &corev1.ConfigMap{Data: map[string]string{"k": dense(maxConfigMapSize - 100)}}, []byte(dense(maxFileSize-100))
		assert.Less(t, testing.AllocsPerRun(1, func() {
			assert.ErrorContains(t, ParseConfigMap(cm).Err, "has more than 250000 values; split it", item)
			_, err := ParseFile("f", file)
			assert.ErrorContains(t, err, "has more than 1500000 values; split it", item)
		}), 1000.0)
	}
	_, err := ParseFile("f", []byte(configMap("cm", "k", header+"rules: ["+strings.Repeat("1,", 50_001)+"]")))
	assert.EqualError(t, err, "f:8:12: rules: has more than 50000 items; split it", "a file holds a ConfigMap to a cluster's limits")
}

func TestAStreamOfTinyDocumentsIsRefusedBeforeItIsRead(t *testing.T) {
	for _, document := range []string{"a\n---\n", "a\n...\n", "{}\n", " 1"} {
		cm := &corev1.ConfigMap{Data: map[string]string{"k": "{}" + strings.Repeat(document, 100_000)}}
		assert.Less(t, testing.AllocsPerRun(1, func() {
			assert.ErrorContains(t, ParseConfigMap(cm).Err, "has more than 25000 documents; split it", document)
		}), 1000.0)
	}
}

func TestAConfigMapFullOfSmallRulesIsRead(t *testing.T) {
	text := []byte(header + "rules: [")
	for i := 0; len(text) < maxConfigMapSize-100; i++ {
		text = fmt.Appendf(text, "{name: r%d, nodeSelector: {a: b}},", i)
	}
	assert.NoError(t, ParseConfigMap(&corev1.ConfigMap{Data: map[string]string{"k": string(text) + "]"}}).Err)
}

func TestParseConfigMapReadsKeysInOrder(t *testing.T) {
	utf16 := "\xff\xfe" + strings.Join(strings.Split(withRule("two"), ""), "\x00") + "\x00"
	cm := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "cm"},
		Data:       map[string]string{"c": withRule("three") + "---\n" + withRule("four"), "a": withRule("one")},
		BinaryData: map[string][]byte{"b": []byte(utf16)},
	}
	assert.Equal(t, []string{"one cm/a:3:9", "two cm/b:3:9", "three cm/c:3:9", "four cm/c:7:9"}, placesOf(ParseConfigMap(cm).Rulesets))

	cm.Data, cm.BinaryData = nil, nil
	assert.EqualError(t, ParseConfigMap(cm).Err, "cm:1:1: data: "+noKeys)
}

func TestAClashNamesTheEarlierUse(t *testing.T) {
	text := []byte(withRule("x") + "profiles: [{name: x}]\nappSettings: {}\n")
	first, err := ParseFile("b", text)
	require.NoError(t, err, "a rule and a profile may share a name")
	second, err := ParseFile("a", text)
	require.NoError(t, err)
	assert.NoError(t, Link(ConfigMapsOf(first)).Err())
	assert.EqualError(t, Link(ConfigMapsOf(append(first, second...))).Err(),
		`a:3:9: rules[0].name: "x" is already the name of the rule at b:3:9; rename one of them
a:4:12: profiles[0].name: "x" is already the name of the profile at b:4:12; rename one of them
a:5:14: appSettings: is already set at b:5:14; keep one of the two`)
}

func FuzzParseFile(f *testing.F) {
	f.Add(readComplete(f))
	f.Add([]byte(configMap("cm", "rules.yaml", withRule("a"))))
	f.Add([]byte(header + "rules: [&a {name: a, match: {role: b}}, {<<: *a, \"\\e\": 1}]"))
	f.Fuzz(func(t *testing.T, data []byte) {
		manifests, err := ParseFile("rules.yaml", data)
		if err != nil {
			var list ErrorList
			require.ErrorAs(t, err, &list)
			for _, e := range list {
				require.False(t, strings.ContainsFunc(e.Error(), unicode.IsControl), "%q", e)
			}
			return
		}
		// What was accepted must mean the same when it is written out again.
		for _, rs := range Link(ConfigMapsOf(manifests)).Rulesets() {
			want, err := json.Marshal(rs)
			require.NoError(t, err)
			got, err := json.Marshal(mustParse(t, string(want))[0])
			require.NoError(t, err)
			require.JSONEq(t, string(want), string(got))
		}
	})
}

func BenchmarkParse10000Rules(b *testing.B) {
	var text strings.Builder
	text.WriteString(header + "rules:\n")
	for i := range 10_000 {
		fmt.Fprintf(&text, `  - name: rule-%[1]d
    priority: 10
    match: {application: postgres, role: database, instance: db-%[1]d}
    nodeSelector: {pool: db, kubernetes.io/arch: arm64}
    tolerations: [{key: dedicated, value: db, effect: NoSchedule}]
    topologyPolicy: spreadAcrossZones
`, i)
	}
	data := []byte(text.String())
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	for b.Loop() {
		rulesets, err := Parse("rules.yaml", data)
		require.NoError(b, err)
		require.Len(b, rulesets[0].Rules, 10_000)
	}
}
