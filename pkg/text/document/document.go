// Package document reads YAML and JSON streams as people save them, into node
// trees that keep positions and comments. Rulesets and manifests share it.
package document

import (
	"bytes"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// Document is one part of a stream.
type Document struct {
	// Root is nil when the document holds only comments, or nothing. Its lines
	// count from the start of the stream.
	Root *yaml.Node
	// Text is the document as written, in UTF-8 with LF line ends, with its
	// "---" line if it has one.
	Text []byte
	// Line is the stream's line on which Text starts.
	Line int
	// JSON says that the whole stream is JSON.
	JSON bool
}

// Error is a problem at a place in a stream. Lines and columns count from 1.
type Error struct {
	Line, Column int
	Detail       string
}

func (e *Error) Error() string {
	return fmt.Sprintf("%d:%d: %s", e.Line, e.Column, e.Detail)
}

// ErrorAt returns an Error at the start of a node.
func ErrorAt(n *yaml.Node, format string, args ...any) *Error {
	return &Error{Line: n.Line, Column: n.Column, Detail: fmt.Sprintf(format, args...)}
}

// Reader reads streams. All that one Reader reads shares one allowance for
// values and one for aliases, so that many small streams cannot multiply them.
type Reader struct {
	maxValues, values, documents, aliased int
}

// LimitValues gives what is read from now on a fresh allowance for values, and
// a tenth of it for documents. A tree takes far more memory than its text.
func (r *Reader) LimitValues(limit int) { r.maxValues, r.values, r.documents = limit, 0, 0 }

// Read returns the documents that it could read, and an error for each of the
// others. The trees are finite and within the limits, aliases followed.
func (r *Reader) Read(data []byte) ([]Document, []*Error) {
	text, err := normalize(data)
	if err == nil {
		err = r.countValues(text)
	}
	if err == nil {
		err = r.countDocuments(text)
	}
	if err != nil {
		return nil, []*Error{err}
	}
	if !startsLikeJSON(text) {
		return r.readYAML(text)
	}
	docs, err := readJSON(text)
	if err == nil {
		return docs, nil
	}
	// Flow-style YAML starts the same way, as does JSON with comments.
	docs, errs := r.readYAML(text)
	if len(errs) > 0 && len(docs) == 0 && bytes.HasPrefix(bytes.TrimLeft(text, "[{ \t\n"), []byte(`"`)) {
		return nil, []*Error{err}
	}
	return docs, errs
}

func (r *Reader) readYAML(text []byte) (docs []Document, errs []*Error) {
	for doc := range split(text) {
		root, err := parseYAML(doc.Text)
		if err == nil && root != nil {
			err = r.checkLimits(root)
		}
		if err != nil {
			err.Line += doc.Line - 1
			errs = append(errs, err)
			continue
		}
		if root != nil && doc.Line > 1 {
			shiftLines(root, doc.Line-1)
		}
		doc.Root = root
		docs = append(docs, doc)
	}
	return docs, errs
}

func shiftLines(n *yaml.Node, by int) {
	n.Line += by
	for _, child := range n.Content {
		shiftLines(child, by)
	}
}
