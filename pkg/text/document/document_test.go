package document

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// flatten prints a tree with its aliases and merges resolved.
func flatten(n *yaml.Node) string {
	var parts []string
	switch n.Kind {
	case yaml.MappingNode:
		for key, value := range Fields(n) {
			parts = append(parts, key.Value+"="+flatten(value))
		}
		return "{" + strings.Join(parts, " ") + "}"
	case yaml.SequenceNode:
		for _, item := range n.Content {
			parts = append(parts, flatten(Resolve(item)))
		}
		return "[" + strings.Join(parts, " ") + "]"
	default:
		return n.Value
	}
}

// read returns a line for each value, then for each error.
func read(input string) string {
	var reader Reader
	docs, errs := reader.Read([]byte(input))
	var lines []string
	for _, doc := range docs {
		if doc.Root != nil {
			lines = append(lines, flatten(doc.Root))
		}
	}
	for _, err := range errs {
		lines = append(lines, err.Error())
	}
	return strings.Join(lines, "\n")
}

func TestFilesAsPeopleSaveThemReadLikeACleanOne(t *testing.T) {
	const clean = "a: é😀\nb:\n  c: d\n---\ne: f\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	encode := func(e encoding.Encoding) string {
		text, err := e.NewEncoder().String(crlf)
		require.NoError(t, err)
		return text
	}
	for name, input := range map[string]string{
		"clean":               clean,
		"byte-order mark":     "\ufeff" + clean,
		"a mark in each file": "\ufeffa: é😀\nb: {c: d}\n\ufeff---\n\ufeffe: f",
		"CRLF":                crlf,
		"CR":                  strings.ReplaceAll(clean, "\n", "\r"),
		"Ctrl-Z":              crlf + "\x1a",
		"UTF-16LE":            encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"UTF-16BE":            encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
		"empty documents":     "\n# title\n---\n--- # nothing\nnull\n---\n" + clean + "---\n",
		"directive":           "%YAML 1.2\n---\n" + clean + "...\n",
		"end marker alone":    "a: é😀\nb: {c: d}\n...\ne: f\n",
		"flow style":          "{a: é😀, b: {c: d,}}\n--- {e: f}\n",
		"JSON with tabs":      "{\n\t\"a\": \"\\u00e9\\ud83d\\ude00\",\n\t\"b\": {\"c\": \"d\"}\n}\n{\"e\": \"f\"}",
		"merge key":           "a: é😀\nb:\n  <<: {c: d}\n---\ne: f\n",
	} {
		assert.Equal(t, "{a=é😀 b={c=d}}\n{e=f}", read(input), name)
	}
}

func TestOtherEncodingsAreToldToBeSavedAsUTF8(t *testing.T) {
	for _, e := range []encoding.Encoding{
		unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
		utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), utf32.UTF32(utf32.BigEndian, utf32.UseBOM), utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM),
		charmap.Windows1252,
	} {
		text, err := e.NewEncoder().String("a: é\n")
		require.NoError(t, err)
		assert.Regexp(t, `^1:\d: .*; save the file as UTF-8$`, read(text), e)
	}
}

func TestFieldsFollowsMergeKeys(t *testing.T) {
	for input, want := range map[string]string{
		"[&a {k: 1, l: 1}, {<<: *a, k: 2}]":                  "[{k=1 l=1} {k=2 l=1}]",
		"[&a {k: 1}, {k: 2, <<: *a}]":                        "[{k=1} {k=2}]",
		"[&a {k: 1}, &b {k: 2, l: 2}, {<<: [*a, *b]}]":       "[{k=1} {k=2 l=2} {k=1 l=2}]",
		"[&a {k: 1}, &b {<<: *a, l: 2}, {<<: [*b, *a, *a]}]": "[{k=1} {l=2 k=1} {l=2 k=1}]",
		"{<<: {l: 1}, k: 1, k: 2}":                           "{k=1 k=2 l=1}",
		`{"<<": 1}`:                                          "{<<=1}",
	} {
		assert.Equal(t, want, read(input), input)
	}
}

func TestPositionsCountFromTheStartOfTheStream(t *testing.T) {
	for _, input := range []string{"é: 1\n---\n\n{ab: {c: d}}\n", "{\"é\": 1}\r\n\r\n{\"ab\":\r\n    {\"c\":\"d\"}}"} {
		var reader Reader
		docs, errs := reader.Read([]byte(input))
		require.Empty(t, errs)
		n := Get(docs[1].Root, "ab", "c")
		assert.Equal(t, "4:10", fmt.Sprintf("%d:%d", n.Line, n.Column), input)
	}
}

func TestErrorsNameTheLineAndTheFix(t *testing.T) {
	for input, want := range map[string]string{
		"a: {\n\tb: \"\\q\"}\n":        "2:1: invalid YAML: found unknown escape character",
		"a:\n\tb: c\n":                 "2:1: indented with a tab; YAML needs plain spaces",
		"a:\n  b: c\n\n\td: e\n":       "4:1: indented with a tab; YAML needs plain spaces",
		"a:\n  - b: c\n  \td: e\n":     "3:3: indented with a tab; YAML needs plain spaces",
		"a: b\nc: d\n  e: f\n":         `3:1: invalid YAML: mapping values are not allowed in this context; check the indentation, and quote a value that holds ": "`,
		"a: b\nc: [d\n":                "2:1: invalid YAML: did not find expected ',' or ']'; close the bracket, or add the missing comma",
		"```yaml\na: b\n```\n":         "1:1: a Markdown fence is not YAML; remove the line",
		"// note\n{\n  \"a\": 1\n}":    `1:1: neither YAML nor JSON has such comments; remove it, or use "#"`,
		"a:\u00a0b\nc: d\n":            "1:1: a no-break space follows the colon; YAML needs a plain one",
		"a: b\nc: 'd\n":                "2:1: invalid YAML: found unexpected end of stream; close the quote",
		"a: b\nc: [*]\n":               `2:1: invalid YAML: did not find expected alphabetic or numeric character; quote a value that starts with * or &, as in "*"`,
		"a: b\nc: *d\n":                `2:4: alias "*d" has no anchor before it in this document; define one, or quote the value`,
		"a: b\nc: {{ .Values.d }}\n":   "2:5: a key must be a string; if this is a template such as {{ ... }}, render it first",
		"a: b\n<<: c\n":                `2:5: "<<" takes a mapping or a list of mappings`,
		"a: &b [c, *b]\n":              `1:11: alias "*b" is inside its own anchor`,
		"a: b\n# caf\xe9\n":            "2:6: byte 0xE9 is not UTF-8; save the file as UTF-8",
		"a: b\nc: \x1b[31m\n":          "2:4: control character U+001B is not allowed; remove it",
		"\xff\xfea\x00:":               "1:1: is binary, or UTF-16 that is cut short; save it as UTF-8 text",
		"{\"a\": 1,\n \"b\": [":        "2:8: invalid JSON: it ends early; close every quote, bracket and brace",
		"{\"a\": \"b\"\n \"c\": 1}":    `2:2: invalid JSON: invalid character '"' after object value (expecting ',' or '}')`,
		"a: *b\n---\nc: d\n---\ne: *f": "{c=d}\n" + `1:4: alias "*b" has no anchor before it in this document; define one, or quote the value` + "\n" + `5:4: alias "*f" has no anchor before it in this document; define one, or quote the value`,
	} {
		assert.Equal(t, want, read(input), "%q", input)
	}
}

func TestTextAfterAValueIsNotLost(t *testing.T) {
	assert.Contains(t, read("  a: b\nc: d\n"), "2:1: invalid YAML")
	assert.Contains(t, read("{a: b}\n{c: d}\n"), "2:1: invalid YAML")
}

func TestNestingLimit(t *testing.T) {
	nest := func(depth int, inner string) string {
		return strings.Repeat("[", depth) + inner + strings.Repeat("]", depth)
	}
	for _, prefix := range []string{"", "--- "} {
		assert.Equal(t, nest(MaxDepth, ""), read(prefix+nest(MaxDepth, "")))
		assert.Contains(t, read(prefix+nest(MaxDepth+1, "")), "nests more than 200 levels deep")
		assert.Contains(t, read(prefix+nest(1_000_000, "")), "nests more than 200 levels deep")
	}
	assert.Contains(t, read("- &a "+nest(150, "")+"\n- "+nest(150, "*a")), "nests more than 200 levels deep")
}

func TestAliasLimit(t *testing.T) {
	const want = "aliases expand to more than 16 MiB"
	laughs := "- &a0 []\n"
	for i := range 60 {
		laughs += fmt.Sprintf("- &a%d [*a%d, *a%[2]d]\n", i+1, i)
	}
	assert.Contains(t, read(laughs), want)

	mebibytes := func(count int) []byte {
		return []byte("- &a " + strings.Repeat("x", 1<<20-nodeSize) + "\n" + strings.Repeat("- *a\n", count))
	}
	var reader Reader
	_, errs := reader.Read(mebibytes(16))
	require.Empty(t, errs)
	_, errs = reader.Read(mebibytes(1))
	require.Len(t, errs, 1, "streams share the allowance")
	assert.Contains(t, errs[0].Detail, want)
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{"a: &b {c: [d]}\ne: {<<: *b}\n---\n- f\n...\n", `{"a": [1, "b", null]} []`, "\xff\xfea\x00", "a:\n\tb: |\n  c\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var reader Reader
		docs, errs := reader.Read(data)
		for _, err := range errs {
			require.Positive(t, err.Line)
			require.Positive(t, err.Column)
			require.NotContains(t, err.Detail, "\n")
		}
		for _, doc := range docs {
			for object := range Objects(doc.Root) {
				require.Less(t, len(flatten(object.Node)), MaxAliased+16*len(data))
			}
		}
	})
}
