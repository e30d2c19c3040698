package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/berth-k8s/berth/pkg/text/document"
)

// layout is how a document is indented. The zero layout is kubectl's.
type layout struct {
	indent int
	// indentedLists puts a list's dashes further in than its key.
	indentedLists bool
}

// layoutOf follows the first nested mapping and the first list in a document.
func layoutOf(root *yaml.Node) layout {
	return layout{
		indent:        firstIndent(root, yaml.MappingNode).columns,
		indentedLists: firstIndent(root, yaml.SequenceNode).columns > 0,
	}
}

type indentation struct {
	columns int
	found   bool
}

func firstIndent(n *yaml.Node, kind yaml.Kind) indentation {
	for _, e := range entriesOf(n) {
		if e.key != nil && e.value.Kind == kind && e.value.Style == 0 && e.value.Line > e.key.Line {
			return indentation{columns: max(e.value.Column-e.key.Column, 0), found: true}
		}
		if inner := firstIndent(e.value, kind); inner.found {
			return inner
		}
	}
	return indentation{}
}

func (l layout) encode(n *yaml.Node) ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(cmp.Or(l.indent, 2))
	if !l.indentedLists {
		encoder.CompactSeqIndent()
	}
	err := errors.Join(encoder.Encode(encodable(n, false)), encoder.Close())
	return out.Bytes(), err
}

// encodable copies a tree without the forms that the encoder gets wrong.
func encodable(original *yaml.Node, inFlow bool) *yaml.Node {
	n := new(*unpack(original))
	inFlow = inFlow || n.Style&yaml.FlowStyle != 0
	switch {
	case document.IsMergeKey(n):
		// It would be written as "!!merge <<".
		n.Tag = ""
	case isGarbledAsBlock(n.Value):
		n.Style = yaml.DoubleQuotedStyle
	case n.Style&yaml.FoldedStyle != 0:
		// It would gain a line break before each indented line.
		n.Style = yaml.LiteralStyle
	case inFlow && document.IsNull(n):
		// It would become an empty string.
		n.Value = "null"
	}
	n.Content = slices.Clone(n.Content)
	for i, child := range n.Content {
		n.Content[i] = encodable(child, inFlow)
	}
	if n.Kind == yaml.MappingNode && !inFlow {
		for _, e := range entriesOf(n) {
			// A block's comment would end up after the next key.
			if len(e.value.Content) > 0 && e.value.Style&yaml.FlowStyle == 0 {
				e.key.LineComment, e.value.LineComment = cmp.Or(e.key.LineComment, e.value.LineComment), ""
			}
		}
	}
	return n
}

// isGarbledAsBlock finds text whose first line misleads the encoder about its indentation.
func isGarbledAsBlock(text string) bool {
	first, _ := utf8.DecodeRuneInString(text)
	return unicode.IsSpace(first) && strings.Contains(text, "\n")
}
