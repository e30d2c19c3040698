package guard

import (
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// OnlyClosed returns one of the nodes that a pod selects within some reaches, if
// there are any and a fence closes them all. Taints play no part. A reach may be nil.
func (n *Nodes) OnlyClosed(items scheduling.Items, fence *scheduling.Fence, reaches ...*Reach) (closed *kube.Node) {
	f := n.fitOf(items)
	if f == nil {
		return nil
	}
	selected := f.selected
	for _, reach := range reaches {
		if reach != nil {
			selected = selected.and(reach.now)
		}
	}
	for i := range selected.all() {
		if closed = &n.all[i]; fence.Terms().Match(closed) {
			return nil
		}
	}
	return closed
}
