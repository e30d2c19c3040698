package document

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

func startsLikeJSON(text []byte) bool {
	text = bytes.TrimSpace(text)
	return len(text) > 0 && (text[0] == '{' || text[0] == '[')
}

// jsonReader builds node trees from JSON. The YAML parser cannot: it refuses
// values that follow each other without "---", and escaped surrogate pairs.
type jsonReader struct {
	decoder *jsontext.Decoder
	cursor  cursor
}

func readJSON(text []byte) ([]Document, *Error) {
	r := jsonReader{
		// Whether a duplicate key is an error is for the caller to say.
		decoder: jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true)),
		cursor:  cursor{text: text},
	}
	var docs []Document
	for start := r.nextOffset(); start < len(text); start = r.nextOffset() {
		root, err := r.value(1)
		if err != nil {
			return nil, err
		}
		doc := Document{Text: text[start:r.decoder.InputOffset()], Line: root.Line, JSON: true}
		if !IsNull(root) {
			doc.Root = root
		}
		docs = append(docs, doc)
	}
	return docs, nil
}

// countJSONValues counts those that follow each other in a stream, up to a limit.
func countJSONValues(text []byte, limit int) (count int) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true))
	for count < limit && decoder.SkipValue() == nil {
		count++
	}
	return count
}

// nextOffset returns where the next token starts.
func (r *jsonReader) nextOffset() int {
	rest := r.cursor.text[r.decoder.InputOffset():]
	return len(r.cursor.text) - len(bytes.TrimLeft(rest, " \t\n,:"))
}

func (r *jsonReader) value(depth int) (*yaml.Node, *Error) {
	n := &yaml.Node{Kind: yaml.ScalarNode}
	n.Line, n.Column = r.cursor.advance(r.nextOffset())
	if depth > MaxDepth {
		return nil, ErrorAt(n, "%s", tooDeep)
	}
	token, err := r.decoder.ReadToken()
	if err != nil {
		return nil, r.explain(err)
	}
	switch token.Kind() {
	case '{':
		n.Kind, n.Tag = yaml.MappingNode, "!!map"
		return n, r.content(n, '}', depth)
	case '[':
		n.Kind, n.Tag = yaml.SequenceNode, "!!seq"
		return n, r.content(n, ']', depth)
	case '"':
		n.Tag, n.Style = "!!str", yaml.DoubleQuotedStyle
	}
	n.Value = token.String()
	n.Tag = n.ShortTag()
	return n, nil
}

func (r *jsonReader) content(n *yaml.Node, closing jsontext.Kind, depth int) *Error {
	for r.decoder.PeekKind() != closing {
		child, err := r.value(depth + 1)
		if err != nil {
			return err
		}
		n.Content = append(n.Content, child)
	}
	if _, err := r.decoder.ReadToken(); err != nil {
		return r.explain(err)
	}
	return nil
}

func (r *jsonReader) explain(err error) *Error {
	offset := r.nextOffset()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		offset, err = int(syntax.ByteOffset), syntax.Err
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errorAtOffset(r.cursor.text, offset, "invalid JSON: it ends early; close every quote, bracket and brace")
	}
	return errorAtOffset(r.cursor.text, offset, "invalid JSON: "+err.Error())
}
