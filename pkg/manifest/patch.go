package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/berth-k8s/berth/pkg/text/document"
)

const (
	opAdd     = "add"
	opRemove  = "remove"
	opReplace = "replace"
)

var errNoSuchPath = errors.New("no such path")

type operation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value"`
}

// edit is a changed version of a document's tree. It copies each node before
// changing it, so a change never leaks through an alias, and the writer can
// tell by identity what is as it was.
type edit struct {
	root *yaml.Node
	// originals maps each copy to the node whose place it took.
	originals map[*yaml.Node]*yaml.Node
}

// Patch applies a JSON Patch of add, remove and replace operations. After an
// error, the stream must not be written.
func (o *Object) Patch(patch []byte) error {
	var operations []operation
	if err := json.Unmarshal(patch, &operations); err != nil {
		return fmt.Errorf("reading the patch: %w", err)
	}
	if o.part.edit == nil {
		o.part.edit = &edit{root: o.part.Root, originals: map[*yaml.Node]*yaml.Node{}}
	}
	e := o.part.edit
	node, err := e.descend(e.own(&e.root), o.path)
	if err != nil {
		return err
	}
	o.node = node
	for _, op := range operations {
		if err := e.apply(node, op); err != nil {
			return fmt.Errorf("cannot %s %s: %w", op.Op, op.Path, err)
		}
	}
	return nil
}

func (e *edit) apply(object *yaml.Node, op operation) error {
	if op.Op != opAdd && op.Op != opRemove && op.Op != opReplace {
		return errors.ErrUnsupported
	}
	if !strings.HasPrefix(op.Path, "/") {
		return errNoSuchPath
	}
	path := strings.Split(op.Path[1:], "/")
	for i, token := range path {
		path[i] = strings.ReplaceAll(strings.ReplaceAll(token, "~1", "/"), "~0", "~")
	}
	parent, err := e.descend(object, path[:len(path)-1])
	if err != nil {
		return err
	}
	var value *yaml.Node
	if op.Op != opRemove {
		if value, err = fromJSON(op.Value); err != nil {
			return err
		}
	}
	// "{}" is how YAML writes an empty block, rather than a choice of style.
	if len(parent.Content) == 0 {
		parent.Style &^= yaml.FlowStyle
	}
	if parent.Kind == yaml.SequenceNode {
		return e.changeList(parent, op.Op, path[len(path)-1], value)
	}
	return e.changeMapping(parent, op.Op, path[len(path)-1], value)
}

// own makes the node in a slot safe to change.
func (e *edit) own(slot **yaml.Node) *yaml.Node {
	if original := *slot; e.originals[original] == nil {
		*slot = e.copyOf(original)
		(*slot).Anchor = ""
	}
	return *slot
}

func (e *edit) copyOf(original *yaml.Node) *yaml.Node {
	n := new(*unpack(document.Resolve(original)))
	n.Content = slices.Clone(n.Content)
	e.originals[n] = original
	return n
}

// descend follows a path from an owned node, and owns each node on the way.
func (e *edit) descend(n *yaml.Node, path []string) (*yaml.Node, error) {
	for _, token := range path {
		i := -1
		if n.Kind == yaml.MappingNode {
			i = valueIndex(n, token)
		} else if index, err := strconv.Atoi(token); err == nil && index < len(n.Content) {
			i = index
		}
		if i < 0 {
			return nil, errNoSuchPath
		}
		if n = e.own(&n.Content[i]); n.Kind == yaml.ScalarNode {
			return nil, errNoSuchPath
		}
	}
	return n, nil
}

// valueIndex finds a key's value in an owned mapping, or returns -1. A key that
// comes from "<<" first becomes the mapping's own.
func valueIndex(mapping *yaml.Node, name string) int {
	for i := len(mapping.Content) - 2; i >= 0; i -= 2 {
		if key := mapping.Content[i]; !document.IsMergeKey(key) && document.Resolve(key).Value == name {
			return i + 1
		}
	}
	merged := document.Get(mapping, name)
	if merged == nil {
		return -1
	}
	mapping.Content = append(mapping.Content, stringNode(name), merged)
	return len(mapping.Content) - 1
}

func (e *edit) changeMapping(mapping *yaml.Node, op, name string, value *yaml.Node) error {
	i := valueIndex(mapping, name)
	switch {
	case i < 0 && op == opAdd:
		mapping.Content = append(mapping.Content, stringNode(name), pack(value))
	case i < 0:
		return errNoSuchPath
	case op == opRemove:
		removeKey(mapping, name)
	default:
		e.replace(&mapping.Content[i], value)
	}
	return nil
}

func removeKey(mapping *yaml.Node, name string) {
	var kept []*yaml.Node
	for pair := range slices.Chunk(mapping.Content, 2) {
		if document.Resolve(pair[0]).Value != name {
			kept = append(kept, pair...)
		}
	}
	if mapping.Content = kept; document.Get(mapping, name) == nil {
		return
	}
	// YAML cannot take a key out of "<<", so the others are spelt out.
	kept = nil
	for key, value := range document.Fields(mapping) {
		if key.Value != name {
			kept = append(kept, key, value)
		}
	}
	mapping.Content = kept
}

func (e *edit) changeList(list *yaml.Node, op, token string, value *yaml.Node) error {
	i, err := strconv.Atoi(token)
	if token == "-" {
		i, err = len(list.Content), nil
	}
	switch {
	case err != nil || i < 0 || i > len(list.Content) || i == len(list.Content) && op != opAdd:
		return errNoSuchPath
	case op == opAdd:
		list.Content = slices.Insert(list.Content, i, pack(value))
	case op == opRemove:
		list.Content = slices.Delete(list.Content, i, i+1)
	default:
		e.replace(&list.Content[i], value)
	}
	return nil
}

// replace gives a slot a new value, and keeps every part of the old one that
// is still right, with its comments and quotes.
func (e *edit) replace(slot **yaml.Node, value *yaml.Node) {
	old := unpack(document.Resolve(*slot))
	switch {
	case sameValue(old, value):
	case old.Kind != value.Kind || len(old.Content) == 0 || len(value.Content) == 0:
		value.LineComment = (*slot).LineComment
		if old.Tag == "!!str" && value.Tag == "!!str" {
			value.Style = cmp.Or(old.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle), value.Style)
		}
		*slot = pack(value)
	case old.Kind == yaml.MappingNode:
		e.replaceFields(e.own(slot), value)
	default:
		e.replaceItems(e.own(slot), value)
	}
}

func (e *edit) replaceFields(mapping, value *yaml.Node) {
	for key := range document.Fields(new(*mapping)) {
		if document.Get(value, key.Value) == nil {
			removeKey(mapping, key.Value)
		}
	}
	for key, field := range document.Fields(value) {
		if i := valueIndex(mapping, key.Value); i >= 0 {
			e.replace(&mapping.Content[i], field)
		} else {
			mapping.Content = append(mapping.Content, key, pack(field))
		}
	}
}

func (e *edit) replaceItems(list, value *yaml.Node) {
	old := map[string]*yaml.Node{}
	for _, item := range list.Content {
		old[string(toJSON(item))] = item
	}
	list.Content = value.Content
	for i, item := range list.Content {
		if text := string(toJSON(item)); old[text] != nil {
			list.Content[i], old[text] = old[text], nil
		}
	}
}

// repairAnchors returns n with every alias after its anchor again. Where an
// anchored node was changed or removed, its first alias takes its place.
func (e *edit) repairAnchors(n *yaml.Node, defined map[string]*yaml.Node) *yaml.Node {
	if target := document.Resolve(n); target.Anchor != "" {
		if defined[target.Anchor] == target {
			if n == target {
				return &yaml.Node{Kind: yaml.AliasNode, Value: target.Anchor, Alias: target}
			}
			return n
		}
		n, defined[target.Anchor] = target, target
	}
	repaired := n
	for i, child := range n.Content {
		if changed := e.repairAnchors(child, defined); changed != child {
			if e.originals[repaired] == nil {
				repaired = e.copyOf(n)
			}
			repaired.Content[i] = changed
		}
	}
	return repaired
}
