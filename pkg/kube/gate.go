package kube

import (
	"slices"
	"strconv"

	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// PatchGate adds the operations that give a pod a scheduling gate, or take it away. Other gates stay.
func (o *Object) PatchGate(patch *rawjson.Patch, name string, wanted bool) {
	const path = "/spec/schedulingGates"
	gate := func(b []byte) []byte { return append(rawjson.AppendString(append(b, `{"name":`...), name), '}') }
	switch at := slices.Index(o.Spec.Gates, name); {
	case at >= 0 && !wanted:
		patch.Remove(path, "/", strconv.Itoa(at))
	case at >= 0 || !wanted || !o.Spec.Present:
	case len(o.Spec.Gates) > 0:
		patch.Add(gate(patch.Scratch()), path, "/-")
	default:
		patch.Add(append(gate(append(patch.Scratch(), '[')), ']'), path)
	}
}
