package merge

import (
	"slices"
	"strconv"

	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// Change is what turns one set of items into another. Order does not count, so
// that items which another webhook appended after ours cause no shuffling.
type Change struct {
	before, after Items
	// removed holds rising positions in each list of before.
	removed [lists][]int
	added   [lists]Items
}

// Diff returns the change from before to after.
func Diff(before, after Items) Change {
	change := Change{before: before, after: after}
	held := before.lists() | after.lists()
	for list := range lists {
		if held.has(list) {
			change.removed[list], change.added[list] = diffList(before.In(list), after.In(list))
		}
	}
	return change
}

// Items returns those that the change takes away or brings.
func (c *Change) Items() []*Item {
	var items []*Item
	for list := range lists {
		for _, i := range c.removed[list] {
			items = append(items, &c.before.In(list)[i])
		}
		for i := range c.added[list] {
			items = append(items, &c.added[list][i])
		}
	}
	return items
}

func diffList(before, after Items) (removed []int, added Items) {
	// Nearly always, after is some of before, untouched, and then new items.
	for i := range before {
		if len(after) > 0 && before[i].identical(&after[0]) {
			after = after[1:]
		} else {
			removed = append(removed, i)
		}
	}
	if len(removed) == 0 || !shareKeys(before, removed, after) {
		return removed, after
	}

	wanted := map[digest]int{}
	digests := make([]digest, 0, 4)
	for i := range after {
		digests = append(digests, after[i].digest())
		wanted[digests[i]]++
	}
	removed = slices.DeleteFunc(removed, func(i int) bool { return take(wanted, before[i].digest()) })
	for i := range after {
		if take(wanted, digests[i]) {
			added = append(added, after[i])
		}
	}
	return removed, added
}

// shareKeys reports whether an item at one of the positions could equal one of
// the others. It spares most changes the cost of digests.
func shareKeys(items Items, positions []int, others Items) bool {
	keys := map[[2]string]bool{}
	for i := range others {
		keys[[2]string{others[i].Key, others[i].Value}] = true
	}
	return slices.ContainsFunc(positions, func(i int) bool { return keys[[2]string{items[i].Key, items[i].Value}] })
}

// take removes one of a digest from a multiset, if it holds one.
func take(set map[digest]int, d digest) bool {
	if set[d] == 0 {
		return false
	}
	set[d]--
	return true
}

// lists returns those that change.
func (c *Change) lists() Lists {
	var set Lists
	for list := range lists {
		if len(c.removed[list])+len(c.added[list]) > 0 {
			set |= 1 << list
		}
	}
	return set
}

// Patch adds the operations that make a change to the fields of the pod at
// pointer. The change must start from fs.Items.
func (fs *Fields) Patch(patch *rawjson.Patch, pointer string, change *Change) {
	p := patcher{patch: patch, pointer: pointer, fields: fs, change: change, changed: change.lists(), left: change.after.lists()}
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
		p.patch.Add(p.change.after.appendField(p.patch.Scratch(), f), p.pointer, f.pointer)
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
	before, added := p.change.before.In(f.list), p.change.added[f.list]
	for _, i := range p.change.removed[f.list] {
		if added.indexOfKey(before[i].Key) < 0 {
			p.patch.Remove(p.pointer, f.pointer, "/", rawjson.Segment(before[i].Key))
		}
	}
	for i := range added {
		p.patch.Add(rawjson.AppendString(p.patch.Scratch(), added[i].Value), p.pointer, f.pointer, "/", rawjson.Segment(added[i].Key))
	}
}

func (p *patcher) elements(f *field) {
	before, removed, added := p.change.before.In(f.list), p.change.removed[f.list], p.change.added[f.list]
	if len(removed) == len(before) {
		p.patch.Replace(added.appendField(p.patch.Scratch(), f), p.pointer, f.pointer)
		return
	}
	// From the end, so that the positions still to come hold.
	for _, i := range slices.Backward(removed) {
		// An edited item keeps its place: eviction heeds the first toleration that matches.
		if edit := added.indexOfKey(before[i].Key); edit >= 0 {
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
		if items[i].Key == key {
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
