package cluster

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/randfill"

	"github.com/berth-k8s/berth/pkg/kube"
)

func randomNode(t testing.TB, seed int64) []byte {
	var node corev1.Node
	randfill.NewWithSeed(seed).NilChance(0).NumElements(1, 3).Fill(&node)
	node.Status.Allocatable = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("2")}
	message, err := node.Marshal()
	require.NoError(t, err)
	return message
}

// This fails when kube.NodeOf comes to read a field that placementFields lacks.
func FuzzATrimmedNodeGivesTheSameRow(f *testing.F) {
	for seed := range int64(20) {
		f.Add(randomNode(f, seed))
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		var whole corev1.Node
		var trimmed trimmedNode
		err := trimmed.Unmarshal(message)
		if whole.Unmarshal(message) != nil {
			return
		}
		// The decoders differ on odd encodings, which no API server writes.
		if written, _ := whole.Marshal(); string(written) != string(message) {
			return
		}
		require.NoError(t, err)
		require.Equal(t, kube.NodeOf(&whole), kube.NodeOf(&trimmed.Node))
		require.Equal(t, whole.ResourceVersion, trimmed.ResourceVersion)
		require.Equal(t, whole.Status.Allocatable, trimmed.Status.Allocatable)
		require.Empty(t, trimmed.Status.Images)
	})
}
