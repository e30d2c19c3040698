package engine

import (
	"context"
	"strings"

	"github.com/berth-k8s/berth/pkg/engine/guard"
	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/engine/preset"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// resolution is the result of the third stage: what the sources add up to.
type resolution struct {
	// fields are the pod's as they came. own is the same with our earlier
	// changes undone, and after is what they become.
	fields     scheduling.Fields
	own, after scheduling.Items
	// merge holds the fate of each item that a source put forward.
	merge   merge.Merge
	presets []PresetInForce
	// bookkeeping holds the annotations that Berth writes. An empty one is removed.
	bookkeeping bookkeeping
}

func (r *resolution) emptied() resolution {
	r.merge.Reset()
	return resolution{fields: scheduling.Fields{Items: emptied(r.fields.Items)}, after: emptied(r.after), merge: r.merge, presets: emptied(r.presets)}
}

// resolver is a resolution in the making.
type resolver struct {
	*resolution
	pod     *pod
	sources []source
	notices *Notices
	// peers are for all sources but the enforced, which have their own.
	peers, enforcedPeers peers
	nodes                *guard.Nodes
	volumes              []merge.Volume
}

// resolve merges what the sources say with the pod's own fields.
func (r *resolution) resolve(ctx context.Context, facts Facts, pod *pod, s *sources, notices *Notices) (err error) {
	if r.fields, err = scheduling.Read(r.fields.Items, &pod.Spec); err != nil {
		return malformed(err)
	}
	if pod.record != nil {
		r.fields.Items.Canonicalize()
	}
	r.own = pod.record.Undo(r.fields.Items)

	w := resolver{
		resolution: r, pod: pod, sources: s.ranked, notices: notices,
		peers: peersOf(pod, s, false), enforcedPeers: peersOf(pod, s, true), nodes: facts.Nodes(),
	}
	w.addItems()
	levels := w.strongestPresets()
	if !pod.storedTemplate && (r.merge.InjectsNodeConstraint(merge.Setting) || w.anyCanSoften(levels)) {
		volumes, err := volumesOf(ctx, facts, pod.object.Namespace, &pod.Spec)
		if err != nil {
			return err
		}
		for _, volume := range volumes {
			w.volumes = append(w.volumes, w.nodes.Reach(volume.Name, volume.Terms))
		}
	}
	w.addPresets(levels)
	r.after = r.merge.Resolve(r.after, w.volumes)
	for i := range r.presets {
		main := &r.merge.Entries[r.presets[i].entry]
		r.presets[i].Overridden = !main.Live() && main.Fate != merge.Duplicate
	}
	w.reportConflicts()
	w.checkUsableNode(s)
	r.bookkeeping = bookkeepingOf(pod, s, r.own, r.after, notices)
	return nil
}

func (r *resolver) peersFor(s source) *peers {
	if s.enforced() {
		return &r.enforcedPeers
	}
	return &r.peers
}

// addItems puts forward all but the presets.
func (r *resolver) addItems() {
	r.merge.Reset()
	r.merge.SelectorAsAffinity = r.pod.app.SelectorAsAffinity()
	for _, s := range r.sources {
		r.merge.AddSource(merge.Source{Tier: s.tier, Replace: s.replace})
	}
	for position, s := range r.sources {
		if s.tier == merge.Own {
			r.merge.Add(position, r.own...)
		}
		r.merge.Add(position, s.items...)
		for i := range s.open {
			r.addOpenItem(position, &s.open[i])
		}
	}
}

// addOpenItem gives the pod's peers to an item that has no selector.
func (r *resolver) addOpenItem(position int, open *preset.OpenItem) {
	name, peers := r.sources[position].origin.name, r.peersFor(r.sources[position])
	selector := peers.selector()
	if len(selector) == 0 {
		if !r.merge.Replaces(open.List(), position) {
			r.notices.add(NoPeers, "%s: %s skipped: the pod has no label that identifies its peers", name, open.List())
		}
		return
	}
	if open.Repels() {
		selector, _ = peers.withoutTwin(selector)
	}
	selector, lateKeys := peers.withoutLateKeys(selector.Without(open.LabelKeys...))
	if len(open.LabelKeys) > 0 {
		for _, key := range lateKeys {
			r.notices.add(NoPeers, "%s: %s does not count peers by %s, which a template lacks; put it in matchLabelKeys", name, open.List(), key)
		}
		lateKeys = nil
	}
	r.merge.Add(position, open.With(selectorJSON(selector.Normalize()), lateKeys))
}

// reportConflicts tells of the node constraints that the merge left out.
func (r *resolver) reportConflicts() {
	for _, c := range r.merge.Conflicts {
		weaker, key := r.sources[c.Weaker].origin.name, printable(c.Key)
		switch {
		case c.Volume != "":
			r.notices.addGuard(VolumeConflict, "%s: node constraint on %s skipped: no such node can reach volume %s", weaker, key, printable(c.Volume))
		case c.Stronger == c.Weaker:
			r.notices.add(NodeConflict, "%s: no node can meet its own node selector and required node affinity; berth validate says why", weaker)
		case c.Stronger == merge.NoSource:
			r.notices.add(OverLimit, "%s: required node affinity skipped: the combined terms are too large, or over %d", weaker, scheduling.MaxTerms)
		default:
			r.notices.add(NodeConflict, "%s: node constraint on %s dropped: it contradicts %s; use replace to choose",
				weaker, key, r.sources[c.Stronger].origin.name)
		}
	}
}

// maxCheckedSize bounds the bytes of a pod's own that are tried on every node.
const maxCheckedSize = 8 << 10

// checkUsableNode only warns, since an autoscaler may add the node.
func (r *resolver) checkUsableNode(s *sources) {
	if len(r.pod.Spec.Affinity)+len(r.pod.Spec.Tolerations) > maxCheckedSize || !r.merge.InjectsNodeConstraint(merge.Setting) || !r.nodes.AllRefuse(r.after) {
		return
	}
	var wanted []string
	for _, item := range r.after.In(scheduling.NodeSelector) {
		wanted = append(wanted, item.Pair.Key+"="+item.Pair.Value)
	}
	if len(r.after.In(scheduling.NodeRequired)) > 0 {
		wanted = append(wanted, "required node affinity")
	}
	r.notices.addGuard(NoUsableNode, "%s: no schedulable node that the pod tolerates has %s", printable(s.applied()), printable(strings.Join(wanted, ", ")))
}
