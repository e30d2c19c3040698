package kube

import (
	apivalidation "k8s.io/apimachinery/pkg/api/validation"

	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// PatchMetadata adds the operations that give o these labels and annotations.
// An empty value removes its key; other keys stay.
func (o *Object) PatchMetadata(patch *rawjson.Patch, pointer string, labels, annotations []Label) {
	if !o.hasMetadata && (setsAny(labels) || setsAny(annotations)) {
		patch.Add([]byte("{}"), pointer, "/metadata")
	}
	stringMap{pointer, "/metadata/labels", o.hasLabels, o.Labels}.patch(patch, labels)
	stringMap{pointer, "/metadata/annotations", o.rawAnnotations != nil, o.Annotations}.patch(patch, annotations)
}

// stringMap is an object's labels or annotations.
type stringMap struct {
	pointer, path string
	present       bool
	current       Labels
}

func (m stringMap) patch(patch *rawjson.Patch, wanted []Label) {
	if !m.present {
		value := append(patch.Scratch(), '{')
		for _, want := range wanted {
			if want.Value != "" {
				value = rawjson.AppendString(rawjson.AppendName(value, want.Key), want.Value)
			}
		}
		if setsAny(wanted) {
			patch.Add(append(value, '}'), m.pointer, m.path)
		}
		return
	}
	for _, want := range wanted {
		switch current, found := m.current.Lookup(want.Key); {
		case want.Value == "" && found:
			patch.Remove(m.pointer, m.path, "/", rawjson.Segment(want.Key))
		case want.Value != current:
			patch.Add(rawjson.AppendString(patch.Scratch(), want.Value), m.pointer, m.path, "/", rawjson.Segment(want.Key))
		}
	}
}

func setsAny(wanted []Label) bool {
	for _, want := range wanted {
		if want.Value != "" {
			return true
		}
	}
	return false
}

// HasRoomFor reports whether the API server would accept size more bytes of
// annotations, given in place of those for which replaced is true.
func (o *Object) HasRoomFor(size int, replaced func(key string) bool) bool {
	room := apivalidation.TotalAnnotationSizeLimitB - size
	// JSON is never shorter than the text that it holds.
	if o.rawAnnotations == nil || len(o.rawAnnotations) <= room {
		return room >= 0
	}
	r := rawjson.Open(o.rawAnnotations)
	for key := range r.Members() {
		if !replaced(string(key)) {
			room -= len(key) + len(r.Text())
		}
	}
	return r.Close() == nil && room >= 0
}
