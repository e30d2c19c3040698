package ruleset

import (
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/berth-k8s/berth/pkg/text/document"
)

// path leads from a document's root, which is nil, to a value. Unlike the API
// machinery's field.Path it can be followed, to find the value's position.
type path struct {
	parent *path
	step   step
	name   string
	index  int
}

type step uint8

const (
	stepField step = iota
	stepKey
	stepIndex
	// stepOnly is the element of a OneOrMore of one, which shows no index.
	stepOnly
)

func (p *path) field(name string) *path { return &path{parent: p, step: stepField, name: name} }

func (p *path) key(name string) *path { return &path{parent: p, step: stepKey, name: name} }

func (p *path) item(index int) *path { return &path{parent: p, step: stepIndex, index: index} }

// oneOf leads to an element of a OneOrMore of the given length.
func (p *path) oneOf(index, length int) *path {
	if length == 1 {
		return &path{parent: p, step: stepOnly}
	}
	return p.item(index)
}

// String returns a path such as "rules[0].nodeSelector[pool]".
func (p *path) String() string {
	return string(p.appendTo(nil))
}

// appendTo copies the names, so that a path need not escape to the heap.
func (p *path) appendTo(text []byte) []byte {
	if p == nil {
		return text
	}
	text = p.parent.appendTo(text)
	switch p.step {
	case stepIndex:
		return append(text, "["+strconv.Itoa(p.index)+"]"...)
	case stepKey:
		return append(text, "["+quoteIfOdd(p.name)+"]"...)
	case stepField:
		if len(text) > 0 {
			text = append(text, '.')
		}
		return append(text, quoteIfOdd(p.name)...)
	default:
		return text
	}
}

func quoteIfOdd(name string) string {
	if quoted := document.Quote(name); name == "" || quoted != `"`+name+`"` {
		return quoted
	}
	return name
}

// follow returns the node at the end of the path or, if that is absent, the
// last one on the way.
func (p *path) follow(root *yaml.Node) (n *yaml.Node, found bool) {
	if p == nil {
		return root, true
	}
	n, found = p.parent.follow(root)
	if !found {
		return n, false
	}
	if p.step == stepField || p.step == stepKey {
		if value := document.Get(n, p.name); value != nil {
			return value, true
		}
		return n, false
	}
	if n.Kind == yaml.SequenceNode && p.index < len(n.Content) {
		return document.Resolve(n.Content[p.index]), true
	}
	return n, p.step == stepOnly
}
