package rawjson

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// build reads a value entry by entry, into the types that encoding/json uses.
func build(r *Reader, depth int) any {
	switch first := at(r.data, r.next); {
	case depth > 100:
		return json.RawMessage(r.Any())
	case first == '{':
		members := map[string]any{}
		for name := range r.Members() {
			key := r.Keep(name)
			members[key] = build(r, depth+1)
		}
		return members
	case first == '[':
		elements := []any{}
		for range r.Elements() {
			elements = append(elements, build(r, depth+1))
		}
		return elements
	case first == '"':
		return r.Text()
	case first == 't' || first == 'f':
		return r.Bool()
	default:
		return json.RawMessage(r.Raw('0'))
	}
}

// FuzzReader checks that skipping and reading take just what encoding/json
// takes, and that reading gives the same values.
func FuzzReader(f *testing.F) {
	for _, seed := range []string{
		``, ` `, `null`, `nul`, `nulll`, `truE`, `false`, `{}`, `[]`, `{]`, `[}`, `{,}`, `[,]`, `[1,]`, `{"a":1,}`, `{"a"}`, `{"a":}`, `{1:2}`, `[1 2]`, `{} {}`,
		`{"a":[1,{"b":"c","d":{}}],"ab":[]}`, `{"b":1,"a":2}`, `{"a!":1,"a":2}`, `{"a":"\u0061"}`, `[1, 2]`,
		`0`, `-0`, `01`, `-`, `1.`, `.1`, `1.5e+10`, `1E-2`, `1e`, `+1`, `-x.1`, "[1]\x00", "\f1",
		`""`, `"`, `"\"`, `"\x"`, `"\u12"`, `"\u00e9\ud83d\ude00\/\b"`, `"\uD83G"`, `"\u00\u0010"`, "\"a\tb\"", "\"12345678\n12345678\"", `"é€ a long one with\\ and \" in it"`, "\"\xff\xa2\xdc\x80 not UTF-8\"",
		" { \"a\" : [ 1 ,\ttrue , { } , null ] ,\r\n\"\\u0062\" : \"\" } ",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > 10_000 {
			t.Skip("encoding/json has a lower limit on depth")
		}
		r := Open(data)
		r.Any()
		err := r.Close()
		require.Equal(t, json.Valid(data), err == nil, "skipping: %v", err)
		if len(data) > MaxEntries {
			return
		}
		r = Open(data)
		got := build(r, 0)
		err = r.Close()
		require.Equal(t, json.Valid(data), err == nil, "reading: %v", err)

		if PlainlyCanonical(data) {
			formatted, err := jsontext.AppendFormat(nil, data, canonical)
			require.NoError(t, err)
			require.Equal(t, string(formatted), string(data), "taken as canonical")
		}

		// Decoders differ on repeated names and invalid Unicode.
		if jsontext.Value(data).IsValid() {
			encoded, err := json.Marshal(got)
			require.NoError(t, err)
			require.Equal(t, string(AppendCanonical(nil, data)), string(AppendCanonical(nil, encoded)))
		}
	})
}

func TestDepthIsLimited(t *testing.T) {
	for innermost, valid := range map[string]bool{"0": true, "[]": false, "{}": false} {
		for open, end := range map[string]string{"[": "]", `{"a":`: "}"} {
			r := Open([]byte(strings.Repeat(open, MaxDepth) + innermost + strings.Repeat(end, MaxDepth)))
			r.Any()
			require.Equal(t, valid, r.Close() == nil, "%s in %s", innermost, open)
		}
	}
}

func TestEveryByteAtEveryPlaceInAString(t *testing.T) {
	for c := range 256 {
		for place := 1; place <= 17; place++ {
			data := []byte(`"nnnnnnnnnnnnnnnnnnn"`)
			data[place] = byte(c)
			assert.Equal(t, json.Valid(data), skipString(data, 0) == len(data), "%q", data)
			want, _ := jsontext.AppendQuote(nil, data[1:18])
			assert.Equal(t, want, AppendString(nil, data[1:18]))
		}
	}
}

func TestStringsOutliveTheInputAndTheReader(t *testing.T) {
	var texts []string
	for _, want := range []string{"first", strings.Repeat("x", textChunk), "last"} {
		data := AppendString(nil, want)
		r := Open(data)
		texts = append(texts, r.Text())
		require.NoError(t, r.Close())
		clear(data)
	}
	assert.Equal(t, []string{"first", strings.Repeat("x", textChunk), "last"}, texts)
}

// BenchmarkSkip compares the scanner with the libraries that do the same.
func BenchmarkSkip(b *testing.B) {
	data, err := os.ReadFile("../../../testdata/reviews/zalando-database-pod.json")
	require.NoError(b, err)
	data = bytes.TrimSpace(data)
	for name, valid := range map[string]func() bool{
		"rawjson":       func() bool { return skipValue(data, 0, 0) == len(data) },
		"jsontext":      func() bool { return jsontext.Value(data).IsValid(lenient) },
		"encoding-json": func() bool { return json.Valid(data) },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				if !valid() {
					b.Fatal("invalid")
				}
			}
		})
	}
}
