package cluster

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/pkg/engine"
)

type claimRow struct {
	// volume is empty until the claim is bound.
	volume, class string
	oneNode       bool
}

func slimClaim(claim *corev1.PersistentVolumeClaim) *claimRow {
	row := &claimRow{
		volume: claim.Spec.VolumeName, class: ptr.Deref(claim.Spec.StorageClassName, ""),
		oneNode: slices.Equal(claim.Spec.AccessModes, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}),
	}
	if class, found := claim.Annotations[corev1.BetaStorageClassAnnotation]; found {
		row.class = class
	}
	return row
}

func slimVolume(volume *corev1.PersistentVolume) *engine.Volume {
	if affinity := volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		return &engine.Volume{Name: volume.Name, Terms: affinity.Required.NodeSelectorTerms}
	}
	return &engine.Volume{Name: volume.Name, Terms: termsOfLabels(volume.Labels)}
}

// zoneLabels pairs each label that ties a volume with the node label that meets it.
var zoneLabels = [][2]string{
	{corev1.LabelTopologyZone, corev1.LabelTopologyZone}, {corev1.LabelTopologyRegion, corev1.LabelTopologyRegion},
	{corev1.LabelFailureDomainBetaZone, corev1.LabelTopologyZone}, {corev1.LabelFailureDomainBetaRegion, corev1.LabelTopologyRegion},
}

// termsOfLabels mirrors the scheduler's VolumeZone filter, which a node with none of these labels passes.
func termsOfLabels(labels map[string]string) []corev1.NodeSelectorTerm {
	var tied, unlabelled corev1.NodeSelectorTerm
	for _, keys := range zoneLabels {
		if value := labels[keys[0]]; value != "" {
			tied.MatchExpressions = append(tied.MatchExpressions, corev1.NodeSelectorRequirement{Key: keys[1], Operator: corev1.NodeSelectorOpIn, Values: strings.Split(value, "__")})
		}
		unlabelled.MatchExpressions = append(unlabelled.MatchExpressions, corev1.NodeSelectorRequirement{Key: keys[0], Operator: corev1.NodeSelectorOpDoesNotExist})
	}
	if tied.MatchExpressions == nil {
		return nil
	}
	return []corev1.NodeSelectorTerm{tied, unlabelled}
}

// Claim implements engine.Facts.
func (f *Facts) Claim(ctx context.Context, namespace, name string) (engine.Claim, error) {
	row, err := f.claims.find(ctx, f.live, key{namespace, name})
	if row == nil {
		return engine.Claim{}, err
	}
	claim := engine.Claim{Exists: true, Class: row.class, OneNode: row.oneNode}
	if row.volume == "" {
		return claim, nil
	}
	// A claim that names a volume waits for that one, whatever its class.
	if claim.Volume, err = f.volumes.findNamed(ctx, f.live, row.volume); claim.Volume == nil {
		claim.Class = ""
	}
	return claim, err
}
