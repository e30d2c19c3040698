package merge

import (
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// MakeWay takes out what weaker sources say against any of some node labels, of
// which a source will select one later. It comes before ResolveNodes.
func (m *Merge) MakeWay(source int, labels []kube.Label) {
	for o := range m.offersBelow(source) {
		for _, label := range labels {
			m.makeWayFor(o, source, label)
		}
	}
}

func (m *Merge) makeWayFor(o offer, source int, label kube.Label) {
	for i := range o {
		if e := &o[i]; e.List == scheduling.NodeSelector && e.Live() && e.Pair.Key == label.Key && e.Pair.Value != label.Value {
			e.Settle(Overridden, source)
		}
	}
	wanted := o.selection(nil)
	for _, key := range m.Zones.conflictingKeys(&scheduling.Selection{Selector: kube.Labels{label}}, &wanted) {
		m.giveUp(o, key, Conflict{Stronger: source})
	}
}
