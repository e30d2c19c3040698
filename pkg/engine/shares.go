package engine

import (
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// Split is how shares bear on one pod.
type Split struct {
	Source string `json:"source"`
	// Shares leaves out those whose pool the namespace cannot use.
	Shares ruleset.Shares `json:"shares"`
	Basis  Basis          `json:"basis"`
	// Slot is nil unless the basis is an ordinal or a slot.
	Slot *int `json:"slot,omitempty"`
	// Pool is the pod's, which is its slot's unless a tie holds it in another. A gated pod has none.
	Pool string `json:"pool,omitempty"`
}

// Basis is what decides a pod's share.
type Basis string

// The bases.
const (
	// ByOrdinal is for the pod of a StatefulSet or an Indexed Job.
	ByOrdinal Basis = "ordinal"
	// BySlot is for a pod that the controller has given one.
	BySlot Basis = "slot"
	// Gated is for a pod that waits for the controller.
	Gated Basis = "gated"
	// ByDefault gives the first share.
	ByDefault Basis = "default"
)

// ParseSlot reads an ordinal, or the value of SlotAnnotation.
func ParseSlot(text string) (slot int, ok bool) {
	n, err := strconv.ParseUint(text, 10, 31)
	return int(n), err == nil
}

// split is the shares of the source that gives a pod its pool.
type split struct {
	Split
	// source is as it is written, and pooled the same with each share's pool.
	source *placement
	pooled []*placement
	// labels are those of the pools that are not just preferred.
	labels []kube.Label
	// places holds the pod's constraints on nodes in each share, once they are known.
	places []scheduling.Items
}

// preferredWeight is the most that a preferred term can have.
const preferredWeight = 100

func preferring(pool scheduling.Items) scheduling.Items {
	term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
		{Key: pool[0].Pair.Key, Operator: corev1.NodeSelectorOpIn, Values: []string{pool[0].Pair.Value}},
	}}
	return append(pool[1:len(pool):len(pool)], preferredItem(term))
}

func preferredItem(term corev1.NodeSelectorTerm) scheduling.Item {
	return scheduling.ItemOf(scheduling.NodePreferred, corev1.PreferredSchedulingTerm{Weight: preferredWeight, Preference: term})
}

// splitOf returns nil if the namespace can use none of a placement's shares.
func (a *access) splitOf(p *placement, notices *Notices) *split {
	sp := &split{Split: Split{Source: p.origin.name}, source: p}
	for _, share := range p.shares {
		items := a.items(share.Pool, p.origin.name, notices)
		switch {
		case items == nil:
			continue
		case share.Prefer:
			items = preferring(items)
		default:
			sp.labels = append(sp.labels, items[0].Pair)
		}
		sp.Shares, sp.pooled = append(sp.Shares, share), append(sp.pooled, p.with(items))
	}
	if sp.Shares == nil {
		return nil
	}
	return sp
}

// chooseShares reports whether the source at a position gives the pod its pool by shares.
func (s *sources) chooseShares(position int, pod *pod, notices *Notices) bool {
	if s.ranked[position].shares == nil {
		return false
	}
	if s.split = s.access.splitOf(s.ranked[position].placement, notices); s.split == nil {
		return false
	}
	s.poolSource = position
	if s.split.Basis, s.split.Slot = basisOf(pod, len(s.split.Shares)); s.split.Basis == ByDefault && len(s.split.Shares) > 1 {
		s.split.warnOfDefault(pod, notices)
	}
	s.takeShare(pod, s.split.due())
	return true
}

// basisOf never believes the annotation at admission, where it is a tenant's.
func basisOf(pod *pod, shares int) (Basis, *int) {
	if ordinal, found := pod.ordinal(); found {
		return ByOrdinal, &ordinal
	}
	slot, hasSlot := ParseSlot(pod.Annotations.Get(SlotAnnotation))
	switch stored := pod.purpose == Preview && !pod.isTemplate(); {
	case pod.slot != nil:
		return BySlot, pod.slot
	case stored && pod.hasGate(), shares > 1 && pod.mayGate():
		return Gated, nil
	case stored && hasSlot:
		return BySlot, &slot
	default:
		return ByDefault, nil
	}
}

// ordinal counts from a StatefulSet's first.
func (p *pod) ordinal() (int, bool) {
	switch {
	case p.Controller.Is(kube.KindStatefulSet):
		index, found := ParseSlot(p.Labels.Get(appsv1.PodIndexLabel))
		return max(index-int(p.top.FirstOrdinal), 0), found
	case p.Controller.Is(kube.KindJob):
		return ParseSlot(p.Labels.Get(batchv1.JobCompletionIndexAnnotation))
	default:
		return 0, false
	}
}

func (sp *split) warnOfDefault(pod *pod, notices *Notices) {
	var why string
	switch {
	case pod.purpose != Admit && pod.purpose != Render:
		return
	case pod.isTemplate():
		why = "one template cannot be split"
	case pod.Controller.Name == "" || pod.Spec.NodeName != "":
		return
	case pod.balancing == NotBalancing:
		why = "to split such pods, turn on serve --balance"
	case pod.balancing == Leaderless:
		why = "no replica of Berth is giving out slots"
	default:
		why = "its workload selects on " + BalanceLabel
	}
	notices.add(FirstShare, "%s: the pod takes the first share, pool %s: %s", sp.Source, sp.Shares[0].Pool, why)
}

// due returns the position of the share that the pod's slot belongs to.
func (sp *split) due() int {
	if sp.Slot == nil {
		return 0
	}
	return sp.Shares.Of(*sp.Slot)
}

// takeShare makes the source speak for one share.
func (s *sources) takeShare(pod *pod, share int) {
	from := &s.ranked[s.poolSource]
	if s.split.Pool, from.placement = s.split.Shares[share].Pool, s.split.pooled[share]; pod.Spec.NodeName != "" && from.tier < merge.Own {
		from.placement = from.tolerationsOnly()
	}
}

// takeNoShare makes the source speak for a gated pod. Its tenant can take the
// gate off, so an enforced source confines it to its pools meanwhile.
func (s *sources) takeNoShare() {
	sp, from := s.split, &s.ranked[s.poolSource]
	undecided := *sp.source
	undecided.items = slices.DeleteFunc(slices.Clone(undecided.items), func(it scheduling.Item) bool {
		return it.List == scheduling.NodeSelector && slices.ContainsFunc(sp.labels, func(label kube.Label) bool { return label.Key == it.Pair.Key })
	})
	if from.enforced() && len(sp.labels) == len(sp.Shares) {
		undecided.items = undecided.items.Within(sp.labels)
	}
	sp.Pool, from.placement = "", &undecided
}

// pool returns the pod's. The split may be nil.
func (sp *split) pool() string {
	if sp == nil {
		return ""
	}
	return sp.Pool
}

// undecided reports whether the pod is being placed as it waits behind the gate. The split may be nil.
func (sp *split) undecided() bool { return sp != nil && sp.Pool == "" }

// poolsNamed returns a placement's shares, or its one pool as such.
func (p *placement) poolsNamed() ruleset.Shares {
	if p.pool != "" {
		return ruleset.Shares{{Pool: p.pool}}
	}
	return p.shares
}
