// Package rawjson reads and writes JSON in place, without reflection. Berth
// needs a few hundred bytes of a request of many thousand, and must leave
// fields that it does not know as they are.
package rawjson

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// MaxEntries bounds the members and elements that one Reader hands out, and so
// the memory built from them. Those inside skipped values are free.
const MaxEntries = 20_000

// textChunk is how much room for strings is allocated at a time.
const textChunk = 4 << 10

// ErrTooManyEntries is the error of a Reader that reached MaxEntries.
var ErrTooManyEntries = fmt.Errorf("more than %d labels, annotations, volumes or scheduling entries", MaxEntries)

// lenient accepts what encoding/json does. The API server never repeats a name,
// and looking for repeats would double the cost of skipping.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

var readers = sync.Pool{New: func() any { return new(Reader) }}

// Reader walks one JSON value, checking the syntax of all of it. Null reads as
// a zero value. After an error every read does too, and Close reports it.
//
// Strings are copies. Byte slices point into the input.
type Reader struct {
	decoder jsontext.Decoder
	source  bytes.Buffer
	data    []byte
	// text only grows, so strings cut from it outlive the Reader.
	text    strings.Builder
	entries int
	err     error
}

// Open returns a Reader at the start of data.
func Open(data []byte) *Reader {
	r, _ := readers.Get().(*Reader)
	r.reset(data)
	return r
}

func (r *Reader) reset(data []byte) {
	r.source = *bytes.NewBuffer(data)
	r.decoder.Reset(&r.source, lenient)
	r.data, r.entries, r.err = data, 0, nil
}

// Close ends the Reader's life, and returns the first error that it met.
func (r *Reader) Close() error {
	err := r.err
	if err == nil && len(bytes.TrimLeft(r.data[r.Offset():], " \t\r\n")) > 0 {
		err = fmt.Errorf("unexpected data after offset %d", r.Offset())
	}
	r.reset(nil)
	if r.text.Cap() > 2*textChunk {
		r.text.Reset()
	}
	readers.Put(r)
	return err
}

// Members yields the names in an object. The loop's body may read the value;
// if it does not, the value is skipped. The loop must run to its end.
func (r *Reader) Members() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for open := r.enter('{'); open && r.more('}'); {
			name := unquote(r.value())
			start := r.Offset()
			if r.err != nil || !yield(name) {
				return
			}
			r.skipIfAt(start)
		}
	}
}

// Elements yields the indexes of an array, on the terms of Members.
func (r *Reader) Elements() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, open := 0, r.enter('['); open && r.more(']'); i++ {
			start := r.Offset()
			if !yield(i) {
				return
			}
			r.skipIfAt(start)
		}
	}
}

// IsNull reports whether the next value is null, without reading it.
func (r *Reader) IsNull() bool {
	return r.decoder.PeekKind() == 'n'
}

// Text reads a string.
func (r *Reader) Text() string {
	return r.Keep(unquote(r.Raw('"')))
}

// Bool reads a boolean.
func (r *Reader) Bool() bool {
	if r.decoder.PeekKind() == 'f' {
		r.value()
		return false
	}
	return r.Raw('t') != nil
}

// Raw reads a value of the given kind as it is written. Null gives nil.
func (r *Reader) Raw(kind jsontext.Kind) []byte {
	if !r.expect(kind) {
		return nil
	}
	return r.value()
}

// Any reads a value of any kind as it is written.
func (r *Reader) Any() []byte {
	return r.value()
}

// Keep copies bytes, such as a member's name, into a string.
func (r *Reader) Keep(b []byte) string {
	if r.text.Cap()-r.text.Len() < len(b) {
		r.text.Reset()
		r.text.Grow(max(len(b), textChunk))
	}
	start := r.text.Len()
	r.text.Write(b)
	return r.text.String()[start:]
}

// Offset returns how much of the input has been read.
func (r *Reader) Offset() int {
	return int(r.decoder.InputOffset())
}

// Since returns the value that was read after an Offset, as it is written.
func (r *Reader) Since(offset int) []byte {
	return bytes.TrimLeft(r.data[offset:r.Offset()], ":, \t\r\n")
}

func (r *Reader) enter(kind jsontext.Kind) bool {
	if r.expect(kind) {
		r.token()
		return r.err == nil
	}
	return false
}

// more reports whether an object or array goes on, and leaves it if not.
func (r *Reader) more(end jsontext.Kind) bool {
	if r.err != nil {
		return false
	}
	if kind := r.decoder.PeekKind(); kind == end || kind == 0 {
		r.token()
		return false
	}
	if r.entries++; r.entries > MaxEntries {
		r.err = ErrTooManyEntries
	}
	return r.err == nil
}

// expect reports whether the next value is of a kind. If not, it reads it.
func (r *Reader) expect(kind jsontext.Kind) bool {
	if r.err != nil {
		return false
	}
	found := r.decoder.PeekKind()
	if found == kind {
		return true
	}
	r.value()
	if r.err == nil && found != 'n' {
		r.err = fmt.Errorf("%.200q must be %s, not %s", r.decoder.StackPointer(), kindName(kind), kindName(found))
	}
	return false
}

func (r *Reader) skipIfAt(offset int) {
	if r.Offset() == offset {
		r.value()
	}
}

func (r *Reader) value() []byte {
	if r.err != nil {
		return nil
	}
	value, err := r.decoder.ReadValue()
	if err != nil {
		r.fail(err)
	}
	return value
}

func (r *Reader) token() {
	if _, err := r.decoder.ReadToken(); err != nil {
		r.fail(err)
	}
}

// fail keeps the cause and the offset, but not the path: that can be as long
// as the input.
func (r *Reader) fail(err error) {
	var syntax *jsontext.SyntacticError
	switch {
	case errors.As(err, &syntax):
		r.err = fmt.Errorf("invalid JSON at offset %d: %w", syntax.ByteOffset, syntax.Err)
	case errors.Is(err, io.EOF):
		r.err = errors.New("no JSON value")
	default:
		r.err = err
	}
}

func unquote(quoted []byte) []byte {
	if len(quoted) < len(`""`) {
		return nil
	}
	text := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(text, '\\') < 0 && utf8.Valid(text) {
		return text
	}
	// The only error left is invalid UTF-8, which this replaces.
	text, _ = jsontext.AppendUnquote(nil, quoted)
	return text
}

func kindName(kind jsontext.Kind) string {
	switch kind {
	case '{':
		return "an object"
	case '[':
		return "an array"
	case '"':
		return "a string"
	case '0':
		return "a number"
	default:
		return "a boolean"
	}
}
