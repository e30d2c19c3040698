package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestTheVolumesThatAnUnboundClaimCouldGet(t *testing.T) {
	volumes := newTable(resourceReader{}, slimVolume)
	index := newVolumeIndex(volumes)
	for _, step := range []struct {
		name, claim string
		uid         types.UID
		phase       corev1.PersistentVolumePhase
		reserved    bool
		inClass     int
	}{
		{name: "free", phase: corev1.VolumeAvailable, inClass: 1},
		{name: "reserved for another", claim: "logs", phase: corev1.VolumeAvailable, inClass: 1},
		{name: "reserved", claim: "data", phase: corev1.VolumeAvailable, reserved: true, inClass: 1},
		{name: "bound before its claim says so", claim: "data", uid: "now", phase: corev1.VolumeBound, reserved: true, inClass: 1},
		{name: "bound to an earlier claim of that name", claim: "data", uid: "then", phase: corev1.VolumeBound, inClass: 1},
		{name: "released", claim: "data", uid: "now", phase: corev1.VolumeReleased},
	} {
		volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv"}, Spec: corev1.PersistentVolumeSpec{StorageClassName: "disks"}}
		if volume.Status.Phase = step.phase; step.claim != "" {
			volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "shop", Name: step.claim, UID: step.uid}
		}
		require.NoError(t, volumes.put(volume))

		reserved, err := index.reservedFor(t.Context(), key{"shop", "data"}, "now")
		require.NoError(t, err)
		assert.Equal(t, step.reserved, reserved != nil, step.name)
		static, err := index.ofClass(t.Context(), "disks")
		require.NoError(t, err)
		assert.Len(t, static.Volumes, step.inClass, step.name)
	}
	assert.Empty(t, index.byClaim)
}
