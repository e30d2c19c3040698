package ruleset

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestSlots(t *testing.T) {
	for want, shares := range map[string]Shares{
		"oossssssosso": {{Pool: "o", Min: 2, Weight: 30}, {Pool: "s", Weight: 70}},
		"ababab":       {{Pool: "a", Weight: 1}, {Pool: "b", Weight: 1}},
		"aabbbccc":     {{Pool: "a", Max: 2}, {Pool: "b", Max: 3}, {Pool: "c"}},
		"bbaaabbb":     {{Pool: "a", Max: 3}, {Pool: "b", Min: 2}},
		"abbbb":        {{Pool: "a", Min: 1}, {Pool: "b", Weight: 1}},
		"bbaaa":        {{Pool: "a"}, {Pool: "b", Weight: 1, Max: 2}},
		"abbb":         {{Pool: "a", Max: 1}, {Pool: "b", Max: 1}},
	} {
		got := ""
		for slot := range len(want) {
			got += shares[shares.Of(slot)].Pool
		}
		assert.Equal(t, want, got)
	}
}

func TestCounts(t *testing.T) {
	shares := Shares{{Min: 2, Weight: 30}, {Weight: 70}}
	for replicas, want := range map[int][]int{0: {0, 0}, 1: {1, 0}, 3: {2, 1}, 10: {3, 7}, 12: {4, 8}, 40: {12, 28}} {
		assert.Equal(t, want, shares.Counts(replicas))
	}
}

func TestTheHighestSlots(t *testing.T) {
	assert.Equal(t, 1, Shares{{Weight: maxWeight}, {Weight: maxWeight}}.Of(MaxSlot))
	assert.Equal(t, 0, Shares{{Weight: maxWeight}, {Weight: maxWeight}}.Of(MaxSlot-1))
	assert.Equal(t, 1, Shares{{Min: MaxSlot, Weight: 1}, {Min: MaxSlot, Weight: maxWeight}}.Of(MaxSlot))
	assert.Equal(t, 1, Shares{{Min: MaxSlot, Weight: 1}, {Weight: maxWeight}}.Of(MaxSlot))
}

// next is the definition: it gives out one slot, knowing all before it.
func next(shares Shares, counts []int) int {
	best := -1
	for i, s := range shares {
		switch {
		case counts[i] < int(s.Min):
			return i
		case s.Max > 0 && counts[i] >= int(s.Max):
		case best < 0 || int(s.Weight)*(2*counts[best]+1) > int(shares[best].Weight)*(2*counts[i]+1):
			best = i
		}
	}
	if best < 0 {
		return len(shares) - 1
	}
	return best
}

func TestSlotsFollowTheirDefinition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shares := Shares(rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Share {
			s := Share{Min: rapid.Int32Range(0, 5).Draw(t, "min"), Weight: rapid.SampledFrom([]int32{0, 1, 2, 3, 9, 30, 70, maxWeight}).Draw(t, "weight")}
			if rapid.Bool().Draw(t, "capped") {
				s.Max = rapid.Int32Range(max(s.Min, 1), 20).Draw(t, "max")
			}
			return s
		}), 1, 5).Draw(t, "shares"))
		counts := make([]int, len(shares))
		for slot := range 120 {
			want := next(shares, counts)
			require.Equal(t, want, shares.Of(slot), "slot %d", slot)
			counts[want]++
		}
	})
}

func TestInvalidShares(t *testing.T) {
	for placement, want := range map[string]string{
		"shares: []":                   "rules[0].shares: is empty",
		"pool: a, shares: [{pool: a}]": "rules[0].shares: cannot be used with pool",
		"shares: [{pool: a, max: 1}, {pool: b, max: 2}]": "rules[0].shares: every share has a max",
		"shares: [{weight: 1}]":                          "rules[0].shares[0].pool: is required",
		"shares: [{pool: a}, {pool: a}]":                 "rules[0].shares[1].pool: is the pool of share 0 too",
		"shares: [{pool: a, min: 3, max: 2}, {pool: b}]": "rules[0].shares[0].min: is above the max of 2",
		"shares: [{pool: a, min: -1}]":                   "rules[0].shares[0].min: must not be negative",
		"shares: [{pool: a, max: 0}, {pool: b}]":         "rules[0].shares[0].max: must be at least 1",
		"shares: [{pool: a, weight: 1000001}]":           "rules[0].shares[0].weight: must be from 0 to 1000000",
		"shares: [{pool: a, weight: 70%}]":               "rules[0].shares[0].weight: ",
		"target: template, shares: [{pool: a}]":          "rules[0].target: one template cannot be split",
		"shares: [{pool: a, max: 1}, {pool: spot}]":      `rules[0].shares[1].pool: no pool is named "spot"`,
	} {
		files, err := ParseFile("rules.yaml", []byte("{apiVersion: berth.dev/v1, kind: Ruleset, pools: [{name: a, nodeLabel: p=a}, {name: b, nodeLabel: p=b}], "+
			"rules: [{name: r, match: {}, "+placement+"}]}"))
		if err == nil {
			err = Link(ConfigMapsOf(files)).Err()
		}
		assert.ErrorContains(t, err, want, placement)
	}
}
