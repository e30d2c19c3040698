package catalog

import (
	"strings"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

type primary struct {
	Selector   selector `json:"selector"`
	Switchover string   `json:"switchover"`
}

func primaryOf(given *ruleset.Primary) (*primary, error) {
	if given == nil {
		return nil, nil
	}
	leader, err := kube.SelectorOf(given.Selector)
	return &primary{selector{leader}, given.Switchover}, err
}

// Primacy says whether a pod leads its peers.
type Primacy uint8

// The answers of Pod.Primacy.
const (
	// NoPrimary is for a role that has no leader.
	NoPrimary Primacy = iota
	// Replica and Primary are for a role whose leader has a label. Until the
	// operator sets it, every peer is a Replica.
	Replica
	Primary
	// MayBePrimary is for a role whose leader only the application knows.
	MayBePrimary
)

// primary returns nil for a role that has no leader.
func (p *Pod) primary() *primary {
	switch {
	case p.role != nil:
		return p.role.Primary
	case p.entry != nil && !p.errand:
		return p.entry.Primary
	default:
		return nil
	}
}

// Primacy takes the labels that the pod has now, since they flip at failover.
func (p *Pod) Primacy(labels kube.Labels) Primacy {
	switch leader := p.primary(); {
	case leader == nil:
		return NoPrimary
	case len(leader.Selector.Selector) == 0:
		return MayBePrimary
	case leader.Selector.Matches(labels):
		return Primary
	default:
		return Replica
	}
}

// Switchover returns the operator's own way to move the primary off the named
// pod, or "" if none is known. It is for a person to read.
func (p *Pod) Switchover(namespace, name string) string {
	leader := p.primary()
	if leader == nil {
		return ""
	}
	return strings.NewReplacer("{namespace}", namespace, "{instance}", p.Instance, "{pod}", name).Replace(leader.Switchover)
}

// Votes reports whether the pod counts towards a majority that its peers need.
// Some of them may not: a Kafka broker votes only if it is a controller too.
func (p *Pod) Votes() bool {
	return p.role != nil && p.role.Votes
}
