package scheduling

import (
	"bytes"
	"slices"
)

// Change is what turns one set of items into another. Order does not count, so
// that items which another webhook appended after ours cause no shuffling.
type Change struct {
	Before, After Items
	// Removed holds rising positions in each list of Before.
	Removed [ListCount][]int
	Added   [ListCount]Items
}

// Diff returns the change from before to after.
func Diff(before, after Items) Change {
	change := Change{Before: before, After: after}
	held := before.lists() | after.lists()
	for list := range ListCount {
		if held.Has(list) {
			change.Removed[list], change.Added[list] = diffList(before.In(list), after.In(list))
		}
	}
	return change
}

// Items returns those that the change takes away or brings.
func (c *Change) Items() []*Item {
	var items []*Item
	for list := range ListCount {
		for _, i := range c.Removed[list] {
			items = append(items, &c.Before.In(list)[i])
		}
		for i := range c.Added[list] {
			items = append(items, &c.Added[list][i])
		}
	}
	return items
}

func diffList(before, after Items) (removed []int, added Items) {
	// Nearly always, after is some of before, untouched, and then new items.
	for i := range before {
		if len(after) > 0 && before[i].Pair == after[0].Pair && bytes.Equal(before[i].JSON, after[0].JSON) {
			after = after[1:]
		} else {
			removed = append(removed, i)
		}
	}
	if len(removed) == 0 || !shareKeys(before, removed, after) {
		return removed, after
	}

	wanted := Digests{}
	digests := make([]Digest, 0, 4)
	for i := range after {
		digests = append(digests, after[i].Digest())
		wanted[digests[i]]++
	}
	removed = slices.DeleteFunc(removed, func(i int) bool { return wanted.Take(before[i].Digest()) })
	for i := range after {
		if wanted.Take(digests[i]) {
			added = append(added, after[i])
		}
	}
	return removed, added
}

// shareKeys reports whether an item at one of the positions could equal one of
// the others. It spares most changes the cost of digests.
func shareKeys(items Items, positions []int, others Items) bool {
	// Among many, digests cost less than comparing each with each.
	return len(others) > 8 || slices.ContainsFunc(positions, func(i int) bool {
		return slices.ContainsFunc(others, func(other Item) bool {
			return sameSize(items[i].Term, other.Term) && items[i].Pair == other.Pair && items[i].Toleration == other.Toleration && items[i].TopologyKey == other.TopologyKey && items[i].Hard == other.Hard
		})
	})
}

func sameSize(a, b *Term) bool { return a == nil || len(a.Requirements) == len(b.Requirements) }

// Lists returns those that change.
func (c *Change) Lists() Lists {
	var set Lists
	for list := range ListCount {
		if len(c.Removed[list])+len(c.Added[list]) > 0 {
			set |= 1 << list
		}
	}
	return set
}
