package guard

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// Limits is what narrows a pod's nodes without the scheduler taking it into
// account when it counts domains.
type Limits struct {
	// Ties holds all of the pod's; Reaches, at the same positions, where those
	// that lead to nodes do. The others are nil.
	Ties         []merge.Tie
	Reaches      []*Reach
	Devices      kube.Amounts
	StaticClaims []StaticClaim
	// PendingClaim names one that will bind before scheduling, to any node.
	PendingClaim string
}

// Add adds a tie. Its reach may be nil.
func (l *Limits) Add(tie merge.Tie, reach *Reach) {
	if reach != nil {
		tie.Nodes, tie.Terms = reach.Nodes, reach.Terms
	}
	l.Ties, l.Reaches = append(l.Ties, tie), append(l.Reaches, reach)
}

// Room is the nodes open to one pod.
type Room struct {
	*Limits
	nodes *Nodes
	items scheduling.Items
	// fit is nil if the nodes are not known. usable also passes the limits.
	fit    *fit
	usable set
	// lacking is a supply that no node which the pod could otherwise use has.
	lacking *merge.Tie
}

// RoomFor takes a pod's final node selector, tolerations and required node affinity.
func (n *Nodes) RoomFor(items scheduling.Items, limits *Limits) Room {
	r := Room{Limits: limits, nodes: n, items: items, fit: n.fitOf(items)}
	if r.fit == nil {
		return r
	}
	r.usable = r.fit.usable
	for _, reach := range r.Reaches {
		if reach != nil {
			r.usable = r.usable.and(reach.now)
		}
	}
	for supply, equipped := range r.supplies {
		// With no such node at all, the pod waits for one and keeps its constraints.
		if r.usable.meets(equipped) {
			r.usable = r.usable.and(equipped)
		} else if !r.usable.empty() {
			r.lacking = new(supply)
		}
	}
	return r
}

// Empty reports whether the pod is known to have no node now. If a tie or a
// supply is why, it returns that too.
func (r *Room) Empty() (bool, *merge.Tie) {
	if r.lacking != nil {
		return true, r.lacking
	}
	if r.fit == nil || !r.usable.empty() {
		return false, nil
	}
	for i, reach := range r.Reaches {
		if reach != nil && !r.fit.usable.meets(reach.now) {
			return true, &r.Ties[i]
		}
	}
	return true, nil
}

// Labelling is how many of the pod's nodes have a label.
type Labelling uint8

// The labellings.
const (
	AllLabelled Labelling = iota
	SomeLabelled
	NoneLabelled
	UnknownLabelling
)

// Labelling looks at the whole cluster for a pod that has no node yet.
func (r *Room) Labelling(key string) Labelling {
	if r.fit == nil {
		return UnknownLabelling
	}
	switch labelled := r.nodes.withKey(key); {
	case labelled.empty():
		return NoneLabelled
	case r.usable.within(labelled):
		return AllLabelled
	case r.usable.meets(labelled):
		return SomeLabelled
	default:
		return NoneLabelled
	}
}

// MaxDomains returns how many domains of a key the pod's fields allow, whatever
// nodes are added, or 0 if they allow any number.
func (r *Room) MaxDomains(key string) int32 {
	same := func(other string) bool { return r.nodes.SameDomains(other, key) }
	if slices.ContainsFunc(r.items.In(scheduling.NodeSelector), func(it scheduling.Item) bool { return same(it.Pair.Key) }) {
		return 1
	}
	var values []string
	for i, tie := range r.Ties {
		if tie.Kind == merge.NamedNode && len(tie.Nodes) > 0 {
			for _, node := range r.Reaches[i].Nodes {
				values = append(values, node.Labels.Get(key))
			}
			return distinct(values)
		}
	}
	terms := r.items.In(scheduling.NodeRequired)
	for i := range terms {
		t := terms[i].Term
		at := slices.IndexFunc(t.Requirements, func(r scheduling.Requirement) bool { return same(r.Key.Name) && r.Operator == corev1.NodeSelectorOpIn })
		if at < 0 {
			return 0
		}
		listed := &t.Requirements[at]
		values = append(values, slices.DeleteFunc(slices.Clone(listed.Values), func(value string) bool { return !t.Accepts(listed.Key, value) })...)
	}
	return distinct(values)
}

func distinct(values []string) int32 {
	slices.Sort(values)
	return int32(len(slices.Compact(values)))
}

// WayIn returns a tie that the pod's tolerations do not let it follow, and the
// taints that keep it off the best of that tie's nodes. Best is with the fewest
// taints that have no cure, and then with the fewest of all. A pod that no volume
// or name ties has the given tie, if any, to the nodes that it selects.
func (r *Room) WayIn(selection *merge.Tie, curable func(*corev1.Taint) bool) (*merge.Tie, []corev1.Taint) {
	if r.fit == nil {
		return nil, nil
	}
	var tie *merge.Tie
	candidates := r.fit.selected
	for i, reach := range r.Reaches {
		if reach != nil {
			tie, candidates = cmp.Or(tie, &r.Ties[i]), candidates.and(reach.now)
		}
	}
	for _, claim := range r.StaticClaims {
		tie, candidates = cmp.Or(tie, new(claim.tie())), candidates.and(r.nodes.withVolumeFor(claim))
	}
	if tie = cmp.Or(tie, selection); tie == nil || candidates.meets(r.fit.tolerated) {
		return nil, nil
	}
	var best []corev1.Taint
	fewestIncurable := 0
	for i := range candidates.all() {
		var barring []corev1.Taint
		incurable := 0
		for _, taint := range r.nodes.all[i].Taints {
			if taint.Effect != corev1.TaintEffectPreferNoSchedule && !r.items.Tolerate(&taint) {
				if barring = append(barring, taint); !curable(&taint) {
					incurable++
				}
			}
		}
		if best == nil || incurable < fewestIncurable || incurable == fewestIncurable && len(barring) < len(best) {
			best, fewestIncurable = barring, incurable
		}
	}
	return tie, best
}
