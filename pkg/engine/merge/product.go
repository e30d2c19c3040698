package merge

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

// and returns terms that accept just the nodes that both sets accept, or false
// if that is over the limits. Nil accepts every node. Only base may be the
// pod's own: its terms stay as they are wherever they can.
//
// A node must match one term of a set, so appending would widen it. Instead
//
//	(arm | amd) and (ssd | amd) = arm,ssd | arm,amd | amd
//
// where amd needs nothing added, and arm,amd is left out as a contradiction.
func and(base, other []*term) ([]*term, bool) {
	if base == nil {
		return other, true
	}
	if other == nil {
		return base, true
	}
	var product []*term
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
		return []*term{{}}, true
	case slices.Equal(product, base) || len(product) > MaxTerms || sizeOf(product) > maxPrunedSize:
		return product, true
	default:
		return prune(product), true
	}
}

func appendProduct(product []*term, b *term, other []*term) []*term {
	if b.empty() || slices.ContainsFunc(other, b.implies) {
		return append(product, b)
	}
	for _, o := range other {
		if both := b.and(o); both != nil && !o.empty() {
			product = append(product, both)
		}
	}
	return product
}

// prune drops each term that only narrows another: a | a,b is a.
func prune(terms []*term) []*term {
	var kept []*term
	for i, t := range terms {
		narrowsLater := func(later *term) bool { return t.implies(later) && !later.implies(t) }
		if t.unknown != nil || !slices.ContainsFunc(kept, t.implies) && !slices.ContainsFunc(terms[i+1:], narrowsLater) {
			kept = append(kept, t)
		}
	}
	return kept
}

func sizeOf(terms []*term) int {
	size := 0
	for _, t := range terms {
		size += t.size()
	}
	return size
}
