package merge

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// Volume is where a bound volume can be used.
type Volume struct {
	Name string
	// Nodes are all that a local volume will ever have. Terms lead to zones,
	// which may gain any kind of node.
	Nodes []*kube.Node
	Terms scheduling.Terms
}

// reach returns the volume's terms, and for each node one that holds its very
// state on the keys.
func (v *Volume) reach(keys []scheduling.NodeKey) scheduling.Terms {
	terms := append(scheduling.Terms{}, v.Terms...)
	for _, node := range v.Nodes {
		t := &scheduling.Term{}
		for _, key := range keys {
			r := scheduling.Requirement{Key: key, Operator: corev1.NodeSelectorOpDoesNotExist}
			if value, found := key.On(node); found {
				r.Operator, r.Values = corev1.NodeSelectorOpIn, []string{value}
			}
			t.Requirements = append(t.Requirements, r)
		}
		terms = append(terms, t)
	}
	return terms
}

// giveWayToVolumes takes out a source's requirements on the keys that would
// keep the pod from every node that its volumes reach.
func (m *Merge) giveWayToVolumes(o offer, tied scheduling.Selection, volumes []Volume) {
	if volumes == nil {
		return
	}
	all := offer(m.Entries).selection(nil)
	keys := all.AppendKeys(nil)
	for _, volume := range volumes {
		if terms, ok := scheduling.And(tied.Terms, volume.reach(keys)); ok {
			tied.Terms = terms
		}
		wanted := o.selection(nil)
		for _, key := range scheduling.ConflictingKeys(&tied, &wanted) {
			m.giveUp(o, key, Conflict{Stronger: NoSource, Volume: volume.Name})
		}
	}
}
