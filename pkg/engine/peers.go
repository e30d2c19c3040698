package engine

import (
	"slices"

	"github.com/berth-k8s/berth/pkg/engine/catalog"
	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/engine/preset"
	"github.com/berth-k8s/berth/pkg/kube"
)

// tuning merges topologyOptions and peerLabels by strength. What an enforced
// rule asks for is tuned by enforced rules alone, or a tenant could blunt it.
func (r *run) tuning(enforced bool) (options preset.Options, peerLabels []string) {
	options = preset.Defaults()
	for _, s := range r.sources {
		if enforced && !s.enforced {
			continue
		}
		options = options.With(&s.placement.options)
		if len(s.placement.peerLabels) > 0 {
			peerLabels = s.placement.peerLabels
		}
	}
	return options, peerLabels
}

// grouped reports whether the group label defines the peers.
func (r *run) grouped(enforced bool) bool {
	return !enforced && r.subject.Labels.Get(GroupKey) != ""
}

// peers returns a new selector of the pod's peers, or an empty one if it has no
// usable label.
func (r *run) peers(enforced bool) kube.Selector {
	labels := r.subject.Labels
	if r.grouped(enforced) {
		return kube.Selector{kube.SameAs(labels, GroupKey)}
	}
	_, keys := r.tuning(enforced)
	if keys == nil {
		return r.app.Peers()
	}
	if !slices.ContainsFunc(keys, labels.Has) {
		return nil
	}
	peers := make(kube.Selector, len(keys))
	for i, key := range keys {
		peers[i] = kube.SameAs(labels, key)
	}
	return peers
}

// withoutTwin leaves a VM's migration twin, and so the pod itself, out of its
// peers. Replicas that all claimed to be one VM would have none.
func (r *run) withoutTwin(peers kube.Selector, enforced bool) (_ kube.Selector, excludesSelf bool) {
	twin, found := r.app.Twin()
	if !found || enforced && !r.trustsTwin || slices.ContainsFunc(peers, func(req kube.Requirement) bool { return req.Key == twin.Key }) {
		return peers, false
	}
	return append(peers, kube.Requirement{Key: twin.Key, Op: kube.NotEquals, Value: twin.Value}), true
}

// withoutLateKeys takes out of a template's peers the labels that its controller
// has yet to add, and returns their keys, for matchLabelKeys. Required to be
// absent, as in the template, they would match none of its pods.
func (r *run) withoutLateKeys(peers kube.Selector) (_ kube.Selector, keys []string) {
	for _, req := range peers {
		if req.Op == kube.DoesNotExist && catalog.AddedByController(r.object.Kind, req.Key) && !slices.Contains(keys, req.Key) {
			keys = append(keys, req.Key)
		}
	}
	return peers.Without(keys...), keys
}

// ownRevision scopes peers to the pod's revision, so that two replicas on two
// nodes can roll. A template has no hash yet, so its key joins the late ones
// instead. A group spans workloads, whose hashes all differ: scoped, it would
// keep none of them apart.
func (r *run) ownRevision(peers kube.Selector, lateKeys []string, enforced bool) (kube.Selector, []string) {
	switch key := r.top.revisionLabel(); {
	case key == "" || r.grouped(enforced) || slices.Contains(lateKeys, key):
		return peers, lateKeys
	case r.object.Kind == r.top.Kind:
		return peers.Without(key), append(lateKeys, key)
	case r.subject.Labels.Has(key):
		return append(peers, kube.SameAs(r.subject.Labels, key)), lateKeys
	default:
		return peers, lateKeys
	}
}

// addOpenItems gives the pod's peers to a source's items that have no selector.
func (r *run) addOpenItems(position int, open []merge.OpenItem) {
	s := r.sources[position]
	for i := range open {
		peers := r.peers(s.enforced)
		if len(peers) == 0 {
			if !r.merge.Replaces(open[i].List(), position) {
				r.warn(reasonNoPeers, "%s: %s skipped: the pod has no label that identifies its peers", s.label, open[i].List())
			}
			continue
		}
		if open[i].Repels() {
			peers, _ = r.withoutTwin(peers, s.enforced)
		}
		peers, lateKeys := r.withoutLateKeys(peers.Without(open[i].LabelKeys...))
		for _, key := range lateKeys {
			r.warn(reasonNoPeers, "%s: %s does not count peers by %s, which a template lacks; put it in matchLabelKeys", s.label, open[i].List(), key)
		}
		r.merge.Add(position, open[i].With(selectorJSON(peers.Normalize())))
	}
}

// selectorJSON takes a normalized selector.
func selectorJSON(selector kube.Selector) []byte {
	return selector.AppendJSON(make([]byte, 0, 56*len(selector)))
}
