package document

import (
	"bytes"
	"errors"
	"io"
	"iter"

	"go.yaml.in/yaml/v3"
)

// split cuts a stream before each "---" line and after each "..." line. YAML
// allows neither inside a value. Parsing the parts one by one keeps an error in
// one from hiding the others', and gives each its own text.
func split(text []byte) iter.Seq[Document] {
	return func(yield func(Document) bool) {
		start, startLine, offset, number, ended := 0, 1, 0, 1, false
		for line := range bytes.Lines(text) {
			if offset > start && (ended || IsMarker(line, "---")) {
				if !yield(Document{Text: text[start:offset], Line: startLine}) {
					return
				}
				start, startLine = offset, number
			}
			ended = IsMarker(line, "...")
			offset += len(line)
			number++
		}
		if offset > start {
			yield(Document{Text: text[start:], Line: startLine})
		}
	}
}

// IsMarker reports whether a line starts with the marker "---" or "...".
func IsMarker(line []byte, marker string) bool {
	rest, found := bytes.CutPrefix(line, []byte(marker))
	return found && (len(rest) == 0 || rest[0] == ' ' || rest[0] == '\t' || rest[0] == '\n')
}

// isBlank reports whether text has only markers, comments and directives.
func isBlank(text []byte) bool {
	for line := range bytes.Lines(text) {
		if IsMarker(line, "---") || IsMarker(line, "...") {
			line = line[len("---"):]
		}
		line = bytes.TrimSpace(line)
		if len(line) > 0 && line[0] != '#' && !bytes.HasPrefix(line, []byte("%YAML ")) {
			return false
		}
	}
	return true
}

// parseYAML parses one document. It returns nil for an empty one.
func parseYAML(text []byte) (*yaml.Node, *Error) {
	if isBlank(text) {
		return nil, nil
	}
	var doc, extra yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(&doc); err != nil {
		return nil, explainSyntax(text, err)
	}
	// The decoder stops after a complete value, whatever follows it.
	switch err := decoder.Decode(&extra); {
	case err == nil:
		return nil, ErrorAt(&extra, `a second document starts here; put "---" on a line of its own before it`)
	case !errors.Is(err, io.EOF):
		return nil, explainSyntax(text, err)
	}
	root := doc.Content[0]
	if IsNull(root) {
		return nil, nil
	}
	root.HeadComment = joinComments(doc.HeadComment, root.HeadComment)
	root.FootComment = joinComments(root.FootComment, doc.FootComment)
	return root, nil
}

func joinComments(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + "\n\n" + second
}
