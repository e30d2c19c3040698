package simulate

import (
	"math"
	"slices"
)

// Rollout is one workload's pods being made again. Unless its strategy is
// AllAtOnce, it goes on to the next pod only when the last replacement has a node.
type Rollout struct {
	Strategy     Strategy
	Replacements []*Replacement
	// Spare, if any, is one more pod that is to fit when all have settled, such
	// as the first of the next rolling update. It takes no room.
	Spare *Replacement
	// Late makes it start when the others have ended, as one must that follows their pods.
	Late bool
}

// Outcome is how a rollout fares. The scheduler is free to choose among the
// nodes that fit, and pods may be replaced in any order, so Roll makes many trials.
type Outcome struct {
	// Least and Most count its pods that found no node in any one trial, and Best in the best for all rollouts.
	Least, Best, Most int
	// Of its Trials, Failed left it a pod with no node. Stalled had no node for
	// its spare, or for a new pod beside the old one that it replaces.
	Trials, Failed, Stalled int
	// Pending is from the best trial if that left any, else from another that did. So is Stall.
	Pending Shortfall
	Stall   Obstacles
	// OnNewNodes holds the pods that needed an autoscaler in the best trial. If only the spare did, it has none, and is not nil.
	OnNewNodes Shortfall
}

// Shortfall is some pods, and what kept the first of them off the nodes.
type Shortfall struct {
	Pods      []*Pod
	Obstacles Obstacles
}

// Trials returns how many Roll should make for so many pods, to take about the same time for any number.
func Trials(pods int) int {
	const placements, fewest, most = 200_000, 2, 256
	return min(max(placements/(pods+1), fewest), most)
}

// Roll returns each rollout's outcome, and leaves the cluster as the best trial
// did: the one with the fewest pods Pending. The same input gives the same result.
//
// One trial is orderly: a replacement goes back to its old node if it can, and
// else those with the least choice go first. It wins a tie. The others are random.
func (c *Cluster) Roll(rollouts []*Rollout, trials int) []Outcome {
	outcomes := make([]Outcome, len(rollouts))
	var busy, idle []progress
	for i, rollout := range rollouts {
		outcomes[i].Least = math.MaxInt
		for _, r := range rollout.Replacements {
			c.compile(r)
		}
		if rollout.Spare != nil {
			c.compile(rollout.Spare) // The same items have just been decoded.
		}
		if p := (progress{Rollout: rollout, outcome: &outcomes[i]}); len(rollout.Replacements) > 0 {
			busy = append(busy, p)
		} else {
			idle = append(idle, p)
		}
	}
	if len(busy) == 0 {
		trials = 1
	}
	all := slices.Concat(busy, idle)
	restore := c.Checkpoint()
	best, fewest := orderly, math.MaxInt
	for seed := trials - 1; seed >= orderly; seed-- {
		restore()
		// A small change keeps its many trials, however many workloads only have a spare to try.
		taking := all
		if seed >= Trials(len(idle)) {
			taking = all[:len(busy)]
		}
		t, pending := newTrial(c, taking, seed), 0
		t.run(seed == orderly)
		for i := range t.rollouts {
			pending += t.rollouts[i].record()
		}
		if pending <= fewest {
			best, fewest = seed, pending
		}
	}
	if best != orderly {
		restore()
		newTrial(c, all, best).run(true)
	}
	return outcomes
}

// record adds a trial to the outcome, and returns how many pods it stranded.
func (p *progress) record() int {
	o, count := p.outcome, len(p.stranded)
	o.Least, o.Most, o.Failed, o.Trials = min(o.Least, count), max(o.Most, count), o.Failed+min(count, 1), o.Trials+1
	if p.stalled {
		o.Stalled++
	}
	return count
}
