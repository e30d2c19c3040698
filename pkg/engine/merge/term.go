package merge

import (
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// nodeKey is a node's label, or one of its fields.
type nodeKey struct {
	name  string
	field bool
}

func (k nodeKey) compare(other nodeKey) int {
	return strings.Compare(k.name, other.name)
}

// requirement is a corev1.NodeSelectorRequirement.
type requirement struct {
	key      nodeKey
	operator corev1.NodeSelectorOperator
	values   []string
	json     []byte
}

// term is a corev1.NodeSelectorTerm: a node must meet all its requirements.
// One that is empty matches no node. Terms are never changed once built.
type term struct {
	requirements []requirement
	// unknown holds the members that we do not know, each after a comma.
	unknown []byte
	// json is nil for a term that we derived.
	json []byte
}

func readTerm(data []byte) (*term, error) {
	t := &term{json: data}
	r := rawjson.Open(data)
	for name := range r.Members() {
		field := string(name) == "matchFields"
		if !field && string(name) != "matchExpressions" {
			t.unknown = append(append(rawjson.AppendString(append(t.unknown, ','), name), ':'), r.Any()...)
			continue
		}
		for range r.Elements() {
			t.requirements = append(t.requirements, readRequirement(r, field))
		}
	}
	return t, r.Close()
}

func readRequirement(r *rawjson.Reader, field bool) requirement {
	req, start := requirement{key: nodeKey{field: field}}, r.Offset()
	for name := range r.Members() {
		switch string(name) {
		case "key":
			req.key.name = r.Text()
		case "operator":
			req.operator = corev1.NodeSelectorOperator(r.Text())
		case "values":
			for range r.Elements() {
				req.values = append(req.values, r.Text())
			}
		}
	}
	req.json = r.Since(start)
	return req
}

// equalTo requires a label to have a value.
func equalTo(key, value string) requirement {
	b := rawjson.AppendString([]byte(`{"key":`), key)
	b = rawjson.AppendString(append(b, `,"operator":"In","values":[`...), value)
	return requirement{key: nodeKey{name: key}, operator: corev1.NodeSelectorOpIn, values: []string{value}, json: append(b, "]}"...)}
}

func (t *term) item() Item {
	if t.json != nil {
		return Item{List: NodeRequired, JSON: t.json, term: t}
	}
	b := t.appendRequirements([]byte{'{'}, "matchExpressions", false)
	b = t.appendRequirements(b, "matchFields", true)
	if t.unknown != nil {
		b = append(rawjson.AppendComma(b), t.unknown[1:]...)
	}
	return Item{List: NodeRequired, JSON: append(b, '}'), term: t}
}

func (t *term) appendRequirements(b []byte, name string, field bool) []byte {
	if !slices.ContainsFunc(t.requirements, func(r requirement) bool { return r.key.field == field }) {
		return b
	}
	b = append(rawjson.AppendName(b, name), '[')
	for i := range t.requirements {
		if t.requirements[i].key.field == field {
			b = append(rawjson.AppendComma(b), t.requirements[i].json...)
		}
	}
	return append(b, ']')
}

func (t *term) empty() bool {
	return len(t.requirements) == 0 && t.unknown == nil
}

// size is about the length of the term's JSON.
func (t *term) size() int {
	size := len(t.unknown)
	for i := range t.requirements {
		size += len(t.requirements[i].json)
	}
	return size
}

func (t *term) has(r *requirement) bool {
	for i := range t.requirements {
		if own := &t.requirements[i]; own.key == r.key && own.operator == r.operator && slices.Equal(own.values, r.values) {
			return true
		}
	}
	return false
}

func (t *term) mentions(key nodeKey) bool {
	return slices.ContainsFunc(t.requirements, func(r requirement) bool { return r.key == key })
}

// implies reports whether t spells out all that another term requires.
func (t *term) implies(other *term) bool {
	for i := range other.requirements {
		if !t.has(&other.requirements[i]) {
			return false
		}
	}
	return !other.empty() && other.unknown == nil
}

// and returns a term that requires what both do, or nil if they contradict.
func (t *term) and(other *term) *term {
	both := &term{requirements: slices.Clip(t.requirements), unknown: t.unknown}
	for i := range other.requirements {
		if r := &other.requirements[i]; !t.has(r) {
			both.requirements = append(both.requirements, *r)
		}
	}
	for i := range other.requirements {
		if !satisfiable(other.requirements[i].key, both) {
			return nil
		}
	}
	return both
}

func (t *term) without(key nodeKey) *term {
	return &term{
		requirements: slices.DeleteFunc(slices.Clone(t.requirements), func(r requirement) bool { return r.key == key }),
		unknown:      t.unknown,
	}
}

// accepts reports whether the requirements on a key allow it this value, or,
// if present is false, allow it to be absent.
func (t *term) accepts(key nodeKey, value string, present bool) bool {
	for i := range t.requirements {
		if r := &t.requirements[i]; r.key == key && !r.accepts(value, present) {
			return false
		}
	}
	return true
}

func (r *requirement) accepts(value string, present bool) bool {
	switch r.operator {
	case corev1.NodeSelectorOpIn:
		return present && slices.Contains(r.values, value)
	case corev1.NodeSelectorOpNotIn:
		return !present || !slices.Contains(r.values, value)
	case corev1.NodeSelectorOpExists:
		return present
	case corev1.NodeSelectorOpDoesNotExist:
		return !present
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
		return present && unbounded.narrow(r).holds(value)
	default:
		// An operator newer than we are may allow anything.
		return true
	}
}

// satisfiable reports whether some node could meet all that the terms require
// of one key. It takes time linear in their size.
func satisfiable(key nodeKey, terms ...*term) bool {
	const excluded = -1
	// A value that all the In lists hold ends with a count of inLists.
	counts, inLists := map[string]int{}, 0
	numbers, absent, present := unbounded, false, false
	for _, t := range terms {
		for i := range t.requirements {
			r := &t.requirements[i]
			if r.key != key {
				continue
			}
			switch r.operator {
			case corev1.NodeSelectorOpIn:
				for _, value := range r.values {
					if counts[value] == inLists {
						counts[value]++
					}
				}
				inLists, present = inLists+1, true
			case corev1.NodeSelectorOpNotIn:
				for _, value := range r.values {
					counts[value] = excluded
				}
			case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
				numbers, present = numbers.narrow(r), true
			case corev1.NodeSelectorOpExists:
				present = true
			case corev1.NodeSelectorOpDoesNotExist:
				absent = true
			}
		}
	}
	if absent || inLists == 0 {
		return (!absent || !present) && !numbers.empty()
	}
	for value, count := range counts {
		if count == inLists && (numbers == unbounded || numbers.holds(value)) {
			return true
		}
	}
	return false
}

// interval is the integers strictly between two bounds.
type interval struct{ above, below int64 }

var unbounded = interval{math.MinInt64, math.MaxInt64}

// narrow applies a Gt or Lt requirement. One that the scheduler cannot parse
// matches no node.
func (in interval) narrow(r *requirement) interval {
	if len(r.values) != 1 {
		return interval{}
	}
	bound, err := strconv.ParseInt(r.values[0], 10, 64)
	switch {
	case err != nil:
		return interval{}
	case r.operator == corev1.NodeSelectorOpGt:
		in.above = max(in.above, bound)
	default:
		in.below = min(in.below, bound)
	}
	return in
}

func (in interval) empty() bool {
	return in.above >= in.below || in.above+1 == in.below
}

func (in interval) holds(value string) bool {
	number, err := strconv.ParseInt(value, 10, 64)
	return err == nil && in.above < number && number < in.below
}
