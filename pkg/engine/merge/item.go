// Package merge combines scheduling fields from sources of different strength,
// and writes the outcome as a JSON Patch.
//
// Every field is treated as a list of items that stay JSON. An item is decoded
// only as far as a conflict needs, so members newer than our types survive.
package merge

import (
	"bytes"
	"crypto/sha256"
	"slices"

	"github.com/berth-k8s/berth/pkg/ruleset"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// List is one of the collections that make up a pod's scheduling fields.
type List uint8

// The lists. NodeSelector is a map in the pod, and a list of pairs here.
const (
	NodeSelector List = iota
	Tolerations
	NodeRequired
	NodePreferred
	PodRequired
	PodPreferred
	AntiRequired
	AntiPreferred
	Spread
	lists
)

// listNames are stored in records, so they never change.
var listNames = [lists]string{
	"nodeSelector", "tolerations", "nodeAffinity.required", "nodeAffinity.preferred",
	"podAffinity.required", "podAffinity.preferred", "podAntiAffinity.required", "podAntiAffinity.preferred",
	"topologySpreadConstraints",
}

func (l List) String() string { return listNames[l] }

// ConstrainsNodes reports whether the list rules nodes out by their labels.
func (l List) ConstrainsNodes() bool { return l == NodeSelector || l == NodeRequired }

// weighted reports whether the list's items wrap a pod affinity term.
func (l List) weighted() bool { return l == PodPreferred || l == AntiPreferred }

// Lists is a set of lists.
type Lists uint16

// ListsOf returns the lists that make up the fields.
func ListsOf(fields ...ruleset.Field) Lists {
	var set Lists
	for _, field := range fields {
		switch field {
		case ruleset.FieldNodeSelector:
			set |= 1 << NodeSelector
		case ruleset.FieldTolerations:
			set |= 1 << Tolerations
		case ruleset.FieldNodeAffinity:
			set |= 1<<NodeRequired | 1<<NodePreferred
		case ruleset.FieldPodAffinity:
			set |= 1<<PodRequired | 1<<PodPreferred
		case ruleset.FieldPodAntiAffinity:
			set |= 1<<AntiRequired | 1<<AntiPreferred
		case ruleset.FieldTopologySpreadConstraints:
			set |= 1 << Spread
		}
	}
	return set
}

func (s Lists) has(list List) bool { return s&(1<<list) != 0 }

// Item is one element of a list.
type Item struct {
	List List
	// Canonical promises that JSON is as rawjson.AppendCanonical writes it.
	Canonical bool
	// Key and Value are a node selector's pair, a toleration's key and value,
	// or a spread constraint's topologyKey and whenUnsatisfiable. A pod
	// affinity term's Key is its topologyKey.
	Key, Value string
	// JSON is the element as it is written. A node selector's pair has none.
	JSON []byte
	// term is a NodeRequired item, once it has been decoded.
	term *term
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
	return it.List == other.List && it.Key == other.Key && it.Value == other.Value && bytes.Equal(it.canonical(), other.canonical())
}

// canonical costs nothing for an injected item, which may be compared with
// each of the pod's own and be as long as all its labels.
func (it *Item) canonical() []byte {
	if it.List != NodeSelector && (it.Canonical || rawjson.PlainlyCanonical(it.JSON)) {
		return it.JSON
	}
	return it.AppendCanonical(make([]byte, 0, len(it.JSON)+len(it.Key)+len(it.Value)+len(`{"":""}`)))
}

func (it *Item) identical(other *Item) bool {
	return it.Key == other.Key && it.Value == other.Value && bytes.Equal(it.JSON, other.JSON)
}

// appendTo appends the item to its open array or map.
func (it *Item) appendTo(b []byte) []byte {
	if it.List == NodeSelector {
		return rawjson.AppendString(rawjson.AppendName(b, it.Key), it.Value)
	}
	return append(rawjson.AppendComma(b), it.JSON...)
}

// digest identifies an item. It is cryptographic because a tenant who could
// make a collision could pass an item off as an enforced one.
type digest [16]byte

func (it *Item) digest() digest {
	sum := sha256.Sum256(it.canonical())
	return digest(sum[:len(digest{})])
}

// readItem reads an element of any list but NodeSelector.
func readItem(r *rawjson.Reader, list List) Item {
	item, start := Item{List: list}, r.Offset()
	item.readKeys(r)
	item.JSON = r.Since(start)
	return item
}

func (it *Item) readKeys(r *rawjson.Reader) {
	key, value := "topologyKey", "whenUnsatisfiable"
	if it.List == Tolerations {
		key, value = "key", "value"
	}
	for name := range r.Members() {
		switch {
		case it.List == NodeRequired, it.List == NodePreferred:
		case it.List.weighted():
			if string(name) == "podAffinityTerm" {
				it.Key = readTopologyKey(r)
			}
		case string(name) == key:
			it.Key = r.Text()
		case string(name) == value && (it.List == Tolerations || it.List == Spread):
			it.Value = r.Text()
		}
	}
}

func readTopologyKey(r *rawjson.Reader) (key string) {
	for name := range r.Members() {
		if string(name) == "topologyKey" {
			key = r.Text()
		}
	}
	return key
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

// Same reports whether both hold equal items, in any order.
func (items Items) Same(other Items) bool {
	change := Diff(items, other)
	return change.lists() == 0
}

// Canonicalize rewrites the items' JSON once, ahead of many comparisons.
func (items Items) Canonicalize() {
	for i := range items {
		if it := &items[i]; it.List != NodeSelector {
			it.JSON, it.Canonical = it.canonical(), true
		}
	}
}

func (items Items) sort() {
	slices.SortStableFunc(items, func(a, b Item) int { return int(a.List) - int(b.List) })
}
