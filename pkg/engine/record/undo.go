package record

import (
	"slices"

	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// Voucher says whether Berth could have made a change.
type Voucher interface {
	// Item takes any but a term of required node affinity.
	Item(*scheduling.Item) bool
	Requirement(*scheduling.Requirement) bool
	// Removal says whether Berth could have taken a toleration off the pod.
	Removal(*scheduling.Toleration) bool
}

// Undo returns the items as they were before the recorded change. Each list is
// judged alone, since re-applying a manifest overwrites some and not others.
// A nil record undoes nothing, and a nil voucher vouches for everything.
func (rec *Record) Undo(items scheduling.Items, voucher Voucher) scheduling.Items {
	if rec == nil {
		return items
	}
	undone := make(scheduling.Items, 0, len(items))
	added, found := 0, 0
	for list := range scheduling.ListCount {
		before, n := rec.lists[list].undo(items.In(list), list, voucher)
		undone = append(undone, before...)
		added, found = added+len(rec.lists[list].added), found+n
	}
	if added > 0 && found == 0 {
		// The record was copied from another pod.
		return items
	}
	return undone
}

// undo also returns how many of the added items it found.
func (lr *listRecord) undo(items scheduling.Items, list scheduling.List, voucher Voucher) (before scheduling.Items, found int) {
	if len(lr.added)+len(lr.removed) == 0 {
		return items, 0
	}
	added := scheduling.Digests{}
	for _, d := range lr.added {
		added[d]++
	}
	var withdrawn scheduling.Items
	for i := range items {
		ours := added.Take(items[i].Digest())
		if ours {
			found++
		}
		if ours && (voucher == nil || list == scheduling.NodeRequired || voucher.Item(&items[i])) {
			withdrawn = append(withdrawn, items[i])
		} else {
			before = append(before, items[i])
		}
	}
	// If the list is not as we left it, its owner has written it anew.
	asLeft := found == len(lr.added) && (found > 0 || lr.leaves(items))
	switch {
	case list != scheduling.NodeRequired:
		return lr.restore(before, withdrawn, asLeft, voucher), found
	case !asLeft && len(lr.removed) > 0:
		// Our terms hold the owner's requirements too, so none can go alone.
		return items, found
	case voucher == nil || len(items) == 0:
		return append(before, lr.removed...), found
	}
	restored, sound := vouchedTerms(withdrawn, lr.removed, voucher)
	if !sound {
		return items, found
	}
	return append(before, restored...), found
}

// leaves reports whether these are the items that stayed where none was added.
func (lr *listRecord) leaves(items scheduling.Items) bool {
	// Two equal items cancel out of a digest, so it cannot tell that they are back.
	back := len(lr.removed) > 1 && digestOf(lr.removed) == scheduling.Digest{} &&
		slices.ContainsFunc(items, func(it scheduling.Item) bool { return it.Equal(&lr.removed[0]) })
	return digestOf(items) == lr.left && !back
}

// restore gives back the removed items, but never a second for one slot.
func (lr *listRecord) restore(before, withdrawn scheduling.Items, asLeft bool, voucher Voucher) scheduling.Items {
	if lr.removed == nil {
		return before
	}
	freed, taken := map[slot]bool{}, map[slot]bool{}
	for i := range withdrawn {
		freed[slotOf(&withdrawn[i])] = true
	}
	for i := range before {
		taken[slotOf(&before[i])] = true
	}
	for _, item := range lr.removed {
		if item.List == scheduling.Tolerations && voucher != nil && !voucher.Removal(&item.Toleration) {
			continue
		}
		at, pair := slotOf(&item), item.List == scheduling.NodeSelector
		if (asLeft || pair && freed[at]) && (!taken[at] || !pair && item.List != scheduling.Spread) {
			before, taken[at] = append(before, item), true
		}
	}
	return before
}

// slot is what a node selector or the spread constraints may hold only once.
type slot struct {
	key  string
	hard bool
}

func slotOf(it *scheduling.Item) slot { return slot{it.Key(), it.Hard} }

// vouchedTerms returns the removed terms that open no node but through vouched
// requirements. sound says that those and the voucher account for every withdrawn term.
func vouchedTerms(withdrawn, removed scheduling.Items, voucher Voucher) (restored scheduling.Items, sound bool) {
	var rests scheduling.Terms
	for i := range withdrawn {
		if withdrawn[i].Term.Empty() {
			// It matches no node, so anything in its place would open one.
			return nil, false
		}
		rest := slices.DeleteFunc(slices.Clone(withdrawn[i].Term.Requirements), func(r scheduling.Requirement) bool { return voucher.Requirement(&r) })
		rests = append(rests, &scheduling.Term{Requirements: rest})
	}
	explains := func(own scheduling.Item, rest *scheduling.Term) bool { return rest.Empty() || own.Term.Implies(rest) }
	for _, own := range removed {
		if slices.ContainsFunc(rests, func(rest *scheduling.Term) bool { return explains(own, rest) }) {
			restored = append(restored, own)
		}
	}
	for _, rest := range rests {
		if !rest.Empty() && !slices.ContainsFunc(restored, func(own scheduling.Item) bool { return explains(own, rest) }) {
			return nil, false
		}
	}
	return restored, true
}
