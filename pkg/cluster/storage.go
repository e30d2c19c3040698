package cluster

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/engine/guard"
)

type claimRow struct {
	// volume is empty until the claim is bound, and uid from then on.
	volume, uid, class string
	oneNode            bool
	request            guard.Storage
}

func slimClaim(claim *corev1.PersistentVolumeClaim) *claimRow {
	row := &claimRow{
		volume: claim.Spec.VolumeName, class: volumehelpers.GetPersistentVolumeClaimClass(claim),
		oneNode: slices.Equal(claim.Spec.AccessModes, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}),
		request: storageOf(claim.Spec.Resources.Requests, claim.Spec.VolumeMode),
	}
	if row.volume == "" {
		row.uid = string(claim.UID)
	}
	return row
}

func storageOf(resources corev1.ResourceList, mode *corev1.PersistentVolumeMode) guard.Storage {
	return guard.Storage{Bytes: resources.Storage().Value(), Block: ptr.Deref(mode, "") == corev1.PersistentVolumeBlock}
}

type volumeRow struct {
	engine.Volume
	class string
	offer guard.Storage
	// claim is the one that it is bound to or reserved for. A reservation has no UID.
	claim    key
	claimUID string
	// spent is set if no claim can take it before an admin has cleared it.
	spent bool
}

func slimVolume(volume *corev1.PersistentVolume) *volumeRow {
	row := &volumeRow{
		Volume: engine.Volume{Name: volume.Name}, class: volumehelpers.GetPersistentVolumeClass(volume),
		offer: storageOf(volume.Spec.Capacity, volume.Spec.VolumeMode),
		spent: volume.Status.Phase == corev1.VolumeReleased || volume.Status.Phase == corev1.VolumeFailed,
	}
	if ref := volume.Spec.ClaimRef; ref != nil {
		row.claim, row.claimUID = key{ref.Namespace, ref.Name}, string(ref.UID)
	}
	if affinity := volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		row.Terms = affinity.Required.NodeSelectorTerms
	} else {
		row.Terms = termsOfLabels(volume.Labels)
	}
	return row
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
	claim := engine.Claim{Exists: true, Class: row.class, OneNode: row.oneNode, Request: row.request}
	if row.volume == "" {
		claim.Volume, err = f.volumeIndex.reservedFor(ctx, key{namespace, name}, row.uid)
		return claim, err
	}
	// A claim that names a volume waits for that one, whatever its class.
	volume, err := f.volumes.findNamed(ctx, f.live, row.volume)
	if volume == nil {
		claim.Class = ""
		return claim, err
	}
	claim.Volume = &volume.Volume
	return claim, nil
}
