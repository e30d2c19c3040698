package ruleset

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func indented(text, by string) string {
	return by + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n"+by) + "\n"
}

func configMapHead(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + ", labels: {berth.dev/ruleset: \"true\"}}\n"
}

// configMap returns a manifest whose text starts on line 6, in column 5.
func configMap(name, key, text string) string {
	return configMapHead(name) + "data:\n  " + key + ": |\n" + indented(text, "    ")
}

func TestParseFile(t *testing.T) {
	one := configMap("cm", "k", withRule("a"))
	for name, tc := range map[string]struct {
		input string
		want  []string
	}{
		"bare rulesets": {withRule("a") + "---\n" + withRule("b"), []string{"a f:3:9", "b f:7:9"}},
		"literal block": {one, []string{"a f:8:13"}},
		"CRLF":          {strings.ReplaceAll(one, "\n", "\r\n"), []string{"a f:8:13"}},
		"blank lines":   {configMap("cm", "k", "\n\n"+withRule("a")), []string{"a f:10:13"}},
		"List":          {"kind: List\nitems:\n-\n" + indented(one, "  "), []string{"a f:11:15"}},
		"quoted value":  {configMapHead("cm") + fmt.Sprintf("data: {k: %q}", withRule("a")), []string{"a f[cm/k]:3:9"}},
		"binaryData": {
			configMapHead("cm") + "binaryData:\n  k: " + base64.StdEncoding.EncodeToString([]byte(withRule("a"))),
			[]string{"a f[cm/k]:3:9"},
		},
		"a cluster's order": {
			configMap("z", "k", withRule("d")) + "---\n" + configMap("m", "l", withRule("c")) + "  k: |\n" + indented(withRule("b"), "    ") +
				"---\n" + withRule("a"),
			[]string{"a f:25:9", "b f:21:13", "c f:17:13", "d f:8:13"},
		},
		"other objects": {
			one + "---\napiVersion: v1\nkind: ConfigMap\ndata: {ca.crt: x}\n---\napiVersion: a/v1\nkind: RuleSet\nmetadata: {}\n",
			[]string{"a f:8:13"},
		},
		"switched off":      {one + "---\n" + strings.Replace(one, `"true"`, `"false"`, 1), []string{"a f:8:13"}},
		"the server's copy": {one + "---\n" + strings.Replace(one, ConfigMapLabel, LastGoodLabel, 1), []string{"a f:8:13"}},
		"an equal copy":     {one + "---\n" + configMap("z", "k", header+"rules:\n- {match: {}, name: a}\n- name: b"), []string{"a f:18:7", "b f:19:7"}},
	} {
		t.Run(name, func(t *testing.T) {
			manifests, err := ParseFile("f", []byte(tc.input))
			require.NoError(t, err)
			assert.Equal(t, tc.want, placesOf(Link(ConfigMapsOf(manifests)).Rulesets()))
		})
	}
}

func TestParseFileErrors(t *testing.T) {
	one := configMap("cm", "k", withRule("a"))
	for input, want := range map[string]string{
		"":                          "f:1:1: holds no ruleset",
		"apiVersion: v1\nkind: Pod": "f:1:1: holds no ruleset",
		"rules: []":                 "f:1:1: apiVersion: is required; use berth.dev/v1\nf:1:1: kind: is required; use Ruleset",
		"apiVersion: berth.dev/v1\nkind: RuleSet": `f:2:7: kind: "RuleSet" is not supported; did you mean "Ruleset"?`,
		header + header:                                                          `f:3:1: apiVersion: is given twice; put "---" between two rulesets`,
		configMap("cm", "k", withRule("A")):                                      `f:8:20: rules[0].name: "A" is not a DNS label`,
		configMap("cm", "k", header+"rules:\n\t- a\n"):                           "f:9:5: indented with a tab",
		configMap("cm", "k", "# later"):                                          "f:6:5: holds no ruleset",
		one + "---\n" + one:                                                      `f:17:13: rules[0].name: "a" is already the name of the rule at f:8:13`,
		configMapHead("cm"):                                                      "f:1:1: data: is empty",
		configMapHead("cm") + "data: null":                                       "f:1:1: data: is empty",
		one + "---\n" + withRule("a"):                                            `f:8:13: rules[0].name: "a" is already the name of the rule at f:12:9`,
		one + "---\n" + configMap("z", "k", withRule("a, priority: 1")):          "rule at f:8:13; rename one of them, or move it unchanged and edit it afterwards",
		one + "---\n" + configMap("z", "k", withRule("a")+"---\n"+withRule("a")): `f:21:13: rules[0].name: "a" is already the name of the rule at f:17:13`,
		one + "  k: x\n":                                                         "f:9:3: data[k]: is given twice",
		one + one:                                                                `f:9:1: apiVersion: is given twice; keep one, or put "---" between two objects`,
		strings.Replace(one, " |", "", 1):                                        `f:5:3: data[k]: must be text; put "|" after the colon`,
		strings.Replace(one, "data:\n  k:", "data:", 1):                          "f:4:7: data: must map keys to rulesets",
		strings.Replace(one, "\ndata", "\nData", 1):                              `f:4:1: Data: unknown field; did you mean "data"?`,
		strings.Replace(one, "\ndata", "\nbinaryData", 1):                        "f:5:3: binaryData[k]: is not base64",
		strings.Replace(one, "ConfigMap", "configmap", 1):                        `f:1:1: kind: "configmap" is unknown; did you mean "ConfigMap"?`,
		strings.Replace(one, "dev/ruleset", "dev/rule", 1):                       `f:1:1: metadata.labels: Berth would ignore this ConfigMap's rules; add the label berth.dev/ruleset: "true"`,
		one + "    #" + strings.Repeat("x", 1<<20):                               "f:1:1: is over the limit of 1 MiB",
	} {
		_, err := ParseFile("f", []byte(input))
		assert.ErrorContains(t, err, want)
	}
}

func TestEqualCopiesOfEveryDefinitionCountOnce(t *testing.T) {
	text := withRule("a") + "profiles: [{name: a}]\nappSettings: {nodeSelectorKeys: []}\n"
	manifests, err := ParseFile("f", []byte(configMap("new", "k", text)+"---\n"+configMap("old", "k", text)))
	require.NoError(t, err)
	set := Link(ConfigMapsOf(manifests))
	require.NoError(t, set.Err())
	assert.Equal(t, []Ruleset{{APIVersion: APIVersion, Kind: Kind}, manifests[1].Current.Rulesets[0]}, set.Rulesets())
	assert.Len(t, manifests[0].Current.Rulesets[0].Rules, 1, "a content never changes")
}
