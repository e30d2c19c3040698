package document

import (
	"iter"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// Resolve returns the node that an alias stands for, and any other as it is.
func Resolve(n *yaml.Node) *yaml.Node {
	if n != nil && n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// IsNull reports whether n is absent, empty or null.
func IsNull(n *yaml.Node) bool {
	return n == nil || n.Kind == yaml.ScalarNode && n.Tag == "!!null"
}

// IsMergeKey reports whether a mapping's key is "<<".
func IsMergeKey(key *yaml.Node) bool {
	return key.Tag == "!!merge"
}

func mergeSources(value *yaml.Node) []*yaml.Node {
	if list := Resolve(value); list.Kind == yaml.SequenceNode {
		return list.Content
	}
	return []*yaml.Node{value}
}

// Fields yields a mapping's keys and values with aliases resolved: its own,
// duplicates too, then those that it merges and does not override. It yields
// nothing for any other node.
func Fields(n *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		if n == nil || n.Kind != yaml.MappingNode {
			return
		}
		pairs := n.Content
		if hasMergeKey(n) {
			pairs = appendMerged(nil, n, map[string]*yaml.Node{})
		}
		for i := 0; i < len(pairs); i += 2 {
			if !yield(Resolve(pairs[i]), Resolve(pairs[i+1])) {
				return
			}
		}
	}
}

func hasMergeKey(mapping *yaml.Node) bool {
	for i := 0; i < len(mapping.Content); i += 2 {
		if IsMergeKey(mapping.Content[i]) {
			return true
		}
	}
	return false
}

// appendMerged appends the pairs whose key no other mapping has supplied.
func appendMerged(pairs []*yaml.Node, mapping *yaml.Node, suppliers map[string]*yaml.Node) []*yaml.Node {
	var sources []*yaml.Node
	// A copy tells this visit from another to the same mapping.
	visit := new(*mapping)
	for i := 0; i < len(mapping.Content); i += 2 {
		key, value := mapping.Content[i], mapping.Content[i+1]
		if IsMergeKey(key) {
			sources = append(sources, mergeSources(value)...)
			continue
		}
		if name := Resolve(key).Value; suppliers[name] == nil || suppliers[name] == visit {
			suppliers[name] = visit
			pairs = append(pairs, key, value)
		}
	}
	for _, source := range sources {
		pairs = appendMerged(pairs, Resolve(source), suppliers)
	}
	return pairs
}

// Get follows keys down from n, and returns nil if one is absent. Of duplicate
// keys it takes the last, as kubectl does.
func Get(n *yaml.Node, keys ...string) *yaml.Node {
	for _, name := range keys {
		var found *yaml.Node
		for key, value := range Fields(n) {
			if key.Value == name {
				found = value
			}
		}
		n = found
	}
	return n
}

// Text returns the scalar under the keys as it was typed, or "".
func Text(n *yaml.Node, keys ...string) string {
	if n = Get(n, keys...); IsNull(n) {
		return ""
	}
	return n.Value
}

// Bool reads an unquoted boolean in any spelling that kubectl takes.
func Bool(n *yaml.Node) (value, ok bool) {
	if n.Kind != yaml.ScalarNode || n.Style != 0 && n.Tag != "!!bool" {
		return false, false
	}
	switch n.Value {
	case "true", "True", "TRUE", "yes", "Yes", "YES", "y", "Y", "on", "On", "ON":
		return true, true
	case "false", "False", "FALSE", "no", "No", "NO", "n", "N", "off", "Off", "OFF":
		return false, true
	default:
		return false, false
	}
}

// Quote makes a piece of input fit for a message: short, and with no control
// characters.
func Quote(text string) string {
	const limit = 80
	if len(text) > limit {
		return strconv.Quote(text[:limit]) + "..."
	}
	return strconv.Quote(text)
}
