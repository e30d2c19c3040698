package simulate

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine/guard"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// volume is a claim, and the nodes on which it can have its volume.
type volume struct {
	claim string
	// staticClass is set if it has yet to take one of that class's volumes.
	staticClass string
	// nodeFit is nil if any node will do.
	*nodeFit
}

// volumeOf goes by where a claim's volume is, or else by where its class has volumes or could make one.
func (c *Cluster) volumeOf(ctx context.Context, namespace, name string) (volume, error) {
	v := volume{claim: name}
	claim, err := c.facts.Claim(ctx, namespace, name)
	if claim.Volume != nil {
		v.nodeFit = c.nodes.reachOf(claim.Volume.Terms)
	}
	if claim.Volume != nil || claim.Class == "" {
		return v, err
	}
	class, err := c.facts.StorageClass(ctx, claim.Class)
	switch {
	case class == nil:
	case class.Static == nil:
		v.nodeFit = c.nodes.reachOf(class.Terms)
	default:
		// There may be a term for every node.
		static := guard.StaticClaim{Storage: claim.Request, StaticVolumes: class.Static}
		key := string(static.AppendKey(nil))
		if _, known := c.nodes.stocked[key]; !known {
			c.nodes.stocked[key] = c.nodes.reachOf(static.Terms())
		}
		v.staticClass, v.nodeFit = class.Name, c.nodes.stocked[key]
	}
	return v, err
}

func (n *nodeIndex) reachOf(terms []corev1.NodeSelectorTerm) *nodeFit {
	if terms == nil {
		return nil
	}
	return n.fitOf(scheduling.TermsOf(terms).AppendItems(nil))
}
