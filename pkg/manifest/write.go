package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/berth-k8s/berth/pkg/text/document"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

const (
	separator = "---"
	// maxFlowItems is the longest List in flow style that stays so, which takes encoding it whole.
	maxFlowItems = 100
)

// YAML returns the stream with its patches. What no patch touched is as it was
// written, but in UTF-8 with LF line ends.
func (s *Stream) YAML() ([]byte, error) {
	var out []byte
	for _, p := range s.parts {
		text, err := p.yaml()
		if err != nil {
			return nil, fmt.Errorf("writing the document at line %d: %w", p.Line, err)
		}
		if startsStream := p.JSON || p.Line == 1; startsStream && len(out) > 0 && len(text) > 0 {
			if out = withNewline(out); !document.IsMarker(text, separator) {
				out = append(out, separator+"\n"...)
			}
		}
		out = append(out, text...)
	}
	return out, nil
}

func (p *part) root() *yaml.Node {
	if p.edit != nil {
		return p.edit.root
	}
	return p.Root
}

// yaml splices the changes into a document's text. It writes JSON anew, and so
// too a long List in flow style, and the rare layout in which a splice would change a value.
func (p *part) yaml() ([]byte, error) {
	switch {
	case p.JSON && p.Root == nil:
		return nil, nil
	case p.JSON:
		return writeAnew(p.root())
	case p.edit == nil:
		return p.Text, nil
	}
	root := p.edit.repairAnchors(p.edit.root, map[string]*yaml.Node{})
	if items := listItems(root); items == nil || items.Style&yaml.FlowStyle == 0 || len(items.Content) <= maxFlowItems {
		if text, err := splice(p, root); err == nil && (itemsReadAs(text, root) || readsAs(text, root)) {
			return text, nil
		}
	}
	text, err := writeAnew(root)
	return p.withMarkers(text), err
}

// writeAnew writes a value as kubectl would, with no regard for how it was
// written. It takes a List item by item: the encoder keeps all that it is given
// in memory, at hundreds of bytes for each value.
func writeAnew(n *yaml.Node) ([]byte, error) {
	var out []byte
	var errs []error
	write := func(kind yaml.Kind, content ...*yaml.Node) {
		bare, err := fromJSON(toJSON(&yaml.Node{Kind: kind, Content: content}))
		if err == nil {
			var text []byte
			text, err = layout{}.encode(bare)
			out = append(out, text...)
		}
		errs = append(errs, err)
	}
	items := listItems(n)
	writeItems := func() {
		for _, item := range items.Content {
			write(yaml.SequenceNode, item)
		}
	}
	switch {
	case items == nil || len(items.Content) == 0:
		write(n.Kind, n.Content...)
	case items == n:
		writeItems()
	default:
		for key, value := range document.Fields(n) {
			if value == items && key.Value == "items" {
				out = append(out, "items:\n"...)
				writeItems()
			} else {
				write(yaml.MappingNode, key, value)
			}
		}
	}
	return out, errors.Join(errs...)
}

// listItems returns the items of a List or a bare array, or nil.
func listItems(root *yaml.Node) *yaml.Node {
	if items := cmp.Or(document.Get(root, "items"), root); items.Kind == yaml.SequenceNode {
		return items
	}
	return nil
}

func readsAs(text []byte, want *yaml.Node) bool {
	var reader document.Reader
	docs, errs := reader.Read(text)
	return len(errs) == 0 && len(docs) == 1 && docs[0].Root != nil && sameValue(docs[0].Root, want)
}

// itemsReadAs is readsAs for a List in block style, with one item's tree in memory
// at a time. It fails where items share anchors, or the cuts fall elsewhere.
func itemsReadAs(text []byte, want *yaml.Node) bool {
	items := document.Get(want, "items")
	if items == nil || items.Kind != yaml.SequenceNode || len(items.Content) == 0 {
		return false
	}
	dash := strings.Repeat(" ", max(items.Column-1, 0)) + "- "
	pieces := bytes.Split(text, []byte("\n"+dash))
	last := len(items.Content) - 1
	if len(pieces) != 1+len(items.Content) {
		return false
	}
	only := func(i int) *yaml.Node { return &yaml.Node{Kind: yaml.SequenceNode, Content: items.Content[i : i+1]} }
	for i := range last {
		if !readsAs(slices.Concat([]byte(dash), pieces[1+i], []byte("\n")), only(i)) {
			return false
		}
	}
	// What follows the list comes with its last item.
	rest := &yaml.Node{Kind: yaml.MappingNode, Content: slices.Clone(want.Content)}
	rest.Content[valueIndex(rest, "items")] = only(last)
	return readsAs(slices.Concat(pieces[0], []byte("\n"+dash), pieces[1+last]), rest)
}

// withMarkers puts text between the document's own markers.
func (p *part) withMarkers(text []byte) []byte {
	if document.IsMarker(p.Text, separator) {
		text = append([]byte(separator+"\n"), text...)
	}
	if lines := slices.Collect(bytes.Lines(p.Text)); document.IsMarker(lines[len(lines)-1], "...") {
		text = append(text, "...\n"...)
	}
	return text
}

func withNewline(text []byte) []byte {
	if bytes.HasSuffix(text, []byte("\n")) {
		return text
	}
	return append(slices.Clip(text), '\n')
}

// JSON returns the stream with its patches as one value: a lone object as it
// is, and anything else as a List.
func (s *Stream) JSON() ([]byte, error) {
	var value []byte
	switch list := s.resourceList(); {
	case list != nil:
		value = toJSON(list)
	case len(s.Objects) == 1 && len(s.Objects[0].path) == 0:
		value = s.Objects[0].JSON()
	default:
		value = []byte(`{"apiVersion":"v1","kind":"List","items":[`)
		for _, object := range s.Objects {
			value = append(rawjson.AppendComma(value), object.JSON()...)
		}
		value = append(value, "]}"...)
	}
	var out bytes.Buffer
	out.Grow(3 * len(value))
	err := json.Indent(&out, rawjson.EscapeUnprintable(value), "", "  ")
	out.WriteByte('\n')
	return out.Bytes(), err
}

// resourceList returns what kustomize gives a function, if the stream is that.
func (s *Stream) resourceList() *yaml.Node {
	if len(s.parts) != 1 || document.Text(s.parts[0].Root, "kind") != "ResourceList" {
		return nil
	}
	return s.parts[0].root()
}

// FunctionConfig returns, as JSON, the object with which kustomize configured a
// function. It is nil for any other stream. An object that is not a ConfigMap
// loses its metadata, which it has only because kustomize demands it.
func (s *Stream) FunctionConfig() []byte {
	config := document.Get(s.resourceList(), "functionConfig")
	if document.IsNull(config) {
		return nil
	}
	if config.Kind == yaml.MappingNode && document.Text(config, "kind") != "ConfigMap" {
		config = new(*config)
		removeKey(config, "metadata")
	}
	return toJSON(config)
}
