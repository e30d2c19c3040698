package scheduling

import (
	"slices"
	"strconv"

	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// Patch adds the operations that make a change to the fields of the pod at
// pointer. The change must start from fs.Items.
func (fs *Fields) Patch(patch *rawjson.Patch, pointer string, change *Change) {
	p := patcher{patch: patch, pointer: pointer, fields: fs, change: change, changed: change.Lists(), left: change.After.lists()}
	p.field(specField)
}

type patcher struct {
	patch   *rawjson.Patch
	pointer string
	fields  *Fields
	change  *Change
	// left holds the lists that have items after the change.
	changed, left Lists
}

func (p *patcher) field(f *field) {
	switch {
	case p.changed&f.lists == 0:
	case p.fields.present&f.bit == 0:
		p.patch.Add(p.change.After.appendField(p.patch.Scratch(), f), p.pointer, f.pointer)
	case p.left&f.lists == 0 && p.removable(f):
		p.patch.Remove(p.pointer, f.pointer)
	case f.children != nil:
		for _, child := range f.children {
			p.field(child)
		}
	case f.list == NodeSelector:
		p.pairs(f)
	default:
		p.elements(f)
	}
}

// removable reports whether a field that lost its last item goes too. Required
// node affinity always does: the API server refuses it without terms.
func (p *patcher) removable(f *field) bool {
	return f != specField && (p.fields.foreign&f.bit == 0 || f.name == required)
}

func (p *patcher) pairs(f *field) {
	before, added := p.change.Before.In(f.list), p.change.Added[f.list]
	for _, i := range p.change.Removed[f.list] {
		if added.indexOfKey(before[i].Key()) < 0 {
			p.patch.Remove(p.pointer, f.pointer, "/", rawjson.Segment(before[i].Key()))
		}
	}
	for i := range added {
		p.patch.Add(rawjson.AppendString(p.patch.Scratch(), added[i].Pair.Value), p.pointer, f.pointer, "/", rawjson.Segment(added[i].Key()))
	}
}

func (p *patcher) elements(f *field) {
	before, removed, added := p.change.Before.In(f.list), p.change.Removed[f.list], p.change.Added[f.list]
	if len(removed) == len(before) {
		p.patch.Replace(added.appendField(p.patch.Scratch(), f), p.pointer, f.pointer)
		return
	}
	// From the end, so that the positions still to come hold.
	for _, i := range slices.Backward(removed) {
		// An edited item keeps its place: eviction heeds the first toleration that matches.
		if edit := added.indexOfKey(before[i].Key()); edit >= 0 {
			p.patch.Replace(added[edit].JSON, p.pointer, f.pointer, "/", strconv.Itoa(i))
			added = added.without(edit)
		} else {
			p.patch.Remove(p.pointer, f.pointer, "/", strconv.Itoa(i))
		}
	}
	for i := range added {
		p.patch.Add(added[i].JSON, p.pointer, f.pointer, "/-")
	}
}

func (items Items) indexOfKey(key string) int {
	for i := range items {
		if items[i].Key() == key {
			return i
		}
	}
	return -1
}

// without leaves the items themselves as they are.
func (items Items) without(i int) Items {
	if i == 0 {
		return items[1:]
	}
	return slices.Concat(items[:i], items[i+1:])
}
