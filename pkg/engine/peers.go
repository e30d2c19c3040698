package engine

import (
	"slices"

	"github.com/berth-k8s/berth/pkg/engine/preset"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// peers says which pods a source's constraints count, and over which domains.
type peers struct {
	pod *pod
	// labels are the pod's, with the group that a setting adds.
	labels kube.Labels
	// enforced is set if these are for enforced rules, which are tuned by
	// enforced rules alone. A tenant could otherwise blunt them.
	enforced bool
	options  preset.Options
	// keys are the strongest peerLabels, or nil.
	keys []string
}

// peersOf merges topologyOptions and peerLabels by strength.
func peersOf(pod *pod, s *sources, enforced bool) peers {
	p := peers{pod: pod, labels: s.subject.Labels, enforced: enforced, options: preset.Defaults()}
	for _, one := range s.ranked {
		if enforced && !one.enforced() {
			continue
		}
		p.options = p.options.With(&one.options)
		if len(one.peerLabels) > 0 {
			p.keys = one.peerLabels
		}
	}
	return p
}

// grouped reports whether the group label defines the peers.
func (p *peers) grouped() bool { return !p.enforced && p.labels.Get(GroupKey) != "" }

// selector returns a new one, which is empty if the pod has no usable label.
func (p *peers) selector() kube.Selector {
	switch {
	case p.grouped():
		return kube.Selector{kube.SameAs(p.labels, GroupKey)}
	case p.keys == nil:
		return p.pod.app.Peers()
	case !slices.ContainsFunc(p.keys, p.labels.Has):
		return nil
	}
	selector := make(kube.Selector, len(p.keys))
	for i, key := range p.keys {
		selector[i] = kube.SameAs(p.labels, key)
	}
	return selector
}

// spanWorkloads reports whether some peers may be made from another template.
func (p *peers) spanWorkloads() bool {
	return p.grouped() || p.keys != nil || p.pod.app.PeersSpanWorkloads()
}

// spanPools reports whether some peers may run on nodes that these fields rule out.
func (p *peers) spanPools(fields scheduling.Items) bool {
	return p.spanWorkloads() && len(fields.In(scheduling.NodeSelector))+len(fields.In(scheduling.NodeRequired)) > 0
}

// withoutTwin leaves a VM's migration twin, and so the pod itself, out of its
// peers. Replicas that all claimed to be one VM would have none.
func (p *peers) withoutTwin(selector kube.Selector) (_ kube.Selector, excludesSelf bool) {
	twin, found := p.pod.app.Twin()
	if !found || p.enforced && !p.pod.trustsTwin || slices.Contains(p.keys, twin.Key) && !p.grouped() {
		return selector, false
	}
	if i := slices.IndexFunc(selector, func(r kube.Requirement) bool { return r.Key == twin.Key }); i >= 0 {
		// The twin is its only peer, so no launcher may be left.
		selector[i] = kube.Requirement{Key: twin.Key, Op: kube.DoesNotExist}
		return selector, true
	}
	return append(selector, kube.Requirement{Key: twin.Key, Op: kube.NotEquals, Value: twin.Value}), true
}

// withoutLateKeys takes out of a template's peers the labels that its controller
// has yet to add, and returns their keys, for matchLabelKeys. Required to be
// absent, as in the template, they would match none of its pods.
func (p *peers) withoutLateKeys(selector kube.Selector) (_ kube.Selector, keys []string) {
	kind := kube.KindNamed(p.pod.object.Kind)
	for _, r := range selector {
		if r.Op == kube.DoesNotExist && kind.AddsPodLabel(r.Key) && !slices.Contains(keys, r.Key) {
			keys = append(keys, r.Key)
		}
	}
	return selector.Without(keys...), keys
}

// ownRevision scopes peers to the pod's revision, so that two replicas on two
// nodes can roll. A template has no hash yet, so its key joins the late ones
// instead. A group spans workloads, whose hashes all differ: scoped, it would
// keep none of them apart.
func (p *peers) ownRevision(selector kube.Selector, lateKeys []string) (kube.Selector, []string) {
	if p.grouped() {
		return selector, lateKeys
	}
	if kind := kube.KindNamed(p.pod.object.Kind); kind != nil && kind.RevisionLabel != "" {
		if key := kind.RevisionLabel; !slices.Contains(lateKeys, key) {
			return selector.Without(key), append(lateKeys, key)
		}
		return selector, lateKeys
	}
	// Other controllers than a ReplicaSet set these labels too.
	for i := range kube.Kinds {
		if key := kube.Kinds[i].RevisionLabel; p.labels.Has(key) {
			selector = append(selector, kube.SameAs(p.labels, key))
		}
	}
	return selector, lateKeys
}

// selectorJSON takes a normalized selector.
func selectorJSON(selector kube.Selector) []byte {
	return selector.AppendJSON(make([]byte, 0, 72*len(selector)))
}
