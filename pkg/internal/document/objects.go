package document

import (
	"cmp"
	"iter"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Type is the type of a Kubernetes object.
type Type struct {
	APIVersion, Kind string
}

// Objects yields the objects in a document: the root itself, or the items of a
// List, a typed list or a bare array. With each comes its type, which the
// items of a typed list such as PodList need not state.
func Objects(root *yaml.Node) iter.Seq2[*yaml.Node, Type] {
	return func(yield func(*yaml.Node, Type) bool) {
		yieldObjects(root, Type{}, yield)
	}
}

func yieldObjects(n *yaml.Node, implied Type, yield func(*yaml.Node, Type) bool) bool {
	own := Type{APIVersion: cmp.Or(Text(n, "apiVersion"), implied.APIVersion), Kind: cmp.Or(Text(n, "kind"), implied.Kind)}
	items := n
	if itemKind, isList := strings.CutSuffix(own.Kind, "List"); isList && Get(n, "items") != nil {
		items, implied = Get(n, "items"), Type{}
		if itemKind != "" && itemKind != "Resource" {
			implied = Type{APIVersion: own.APIVersion, Kind: itemKind}
		}
	}
	if IsNull(items) {
		return true
	}
	if items.Kind != yaml.SequenceNode {
		return yield(n, own)
	}
	for _, item := range items.Content {
		if !yieldObjects(Resolve(item), implied, yield) {
			return false
		}
	}
	return true
}
