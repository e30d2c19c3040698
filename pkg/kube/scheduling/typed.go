package scheduling

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// Typed is the scheduling fields in Kubernetes' own types.
type Typed struct {
	NodeSelector              map[string]string                 `json:"nodeSelector,omitempty"`
	Tolerations               []corev1.Toleration               `json:"tolerations,omitempty"`
	Affinity                  *corev1.Affinity                  `json:"affinity,omitempty"`
	TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints,omitempty"`
}

// Decode returns the items in Kubernetes' own types.
func (items Items) Decode() (Typed, error) {
	return rawjson.Decode[Typed](items.appendField(nil, specField))
}

// Encode returns the fields as canonical items that are safe to share.
func (t *Typed) Encode() (Items, error) {
	spec := kube.SpecOf(&corev1.PodSpec{
		NodeSelector: t.NodeSelector, Tolerations: t.Tolerations, Affinity: t.Affinity, TopologySpreadConstraints: t.TopologySpreadConstraints,
	})
	fields, err := Read(nil, &spec)
	items := slices.Clone(fields.Items)
	for i := range items {
		items[i].Canonical = true
	}
	return items, err
}
