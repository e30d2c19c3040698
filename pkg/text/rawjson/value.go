package rawjson

import (
	"bytes"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// lenient accepts what encoding/json does.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

var canonical = json.JoinOptions(lenient, jsontext.ReorderRawObjects(true))

// AppendString appends text as a JSON string.
func AppendString[Text ~string | ~[]byte](b []byte, text Text) []byte {
	// Nearly all text is ASCII with nothing to escape, which is quick to see once it is written.
	quoted := append(append(append(b, '"'), text...), '"')
	if written := quoted[len(b):]; isPlain(written[1 : len(written)-1]) {
		return quoted
	}
	// The only error is invalid UTF-8, which this replaces.
	b, _ = jsontext.AppendQuote(b, text)
	return b
}

// AppendComma separates what comes next from an earlier member or element.
func AppendComma(b []byte) []byte {
	if last := b[len(b)-1]; last == '{' || last == '[' {
		return b
	}
	return append(b, ',')
}

// AppendName appends a member's name to an open object.
func AppendName(b []byte, name string) []byte {
	return append(AppendString(AppendComma(b), name), ':')
}

// AppendCanonical appends a value with no spaces, the fewest escapes, and
// members in order of name. What is not JSON is appended as it is.
func AppendCanonical(b, value []byte) []byte {
	if PlainlyCanonical(value) {
		return append(b, value...)
	}
	b, _ = jsontext.AppendFormat(b, value, canonical)
	return b
}

// Unambiguous returns a value in canonical form. It refuses what two parsers
// could read differently: a repeated name, or invalid UTF-8.
func Unambiguous(value []byte) ([]byte, error) {
	return jsontext.AppendFormat(nil, value, jsontext.ReorderRawObjects(true))
}

// PlainlyCanonical is a quick test that most values from Kubernetes pass. One
// that has an escape or is not ASCII fails it, canonical or not.
func PlainlyCanonical(value []byte) bool {
	return skipCanonical(value, 0, 0) == len(value)
}

// skipCanonical is skipValue for what is plainly canonical.
func skipCanonical(data []byte, i, depth int) int {
	const plainDepth = 16
	open := at(data, i)
	if open != '{' && open != '[' {
		end := skipValue(data, i, depth)
		if end < 0 || open == '"' && !isPlain(data[i+1:end-1]) {
			return ^i
		}
		return end
	}
	// In ASCII, each closing bracket is two after its opening one.
	if at(data, i+1) == open+2 {
		return i + 2
	}
	for previous := []byte(nil); depth < plainDepth; {
		if i++; open == '{' {
			end := skipCanonical(data, i, plainDepth)
			if at(data, i) != '"' || at(data, end) != ':' || bytes.Compare(previous, data[i+1:end-1]) >= 0 {
				break
			}
			previous, i = data[i+1:end-1], end+1
		}
		if i = skipCanonical(data, i, depth+1); at(data, i) == open+2 {
			return i + 1
		} else if at(data, i) != ',' {
			break
		}
	}
	return fault(i)
}

// Equal reports whether two values differ only in how they are written. Deeply
// nested ones must be written alike, since ordering moves a value once per level.
func Equal(a, b []byte) bool {
	const levels = 32
	shallow := func(value []byte) bool { return skipValue(value, skipSpace(value, 0), MaxDepth-levels) >= 0 }
	return bytes.Equal(a, b) || shallow(a) && shallow(b) && bytes.Equal(AppendCanonical(nil, a), AppendCanonical(nil, b))
}

// Decode reads a value into a Go type. Like Kubernetes, it heeds letter case.
func Decode[T any](data []byte) (value T, err error) {
	err = json.Unmarshal(data, &value, lenient)
	return value, err
}
