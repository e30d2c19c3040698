package cluster

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/engine"
)

func TestStorageClass(t *testing.T) {
	f, _ := factsAnswering(t, http.StatusNotFound)
	got, err := f.StorageClass(t.Context(), "new")
	require.NoError(t, err)
	assert.Equal(t, &engine.StorageClass{Name: "new", WaitsForPod: true}, got, "while classes cannot be read, none softens a preset")

	classes := f.storageClasses.open("v1")
	f.storageClasses.state.Store(&customState[*table[storageClassRow]]{table: classes})
	for year, name := range map[int]string{2020: "old", 2025: "new"} {
		require.NoError(t, classes.put(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{
			Name: name, CreationTimestamp: metav1.Date(year, time.May, 1, 0, 0, 0, 0, time.UTC), Annotations: map[string]string{defaultClassAnnotation: "true"},
		}}))
	}
	for name, want := range map[string]*engine.StorageClass{"old": {Name: "old"}, "": {Name: "new"}, "absent": nil} {
		got, err := f.StorageClass(t.Context(), name)
		require.NoError(t, err)
		assert.Equal(t, want, got, name)
	}
}
