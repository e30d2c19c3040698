package scheduling

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// Item is one element of a list. Only the fields of its own list are set.
type Item struct {
	List List
	// Canonical promises that JSON is as rawjson.AppendCanonical writes it.
	Canonical bool
	// Hard is set for a spread constraint that says DoNotSchedule.
	Hard bool
	// NamesNamespaces is set for a pod affinity term that has namespaces or a namespaceSelector.
	NamesNamespaces bool
	// Pair belongs to NodeSelector, Toleration to Tolerations, Term to
	// NodeRequired, and TopologyKey and Counting to the lists that count pods.
	Pair        kube.Label
	Toleration  Toleration
	Term        *Term
	TopologyKey string
	Counting    Counting
	// JSON is the element as it is written. A pair has none.
	JSON []byte
}

// PairItem returns an item of NodeSelector.
func PairItem(pair kube.Label) Item { return Item{List: NodeSelector, Pair: pair} }

// Key returns the one node label or taint that the item is about, or "".
func (it *Item) Key() string {
	switch it.List {
	case NodeSelector:
		return it.Pair.Key
	case Tolerations:
		return it.Toleration.Key
	default:
		return it.TopologyKey
	}
}

// AppendCanonical appends the item in a form that does not depend on how it
// was written. A node selector's pair is an object of one member.
func (it *Item) AppendCanonical(b []byte) []byte {
	switch {
	case it.List == NodeSelector:
		return append(it.appendTo(append(b, '{')), '}')
	case it.Canonical:
		return append(b, it.JSON...)
	default:
		return rawjson.AppendCanonical(b, it.JSON)
	}
}

// Equal reports whether two items differ only in how they are written.
func (it *Item) Equal(other *Item) bool {
	return it.List == other.List && it.Key() == other.Key() && bytes.Equal(it.CanonicalJSON(), other.CanonicalJSON())
}

// CanonicalJSON costs nothing for an injected item, which may be compared with
// each of the pod's own and be as long as all its labels.
func (it *Item) CanonicalJSON() []byte {
	if it.List != NodeSelector && (it.Canonical || rawjson.PlainlyCanonical(it.JSON)) {
		return it.JSON
	}
	return it.AppendCanonical(make([]byte, 0, len(it.JSON)+len(it.Pair.Key)+len(it.Pair.Value)+len(`{"":""}`)))
}

// appendTo appends the item to its open array or map.
func (it *Item) appendTo(b []byte) []byte {
	if it.List == NodeSelector {
		return rawjson.AppendString(rawjson.AppendName(b, it.Pair.Key), it.Pair.Value)
	}
	return append(rawjson.AppendComma(b), it.JSON...)
}

// Digest identifies an item. It is cryptographic because a tenant who could
// make a collision could pass an item off as an enforced one.
type Digest [16]byte

// Digest returns the first bytes of the SHA-256 of the item's canonical JSON.
func (it *Item) Digest() Digest {
	if it.Term != nil && it.Term.digest != nil {
		return *it.Term.digest
	}
	text := it.JSON
	if !it.Canonical || it.List == NodeSelector {
		text = it.AppendCanonical(make([]byte, 0, 512))
	}
	sum := sha256.Sum256(text)
	return Digest(sum[:len(Digest{})])
}

// AppendIdentity appends a term's JSON, or its digest if that is known already.
func (it *Item) AppendIdentity(b []byte) []byte {
	if it.Term.digest != nil {
		return append(append(b, '#'), it.Term.digest[:]...)
	}
	return append(b, it.JSON...)
}

// Digests is a multiset.
type Digests map[Digest]int

// Take removes one of a digest, if there is one.
func (set Digests) Take(d Digest) bool {
	if set[d] == 0 {
		return false
	}
	set[d]--
	return true
}

// AppendRead appends the reader's next value: an element of a list, or for
// NodeSelector an object of pairs.
func (items Items) AppendRead(r *rawjson.Reader, list List) Items {
	if list == NodeSelector {
		for key := range r.Members() {
			items = append(items, PairItem(kube.Label{Key: r.Keep(key), Value: r.Text()}))
		}
		return items
	}
	items = append(items, Item{List: list})
	item, start := &items[len(items)-1], r.Offset()
	switch list {
	case Tolerations:
		item.Toleration.read(r)
	case NodeRequired:
		var err error
		if item.Term, err = readTerm(r.Any()); err != nil {
			r.Fail(fmt.Errorf("nodeAffinity: %w", err))
		}
	default:
		item.readCounting(r, false)
	}
	item.JSON = r.Since(start)
	return items
}

// Items holds the items of all lists, in order of list.
type Items []Item

// In returns the items of one list.
func (items Items) In(list List) Items {
	start := 0
	for start < len(items) && items[start].List < list {
		start++
	}
	end := start
	for end < len(items) && items[end].List == list {
		end++
	}
	return items[start:end:end]
}

// Has reports whether a pair or a toleration is among the items.
func (items Items) Has(item *Item) bool {
	list := items.In(item.List)
	for i := range list {
		if list[i].Pair == item.Pair && list[i].Toleration == item.Toleration {
			return true
		}
	}
	return false
}

// Same reports whether both hold equal items, in any order.
func (items Items) Same(other Items) bool {
	change := Diff(items, other)
	return change.Lists() == 0
}

// Canonicalize rewrites the items' JSON once, ahead of many comparisons.
func (items Items) Canonicalize() {
	for i := range items {
		if it := &items[i]; it.List != NodeSelector {
			it.JSON, it.Canonical = it.CanonicalJSON(), true
		}
	}
}

// Sort brings items into order of list.
func (items Items) Sort() {
	for i := 1; i < len(items); i++ {
		// Items are large and nearly always in order, so it pays to look first.
		if items[i].List < items[i-1].List {
			slices.SortStableFunc(items, func(a, b Item) int { return int(a.List) - int(b.List) })
			return
		}
	}
}

func (items Items) lists() Lists {
	var set Lists
	for i := range items {
		set |= 1 << items[i].List
	}
	return set
}
