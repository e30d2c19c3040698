package kube

import (
	"bytes"
	"maps"
	"slices"

	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// schedulingFields returns the names and values of the fields that Berth writes.
func (s *Spec) schedulingFields() map[string][]byte {
	return map[string][]byte{
		"affinity": s.Affinity, "nodeSelector": s.NodeSelector, "tolerations": s.Tolerations,
		"topologySpreadConstraints": s.TopologySpreadConstraints,
	}
}

// PatchScheduling adds the operations that give o exactly another's scheduling fields.
func (o *Object) PatchScheduling(patch *rawjson.Patch, pointer string, other *Object) {
	current, wanted := o.Spec.schedulingFields(), other.Spec.schedulingFields()
	specPresent := o.Spec.Present
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		switch {
		case rawjson.Equal(current[name], wanted[name]):
		case wanted[name] == nil:
			patch.Remove(pointer, "/spec/", name)
		default:
			if !specPresent {
				patch.Add([]byte("{}"), pointer, "/spec")
				specPresent = true
			}
			patch.Add(wanted[name], pointer, "/spec/", name)
		}
	}
}

// Identical reports whether two objects are written the same.
func (o *Object) Identical(other *Object) bool {
	return bytes.Equal(o.raw, other.raw)
}

// SameApartFromScheduling reports whether two templates are equal in all but
// their scheduling fields and the annotations for which ignored is true.
func (o *Object) SameApartFromScheduling(other *Object, ignored func(annotation string) bool) (bool, error) {
	ours, err := o.flatten(ignored)
	if err != nil {
		return false, err
	}
	theirs, err := other.flatten(ignored)
	return maps.EqualFunc(ours, theirs, rawjson.Equal), err
}

// flatten maps paths to values, opening only the objects that Berth adds to,
// so that one that it created compares equal to none.
func (o *Object) flatten(ignored func(annotation string) bool) (map[string][]byte, error) {
	values := map[string][]byte{}
	scheduling := o.Spec.schedulingFields()
	r := rawjson.Open(o.raw)
	var walk func(parent string)
	walk = func(parent string) {
		for member := range r.Members() {
			name := string(member)
			_, isScheduling := scheduling[name]
			switch path := parent + "/" + name; {
			case path == "/spec", path == "/metadata", path == "/metadata/annotations":
				walk(path)
			case parent == "/spec" && isScheduling, parent == "/metadata/annotations" && ignored(name), r.IsNull():
			default:
				values[path] = r.Any()
			}
		}
	}
	walk("")
	return values, r.Close()
}
