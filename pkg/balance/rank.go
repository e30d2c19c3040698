package balance

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// unranked sorts after every rank.
const unranked = math.MaxInt

// replica is a pod on a node.
type replica struct {
	name string
	// domains holds where it is at each level, such as its zone and its node.
	domains []string
	// was is its rank until now.
	was, rank int
}

// rank numbers the replicas of each widest domain from 0, so that removing those
// with the highest ranks leaves every level as even as it can be, the wider first.
// Each changed rank is a write, so as many as possible keep theirs.
func rank(replicas []*replica) {
	if len(replicas) == 0 {
		return
	}
	levels := make([]int, len(replicas[0].domains))
	for i := range levels {
		levels[i] = i
	}
	slices.SortStableFunc(levels, func(a, b int) int { return len(byDomain(replicas, a)) - len(byDomain(replicas, b)) })
	for _, domain := range byDomain(replicas, levels[0]) {
		for _, round := range rounds(domain, levels[1:]) {
			keepRanks(round)
		}
	}
}

func byDomain(replicas []*replica, level int) map[string][]*replica {
	domains := map[string][]*replica{}
	for _, r := range replicas {
		domains[r.domains[level]] = append(domains[r.domains[level]], r)
	}
	return domains
}

func bySeniority(a, b *replica) int {
	return cmp.Or(cmp.Compare(a.was, b.was), strings.Compare(a.name, b.name))
}

// rounds deals out replicas: each round has the next one of every domain of the
// first level. It numbers them in that order, though any order within a round would do.
func rounds(replicas []*replica, levels []int) (dealt [][]*replica) {
	if len(levels) == 0 {
		slices.SortFunc(replicas, bySeniority)
		dealt = slices.Collect(slices.Chunk(replicas, 1))
	} else {
		for _, domain := range byDomain(replicas, levels[0]) {
			for i, r := range slices.Concat(rounds(domain, levels[1:])...) {
				if i == len(dealt) {
					dealt = append(dealt, nil)
				}
				dealt[i] = append(dealt[i], r)
			}
		}
	}
	next := 0
	for _, round := range dealt {
		slices.SortFunc(round, bySeniority)
		for _, r := range round {
			r.rank = next
			next++
		}
	}
	return dealt
}

// keepRanks shares a round's ranks out again, so that a replica that had one of them keeps it.
func keepRanks(round []*replica) {
	first, kept := round[0].rank, make([]bool, len(round))
	var moved []*replica
	for _, r := range round {
		if at := r.was - first; at >= 0 && at < len(round) && !kept[at] {
			r.rank, kept[at] = r.was, true
		} else {
			moved = append(moved, r)
		}
	}
	for at := range kept {
		if !kept[at] {
			moved[0].rank, moved = first+at, moved[1:]
		}
	}
}
