package rawjson

import "strings"

// Patch builds a JSON Patch (RFC 6902). Its zero value is an empty patch.
type Patch struct {
	ops []byte
}

// usualPatch is room for a selector, a toleration, a preset and the annotations.
const usualPatch = 1536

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

// JSON ends the patch and returns it, or nil if it is empty.
func (p *Patch) JSON() []byte {
	if p.ops == nil {
		return nil
	}
	return append(p.ops, ']')
}

func (p *Patch) append(op string, value []byte, path []string) {
	if p.ops == nil {
		p.ops = append(make([]byte, 0, usualPatch), '[')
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
	p.ops = append(b, '}')
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// Segment escapes a key for use in a path, as a JSON Pointer and as JSON.
func Segment(key string) string {
	quoted := AppendString(make([]byte, 0, 128), pointerEscapes.Replace(key))
	return string(quoted[1 : len(quoted)-1])
}
