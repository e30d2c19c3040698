// Package record writes and reads the annotation in which Berth notes what it
// changed in a pod.
package record

import (
	"crypto/subtle"
	"encoding/base64"

	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// MaxSize bounds a record, in bytes, when it is written and when it is read.
const MaxSize = 16 << 10

const currentVersion = "1"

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
// A tenant can write a record too, so it is only a claim.
type Record struct {
	// Group describes the group label, if Berth added it.
	Group string
	lists [scheduling.ListCount]listRecord
}

type listRecord struct {
	added   []scheduling.Digest
	removed scheduling.Items
	left    scheduling.Digest
}

// Append appends the record of a change. Lists that would take it over
// MaxSize are left out, so that they count as the pod's own from then on;
// whole is then false.
func Append(b []byte, c *scheduling.Change, group string) (record []byte, whole bool) {
	start := len(b)
	b = append(b, `{"v":`+currentVersion...)
	if group != "" {
		b = rawjson.AppendString(rawjson.AppendName(b, "group"), group)
	}
	whole = true
	changed := c.Lists()
	for list := range scheduling.ListCount {
		if !changed.Has(list) {
			continue
		}
		if longer := appendList(rawjson.AppendName(b, list.String()), c, list); len(longer)-start < MaxSize {
			b = longer
		} else {
			whole = false
		}
	}
	return append(b, '}'), whole
}

func appendList(b []byte, c *scheduling.Change, list scheduling.List) []byte {
	b = append(b, '{')
	if added := c.Added[list]; len(added) > 0 {
		b = append(b, `"added":[`...)
		for i := range added {
			b = appendDigest(rawjson.AppendComma(b), added[i].Digest())
		}
		b = append(b, ']')
	} else {
		b = appendDigest(append(b, `"left":`...), digestOf(c.After.In(list)))
	}
	if removed := c.Removed[list]; len(removed) > 0 {
		before := c.Before.In(list)
		b = append(b, `,"removed":[`...)
		for _, i := range removed {
			b = before[i].AppendCanonical(rawjson.AppendComma(b))
		}
		b = append(b, ']')
	}
	return append(b, '}')
}

// digestOf does not depend on order. It leaves out the tolerations that the API
// server may add to a template's on the way to a pod.
func digestOf(items scheduling.Items) (all scheduling.Digest) {
	for i := range items {
		if !items[i].Toleration.DelaysEviction() {
			one := items[i].Digest()
			subtle.XORBytes(all[:], all[:], one[:])
		}
	}
	return all
}

func appendDigest(b []byte, d scheduling.Digest) []byte {
	return append(digestEncoding.AppendEncode(append(b, '"'), d[:]), '"')
}

func readDigest(r *rawjson.Reader) (d scheduling.Digest, valid bool) {
	decoded, err := digestEncoding.DecodeString(r.Text())
	copy(d[:], decoded)
	return d, err == nil && len(decoded) == len(d)
}

// Parse returns nil if the text is not a record that this release reads.
func Parse(text string) *Record {
	if text == "" || len(text) > MaxSize {
		return nil
	}
	// Removed items go back into the pod, and must mean the same to the API server as to us.
	canonical, err := rawjson.Unambiguous([]byte(text))
	if err != nil {
		return nil
	}
	record, version, valid := &Record{}, "", true
	r := rawjson.Open(canonical)
	for name := range r.Members() {
		switch list := scheduling.ListNamed(string(name)); {
		case string(name) == "v":
			version = string(r.Raw('0'))
		case string(name) == "group":
			record.Group = r.Text()
		case list < scheduling.ListCount:
			valid = record.lists[list].read(r, list) && valid
		}
	}
	if r.Close() != nil || !valid || version != currentVersion {
		return nil
	}
	return record
}

func (lr *listRecord) read(r *rawjson.Reader, list scheduling.List) (valid bool) {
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
				lr.removed = lr.removed.AppendRead(r, list)
			}
		case "left":
			d, ok := readDigest(r)
			lr.left, valid = d, valid && ok
		}
	}
	if valid && lr.removed != nil {
		_, err := lr.removed.Decode()
		valid = err == nil
	}
	return valid
}
