package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/randfill"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// assertTrimmingLosesNothing fills every field of some objects, so it fails once read looks at one that is not kept.
func assertTrimmingLosesNothing[V any](t *testing.T, kind schema.GroupVersionKind, fields protoFields, read func(runtime.Object) V) {
	t.Helper()
	filler := randfill.NewWithSeed(1).NilChance(0).NumElements(1, 2).Funcs(
		func(q *resource.Quantity, c randfill.Continue) { q.Set(c.Int63n(100)) },
		func(toleration *corev1.Toleration, c randfill.Continue) {
			c.FillNoCustom(toleration)
			toleration.Key = corev1.TaintNodeNotReady
		},
		func(meta *metav1.ObjectMeta, c randfill.Continue) {
			c.FillNoCustom(meta)
			meta.Annotations[engine.RecordAnnotation] = c.String(0)
		},
	)
	page := encodedPage{itemKind: kind}
	for range 5 {
		filled, err := page.decodeWhole(nil)
		require.NoError(t, err)
		filler.Fill(filled)
		message, err := filled.(interface{ Marshal() ([]byte, error) }).Marshal()
		require.NoError(t, err)
		whole, err := page.decodeWhole(message)
		require.NoError(t, err)
		trimmed, err := fields.before(page.decodeWhole)(message)
		require.NoError(t, err)
		assert.Empty(t, trimmed.(metav1.Object).GetManagedFields())
		assert.Equal(t, read(whole), read(trimmed))
	}
}

func TestListsKeepAllThatIsRead(t *testing.T) {
	for _, kind := range kube.Kinds {
		if kind.Custom || kind.Resource.Group == corev1.GroupName {
			continue
		}
		t.Run(kind.Name, func(t *testing.T) {
			versioned := kind.Resource.GroupVersion().WithKind(kind.Name)
			assertTrimmingLosesNothing(t, versioned, workloadFields(kind.Name, factTemplate), slimWorkload)
			assertTrimmingLosesNothing(t, versioned, workloadFields(kind.Name, snapshotTemplate), slimWorkload)
			assertTrimmingLosesNothing(t, versioned, workloadFields(kind.Name, snapshotTemplate), func(stored runtime.Object) *simulate.Pod {
				template, err := simulate.PodOf(stored)
				require.NoError(t, err)
				return template
			})
		})
	}
	assertTrimmingLosesNothing(t, corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim"), storageFields, func(claim runtime.Object) *claimRow {
		return slimClaim(claim.(*corev1.PersistentVolumeClaim))
	})
	assertTrimmingLosesNothing(t, corev1.SchemeGroupVersion.WithKind("PersistentVolume"), storageFields, func(volume runtime.Object) *volumeRow {
		return slimVolume(volume.(*corev1.PersistentVolume))
	})
}
