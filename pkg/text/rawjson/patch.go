package rawjson

import (
	"slices"
	"strings"
)

// Patch builds a JSON Patch (RFC 6902). Its zero value is an empty patch.
type Patch struct {
	ops, scratch []byte
}

// usualValue is room for a preset's fields, or for the annotations.
const usualValue = 2 << 10

// Emptied returns an empty patch that takes over this one's memory, unless it
// has grown large.
func (p *Patch) Emptied() Patch {
	if cap(p.ops) > 8*usualValue {
		return Patch{}
	}
	return Patch{ops: p.ops[:0], scratch: p.scratch}
}

// Scratch returns an empty buffer in which to write the next operation's value.
func (p *Patch) Scratch() []byte {
	if p.scratch == nil {
		p.scratch = make([]byte, 0, usualValue)
	}
	return p.scratch
}

// Add sets a member, or appends to an array when the path ends in "/-". The
// path is given in parts, which are joined as they are and must need no JSON
// escapes: see Segment.
func (p *Patch) Add(value []byte, path ...string) {
	p.append("add", value, path)
}

// Replace changes a value that exists.
func (p *Patch) Replace(value []byte, path ...string) {
	p.append("replace", value, path)
}

// Remove deletes a value that exists.
func (p *Patch) Remove(path ...string) {
	p.append("remove", nil, path)
}

// Bytes returns the patch, or nil if there are no operations. It is valid until the next one.
func (p *Patch) Bytes() []byte {
	if len(p.ops) == 0 {
		return nil
	}
	p.ops = slices.Grow(p.ops, 1)
	return append(p.ops, ']')
}

func (p *Patch) append(op string, value []byte, path []string) {
	if len(p.ops) == 0 {
		p.ops = append(p.ops, '[')
	}
	b := append(AppendComma(p.ops), `{"op":"`...)
	b = append(append(b, op...), `","path":"`...)
	for _, part := range path {
		b = append(b, part...)
	}
	b = append(b, '"')
	if value != nil {
		b = append(append(b, `,"value":`...), value...)
	}
	b = append(b, '}')
	p.ops = b
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// Segment escapes a key for use in a path, as a JSON Pointer and as JSON.
func Segment(key string) string {
	quoted := AppendString(make([]byte, 0, 128), pointerEscapes.Replace(key))
	return string(quoted[1 : len(quoted)-1])
}
