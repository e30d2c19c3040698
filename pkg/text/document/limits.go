package document

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

const (
	// MaxDepth is how deep values may nest, aliases followed. Large
	// CustomResourceDefinitions need about 60.
	MaxDepth = 200
	// MaxAliased is how many bytes aliases may add to what a Reader reads.
	MaxAliased = 16 << 20
	// nodeSize is what a node counts for besides its text, so that empty ones
	// are not free.
	nodeSize = 16
	// valuesPerDocument allows a stream of the smallest useful documents.
	valuesPerDocument = 10
)

var tooDeep = fmt.Sprintf("nests more than %d levels deep", MaxDepth)

// countValues counts the marks that can start a value, before any tree is built.
// It does not know strings or comments, so it errs on the high side.
func (r *Reader) countValues(text []byte) *Error {
	for i := 0; i < len(text) && r.maxValues > 0; i++ {
		switch text[i] {
		case ',', '[', '{':
			r.values++
		case '-', '?', ':':
			if i+1 == len(text) || text[i+1] <= ' ' {
				r.values++
			}
		}
		if r.values > r.maxValues {
			return errorAtOffset(text, i, fmt.Sprintf("has more than %d values; split it", r.maxValues))
		}
	}
	return nil
}

// countDocuments comes before any is parsed, since each takes a parser of its own.
func (r *Reader) countDocuments(text []byte) *Error {
	if r.maxValues == 0 {
		return nil
	}
	limit := r.maxValues / valuesPerDocument
	for range split(text) {
		r.documents++
	}
	if startsLikeJSON(text) {
		r.documents += max(countJSONValues(text, limit+1)-1, 0)
	}
	if r.documents > limit {
		return &Error{Line: 1, Column: 1, Detail: fmt.Sprintf("has more than %d documents; split it", limit)}
	}
	return nil
}

// extent is the size and height of a tree with its aliases expanded.
type extent struct{ size, height int }

// meter measures a tree without expanding it.
type meter struct {
	reader *Reader
	// anchors holds the anchored nodes that are complete.
	anchors map[*yaml.Node]extent
}

// checkLimits also refuses the keys and merges that Fields could not follow.
func (r *Reader) checkLimits(root *yaml.Node) *Error {
	m := meter{reader: r, anchors: map[*yaml.Node]extent{}}
	_, err := m.measure(root, 1)
	return err
}

func (m *meter) measure(n *yaml.Node, depth int) (extent, *Error) {
	if n.Kind == yaml.AliasNode {
		return m.measureAlias(n, depth)
	}
	if depth > MaxDepth {
		return extent{}, ErrorAt(n, "%s", tooDeep)
	}
	total := extent{size: nodeSize + len(n.Value), height: 1}
	for _, child := range n.Content {
		part, err := m.measure(child, depth+1)
		if err != nil {
			return extent{}, err
		}
		total = extent{size: total.size + part.size, height: max(total.height, part.height+1)}
	}
	if n.Anchor != "" {
		m.anchors[n] = total
	}
	if n.Kind == yaml.MappingNode {
		return total, checkKeys(n)
	}
	return total, nil
}

func (m *meter) measureAlias(n *yaml.Node, depth int) (extent, *Error) {
	target, complete := m.anchors[n.Alias]
	if !complete {
		return extent{}, ErrorAt(n, "alias %s is inside its own anchor", Quote("*"+n.Value))
	}
	if depth-1+target.height > MaxDepth {
		return extent{}, ErrorAt(n, "%s", tooDeep)
	}
	if m.reader.aliased += target.size; m.reader.aliased > MaxAliased {
		return extent{}, ErrorAt(n, "aliases expand to more than %d MiB; use fewer or smaller ones", MaxAliased>>20)
	}
	return target, nil
}

func checkKeys(mapping *yaml.Node) *Error {
	for i := 0; i < len(mapping.Content); i += 2 {
		key, value := mapping.Content[i], mapping.Content[i+1]
		if Resolve(key).Kind != yaml.ScalarNode {
			return ErrorAt(key, "a key must be a string; if this is a template such as {{ ... }}, render it first")
		}
		if !IsMergeKey(key) {
			continue
		}
		for _, source := range mergeSources(value) {
			if Resolve(source).Kind != yaml.MappingNode {
				return ErrorAt(source, `"<<" takes a mapping or a list of mappings`)
			}
		}
	}
	return nil
}
