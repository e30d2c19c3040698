package ruleset

import (
	"math"
	"sort"
)

// MaxSlot is the highest slot, as it is the highest ordinal of a StatefulSet.
const MaxSlot = math.MaxInt32

// Share is a pool's part of a workload's replicas.
type Share struct {
	Pool string `json:"pool"`
	// Min replicas go here first, in the order of the shares.
	Min int32 `json:"min,omitempty"`
	// Weight is its part of the whole, minimums included.
	Weight int32 `json:"weight,omitempty"`
	// Max is the most that it gets, unless it is 0.
	Max int32 `json:"max,omitempty"`
	// Prefer lets the pod run elsewhere when the pool has no room.
	Prefer bool `json:"prefer,omitempty"`
}

// Shares splits a workload's replicas over pools.
type Shares []Share

// Of returns the position of the share that a slot, from 0 to MaxSlot, belongs to.
//
// The minimums come first. Each later slot goes to the share with the highest
// weight / (2 × count + 1), the earlier on a tie, so that the first n slots are
// the right split for n replicas. If every share is full, the last takes the rest.
func (s Shares) Of(slot int) int {
	rest := int64(slot)
	for i := range s {
		if rest -= int64(s[i].Min); rest < 0 {
			return i
		}
	}
	// A tenant chooses the ordinal, so the slots before it are counted and not walked.
	for i := range s {
		turn := int64(sort.Search(int(min(rest, s[i].turns())), func(turn int) bool { return s.turnsBefore(i, int64(turn)) >= rest }))
		if turn < s[i].turns() && s.turnsBefore(i, turn) == rest {
			return i
		}
	}
	return len(s) - 1
}

// Counts returns how many of so many replicas each share gets.
func (s Shares) Counts(replicas int) []int {
	counts := make([]int, len(s))
	for slot := range replicas {
		counts[s.Of(slot)]++
	}
	return counts
}

// turns is how many slots the share can take beyond its minimum.
func (s *Share) turns() int64 {
	if s.Max == 0 {
		return MaxSlot + 1
	}
	return int64(s.Max - s.Min)
}

// turnsBefore counts the turns of all shares that come before one of share i's.
func (s Shares) turnsBefore(i int, turn int64) int64 {
	weight, divisor, before := int64(s[i].Weight), 2*(int64(s[i].Min)+turn)+1, turn
	for j := range s {
		other := &s[j]
		switch {
		case j == i:
		case weight == 0:
			if other.Weight > 0 || j < i {
				before += other.turns()
			}
		default:
			// The other goes first at each count with (2 × count + 1) × weight ≤ bound.
			bound := int64(other.Weight) * divisor
			if j > i {
				bound--
			}
			before += min(max((bound/weight+1)/2-int64(other.Min), 0), other.turns())
		}
	}
	return before
}
