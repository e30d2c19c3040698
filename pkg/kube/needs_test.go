package kube

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

const needySpec = `{
	"initContainers": [{"image": "fetch", "resources": {"requests": {"cpu": "4", "example.com/nic": "0"}}}],
	"containers": [
		{"image": "train", "resources": {"requests": {"cpu": "500m"}, "limits": {"nvidia.com/gpu": 1}}},
		{"image": "serve", "resources": {"requests": {"nvidia.com/gpu": "2"}, "limits": {"nvidia.com/gpu": "2"}}}]}`

func specIn(spec []byte) (*Spec, error) {
	pod, err := ReadObject([]byte(`{"kind":"Pod","spec":` + string(spec) + `}`))
	if err != nil {
		return nil, err
	}
	return &pod.Spec, nil
}

func TestNeeds(t *testing.T) {
	spec, err := specIn([]byte(needySpec))
	require.NoError(t, err)
	assert.True(t, spec.MayNeed("nvidia.com/gpu"))
	assert.False(t, spec.MayNeed("amd.com/gpu"))

	needs, err := spec.Needs()
	require.NoError(t, err)
	assert.Equal(t, &Needs{Images: []string{"train", "serve", "fetch"}, Resources: Amounts{{"cpu", 4}, {"nvidia.com/gpu", 3}}}, needs)
}

func FuzzNeedsAreTheSameFromJSONAndFromTypes(f *testing.F) {
	f.Add([]byte(needySpec))
	f.Add([]byte(`{"containers":[null,{"resources":{"limits":{"hugepages-2Mi":"1Gi"}}}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if spec, err := specIn(data); err == nil {
			_, _ = spec.Needs()
		}
		typed, err := rawjson.Decode[corev1.PodSpec](data)
		if err != nil {
			return
		}
		stored, err := json.Marshal(typed)
		require.NoError(t, err)
		spec, err := specIn(stored)
		if err != nil {
			return
		}
		needs, err := spec.Needs()
		require.NoError(t, err)
		assert.Equal(t, needsOf(&typed), needs)
	})
}
