package simulate

import (
	"math"
	"slices"
)

// tally counts some pods in each domain of a topology.
type tally struct {
	*topology
	// counted is set for a spread, which counts only the pods on these nodes, and none that is terminating.
	counted *nodeSet
	// few and many hold each occupied domain once. Most groups are small, and a scan of those beats a map.
	few  []domainPods
	many map[int32]int32
}

type domainPods struct{ domain, pods int32 }

const fewDomains = 12

// tallyIn returns the one among some tallies that counts in this way. It adds one if there is none.
func tallyIn(tallies *[]*tally, over *topology, counted *nodeSet) (_ *tally, added bool) {
	for _, t := range *tallies {
		if t.topology == over && t.counted == counted {
			return t, false
		}
	}
	t := &tally{topology: over, counted: counted}
	*tallies = append(*tallies, t)
	return t, true
}

func (g *group) tally(over *topology, counted *nodeSet) *tally {
	t, added := tallyIn(&g.tallies, over, counted)
	if added {
		for _, pod := range g.members {
			t.add(pod, 1)
		}
	}
	return t
}

// add counts a pod where it is now.
func (t *tally) add(pod *podInfo, count int32) {
	if !t.labelled.has(pod.node) || t.counted != nil && (pod.Terminating || !t.counted.has(pod.node)) {
		return
	}
	domain := t.domainOf[pod.node]
	for i := range t.few {
		if t.few[i].domain == domain {
			if t.few[i].pods += count; t.few[i].pods == 0 {
				t.few = slices.Delete(t.few, i, i+1)
			}
			return
		}
	}
	switch pods := t.many[domain]; {
	case pods == 0 && len(t.few) < fewDomains:
		t.few = append(t.few, domainPods{domain, count})
	case pods+count == 0:
		delete(t.many, domain)
	case t.many == nil:
		t.many = map[int32]int32{domain: count}
	default:
		t.many[domain] = pods + count
	}
}

// at returns the number of pods in a node's domain.
func (t *tally) at(node int) int32 {
	domain := t.domainOf[node]
	for _, d := range t.few {
		if d.domain == domain {
			return d.pods
		}
	}
	return t.many[domain]
}

// occupied returns how many domains have a pod.
func (t *tally) occupied() int { return len(t.few) + len(t.many) }

// least returns the number of pods in the emptiest of so many domains.
func (t *tally) least(domains int) int32 {
	if t.occupied() < max(domains, 1) {
		return 0
	}
	least := int32(math.MaxInt32)
	for _, d := range t.few {
		least = min(least, d.pods)
	}
	for _, pods := range t.many {
		least = min(least, pods)
	}
	return least
}
