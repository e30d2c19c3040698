// Package rawjson reads and writes JSON in place, without reflection. Berth
// needs a few hundred bytes of a request of many thousand, and must leave
// fields that it does not know as they are.
package rawjson

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxEntries bounds the members and elements that are read from one Reader, and
// so the memory built from them. Those that are skipped are free.
const MaxEntries = 20_000

// MaxText bounds the bytes of the strings that are read from one Reader. It is
// more than etcd stores of a whole object.
const MaxText = 2 << 20

// textChunk is how much room for strings is allocated at a time.
const textChunk = 4 << 10

// ErrTooManyEntries is the error of a Reader that passed MaxEntries or MaxText.
var ErrTooManyEntries = fmt.Errorf("more than %d labels, annotations, volumes or scheduling entries, or more than %d MiB of them", MaxEntries, MaxText>>20)

var readers = sync.Pool{New: func() any { return new(Reader) }}

// Reader walks one JSON value, checking the syntax of all of it. Null reads as
// a zero value. After an error every read does too, and Close reports it.
//
// Strings are copies. Byte slices point into the input.
type Reader struct {
	// data is cut to nothing by an error, which ends every loop.
	data []byte
	// next is where the next value starts, or where the last one ended.
	next                 int
	depth, entries, kept int
	// member is the last name read, for errors.
	member []byte
	// text only grows, so strings cut from it outlive the Reader.
	text strings.Builder
	err  error
}

// Open returns a Reader at the start of data.
func Open(data []byte) *Reader {
	r, _ := readers.Get().(*Reader)
	r.data, r.next = data, skipSpace(data, 0)
	return r
}

// Close ends the Reader's life, and returns the first error that it met.
func (r *Reader) Close() error {
	if rest := skipSpace(r.data, r.next); rest < len(r.data) {
		r.failAt(rest)
	}
	err := r.err
	r.data, r.member, r.depth, r.entries, r.kept, r.err = nil, nil, 0, 0, 0, nil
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
		for more := r.enter('{', '}'); more && r.readName(); {
			start := r.next
			more = yield(r.member) && r.advance(start, '}')
		}
	}
}

// Elements yields the indexes of an array, on the terms of Members.
func (r *Reader) Elements() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, more := 0, r.enter('[', ']'); more; i++ {
			start := r.next
			more = yield(i) && r.advance(start, ']')
		}
	}
}

// IsNull reports whether the next value is null, without reading it.
func (r *Reader) IsNull() bool {
	return at(r.data, r.next) == 'n'
}

// Text reads a string.
func (r *Reader) Text() string {
	if !r.expect('"') {
		return ""
	}
	return r.Keep(r.unquoted())
}

// Bool reads a boolean.
func (r *Reader) Bool() bool {
	return string(r.Raw('t')) == "true"
}

// Raw reads a value as it is written, or nil for null. Its kind is one of
// '{', '[', '"', '0' for a number and 't' for a boolean.
func (r *Reader) Raw(kind byte) []byte {
	if !r.expect(kind) {
		return nil
	}
	return r.Any()
}

// Any reads a value of any kind as it is written.
func (r *Reader) Any() []byte {
	return r.take(skipValue(r.data, r.next, r.depth))
}

// Keep copies bytes, such as a member's name, into a string.
func (r *Reader) Keep(b []byte) string {
	if r.kept += len(b); r.kept > MaxText {
		r.Fail(ErrTooManyEntries)
		return ""
	}
	if r.text.Cap()-r.text.Len() < len(b) {
		r.text.Reset()
		r.text.Grow(max(len(b), textChunk))
	}
	start := r.text.Len()
	r.text.Write(b)
	return r.text.String()[start:]
}

// RestartCount gives what follows an allowance of MaxEntries and MaxText of its own.
func (r *Reader) RestartCount() {
	r.entries, r.kept = 0, 0
}

// Offset returns where the next value starts.
func (r *Reader) Offset() int {
	return r.next
}

// Since returns the value that was read from an Offset, as it is written.
func (r *Reader) Since(offset int) []byte {
	if r.err != nil {
		return nil
	}
	return r.data[offset:r.next:r.next]
}

// take returns what lies before an offset that a skip returned, and moves there.
func (r *Reader) take(end int) []byte {
	if end < 0 {
		r.failAt(^end)
		return nil
	}
	start := r.next
	r.next = end
	return r.data[start:end:end]
}

// expect reports whether the next value is of a kind. If not, it reads it.
func (r *Reader) expect(kind byte) bool {
	found := at(r.data, r.next)
	return found == kind || r.expectOther(kind, found)
}

func (r *Reader) expectOther(kind, found byte) bool {
	if kindName(found) == kindName(kind) {
		return true
	}
	if start := r.next; r.Any() != nil && found != 'n' {
		r.Fail(fmt.Errorf("want %s, not %s, at offset %d (after the name %.64q)", kindName(kind), kindName(found), start, r.member))
	}
	return false
}

// enter reports whether an object or array has a first entry, and moves to it.
func (r *Reader) enter(open, end byte) bool {
	if !r.expect(open) {
		return false
	}
	if r.next = skipSpace(r.data, r.next+1); at(r.data, r.next) == end {
		r.next++
		return false
	}
	r.depth++
	return true
}

// unquoted reads a string's text.
func (r *Reader) unquoted() []byte {
	start := r.next + 1
	if end := skipPlain(r.data, start); at(r.data, r.next) == '"' && at(r.data, end) == '"' {
		r.next = end + 1
		return r.data[start:end:end]
	}
	quoted := r.take(skipString(r.data, r.next))
	if len(quoted) > MaxText*len(`\u0000`) {
		r.Fail(ErrTooManyEntries)
		return nil
	}
	return unquote(quoted)
}

func (r *Reader) readName() bool {
	r.member = r.unquoted()
	colon := skipSpace(r.data, r.next)
	if at(r.data, colon) != ':' {
		r.failAt(colon)
		return false
	}
	r.next = skipSpace(r.data, colon+1)
	return true
}

// advance passes the value at start, unless it has been read, and reports
// whether another entry follows.
func (r *Reader) advance(start int, end byte) bool {
	if r.next == start {
		r.Any()
	} else if r.entries++; r.entries > MaxEntries {
		r.Fail(ErrTooManyEntries)
	}
	switch after := skipSpace(r.data, r.next); at(r.data, after) {
	case ',':
		r.next = skipSpace(r.data, after+1)
		return true
	case end:
		r.next = after + 1
		r.depth--
	default:
		r.failAt(after)
	}
	return false
}

func (r *Reader) failAt(offset int) {
	switch c := at(r.data, offset); {
	case r.err != nil:
	case offset >= len(r.data):
		r.Fail(errors.New("invalid JSON: it ends too soon"))
	case c == '{' || c == '[':
		r.Fail(fmt.Errorf("invalid JSON: %q at offset %d is out of place, or nested over %d deep", c, offset, MaxDepth))
	default:
		r.Fail(fmt.Errorf("invalid JSON: unexpected %q at offset %d", c, offset))
	}
}

// Fail ends the reading with an error, unless there is one already.
func (r *Reader) Fail(err error) {
	if r.err == nil {
		r.data, r.err = nil, err
	}
}

func unquote(quoted []byte) []byte {
	if len(quoted) < len(`""`) {
		return nil
	}
	text := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(text, '\\') >= 0 {
		// The only error left is invalid Unicode, which this replaces.
		text, _ = jsontext.AppendUnquote(nil, quoted)
	}
	return text
}

// kindName names the kind of value that starts with a byte.
func kindName(first byte) string {
	switch first {
	case '{':
		return "an object"
	case '[':
		return "an array"
	case '"':
		return "a string"
	case 't', 'f':
		return "a boolean"
	case 'n':
		return "null"
	default:
		return "a number"
	}
}
