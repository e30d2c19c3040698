package merge

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// TieKind is what sort of thing already fixes where a pod can run.
type TieKind uint8

// The kinds of tie.
const (
	NoTie TieKind = iota
	NamedNode
	Volume
	// StorageClass is one that provisions in some zones only.
	StorageClass
	// StaticVolume is any of a class that provisions none.
	StaticVolume
	// UnboundClaim will bind before the pod is scheduled, in any zone.
	UnboundClaim
	// OwnSelection is the pod's node selector and affinity, once a source has lost to them.
	OwnSelection
	OperatingSystem
	RuntimeClass
	NamespaceSelector
	Device
	// Operator is a constraint that an operator adds for its own sake.
	Operator
)

// Tie is stronger than all sources but the enforced. They give up the keys that
// would break it, and it is never written into the pod.
type Tie struct {
	Kind TieKind
	Name string
	// Nodes are all that the pod could ever go to. Terms lead to places, such as
	// zones, that may gain any kind of node.
	Nodes []*kube.Node
	Terms scheduling.Terms
}

// terms returns the tie's own, and for each of its nodes that held allows, one
// that has the node's very state on the keys.
func (t *Tie) terms(held *scheduling.Selection, keys []scheduling.NodeKey) scheduling.Terms {
	terms := t.Terms[:len(t.Terms):len(t.Terms)]
	for _, node := range t.Nodes {
		if !held.Matches(node) {
			continue
		}
		state := &scheduling.Term{}
		for _, key := range keys {
			r := scheduling.Requirement{Key: key, Operator: corev1.NodeSelectorOpDoesNotExist}
			if value, found := key.On(node); found {
				r.Operator, r.Values = corev1.NodeSelectorOpIn, []string{value}
			}
			state.Requirements = append(state.Requirements, r)
		}
		terms = append(terms, state)
	}
	return terms
}

// giveWay takes out a source's requirements on the keys that would keep the pod
// from every node that both held and its ties allow.
func (m *Merge) giveWay(o offer, held scheduling.Selection, ties []Tie) {
	for i := range ties {
		wanted := o.selection(m.wanted[:0])
		if wanted.None() {
			return
		}
		if terms, ok := scheduling.And(held.Terms, ties[i].terms(&held, wanted.AppendKeys(make([]scheduling.NodeKey, 0, 8)))); ok {
			held.Terms = terms
		}
		for _, key := range m.Zones.conflictingKeys(&scheduling.Selection{Terms: held.Terms}, &wanted) {
			m.giveUp(o, key, Conflict{Stronger: NoSource, Tie: &ties[i]})
		}
	}
}
