package cluster

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
)

// maxCachedSettings is how much of a tenant's text a watch keeps for one object,
// in bytes. An object with more is read live when a pod needs it, so its
// settings count all the same.
const maxCachedSettings = 2 << 10

// labelOverhead is what a setting costs besides its text.
const labelOverhead = 32

// dropOversize leaves an object out of a table that is backed by live reads.
func dropOversize[V any](object runtime.Object, row *V) *V {
	metadata, size := object.(metav1.Object), 0
	for key, value := range metadata.GetAnnotations() {
		if strings.HasPrefix(key, kube.KeyPrefix) {
			size += labelOverhead + len(key) + len(value)
		}
	}
	if owner := metav1.GetControllerOfNoCopy(metadata); owner != nil {
		size += owner.Size()
	}
	if size > maxCachedSettings {
		return nil
	}
	return row
}

// stubOversizeRelease keeps a release's rank among those of its lineage, and no settings.
func stubOversizeRelease(_ runtime.Object, row *releaseRow) *releaseRow {
	size := 0
	for _, setting := range slices.Concat(row.Values, row.Annotations) {
		size += labelOverhead + len(setting.Key) + len(setting.Value)
	}
	if size > maxCachedSettings {
		row.Release, row.stub = engine.Release{}, true
	}
	return row
}
