package document

import (
	"iter"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Objects yields the objects in a document: the root itself, or the items of a
// List, a typed list or a bare array. With each comes its kind, which the
// items of a typed list such as PodList need not state.
func Objects(root *yaml.Node) iter.Seq2[*yaml.Node, string] {
	return func(yield func(*yaml.Node, string) bool) {
		yieldObjects(root, "", yield)
	}
}

func yieldObjects(n *yaml.Node, impliedKind string, yield func(*yaml.Node, string) bool) bool {
	if IsNull(n) {
		return true
	}
	kind := Text(n, "kind")
	if kind == "" {
		kind = impliedKind
	}
	items := n
	if itemKind, isList := strings.CutSuffix(kind, "List"); isList {
		if list := Get(n, "items"); list != nil {
			items, impliedKind = list, itemKind
		}
	}
	if IsNull(items) {
		return true
	}
	if items.Kind != yaml.SequenceNode {
		return yield(n, kind)
	}
	for _, item := range items.Content {
		if !yieldObjects(Resolve(item), impliedKind, yield) {
			return false
		}
	}
	return true
}
