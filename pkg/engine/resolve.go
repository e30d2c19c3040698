package engine

import (
	"context"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/engine/guard"
	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// resolution is the result of the third stage: what the sources add up to.
type resolution struct {
	// fields are the pod's as they came. own is the same with our earlier
	// changes undone, and after is what they become.
	fields     scheduling.Fields
	own, after scheduling.Items
	ties       ties
	// merge holds the fate of each item that a source put forward.
	merge   merge.Merge
	presets []PresetInForce
	shutout *Shutout
	// room is set once the constraints on nodes are settled.
	room guard.Room
	// bookkeeping holds the annotations that Berth writes. An empty one is removed.
	bookkeeping bookkeeping
}

func (r *resolution) emptied() resolution {
	r.merge.Reset()
	return resolution{
		fields: scheduling.Fields{Items: emptied(r.fields.Items)}, after: emptied(r.after), ties: r.ties.emptied(), merge: r.merge, presets: emptied(r.presets),
	}
}

// resolve merges what the sources say with the pod's own fields.
func (r *resolution) resolve(ctx context.Context, policy *Policy, facts Facts, pod *pod, s *sources, notices *Notices) (err error) {
	if r.fields, err = scheduling.Read(r.fields.Items, &pod.Spec); err != nil {
		return malformed(err)
	}
	if pod.record != nil {
		r.fields.Items.Canonicalize()
	}
	claimed, vouched, sound := undo(policy, pod, s, r.fields.Items)
	earlier := len(*notices)
	if err := r.place(ctx, facts, pod, s, claimed, notices); err != nil {
		return err
	}
	// A claim that nothing vouches for does no harm as long as it changes nothing.
	if !sound && (pod.storedTemplate || !r.after.Same(r.fields.Items)) {
		*notices = (*notices)[:earlier]
		if err := r.place(ctx, facts, pod, s, vouched, notices); err != nil {
			return err
		}
		// A stored template's record vouches for its pods', so it must hold no mere claim.
		if pod.storedTemplate {
			claimed = vouched
		}
	}
	if pod.purpose == Ungate {
		r.after = r.fields.Items.Ungated(r.after)
	}
	r.bookkeeping = bookkeepingOf(pod, s, claimed, r.after, notices)
	return nil
}

// resolver is a resolution in the making.
type resolver struct {
	*resolution
	pod         *pod
	sources     []source
	ownPosition int
	notices     *Notices
	nodes       *guard.Nodes
	access      *access
	// shareRooms is nil unless the pod passes the gate.
	split      *split
	shareRooms []guard.Room
}

// combine first settles which nodes the pod may use, and then, knowing that,
// where among them it goes in relation to other pods.
func (r *resolution) combine(ctx context.Context, facts Facts, pod *pod, s *sources, own scheduling.Items, notices *Notices) error {
	r.own, r.ties, r.presets = own, r.ties.emptied(), r.presets[:0]
	w := resolver{
		resolution: r, pod: pod, sources: s.ranked, notices: notices, nodes: facts.Nodes(), access: s.access,
		ownPosition: slices.IndexFunc(s.ranked, func(one source) bool { return one.tier == merge.Own }),
	}
	t := topology{resolver: &w, peers: peersOf(pod, s, false), enforcedPeers: peersOf(pod, s, true)}
	w.addItems(&t)
	if s.fenced() || s.split != nil || slices.ContainsFunc(s.ranked, func(one source) bool { return one.canHarm() }) {
		if err := r.ties.read(ctx, facts, pod, own); err != nil {
			return err
		}
		if err := w.spare(w.addNamedNode()); err != nil {
			return err
		}
	}
	w.allowForShares(s)
	w.resolveNodes()
	t.resolve()
	w.reportConflicts()
	w.warnOfOwnSpreads(s)
	if !s.fenced() || !w.reportFence() {
		w.checkUsableNode(s)
	}
	return nil
}

// addItems puts forward all but the presets.
func (r *resolver) addItems(t *topology) {
	r.merge.Reset()
	r.merge.SelectorAsAffinity, r.merge.Zones = r.pod.app.SelectorAsAffinity(), r.nodes.Zones()
	for _, s := range r.sources {
		if s.tier == merge.Fence {
			r.merge.AddFence(r.access.fence)
		} else {
			r.merge.AddSource(merge.Source{Tier: s.tier, Replace: s.replace})
		}
	}
	for position, s := range r.sources {
		if position == r.ownPosition {
			r.merge.Add(position, r.own...)
		}
		r.merge.Add(position, s.items...)
		for i := range s.open {
			t.addOpenItem(position, &s.open[i])
		}
	}
}

// resolveNodes settles the node selector, tolerations and required node affinity.
func (r *resolver) resolveNodes() {
	r.dropForbiddenTolerations()
	r.markDefaultDelays()
	r.keepOwnDomains()
	r.keepOwnTopologyKeys()
	r.awaitVolume()
	r.merge.ResolveNodes(r.ties.Ties)
	r.findRoom()
	if r.openWayToTie() {
		r.findRoom()
	}
}

func (r *resolver) findRoom() {
	r.after = r.merge.AppendTerms(r.merge.ResolveTolerations(r.merge.AppendSelector(r.after[:0])))
	items := r.after
	if r.pod.isTemplate() && len(r.ties.runtime)+len(r.ties.namespace) > 0 {
		items = slices.Concat(items, r.ties.runtime, r.ties.namespace)
		items.Sort()
	}
	r.room = r.nodes.RoomFor(items, &r.ties.Limits)
}

// reportConflicts tells of the node constraints that the merge left out.
func (r *resolver) reportConflicts() {
	for _, c := range r.merge.Conflicts {
		weaker, key := r.sources[c.Weaker].origin.name, printable(c.Key)
		switch {
		case c.Tie != nil && c.Tie.Kind == merge.Volume:
			r.notices.addGuard(VolumeConflict, "%s: node constraint on %s skipped: no such node can reach %s", weaker, key, tieText(c.Tie))
		case c.Tie != nil && c.Tie.Kind == merge.UnboundClaim:
			r.notices.addGuard(PendingClaim, "%s: node constraint on %s softened: %s will bind before the pod is scheduled", weaker, key, tieText(c.Tie))
		case c.Tie != nil:
			r.notices.addGuard(TieConflict, "%s: node constraint on %s skipped: the pod is tied to %s", weaker, key, tieText(c.Tie))
		case c.Lacked != "":
			r.notices.addGuard(NoZones, "%s: node constraint on %s skipped: its nodes lack the label %s, which the pod's own spec needs", weaker, key, printable(c.Lacked))
		case c.Stronger == c.Weaker:
			r.notices.add(NodeConflict, "%s: no node can meet its own node selector and required node affinity; berth validate says why", weaker)
		case c.Stronger == merge.NoSource:
			r.notices.add(OverLimit, "%s: required node affinity skipped: the combined terms are too large, or over %d", weaker, scheduling.MaxTerms)
		case r.sources[c.Stronger].tier == merge.Fence:
			r.notices.addGuard(ReservedPool, "%s: node constraint on %s dropped: it leads only to a reserved pool that is closed to the namespace", weaker, key)
		default:
			r.notices.add(NodeConflict, "%s: node constraint on %s dropped: it contradicts %s; use replace to choose",
				weaker, key, r.sources[c.Stronger].origin.name)
		}
	}
}

// checkUsableNode only warns, since an autoscaler may add the node.
func (r *resolver) checkUsableNode(s *sources) {
	empty, tie := r.room.Empty()
	// A pod that names its node needs no schedulable one.
	if !empty || s.split.undecided() || r.pod.Spec.NodeName != "" {
		return
	}
	stripped := slices.ContainsFunc(r.merge.Entries, func(e merge.Entry) bool { return e.List == scheduling.Tolerations && e.Fate == merge.Replaced })
	if !stripped && !r.merge.InjectsNodeConstraint() {
		return
	}
	var wanted []string
	for _, item := range r.after.In(scheduling.NodeSelector) {
		wanted = append(wanted, item.Pair.Key+"="+item.Pair.Value)
	}
	if len(r.after.In(scheduling.NodeRequired)) > 0 {
		wanted = append(wanted, "required node affinity")
	}
	which := "that the pod tolerates"
	if stripped {
		which += " after replace"
	}
	if tie != nil {
		which += ", in reach of " + tieText(tie) + ","
	}
	has := "is left"
	if wanted != nil {
		has = "has " + strings.Join(wanted, ", ")
	}
	r.notices.addGuard(NoUsableNode, "%s: no schedulable node %s %s", printable(s.applied()), which, printable(has))
}
