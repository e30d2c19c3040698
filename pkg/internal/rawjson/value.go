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
	b, _ = jsontext.AppendFormat(b, value, canonical)
	return b
}

// Equal reports whether two values differ only in how they are written.
func Equal(a, b []byte) bool {
	return bytes.Equal(a, b) || bytes.Equal(AppendCanonical(nil, a), AppendCanonical(nil, b))
}

// Decode reads a value into a Go type. Like Kubernetes, it heeds letter case.
func Decode[T any](data []byte) (value T, err error) {
	err = json.Unmarshal(data, &value, lenient)
	return value, err
}
