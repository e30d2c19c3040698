package catalog

import (
	"slices"

	"github.com/berth-k8s/berth/pkg/kube"
)

// usualRequirements is room for a peer selector and what callers add to it.
const usualRequirements = 4

// Peers selects the pod and its fellow replicas, by labels that hold for their
// whole lives. It is empty if the pod has no usable label. The caller owns it.
func (p *Pod) Peers() kube.Selector {
	if p.entry == nil || p.errand {
		return p.genericPeers()
	}
	peers := p.appendRole(p.appendInstance(make(kube.Selector, 0, usualRequirements)))
	for _, key := range p.entry.GroupLabels {
		if p.labels.Has(key) {
			peers = append(peers, kube.SameAs(p.labels, key))
		}
	}
	return peers
}

// PeersSpanWorkloads reports whether some of the pod's peers may be made from
// another template than its own, and so have other claims and other nodes.
func (p *Pod) PeersSpanWorkloads() bool {
	if p.entry == nil || p.errand {
		return !p.owners.Workload
	}
	return !p.entry.OneWorkload
}

// WholeInstance selects the instance's pods in every role. It is empty if the
// pod has no label that ties it to others.
func (p *Pod) WholeInstance() kube.Selector {
	switch {
	case p.entry == nil:
		return p.genericInstance()
	case !p.errand:
		return p.appendInstance(nil)
	case p.Instance != "":
		return append(slices.Clone(p.entry.Peers.Selector), kube.OneOf(p.entry.InstanceLabel, p.Instance))
	default:
		return nil
	}
}

// Twin returns the label that the pod shares with its live migration's twin.
func (p *Pod) Twin() (kube.Label, bool) {
	if p.entry == nil || p.entry.TwinLabel == "" {
		return kube.Label{}, false
	}
	value, found := p.labels.Lookup(p.entry.TwinLabel)
	return kube.Label{Key: p.entry.TwinLabel, Value: value}, found
}

func (p *Pod) appendInstance(peers kube.Selector) kube.Selector {
	e := p.entry
	peers = append(peers, e.Peers.Selector...)
	if !p.labels.Has(e.InstanceLabel) {
		peers = append(peers, e.Selector.Selector...)
	}
	if e.InstanceLabel != "" {
		peers = append(peers, kube.SameAs(p.labels, e.InstanceLabel))
	}
	return peers
}

func (p *Pod) appendRole(peers kube.Selector) kube.Selector {
	switch r := p.role; {
	case r == nil && p.entry.RoleLabel != "":
		return append(peers, kube.SameAs(p.labels, p.entry.RoleLabel))
	case r != nil && len(r.Peers.Selector) > 0 && r.Peers.Matches(p.labels):
		return append(peers, r.Peers.Selector...)
	case r != nil && len(r.Selector.Selector) > 0:
		if peers = append(peers, r.Selector.Selector...); !p.entry.rolesMayOverlap {
			return peers
		}
	}
	// The first role to hold wins, so the pod's peers fail each earlier one as it does.
	for i := range p.entry.Roles {
		unmet := p.entry.Roles[i].Selector.FirstUnmet(p.labels)
		if unmet == nil {
			break
		}
		if p.entry.Roles[i].Name != p.Role {
			peers = append(peers, unmet.Not())
		}
	}
	return peers
}
