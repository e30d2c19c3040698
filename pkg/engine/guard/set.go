package guard

import (
	"iter"
	"math/bits"
	"slices"
	"sync"
)

// set has a bit for each node's position. It never changes once made.
type set []uint64

func newSet(nodes int) set { return make(set, (nodes+63)/64) }

func (s set) add(node int) { s[node/64] |= 1 << (node % 64) }

func (s set) empty() bool {
	return !slices.ContainsFunc(s, func(word uint64) bool { return word != 0 })
}

func (s set) within(other set) bool {
	for i := range s {
		if s[i]&^other[i] != 0 {
			return false
		}
	}
	return true
}

func (s set) meets(other set) bool {
	for i := range s {
		if s[i]&other[i] != 0 {
			return true
		}
	}
	return false
}

func (s set) and(other set) set {
	if s.within(other) {
		return s
	}
	both := slices.Clone(s)
	for i := range both {
		both[i] &= other[i]
	}
	return both
}

func (s set) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(i*64 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// memo remembers answers that take a look at every node. Pods differ far less
// often than they are made, so a request costs the same whatever their number.
type memo[V any] struct {
	mu      sync.RWMutex
	answers map[string]V
	// asked is the length of all their questions.
	asked int
}

// These bound a memo's memory, since a tenant writes the questions. One that is
// full starts afresh.
const maxAnswers, maxAsked = 4096, 2 << 20

func (m *memo[V]) get(question []byte, work func() V) V {
	m.mu.RLock()
	answer, known := m.answers[string(question)]
	m.mu.RUnlock()
	if known {
		return answer
	}
	if answer = work(); len(question) > maxAsked {
		return answer
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.answers == nil || len(m.answers) >= maxAnswers || m.asked+len(question) > maxAsked {
		m.answers, m.asked = map[string]V{}, 0
	}
	m.asked += len(question)
	m.answers[string(question)] = answer
	return answer
}

// appendTexts ends each text with a byte that no label, taint or JSON holds.
func appendTexts[Text ~string | ~[]byte](question []byte, texts ...Text) []byte {
	for _, text := range texts {
		question = append(append(question, text...), 0)
	}
	return question
}
