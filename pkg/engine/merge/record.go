package merge

import (
	"crypto/subtle"
	"encoding/base64"
	"slices"

	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// MaxRecordSize bounds a record, in bytes, when it is written and when it is read.
const MaxRecordSize = 16 << 10

const recordVersion = "1"

var digestEncoding = base64.RawURLEncoding

// Record is what Berth changed in a pod, so that it can be undone. It is stored
// as JSON, with a member for each list that changed:
//
//	{"v":1,"group":"web@UID","tolerations":{"added":["DIGEST"],"removed":[{"key":"db"}]}}
//
// An added item is known by the first 16 bytes of the SHA-256 of its canonical
// JSON. Where nothing was added, "left" is the XOR of the digests of the items
// that stayed.
//
// A tenant can write a record, but undoing one only changes what counts as the
// pod's own fields, and the rules then apply as ever.
type Record struct {
	// Group describes the group label, if Berth added it.
	Group string
	lists [lists]listRecord
}

type listRecord struct {
	added   []digest
	removed Items
	left    digest
}

// AppendRecord appends the record of a change. Lists that would take it over
// MaxRecordSize are left out, so that they count as the pod's own from then on;
// whole is then false.
func (c *Change) AppendRecord(b []byte, group string) (record []byte, whole bool) {
	start := len(b)
	b = append(b, `{"v":`+recordVersion...)
	if group != "" {
		b = rawjson.AppendString(rawjson.AppendName(b, "group"), group)
	}
	whole = true
	changed := c.lists()
	for list := range lists {
		if !changed.has(list) {
			continue
		}
		if longer := c.appendList(rawjson.AppendName(b, list.String()), list); len(longer)-start < MaxRecordSize {
			b = longer
		} else {
			whole = false
		}
	}
	return append(b, '}'), whole
}

func (c *Change) appendList(b []byte, list List) []byte {
	b = append(b, '{')
	if added := c.added[list]; len(added) > 0 {
		b = append(b, `"added":[`...)
		for i := range added {
			b = added[i].digest().appendTo(rawjson.AppendComma(b))
		}
		b = append(b, ']')
	} else {
		b = c.after.In(list).digest().appendTo(append(b, `"left":`...))
	}
	if removed := c.removed[list]; len(removed) > 0 {
		before := c.before.In(list)
		b = append(b, `,"removed":[`...)
		for _, i := range removed {
			b = before[i].AppendCanonical(rawjson.AppendComma(b))
		}
		b = append(b, ']')
	}
	return append(b, '}')
}

// digest does not depend on order. It leaves out the tolerations that the API
// server may add to a template's on the way to a pod.
func (items Items) digest() (all digest) {
	for i := range items {
		if !items[i].delaysEviction() {
			one := items[i].digest()
			subtle.XORBytes(all[:], all[:], one[:])
		}
	}
	return all
}

func (d digest) appendTo(b []byte) []byte {
	return append(digestEncoding.AppendEncode(append(b, '"'), d[:]), '"')
}

func readDigest(r *rawjson.Reader) (d digest, valid bool) {
	decoded, err := digestEncoding.DecodeString(r.Text())
	copy(d[:], decoded)
	return d, err == nil && len(decoded) == len(d)
}

// ParseRecord returns nil if the text is not a record that this release reads.
func ParseRecord(text string) *Record {
	if text == "" || len(text) > MaxRecordSize {
		return nil
	}
	record, version, valid := &Record{}, "", true
	r := rawjson.Open([]byte(text))
	for name := range r.Members() {
		switch list := slices.Index(listNames[:], string(name)); {
		case string(name) == "v":
			version = string(r.Raw('0'))
		case string(name) == "group":
			record.Group = r.Text()
		case list >= 0:
			valid = record.lists[list].read(r, List(list)) && valid
		}
	}
	if r.Close() != nil || !valid || version != recordVersion {
		return nil
	}
	return record
}

func (lr *listRecord) read(r *rawjson.Reader, list List) (valid bool) {
	valid = true
	for name := range r.Members() {
		switch string(name) {
		case "added":
			for range r.Elements() {
				d, ok := readDigest(r)
				lr.added, valid = append(lr.added, d), valid && ok
			}
		case "removed":
			for range r.Elements() {
				valid = valid && !r.IsNull()
				if list == NodeSelector {
					lr.removed = appendPairs(lr.removed, r)
				} else {
					lr.removed = append(lr.removed, readItem(r, list))
				}
			}
		case "left":
			d, ok := readDigest(r)
			lr.left, valid = d, valid && ok
		}
	}
	if valid && lr.removed != nil {
		// These go back into the pod, which the API server must be able to decode.
		_, err := lr.removed.Decode(nil)
		valid = err == nil
	}
	return valid
}

// Undo returns the items as they were before the recorded change. Each list is
// judged alone, since re-applying a manifest overwrites some and not others.
// A nil record undoes nothing.
func (rec *Record) Undo(items Items) Items {
	if rec == nil {
		return items
	}
	undone := make(Items, 0, len(items))
	added, found := 0, 0
	for list := range lists {
		before, n := rec.lists[list].undo(items.In(list), list)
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
func (lr *listRecord) undo(items Items, list List) (before Items, found int) {
	if len(lr.added)+len(lr.removed) == 0 {
		return items, 0
	}
	added := map[digest]int{}
	for _, d := range lr.added {
		added[d]++
	}
	withdrawn, taken := map[string]bool{}, map[slot]bool{}
	for i := range items {
		if take(added, items[i].digest()) {
			withdrawn[items[i].Key] = true
			found++
		} else {
			before = append(before, items[i])
			taken[items[i].slot()] = true
		}
	}
	// If the list is not as we left it, its owner has written it anew.
	asLeft := found == len(lr.added) && (found > 0 || items.digest() == lr.left)
	if list == NodeRequired && !asLeft && len(lr.removed) > 0 {
		// Our terms hold the owner's requirements too, so none can go alone.
		return items, found
	}
	exclusive := list == NodeSelector || list == Spread
	for _, item := range lr.removed {
		if exclusive && taken[item.slot()] {
			continue
		}
		if asLeft || list == NodeSelector && withdrawn[item.Key] {
			before = append(before, item)
			taken[item.slot()] = true
		}
	}
	return before, found
}

// slot is what a node selector or the spread constraints may hold only once.
type slot struct{ key, whenUnsatisfiable string }

func (it *Item) slot() slot {
	if it.List == Spread {
		return slot{it.Key, it.Value}
	}
	return slot{key: it.Key}
}
