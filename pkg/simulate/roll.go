package simulate

import "math"

// Rollout is one workload's pods being made again. Unless its strategy is
// AllAtOnce, each old pod ends only when the replacement before it has a node.
type Rollout struct {
	Strategy     Strategy
	Replacements []*Replacement
	// Late makes it start when the others have ended, as one must that follows their pods.
	Late bool
}

// Outcome is how a rollout fares. The scheduler is free to choose among the
// nodes that fit, and pods may be replaced in any order, so Roll makes many trials.
type Outcome struct {
	// Least and Most count its pods that found no node in any one trial, and Best in the best for all rollouts.
	Least, Best, Most int
	// Failed counts the trials that left it a pod with no node.
	Failed int
	// Pending is from the best trial if that left any, else from another that did.
	Pending Shortfall
	// OnNewNodes holds the pods that needed an autoscaler in the best trial.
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
	for i, rollout := range rollouts {
		outcomes[i].Least = math.MaxInt
		for _, r := range rollout.Replacements {
			c.compile(r)
		}
	}
	restore := c.Checkpoint()
	best, fewest := orderly, math.MaxInt
	for seed := trials - 1; seed >= orderly; seed-- {
		restore()
		pending := 0
		for i, p := range newTrial(c, rollouts, seed).run(outcomes, seed == orderly) {
			o, count := &outcomes[i], len(p.stranded)
			o.Least, o.Most, o.Failed = min(o.Least, count), max(o.Most, count), o.Failed+min(count, 1)
			pending += count
		}
		if pending <= fewest {
			best, fewest = seed, pending
		}
	}
	if best != orderly {
		restore()
		newTrial(c, rollouts, best).run(outcomes, true)
	}
	return outcomes
}
