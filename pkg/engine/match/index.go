package match

import (
	"slices"

	"github.com/berth-k8s/berth/pkg/kube"
)

// Index finds the matchers that a subject meets. It files each matcher under
// one of its conditions, its anchor, and tests only those whose anchor holds.
//
// The anchor is the condition that the fewest other matchers share. Of 10,000
// rules {application: postgres, instance: db-N}, each is filed under its
// instance, so a Postgres pod tests one rule and not 10,000.
type Index struct {
	matchers []Matcher
	byKey    [attributes]map[string]*postings
	byPrefix map[string][]int
	// prefixLengths holds each length in byPrefix once.
	prefixLengths []int
	// unanchored matchers have only negative conditions, or none.
	unanchored []int
}

// postings lists the matchers anchored on one key.
type postings struct {
	byValue  map[string][]int
	anyValue []int
}

// NewIndex indexes matchers, which must not change afterwards.
func NewIndex(matchers []Matcher) *Index {
	crowd := census{}
	for _, matcher := range matchers {
		for i := range matcher {
			for _, slot := range matcher[i].slots() {
				crowd[slot]++
			}
		}
	}
	index := &Index{matchers: matchers, byPrefix: map[string][]int{}}
	for id, matcher := range matchers {
		anchor := crowd.leastCrowded(matcher)
		if anchor == nil {
			index.unanchored = append(index.unanchored, id)
		}
		for _, slot := range anchor {
			index.file(slot, id)
		}
	}
	return index
}

// Append appends the positions of the matchers that the subject meets, in
// rising order, to an empty slice.
func (x *Index) Append(ids []int, s *Subject) []int {
	ids = x.appendMatching(ids, x.unanchored, s)
	for on := range attributes {
		if len(x.byKey[on]) == 0 {
			continue
		}
		switch on {
		case PodLabel:
			ids = x.appendAnchored(ids, on, s.Labels, s)
		case NamespaceLabel:
			ids = x.appendAnchored(ids, on, s.NamespaceLabels, s)
		default:
			value, _ := s.lookup(on, "")
			ids = x.appendAnchored(ids, on, kube.Labels{{Value: value}}, s)
		}
	}
	for _, length := range x.prefixLengths {
		if length <= len(s.Namespace) {
			ids = x.appendMatching(ids, x.byPrefix[s.Namespace[:length]], s)
		}
	}
	slices.Sort(ids)
	// Overlapping namespace patterns find one matcher twice.
	return slices.Compact(ids)
}

func (x *Index) appendAnchored(ids []int, on Attribute, labels kube.Labels, s *Subject) []int {
	for _, label := range labels {
		if filed := x.byKey[on][label.Key]; filed != nil {
			ids = x.appendMatching(ids, filed.byValue[label.Value], s)
			ids = x.appendMatching(ids, filed.anyValue, s)
		}
	}
	return ids
}

func (x *Index) appendMatching(ids, candidates []int, s *Subject) []int {
	for _, id := range candidates {
		if x.matchers[id].Matches(s) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (x *Index) file(s slot, id int) {
	if s.kind == prefixSlot {
		x.byPrefix[s.value] = append(x.byPrefix[s.value], id)
		if !slices.Contains(x.prefixLengths, len(s.value)) {
			x.prefixLengths = append(x.prefixLengths, len(s.value))
		}
		return
	}
	if x.byKey[s.on] == nil {
		x.byKey[s.on] = map[string]*postings{}
	}
	filed := x.byKey[s.on][s.key]
	if filed == nil {
		filed = &postings{byValue: map[string][]int{}}
		x.byKey[s.on][s.key] = filed
	}
	if s.kind == anyValueSlot {
		filed.anyValue = append(filed.anyValue, id)
	} else {
		filed.byValue[s.value] = append(filed.byValue[s.value], id)
	}
}

// slot is one list in the index.
type slot struct {
	kind       slotKind
	on         Attribute
	key, value string
}

type slotKind uint8

const (
	valueSlot slotKind = iota
	anyValueSlot
	prefixSlot
)

// slots returns where a condition is filed as an anchor: a subject that meets
// it reaches one of them. A negative condition has none.
func (c *Condition) slots() []slot {
	if c.Op == kube.Exists {
		return []slot{{kind: anyValueSlot, on: c.On, key: c.Key}}
	}
	var slots []slot
	for _, value := range c.anchorValues() {
		slots = append(slots, slot{kind: valueSlot, on: c.On, key: c.Key, value: value})
	}
	for _, prefix := range c.prefixes {
		slots = append(slots, slot{kind: prefixSlot, on: c.On, value: prefix})
	}
	return slots
}

func (c *Condition) anchorValues() []string {
	switch c.Op {
	case kube.Equals:
		return []string{c.Value}
	case kube.In:
		return c.Values
	default:
		return nil
	}
}

// census counts the conditions that could be filed in each slot.
type census map[slot]int

func (c census) leastCrowded(matcher Matcher) []slot {
	var best []slot
	var bestSize int
	for i := range matcher {
		slots, size := matcher[i].slots(), 0
		for _, slot := range slots {
			size = max(size, c[slot])
		}
		if slots != nil && (best == nil || size < bestSize || size == bestSize && slots[0].on < best[0].on) {
			best, bestSize = slots, size
		}
	}
	return best
}
