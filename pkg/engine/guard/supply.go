package guard

import (
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// StaticVolumes is the volumes of a storage class that provisions none.
//
// Like a device, they are on some nodes only, and a node that is added may bring
// more. Those in use count too, since to wait for a free one is to wait for room.
type StaticVolumes struct {
	Class string
	// Version differs wherever the volumes of one class do.
	Version uint64
	Volumes []StaticVolume
}

// StaticVolume is one of them. Its Terms are nil if every node can reach it.
type StaticVolume struct {
	Storage
	Terms []corev1.NodeSelectorTerm
}

// Storage is what a volume offers, or a claim asks for.
type Storage struct {
	Bytes int64
	Block bool
}

// StaticClaim is an unbound claim, and the volumes that it must choose from.
type StaticClaim struct {
	Storage
	*StaticVolumes
}

// Terms returns where some volume would suit the claim. Nil is anywhere.
func (c StaticClaim) Terms() []corev1.NodeSelectorTerm {
	var terms []corev1.NodeSelectorTerm
	seen := sets.New[string]()
	for _, volume := range c.Volumes {
		if volume.Block != c.Block || volume.Bytes < c.Bytes {
			continue
		} else if volume.Terms == nil {
			return nil
		}
		for _, term := range volume.Terms {
			if text := term.String(); !seen.Has(text) {
				seen.Insert(text)
				terms = append(terms, term)
			}
		}
	}
	if terms == nil {
		return []corev1.NodeSelectorTerm{{}} // An empty term matches no node.
	}
	return terms
}

// AppendKey appends what is equal for the claims that have the same terms.
func (c StaticClaim) AppendKey(b []byte) []byte {
	return fmt.Appendf(b, "%s %d %d %t", c.Class, c.Version, c.Bytes, c.Block)
}

func (c StaticClaim) tie() merge.Tie { return merge.Tie{Kind: merge.StaticVolume, Name: c.Class} }

func (n *Nodes) withVolumeFor(claim StaticClaim) set {
	return n.stocked.get(claim.AppendKey(nil), func() set {
		terms := claim.Terms()
		if terms == nil {
			return n.every
		}
		nodes := newSet(len(n.all))
		for _, term := range scheduling.TermsOf(terms) {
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
	for _, claim := range r.StaticClaims {
		if !yield(claim.tie(), r.nodes.withVolumeFor(claim)) {
			return
		}
	}
}
