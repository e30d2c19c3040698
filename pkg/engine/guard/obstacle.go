package guard

import (
	"bytes"
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// Cause is why a hard constraint could keep a pod Pending for good.
type Cause uint8

// The causes.
const (
	NoCause Cause = iota
	// Tied to some of the domains.
	Tied
	PendingClaim
	// SharedClaim is ReadWriteOnce, and mounted by several of the pods.
	SharedClaim
	// Unequipped domains lack a device that the pod asks for, or a volume of its class.
	Unequipped
	// Unlabelled is where none of the pod's nodes has the topology key.
	Unlabelled
	// Closed domains count, yet are cordoned, tainted or not selected.
	Closed
	// Pinned is where the pod's node constraints leave it one domain, and its peers may be in another.
	Pinned
	// Rival is another of the pod's constraints on where other pods are.
	Rival
)

// Obstacle is a cause, with what it is about.
type Obstacle struct {
	Cause Cause
	// Name is that of a claim or a topology key.
	Name  string
	Tie   *merge.Tie
	Rival *merge.Entry
}

// Neighbours is the pod's other constraints, and the labels that they may select it by.
type Neighbours struct {
	Entries []merge.Entry
	// Lists holds at least those of the entries.
	Lists  scheduling.Lists
	Labels kube.Labels
	// Except is the position of a source whose entries are meant to go together with the item.
	Except int
}

func (n *Neighbours) find(item *scheduling.Item, holds func(*merge.Entry) bool) Obstacle {
	for i := range n.Entries {
		if e := &n.Entries[i]; e.List >= scheduling.PodRequired && e.Live() && holds(e) && (!n.excepts(e) || negates(e, item)) {
			return Obstacle{Cause: Rival, Rival: e}
		}
	}
	return Obstacle{}
}

// negates reports whether one term requires just what the other forbids, which no source can mean.
func negates(e *merge.Entry, item *scheduling.Item) bool {
	return e.List != item.List && bytes.Equal(e.CanonicalJSON(), item.CanonicalJSON())
}

// excepts covers the pod's copy of such an entry too, as berth mutate leaves it.
func (n *Neighbours) excepts(e *merge.Entry) bool {
	return slices.ContainsFunc(n.Entries, func(other merge.Entry) bool { return other.Source == n.Except && other.Equal(&e.Item) })
}

// ObstacleTo takes a hard spread constraint, or a required term of pod affinity
// or anti-affinity. Waiting for room, or for a node that could be added, is none.
func (r *Room) ObstacleTo(item *scheduling.Item, others *Neighbours) Obstacle {
	switch {
	case r.PendingClaim != "":
		return Obstacle{Cause: PendingClaim, Name: r.PendingClaim}
	case item.List == scheduling.Spread:
		return r.obstacleToSpread(item, others)
	case item.List == scheduling.AntiRequired:
		return r.obstacleToRepelling(item, others)
	default:
		return r.obstacleToJoining(item, others)
	}
}

// obstacleToSpread looks for a domain that the scheduler will count and the pod
// cannot use. That one stays empty, and blocks all the others.
func (r *Room) obstacleToSpread(item *scheduling.Item, others *Neighbours) Obstacle {
	key := item.TopologyKey
	var counted set
	if r.fit != nil {
		if counted = r.fit.selected; item.Counting.IgnoresAffinity {
			counted = r.nodes.every
		}
		if item.Counting.HonoursTaints {
			counted = counted.and(r.fit.tolerated)
		}
	}
	// Insisting on more domains than there are is waiting for nodes that a tie may not reach.
	if tie := r.tieWithin(key, counted, item.Counting.MinDomains > 1); tie != nil {
		return Obstacle{Cause: Tied, Tie: tie}
	}
	if r.Labelling(key) == NoneLabelled {
		return Obstacle{Cause: Unlabelled, Name: key}
	}
	if r.fit != nil && !r.fit.usable.empty() && !r.nodes.covers(key, counted, r.usable) {
		for supply, equipped := range r.supplies {
			if !r.nodes.covers(key, counted, equipped) {
				return Obstacle{Cause: Unequipped, Tie: new(supply)}
			}
		}
		return Obstacle{Cause: Closed, Name: key}
	}
	if !others.Lists.Has(scheduling.PodRequired) && !others.Lists.Has(scheduling.AntiRequired) {
		return Obstacle{}
	}
	return others.find(item, func(e *merge.Entry) bool {
		switch e.List {
		case scheduling.PodRequired:
			return !r.spans(e.TopologyKey, key, counted)
		case scheduling.AntiRequired:
			// Other pods can close a whole domain. Peers only do what the spread would.
			return (e.TopologyKey == key || e.TopologyKey != corev1.LabelHostname) && !e.Selects(others.Labels)
		default:
			return false
		}
	})
}

// spans reports whether each domain of one key that the pod may be held to has
// all the counted domains of another.
func (r *Room) spans(held, spread string, counted set) bool {
	if r.fit == nil || r.usable.empty() {
		return false
	}
	return r.nodes.eachDomain(held, r.usable, func(domain set) bool { return r.nodes.covers(spread, counted, r.usable.and(domain)) })
}

// obstacleToRepelling looks for what may hold two of the pods in one domain.
func (r *Room) obstacleToRepelling(item *scheduling.Item, others *Neighbours) Obstacle {
	if tie := cmp.Or(r.tieWithin(item.TopologyKey, r.selected(), false), r.volumeInOne(item.TopologyKey)); tie != nil {
		return Obstacle{Cause: Tied, Tie: tie}
	}
	if i := slices.IndexFunc(r.Ties, func(tie merge.Tie) bool { return len(tie.Nodes) == 1 }); i >= 0 {
		return Obstacle{Cause: Tied, Tie: &r.Ties[i]}
	}
	if r.MaxDomains(item.TopologyKey) == 1 {
		return Obstacle{Cause: Pinned, Name: item.TopologyKey}
	}
	if !others.Lists.Has(scheduling.PodRequired) {
		return Obstacle{}
	}
	return others.find(item, func(e *merge.Entry) bool {
		return e.List == scheduling.PodRequired && (e.TopologyKey == item.TopologyKey || e.TopologyKey == corev1.LabelHostname)
	})
}

// obstacleToJoining looks for what may keep the pod from where the others are.
func (r *Room) obstacleToJoining(item *scheduling.Item, others *Neighbours) Obstacle {
	key := item.TopologyKey
	if tie := cmp.Or(r.tieWithin(key, r.selected(), false), r.volumeInOne(key)); tie != nil {
		return Obstacle{Cause: Tied, Tie: tie}
	}
	if r.Labelling(key) == NoneLabelled {
		return Obstacle{Cause: Unlabelled, Name: key}
	}
	if r.MaxDomains(key) == 1 {
		return Obstacle{Cause: Pinned, Name: key}
	}
	return others.find(item, func(e *merge.Entry) bool {
		return Contradicts(e, item) || e.Hard && !e.Counting.NoPod && !r.spans(key, e.TopologyKey, r.usable)
	})
}

// Contradicts reports whether a term of required pod affinity cannot be relied
// on to hold beside an entry. Any other such term is one: a single pod must
// match all the terms, and a group's first pod must match them itself.
func Contradicts(e *merge.Entry, term *scheduling.Item) bool {
	same := e.TopologyKey == term.TopologyKey
	// Pods on one node share every other domain too.
	parts := e.List == scheduling.AntiRequired && (same || term.TopologyKey == corev1.LabelHostname) || same && e.Hard && !e.Counting.NoPod
	return parts || e.List == scheduling.PodRequired && !e.Equal(term)
}

func (r *Room) selected() set {
	if r.fit == nil {
		return nil
	}
	return r.fit.selected.and(r.fit.tolerated)
}

// tieWithin returns a tie that keeps the pod out of a domain with a counted node.
// If there is none yet, or more are wanted, any node of the cluster may come to count.
func (r *Room) tieWithin(key string, counted set, wantsMore bool) *merge.Tie {
	for i, reach := range r.Reaches {
		switch {
		case reach == nil:
		case r.fit == nil, !r.nodes.covers(key, counted, reach.now.and(counted)):
			return &r.Ties[i]
		case (wantsMore || counted.empty()) && r.Ties[i].Kind != merge.NamedNode && !r.nodes.covers(key, r.nodes.every, reach.now):
			return &r.Ties[i]
		}
	}
	return nil
}

// volumeInOne returns a volume that holds the pod in one of several zones. That counts even if the
// pod selects no other zone: its peers may be in any, and no added node would help.
func (r *Room) volumeInOne(key string) *merge.Tie {
	if r.fit == nil || key == corev1.LabelHostname {
		return nil
	}
	for i, reach := range r.Reaches {
		if r.Ties[i].Kind == merge.Volume && r.nodes.eachDomain(key, reach.now, reach.now.within) && !r.nodes.covers(key, r.nodes.every, reach.now) {
			return &r.Ties[i]
		}
	}
	return nil
}
