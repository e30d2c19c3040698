package engine

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine/guard"
	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/engine/preset"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// A pod with no ordinal is placed in two steps. Admission gates it, and gives it
// all but its pool, in a form that holds whichever share it gets. Its release can
// then only add: the API server lets nothing else change, least of all a preset.

// Balancing is the state of the controller that gives out slots.
type Balancing uint8

// The states.
const (
	NotBalancing Balancing = iota
	// Leaderless is for a time in which a gated pod might wait.
	Leaderless
	Led
)

func (p *pod) hasGate() bool { return slices.Contains(p.Spec.Gates, ShareGate) }

// mayLabel is false where the label would take the pod out of its controller's
// selector, which would then make pods without end.
func (p *pod) mayLabel() bool {
	return p.balancing != NotBalancing && p.purpose == Admit && !p.isTemplate() && p.Controller.Name != "" &&
		(p.Labels.Has(BalanceLabel) || !slices.Contains(p.top.SelectorKeys, BalanceLabel))
}

func (p *pod) mayGate() bool { return p.balancing == Led && p.mayLabel() && p.Spec.NodeName == "" }

// place is combine for any pod, with shares or without.
func (r *resolution) place(ctx context.Context, facts Facts, pod *pod, s *sources, own scheduling.Items, notices *Notices) error {
	sp := s.split
	if sp == nil {
		return r.combine(ctx, facts, pod, s, own, notices)
	}
	combine := func(notices *Notices) error { return r.combine(ctx, facts, pod, s, own, notices) }
	if sp.Basis == ByOrdinal || sp.Basis == ByDefault || pod.purpose == Ungate {
		return r.placeInShare(pod, s, combine, notices)
	}

	sp.places = nil
	places := make([]scheduling.Items, len(sp.Shares))
	for share := range places {
		s.takeShare(pod, share)
		if err := combine(new(Notices)); err != nil {
			return err
		}
		places[share] = slices.DeleteFunc(slices.Clone(r.after), func(it scheduling.Item) bool { return it.List > scheduling.NodeRequired })
	}
	sp.places = places
	s.takeNoShare()
	if err := combine(notices); err != nil || sp.Basis == Gated {
		return err
	}
	gated := slices.Clone(r.after)
	err := r.placeInShare(pod, s, combine, notices)
	r.after = gated.Ungated(r.after)
	return err
}

// placeInShare gives the pod the share that is its due, unless a tie holds it in the pool of another.
func (r *resolution) placeInShare(pod *pod, s *sources, combine func(*Notices) error, notices *Notices) error {
	sp, earlier, due := s.split, len(*notices), s.split.due()
	try := func(share int) error {
		*notices = (*notices)[:earlier]
		s.takeShare(pod, share)
		return combine(notices)
	}
	if err := try(due); err != nil {
		return err
	}
	if why := r.inseparable(pod); why != "" && due != 0 {
		if err := try(0); err != nil {
			return err
		}
		if due = 0; r.tieAgainst(s.poolSource) == nil {
			notices.addGuard(ShareTied, "%s: every replica takes pool %s: %s", sp.Source, sp.Pool, why)
		}
	}
	tie := r.tieAgainst(s.poolSource)
	if tie == nil {
		return nil
	}
	holder := tieText(tie)
	for share := range sp.Shares {
		if err := try(share); err != nil {
			return err
		}
		if empty, _ := r.room.Empty(); !empty && r.tieAgainst(s.poolSource) == nil {
			notices.addGuard(ShareTied, "%s: the pod takes pool %s in place of %s: it is tied to %s", sp.Source, sp.Pool, sp.Shares[due].Pool, holder)
			return nil
		}
	}
	return try(due)
}

// inseparable says why all the replicas must be on one node, and so in one pool, if they must.
func (r *resolution) inseparable(pod *pod) string {
	if r.ties.sharedClaim != "" {
		return "they share ReadWriteOnce claim " + printable(r.ties.sharedClaim)
	}
	for i := range r.merge.Entries {
		if e := &r.merge.Entries[i]; e.List == scheduling.PodRequired && e.Live() && e.TopologyKey == corev1.LabelHostname && e.Selects(pod.Labels) {
			return "they require each other's node"
		}
	}
	return ""
}

// tieAgainst returns the volume or the named node that a source's constraints on nodes are at odds with.
func (r *resolution) tieAgainst(source int) *merge.Tie {
	holds := func(tie *merge.Tie) bool {
		return tie != nil && (tie.Kind == merge.Volume || tie.Kind == merge.StaticVolume || tie.Kind == merge.NamedNode)
	}
	for _, c := range r.merge.Conflicts {
		if c.Weaker == source && holds(c.Tie) {
			return c.Tie
		}
	}
	if _, tie := r.room.Empty(); holds(tie) {
		return tie
	}
	return nil
}

// allowForShares comes before the constraints on nodes are settled.
func (r *resolver) allowForShares(s *sources) {
	if r.split = s.split; r.split == nil {
		return
	}
	if r.split.undecided() {
		r.merge.MakeWay(s.poolSource, r.split.labels)
	}
	for _, place := range r.split.places {
		r.shareRooms = append(r.shareRooms, r.nodes.RoomFor(place, &r.ties.Limits))
	}
}

// The next three ask of the pod's room or, if it passes the gate, of its room in every share.

func (r *resolver) obstacleInRooms(item *scheduling.Item, neighbours *guard.Neighbours) (obstacle guard.Obstacle) {
	if r.shareRooms == nil {
		return r.room.ObstacleTo(item, neighbours)
	}
	for i := 0; i < len(r.shareRooms) && obstacle.Cause == guard.NoCause; i++ {
		obstacle = r.shareRooms[i].ObstacleTo(item, neighbours)
	}
	return obstacle
}

func (r *resolver) maxDomainsInRooms(key string) (most int32) {
	if r.shareRooms == nil {
		return r.room.MaxDomains(key)
	}
	for i := range r.shareRooms {
		if n := r.shareRooms[i].MaxDomains(key); n > 0 {
			most = min(n, cmp.Or(most, n))
		}
	}
	return most
}

func (r *resolver) labellingInRooms(key string) guard.Labelling {
	if r.shareRooms == nil {
		return r.room.Labelling(key)
	}
	labelling := r.shareRooms[0].Labelling(key)
	for i := range r.shareRooms {
		if r.shareRooms[i].Labelling(key) != labelling {
			return guard.SomeLabelled
		}
	}
	return labelling
}

// slotText is the value of SlotAnnotation. The split may be nil.
func (sp *split) slotText() string {
	if sp == nil || sp.Slot == nil {
		return ""
	}
	return strconv.Itoa(*sp.Slot)
}

// balanceLabel returns the value that admission gives BalanceLabel, or "". A pod's own
// is never changed: its controller may select on it, and only its own siblings share its slots.
func (d *Decision) balanceLabel() string {
	switch pod := &d.pod; {
	case !pod.mayLabel() || pod.Labels.Has(BalanceLabel):
	case d.Split != nil && d.Split.Basis == Gated:
		return cmp.Or(d.Identity.Role, "true")
	case pod.Controller.Is(kube.KindReplicaSet) && (d.Split != nil || slices.ContainsFunc(d.Presets, spreads)):
		return "true"
	}
	return ""
}

func spreads(p PresetInForce) bool { return !preset.Gathers(p.Form) }

// patchGate leaves a new pod with the gate just if the controller will take it off, whatever it came with.
func (d *Decision) patchGate() {
	pod := &d.pod
	if pod.purpose != Admit || pod.Object == nil || pod.isTemplate() || d.Skipped != NotExempt {
		return
	}
	pod.PatchGate(&d.patch, ShareGate, d.Split != nil && d.Split.Basis == Gated)
	if !d.resolved && pod.Annotations.Has(SlotAnnotation) {
		pod.PatchMetadata(&d.patch, "", nil, []kube.Label{{Key: SlotAnnotation}})
	}
}

// Annotations returns those that Berth keeps on a pod that it places. An empty one is to be removed.
func (d *Decision) Annotations() []kube.Label {
	if !d.resolved || d.sources.silent() {
		return nil
	}
	annotations := d.resolution.bookkeeping.annotations()
	return annotations[:]
}
