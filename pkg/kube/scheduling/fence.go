package scheduling

import (
	"math/bits"
	"slices"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube"
)

// Bar closes the nodes that have certain values of one label. A node without the label is open.
type Bar struct {
	Key string
	// Values are the closed ones or, if Inverse is set, the only open ones. They are sorted.
	Values  []string
	Inverse bool

	// ways are the alternatives that a node has to be open.
	ways []Requirement
}

func (b *Bar) closes(value string) bool {
	_, listed := slices.BinarySearch(b.Values, value)
	return listed != b.Inverse
}

// impliedBy reports whether one of a term's requirements rules out the closed
// nodes. The admission policy asks the same, and must accept all that this does.
func (b *Bar) impliedBy(t *Term) bool {
	for i := range t.Requirements {
		switch r := &t.Requirements[i]; {
		case r.Key != NodeKey{Name: b.Key}:
		case r.Operator == corev1.NodeSelectorOpDoesNotExist,
			r.Operator == corev1.NodeSelectorOpIn && !slices.ContainsFunc(r.Values, b.closes),
			r.Operator == corev1.NodeSelectorOpNotIn && !b.Inverse && !slices.ContainsFunc(b.Values, func(v string) bool { return r.Accepts(v, true) }):
			return true
		}
	}
	return false
}

// Fence is the nodes that a pod must be kept off, whatever it tolerates. Goroutines may share it.
type Fence struct {
	// bars has each key once, in order.
	bars  []Bar
	terms Terms
	// recent holds the last few terms that were narrowed, since replicas bring the same.
	recent [4]atomic.Pointer[narrowing]
	next   atomic.Uint32
}

// narrowing is what a term became. It points into no request.
type narrowing struct {
	term string
	// pinned has a bit for each bar that the selector implied.
	pinned uint64
	terms  Terms
}

// maxRemembered bounds a narrowing's JSON.
const maxRemembered = 4 << 10

// NewFence takes at most 64 bars, with distinct keys. It returns nil for none.
func NewFence(bars []Bar) *Fence {
	if len(bars) == 0 {
		return nil
	}
	f := &Fence{bars: slices.SortedFunc(slices.Values(bars), func(a, b Bar) int { return strings.Compare(a.Key, b.Key) })}
	for i := range f.bars {
		switch b := &f.bars[i]; {
		case !b.Inverse:
			b.ways = []Requirement{NewRequirement(b.Key, corev1.NodeSelectorOpNotIn, b.Values...)}
		case len(b.Values) == 0:
			b.ways = []Requirement{NewRequirement(b.Key, corev1.NodeSelectorOpDoesNotExist)}
		default:
			b.ways = []Requirement{NewRequirement(b.Key, corev1.NodeSelectorOpDoesNotExist), NewRequirement(b.Key, corev1.NodeSelectorOpIn, b.Values...)}
		}
	}
	f.terms = f.narrow(0, anyNode[0])
	return f
}

// Terms returns the fence as required node affinity.
func (f *Fence) Terms() Terms { return f.terms }

func (f *Fence) barOn(key string) *Bar {
	if i, found := slices.BinarySearchFunc(f.bars, key, func(b Bar, key string) int { return strings.Compare(b.Key, key) }); found {
		return &f.bars[i]
	}
	return nil
}

// Bars reports whether the fence tests a key.
func (f *Fence) Bars(key NodeKey) bool { return !key.Field && f.barOn(key.Name) != nil }

// Closes reports whether the nodes with a label are closed.
func (f *Fence) Closes(label kube.Label) bool {
	b := f.barOn(label.Key)
	return b != nil && b.closes(label.Value)
}

// Touches is false for an item that cannot contradict the fence, which most are.
func (f *Fence) Touches(it *Item) bool {
	if it.List == NodeSelector {
		return f.Closes(it.Pair)
	}
	return it.List == NodeRequired && slices.ContainsFunc(it.Term.Requirements, func(r Requirement) bool {
		return f.Bars(r.Key) && !f.barOn(r.Key.Name).impliedBy(it.Term)
	})
}

// Narrow returns the terms that a selection needs to stay off the closed nodes:
// its own, each with what neither it nor the selector implies. It returns false
// if that is over the limits of And.
func (f *Fence) Narrow(s Selection) (Terms, bool) {
	var pinned uint64
	for i := range f.bars {
		if value, found := s.Selector.Lookup(f.bars[i].Key); found && !f.bars[i].closes(value) {
			pinned |= 1 << i
		}
	}
	switch {
	case bits.OnesCount64(pinned) == len(f.bars):
		return s.Terms, true
	case s.Terms == nil:
		return f.recall(pinned, anyNode[0]), true
	case len(s.Terms) == 1 && len(s.Terms[0].Requirements) > 0 && sizeOf(s.Terms) < maxRemembered:
		return f.recall(pinned, s.Terms[0]), true
	}
	narrowed, room := make(Terms, 0, len(s.Terms)), sizeOf(s.Terms)+maxGrowth
	for _, t := range s.Terms {
		start := len(narrowed)
		// An empty term matches no node, and must stay that way.
		if len(t.Requirements) == 0 {
			narrowed = append(narrowed, t)
		} else {
			narrowed = append(narrowed, f.narrow(pinned, t)...)
		}
		if room -= sizeOf(narrowed[start:]); room < 0 || len(narrowed) > max(MaxTerms, len(s.Terms)) {
			return nil, false
		}
	}
	return narrowed, true
}

// recall is narrow, with the terms ready to be written.
func (f *Fence) recall(pinned uint64, t *Term) Terms {
	var text []byte
	if !t.Empty() {
		text = t.Item().JSON
	}
	for i := range f.recent {
		if known := f.recent[i].Load(); known != nil && known.pinned == pinned && known.term == string(text) {
			return known.terms
		}
	}
	terms := f.narrow(pinned, t)
	if terms[0] == t || sizeOf(terms) > maxRemembered {
		return terms
	}
	for i, narrowed := range terms {
		item := narrowed.Item()
		detached, err := readTerm(item.AppendCanonical(nil))
		if err != nil {
			return terms
		}
		detached.digest, terms[i] = new(item.Digest()), detached
	}
	f.recent[f.next.Add(1)%uint32(len(f.recent))].Store(&narrowing{string(text), pinned, terms})
	return terms
}

// narrow returns what one term becomes. It stays one unless a bar has two ways.
func (f *Fence) narrow(pinned uint64, t *Term) Terms {
	terms := Terms{t}
	for i := range f.bars {
		b := &f.bars[i]
		if pinned&(1<<i) != 0 || b.impliedBy(t) {
			continue
		}
		if terms[0] == t {
			terms[0] = t.withRoomFor(len(f.bars) - i)
		}
		ways := b.waysFor(t)
		for _, narrowed := range terms {
			for _, way := range ways[1:] {
				other := narrowed.withRoomFor(len(f.bars) - i)
				other.Requirements = append(other.Requirements, way)
				terms = append(terms, other)
			}
			narrowed.Requirements = append(narrowed.Requirements, ways[0])
		}
	}
	return terms
}

// waysFor leaves out a way that contradicts a term, unless that leaves none.
func (b *Bar) waysFor(t *Term) []Requirement {
	key := NodeKey{Name: b.Key}
	switch {
	case len(b.ways) == 1 || !t.Mentions(key):
		return b.ways
	case !Satisfiable(key, t, &Term{Requirements: b.ways[1:]}):
		return b.ways[:1]
	case !Satisfiable(key, t, &Term{Requirements: b.ways[:1]}):
		return b.ways[1:]
	default:
		return b.ways
	}
}

func (t *Term) withRoomFor(more int) *Term {
	return &Term{Requirements: append(make([]Requirement, 0, len(t.Requirements)+more), t.Requirements...), unknown: t.unknown}
}
