package scheduling

import "slices"

const (
	// MaxTerms bounds the terms that combining required node affinity may
	// yield, unless the pod came with more.
	MaxTerms = 256
	// maxGrowth bounds the bytes that one such step may add.
	maxGrowth = 128 << 10
	// maxPrunedSize bounds the terms, in bytes, that are compared pairwise.
	maxPrunedSize = 16 << 10
)

// And returns terms that accept just the nodes that both sets accept, or false
// if that is over the limits. Nil accepts every node. Only base may be the
// pod's own: its terms stay as they are wherever they can.
//
// A node must match one term of a set, so appending would widen it. Instead
//
//	(arm | amd) and (ssd | amd) = arm,ssd | arm,amd | amd
//
// where amd needs nothing added, and arm,amd is left out as a contradiction.
func And(base, other Terms) (Terms, bool) {
	if base == nil {
		return other, true
	}
	if other == nil {
		return base, true
	}
	var product Terms
	room := sizeOf(base) + maxGrowth
	for _, b := range base {
		start := len(product)
		product = appendProduct(product, b, other)
		room -= sizeOf(product[start:])
		if room < 0 || len(product) > max(MaxTerms, len(base)) {
			return nil, false
		}
	}
	switch {
	case product == nil:
		return Terms{{}}, true
	case slices.Equal(product, base) || len(product) > MaxTerms || sizeOf(product) > maxPrunedSize:
		return product, true
	default:
		return prune(product), true
	}
}

func appendProduct(product Terms, b *Term, other Terms) Terms {
	if b.Empty() || slices.ContainsFunc(other, b.Implies) {
		return append(product, b)
	}
	for _, o := range other {
		if both := b.and(o); both != nil && !o.Empty() {
			product = append(product, both)
		}
	}
	return product
}

// prune drops each term that only narrows another: a | a,b is a.
func prune(terms Terms) Terms {
	var kept Terms
	for i, t := range terms {
		narrowsLater := func(later *Term) bool { return t.Implies(later) && !later.Implies(t) }
		if t.unknown != nil || !slices.ContainsFunc(kept, t.Implies) && !slices.ContainsFunc(terms[i+1:], narrowsLater) {
			kept = append(kept, t)
		}
	}
	return kept
}

// sizeOf is about the length of the terms' JSON.
func sizeOf(terms Terms) int {
	size := 0
	for _, t := range terms {
		size += t.Size()
	}
	return size
}

// Size is about the length of the term's JSON.
func (t *Term) Size() int {
	size := len(t.unknown)
	for i := range t.Requirements {
		size += len(t.Requirements[i].json)
	}
	return size
}

// With is And for requirements that contradict no term, and has no limits.
func (terms Terms) With(requirements []Requirement) Terms {
	if len(requirements) == 0 {
		return terms
	}
	if terms == nil {
		return Terms{{Requirements: requirements}}
	}
	longer := slices.Clone(terms)
	for i, t := range terms {
		if !t.Empty() {
			longer[i] = &Term{Requirements: slices.Concat(t.Requirements, requirements), unknown: t.unknown}
		}
	}
	return longer
}

func (t *Term) has(r *Requirement) bool {
	for i := range t.Requirements {
		if own := &t.Requirements[i]; own.Key == r.Key && own.Operator == r.Operator && slices.Equal(own.Values, r.Values) {
			return true
		}
	}
	return false
}

// Implies reports whether t spells out all that another term requires.
func (t *Term) Implies(other *Term) bool {
	for i := range other.Requirements {
		if !t.has(&other.Requirements[i]) {
			return false
		}
	}
	return !other.Empty() && other.unknown == nil
}

// and returns a term that requires what both do, or nil if they contradict.
func (t *Term) and(other *Term) *Term {
	both := &Term{Requirements: slices.Clip(t.Requirements), unknown: t.unknown}
	for i := range other.Requirements {
		if r := &other.Requirements[i]; !t.has(r) {
			both.Requirements = append(both.Requirements, *r)
		}
	}
	for i := range other.Requirements {
		if !Satisfiable(other.Requirements[i].Key, both) {
			return nil
		}
	}
	return both
}
