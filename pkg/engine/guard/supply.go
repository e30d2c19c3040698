package guard

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// StaticVolumes is all the volumes of a storage class that provisions none.
//
// Like a device, they are on some nodes only, and a node that is added may bring
// more. Those in use count too, since to wait for a free one is to wait for room.
type StaticVolumes struct {
	Class string
	// Version differs wherever the terms of one class do.
	Version uint64
	Terms   []corev1.NodeSelectorTerm
}

func (n *Nodes) withVolumes(volumes *StaticVolumes) set {
	question := strconv.AppendUint(appendTexts(make([]byte, 0, 128), volumes.Class), volumes.Version, 10)
	return n.stocked.get(question, func() set {
		nodes := newSet(len(n.all))
		for _, term := range scheduling.TermsOf(volumes.Terms) {
			reached, _ := n.reachedBy(term)
			for _, i := range reached {
				nodes.add(i)
			}
		}
		return nodes
	})
}

func (n *Nodes) withDevice(device kube.Amount) set {
	if _, known := slices.BinarySearch(n.devices, device.Resource); !known {
		return newSet(len(n.all))
	}
	question := strconv.AppendInt(appendTexts(make([]byte, 0, 128), device.Resource), device.Value, 10)
	return n.equipped.get(question, func() set {
		return n.where(func(node *kube.Node) bool { return node.Devices.Of(device.Resource) >= device.Value })
	})
}

// supplies yields each thing that the pod needs of its node, with the nodes that have it.
func (r *Room) supplies(yield func(merge.Tie, set) bool) {
	for _, device := range r.Devices {
		if !yield(merge.Tie{Kind: merge.Device, Name: device.Resource}, r.nodes.withDevice(device)) {
			return
		}
	}
	for _, volumes := range r.StaticVolumes {
		if !yield(merge.Tie{Kind: merge.StorageClass, Name: volumes.Class}, r.nodes.withVolumes(volumes)) {
			return
		}
	}
}
