package document

import (
	"cmp"
	"iter"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Type is the type of a Kubernetes object.
type Type struct {
	APIVersion, Kind string
}

// Object is a Kubernetes object in a document.
type Object struct {
	// Type is the object's own, or the one that a list such as PodList implies.
	Type
	Node *yaml.Node
	// Path holds the keys and indexes that lead to Node from the root.
	Path []string
}

// Objects yields the objects in a document: the root itself, or the items of a
// List, a typed list or a bare array.
func Objects(root *yaml.Node) iter.Seq[Object] {
	return func(yield func(Object) bool) {
		yieldObjects(Object{Node: root}, yield)
	}
}

func yieldObjects(o Object, yield func(Object) bool) bool {
	o.APIVersion = cmp.Or(Text(o.Node, "apiVersion"), o.APIVersion)
	o.Kind = cmp.Or(Text(o.Node, "kind"), o.Kind)
	items, path, implied := o.Node, o.Path, Type{}
	// kubectl takes whatever has items for a list, however its kind is spelt.
	itemKind, isList := strings.CutSuffix(o.Kind, "List")
	if Get(o.Node, "items") != nil && (isList || o.Kind != "" && Text(o.Node, "metadata", "name") == "") {
		items, path = Get(o.Node, "items"), append(slices.Clip(path), "items")
		if isList && itemKind != "" && itemKind != "Resource" {
			implied = Type{APIVersion: o.APIVersion, Kind: itemKind}
		}
	}
	if IsNull(items) {
		return true
	}
	if items.Kind != yaml.SequenceNode {
		return yield(o)
	}
	for i, item := range items.Content {
		if !yieldObjects(Object{Type: implied, Node: Resolve(item), Path: append(slices.Clip(path), strconv.Itoa(i))}, yield) {
			return false
		}
	}
	return true
}
