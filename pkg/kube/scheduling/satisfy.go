package scheduling

import (
	"math"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// Accepts reports whether the requirement allows its key this value or, if
// present is false, allows it to be absent.
func (r *Requirement) Accepts(value string, present bool) bool {
	switch r.Operator {
	case corev1.NodeSelectorOpIn:
		return present && slices.Contains(r.Values, value)
	case corev1.NodeSelectorOpNotIn:
		return !present || !slices.Contains(r.Values, value)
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

// Accepts reports whether the term's requirements on a key allow it a value.
func (t *Term) Accepts(key NodeKey, value string) bool {
	for i := range t.Requirements {
		if r := &t.Requirements[i]; r.Key == key && !r.Accepts(value, true) {
			return false
		}
	}
	return true
}

// Contradiction returns the first key, by name, on which no set of labels
// meets all of the term's requirements.
func (t *Term) Contradiction() (key string, found bool) {
	sorted := append(make([]Requirement, 0, 4), t.Requirements...)
	slices.SortFunc(sorted, func(a, b Requirement) int { return a.Key.Compare(b.Key) })
	for start, end := 0, 0; start < len(sorted); start = end {
		for end < len(sorted) && sorted[end].Key == sorted[start].Key {
			end++
		}
		if !Satisfiable(sorted[start].Key, &Term{Requirements: sorted[start:end]}) {
			return sorted[start].Key.Name, true
		}
	}
	return "", false
}

// Satisfiable reports whether some node could meet all that the terms require
// of one key. It takes time linear in their size.
func Satisfiable(key NodeKey, terms ...*Term) bool {
	// A value that all the In lists hold ends with a count of inLists.
	counts, inLists := map[string]int{}, 0
	numbers, absent, present := unbounded, false, false
	for _, t := range terms {
		for i := range t.Requirements {
			r := &t.Requirements[i]
			if r.Key != key {
				continue
			}
			switch r.Operator {
			case corev1.NodeSelectorOpIn:
				for _, value := range r.Values {
					if counts[value] == inLists {
						counts[value]++
					}
				}
				inLists, present = inLists+1, true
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
	for _, t := range terms {
		for i := range t.Requirements {
			if r := &t.Requirements[i]; r.Key == key && r.Operator == corev1.NodeSelectorOpNotIn {
				for _, value := range r.Values {
					delete(counts, value)
				}
			}
		}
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

// narrow applies a Gt or Lt requirement. One that the scheduler cannot parse,
// which includes a signed number, matches no node.
func (in interval) narrow(r *Requirement) interval {
	if len(r.Values) != 1 {
		return interval{}
	}
	bound, err := strconv.ParseInt(r.Values[0], 10, 64)
	switch {
	case err != nil || r.Values[0][0] < '0':
		return interval{}
	case r.Operator == corev1.NodeSelectorOpGt:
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
