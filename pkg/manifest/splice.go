package manifest

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/berth-k8s/berth/pkg/text/document"
)

// splicer writes an edited document by copying the lines of every entry that is
// as it was, and encoding only the others. Encoding it all would lose blank
// lines, and reflow indentation and long strings.
type splicer struct {
	*edit
	layout layout
	// lines is the document's text, and firstLine the number of lines[0].
	lines     [][]byte
	firstLine int
	// out holds the result up to lines[copied].
	out    []byte
	copied int
}

// entry is a key with its value, or an item of a list.
type entry struct {
	// key is nil in a list.
	key, value *yaml.Node
	// start and end bound its lines, without the comments around it.
	start, end int
}

func splice(p *part, root *yaml.Node) ([]byte, error) {
	s := splicer{edit: p.edit, layout: layoutOf(p.Root), lines: slices.Collect(bytes.Lines(withNewline(p.Text))), firstLine: p.Line}
	spliced, err := s.block(p.Root, root, len(s.lines))
	if err == nil && !spliced {
		text, err := s.layout.encode(root)
		return p.withMarkers(text), err
	}
	s.copyTo(len(s.lines))
	return s.out, err
}

func (s *splicer) copyTo(line int) {
	for ; s.copied < line; s.copied++ {
		s.out = append(s.out, s.lines[s.copied]...)
	}
}

// block writes the changes to a block mapping or list that ends before the given
// line. It returns false, having written nothing, if it must be encoded whole.
func (s *splicer) block(before, after *yaml.Node, end int) (bool, error) {
	if s.originals[after] != before || before.Kind == yaml.AliasNode || before.Style&yaml.FlowStyle != 0 ||
		before.Anchor != after.Anchor || len(before.Content) == 0 || len(after.Content) == 0 {
		return false, nil
	}
	old, changed := entriesOf(before), entriesOf(after)
	indent, ok := s.locate(old, end)
	if !ok {
		return false, nil
	}
	index := map[*yaml.Node]int{}
	for i, e := range old {
		index[s.identity(e)] = i
	}
	// A first key that shares its line with a dash cannot move.
	if i, kept := index[s.identity(changed[0])]; !isSpaces(s.lines[old[0].start][:indent]) && (!kept || i != 0) {
		return false, nil
	}
	next := 0
	s.copyTo(old[0].start)
	for _, e := range changed {
		i, kept := index[s.identity(e)]
		if !kept || i < next {
			if err := s.encode(e, e, bytes.Repeat([]byte(" "), indent)); err != nil {
				return false, err
			}
			continue
		}
		s.drop(old[next:i])
		next = i + 1
		if err := s.update(old[i], e, indent); err != nil {
			return false, err
		}
	}
	s.drop(old[next:])
	return true, nil
}

// identity is the same for an entry before and after an edit.
func (s *splicer) identity(e entry) *yaml.Node {
	if e.key != nil {
		return e.key
	}
	if original := s.originals[e.value]; original != nil {
		return original
	}
	return e.value
}

// drop passes over entries, but not over the comments that end them.
func (s *splicer) drop(entries []entry) {
	for _, e := range entries {
		// In a block of text, a line that looks like a comment is none.
		for !isText(lastValue(e)) && e.end > e.start+1 && isBetweenEntries(s.lines[e.end-1], math.MaxInt) {
			e.end--
		}
		s.copyTo(e.start)
		s.copied = e.end
	}
}

func (s *splicer) update(before, after entry, indent int) error {
	defer s.copyTo(before.end)
	if before.value == after.value {
		return nil
	}
	if spliced, err := s.block(before.value, after.value, before.end); spliced || err != nil {
		return err
	}
	s.drop([]entry{before})
	return s.encode(after, before, s.lines[before.start][:indent])
}

// encode writes an entry after a prefix, which indents its other lines too.
// before is the entry that it replaces, or itself if it is new.
func (s *splicer) encode(e, before entry, prefix []byte) error {
	n := &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{e.value}}
	if e.key != nil {
		n = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{e.key, e.value}}
	}
	// The comments around the entry are copied with the text.
	n = encodable(n, false)
	n.Content[0].HeadComment = ""
	for _, last := range lastEntries(before) {
		clearFootComments(n, cmp.Or(last.key, last.value))
	}
	text, err := s.layout.encode(n)
	for line := range bytes.Lines(text) {
		if len(line) > 1 {
			s.out = append(s.out, prefix...)
		}
		s.out = append(s.out, line...)
		prefix = bytes.Repeat([]byte(" "), len(prefix))
	}
	return err
}

// lastEntries returns e, its value's last entry, and so on down.
func lastEntries(e entry) []entry {
	chain := []entry{e}
	for inner := entriesOf(e.value); len(inner) > 0; inner = entriesOf(inner[len(inner)-1].value) {
		chain = append(chain, inner[len(inner)-1])
	}
	return chain
}

// clearFootComments removes from a tree the comments below the copies of a node.
func clearFootComments(n, of *yaml.Node) {
	if n.Line == of.Line && n.Column == of.Column {
		n.FootComment = ""
	}
	for _, child := range n.Content {
		clearFootComments(child, of)
	}
}

func entriesOf(n *yaml.Node) []entry {
	var entries []entry
	for i, child := range n.Content {
		if n.Kind == yaml.SequenceNode {
			entries = append(entries, entry{value: child})
		} else if i%2 == 1 {
			entries = append(entries, entry{key: n.Content[i-1], value: child})
		}
	}
	return entries
}

// locate finds the entries' lines, and returns their indentation.
func (s *splicer) locate(entries []entry, end int) (indent int, ok bool) {
	for i := len(entries) - 1; i >= 0; i-- {
		e := &entries[i]
		if e.start, indent = s.startOf(*e); e.start < s.copied || e.start >= end || indent >= len(s.lines[e.start]) {
			return 0, false
		}
		for end > e.start+1 && isBetweenEntries(s.lines[end-1], indent) && !endsText(s.lines[end-1], *e) {
			end--
		}
		e.end, end = end, e.start
	}
	return indent, true
}

// startOf returns where an entry's key or dash is, or -1.
func (s *splicer) startOf(e entry) (line, indent int) {
	if e.key != nil {
		return e.key.Line - s.firstLine, e.key.Column - 1
	}
	for line = min(e.value.Line-s.firstLine, len(s.lines)-1); line >= 0; line-- {
		if indent = indentOf(s.lines[line]); s.lines[line][indent] == '-' {
			return line, indent
		}
	}
	return -1, 0
}

// isBetweenEntries reports whether a line is blank, or a comment that is not
// indented enough to be part of the entry before it.
func isBetweenEntries(line []byte, indent int) bool {
	at := indentOf(line)
	return line[at] == '\n' || line[at] == '#' && at <= indent || document.IsMarker(line, "...")
}

// endsText reports whether a blank line belongs to the "|+" text that ends an entry.
func endsText(line []byte, e entry) bool {
	last := lastValue(e)
	return line[indentOf(line)] == '\n' && isText(last) && strings.HasSuffix(last.Value, "\n\n")
}

func isText(n *yaml.Node) bool { return n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 }

func lastValue(e entry) *yaml.Node {
	chain := lastEntries(e)
	return chain[len(chain)-1].value
}

func indentOf(line []byte) int {
	return len(line) - len(bytes.TrimLeft(line, " "))
}

func isSpaces(text []byte) bool {
	return indentOf(text) == len(text)
}
