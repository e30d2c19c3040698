package cluster

import (
	"reflect"

	"github.com/berth-k8s/berth/pkg/engine"
)

// These are how many bytes a watch keeps of one object that a tenant can write.
// One that needs more is read live when a pod asks for it, so it counts all the same.
const (
	maxCachedRow = 2 << 10
	// maxCachedNamespace is larger, since a namespace's row has all its labels.
	maxCachedNamespace = 16 << 10
)

// trimOf returns what a watch keeps of a type of row, or nil if it keeps all.
// Each type here is read live when its table lacks a row.
func trimOf[V any]() func(*V) *V {
	limit := maxCachedRow
	switch any((*V)(nil)).(type) {
	case *workloadRow, *claimRow, *engine.Settings:
	case *namespaceRow:
		limit = maxCachedNamespace
	default:
		return nil
	}
	return func(row *V) *V {
		if footprint(reflect.ValueOf(row)) > limit {
			return nil
		}
		return row
	}
}

// stubOversizeRelease keeps a release's rank among those of its lineage, and no settings.
func stubOversizeRelease(row *releaseRow) *releaseRow {
	if footprint(reflect.ValueOf(row.Release)) > maxCachedRow {
		row.Release, row.stub = engine.Release{}, true
	}
	return row
}

// footprint returns the bytes that a value points to. It goes by reflection, so
// that a field which a row gains is counted too. Rows have no cycles.
func footprint(value reflect.Value) (size int) {
	switch value.Kind() {
	case reflect.String:
		return value.Len()
	case reflect.Pointer, reflect.Interface:
		if !value.IsNil() {
			return int(value.Elem().Type().Size()) + footprint(value.Elem())
		}
	case reflect.Struct:
		for i := range value.NumField() {
			size += footprint(value.Field(i))
		}
	case reflect.Slice:
		size = value.Cap() * int(value.Type().Elem().Size())
		for i := range value.Len() {
			size += footprint(value.Index(i))
		}
	case reflect.Map:
		for key, element := range value.Seq2() {
			size += int(key.Type().Size()+element.Type().Size()) + footprint(key) + footprint(element)
		}
	default:
	}
	return size
}
