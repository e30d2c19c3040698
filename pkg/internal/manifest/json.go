package manifest

import (
	"math"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"

	"github.com/berth-k8s/berth/pkg/internal/document"
)

// textFields hold only strings in a pod's metadata and scheduling fields.
var textFields = []string{"name", "namespace", "labels", "annotations", "nodeSelector", "matchLabels", "key", "value", "values"}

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

func stringNode(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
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
		out = w.append(out, values[name], asText || w.labelsAsText && slices.Contains(textFields, name))
	}
	return append(out, '}')
}

func appendScalar(out []byte, n *yaml.Node, asText bool) []byte {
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
