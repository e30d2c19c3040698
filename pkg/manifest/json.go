package manifest

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"

	"github.com/berth-k8s/berth/pkg/text/document"
)

// textFields hold only strings, tolerationSeconds aside, in a pod's metadata and scheduling fields.
var textFields = []string{"name", "namespace", "labels", "annotations", "nodeSelector", "tolerations", "matchLabels", "matchExpressions", "matchFields"}

// JSON returns the object as kubectl would send it, but for one thing: an
// unquoted true or 1.10 where a label is due is a string, as typed.
func (o *Object) JSON() []byte {
	n := *o.node
	// The items of a typed list need not state these.
	for _, field := range [][2]string{{"kind", o.Kind}, {"apiVersion", o.APIVersion}} {
		if document.Get(&n, field[0]) == nil && field[1] != "" {
			n.Content = append([]*yaml.Node{stringNode(field[0]), stringNode(field[1])}, n.Content...)
		}
	}
	return jsonWriter{labelsAsText: o.HasPod() || o.IsNamespace()}.append(nil, &n, false)
}

// stringNode returns a string that kubectl too reads as one. The encoder quotes
// "true" and "1" by itself, but not what only YAML 1.1 takes for another type.
func stringNode(value string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
	if _, isBool := document.Bool(n); isBool || value == "<<" {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

type jsonWriter struct {
	labelsAsText bool
}

func (w jsonWriter) append(out []byte, n *yaml.Node, asText bool) []byte {
	switch n.Kind {
	case yaml.MappingNode:
		return w.appendMapping(out, n, asText)
	case yaml.SequenceNode:
		out = append(out, '[')
		for i, item := range n.Content {
			if i > 0 {
				out = append(out, ',')
			}
			out = w.append(out, document.Resolve(item), asText)
		}
		return append(out, ']')
	default:
		return appendScalar(out, n, asText)
	}
}

func (w jsonWriter) appendMapping(out []byte, n *yaml.Node, asText bool) []byte {
	// Of duplicate keys, kubectl takes the last.
	var names []string
	values := map[string]*yaml.Node{}
	for key, value := range document.Fields(n) {
		if values[key.Value] == nil {
			names = append(names, key.Value)
		}
		values[key.Value] = value
	}
	out = append(out, '{')
	for i, name := range names {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(appendString(out, name), ':')
		text := asText && name != "tolerationSeconds" || w.labelsAsText && slices.Contains(textFields, name)
		out = w.append(out, values[name], text)
	}
	return append(out, '}')
}

func appendScalar(out []byte, n *yaml.Node, asText bool) []byte {
	if n.Tag == packedTag {
		return append(out, n.Value...)
	}
	if document.IsNull(n) {
		return append(out, "null"...)
	}
	if asText {
		return appendString(out, n.Value)
	}
	if value, ok := document.Bool(n); ok {
		return strconv.AppendBool(out, value)
	}
	if n.Tag != "!!int" && n.Tag != "!!float" {
		return appendString(out, n.Value)
	}
	if raw := jsontext.Value(n.Value); raw.Kind() == '0' && raw.IsValid() {
		return append(out, raw...)
	}
	// What remains is YAML's own notation, such as 0644 or .5.
	var number float64
	var whole int64
	switch {
	case n.Tag == "!!int" && n.Decode(&whole) == nil:
		return strconv.AppendInt(out, whole, 10)
	case n.Decode(&number) == nil && !math.IsInf(number, 0) && !math.IsNaN(number):
		return strconv.AppendFloat(out, number, 'g', -1, 64)
	default:
		return appendString(out, n.Value)
	}
}

func appendString(out []byte, value string) []byte {
	// The only error is for invalid UTF-8, which is then replaced.
	out, _ = jsontext.AppendQuote(out, value)
	return out
}

// toJSON returns a value as kubectl would read it.
func toJSON(n *yaml.Node) []byte {
	return jsonWriter{}.append(nil, document.Resolve(n), false)
}

func sameValue(a, b *yaml.Node) bool {
	return bytes.Equal(toJSON(a), toJSON(b))
}

// fromJSON returns a tree with no quotes, positions or comments.
func fromJSON(value []byte) (*yaml.Node, error) {
	var reader document.Reader
	docs, errs := reader.Read(slices.Concat([]byte("["), value, []byte("]")))
	if len(errs) > 0 {
		return nil, errs[0]
	}
	if len(docs[0].Root.Content) != 1 {
		return nil, errors.New("not one JSON value")
	}
	return unstyled(docs[0].Root.Content[0]), nil
}

// packedTag marks a scalar that holds a patch's mapping or list as JSON. A tree
// takes twenty times the memory, so it is built only while it is needed. No
// document can have this tag, which is not UTF-8.
const packedTag = "\xffpacked"

func pack(n *yaml.Node) *yaml.Node {
	if len(n.Content) == 0 {
		return n
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: packedTag, Value: string(toJSON(n)), LineComment: n.LineComment}
}

// unpack returns any other node as it is.
func unpack(n *yaml.Node) *yaml.Node {
	if n.Tag != packedTag {
		return n
	}
	tree, _ := fromJSON([]byte(n.Value)) // It was read once before it was packed.
	tree.LineComment = n.LineComment
	return tree
}

func unstyled(n *yaml.Node) *yaml.Node {
	bare := &yaml.Node{Kind: n.Kind, Tag: n.Tag, Value: n.Value}
	for _, child := range n.Content {
		bare.Content = append(bare.Content, unstyled(child))
	}
	if n.Tag == "!!str" {
		bare.Style = stringNode(n.Value).Style
	}
	return bare
}
