package scheduling

import (
	"fmt"
	"slices"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// field is a place in a pod's spec: a list, or an object on the way to some.
type field struct {
	name, pointer string
	// bit is the field's member in a fieldSet.
	bit      fieldSet
	lists    Lists
	list     List
	children []*field
}

type fieldSet uint16

const (
	required  = "requiredDuringSchedulingIgnoredDuringExecution"
	preferred = "preferredDuringSchedulingIgnoredDuringExecution"
)

var specField = number(branch("spec",
	leaf("nodeSelector", NodeSelector),
	leaf("tolerations", Tolerations),
	branch("affinity",
		branch("nodeAffinity", branch(required, leaf("nodeSelectorTerms", NodeRequired)), leaf(preferred, NodePreferred)),
		branch("podAffinity", leaf(required, PodRequired), leaf(preferred, PodPreferred)),
		branch("podAntiAffinity", leaf(required, AntiRequired), leaf(preferred, AntiPreferred)),
	),
	leaf("topologySpreadConstraints", Spread),
))

func leaf(name string, list List) *field {
	return &field{name: name, list: list, lists: 1 << list}
}

func branch(name string, children ...*field) *field {
	f := &field{name: name, children: children}
	for _, child := range children {
		f.lists |= child.lists
	}
	return f
}

// number gives each field below root its pointer and bit.
func number(root *field) *field {
	next := fieldSet(1)
	var visit func(f *field, parent string)
	visit = func(f *field, parent string) {
		f.pointer, f.bit = parent+"/"+f.name, next
		next <<= 1
		for _, child := range f.children {
			visit(child, f.pointer)
		}
	}
	visit(root, "")
	return root
}

// Fields is a pod's scheduling fields, as they came.
type Fields struct {
	Items Items
	// present holds the fields that are there and not null; foreign, those
	// that hold a member that we do not know, at any depth.
	present, foreign fieldSet
	unknown          []unknownMember
}

type unknownMember struct {
	pointer string
	value   []byte
}

// Read takes the scheduling fields of a spec apart. It appends them to an empty
// buffer, which may be nil.
func Read(buffer Items, spec *kube.Spec) (Fields, error) {
	const usualItems = 5
	fields := Fields{Items: slices.Grow(buffer, usualItems)}
	if spec.Present {
		fields.present = specField.bit
	}
	for i, raw := range [][]byte{spec.NodeSelector, spec.Tolerations, spec.Affinity, spec.TopologySpreadConstraints} {
		if raw == nil {
			continue
		}
		r := rawjson.Open(raw)
		fields.read(r, specField.children[i], specField.bit)
		if err := r.Close(); err != nil {
			return Fields{}, fmt.Errorf("spec.%s: %w", specField.children[i].name, err)
		}
	}
	fields.Items.Sort()
	return fields, nil
}

func (fs *Fields) read(r *rawjson.Reader, f *field, ancestors fieldSet) {
	if r.IsNull() {
		r.Any()
		return
	}
	fs.present |= f.bit
	switch {
	case f.children != nil:
		for name := range r.Members() {
			if i := slices.IndexFunc(f.children, func(child *field) bool { return child.name == string(name) }); i >= 0 {
				fs.read(r, f.children[i], ancestors|f.bit)
				continue
			}
			fs.foreign |= ancestors | f.bit
			fs.unknown = append(fs.unknown, unknownMember{f.pointer + "/" + string(name), r.Any()})
		}
	case f.list == NodeSelector:
		fs.Items = fs.Items.AppendRead(r, f.list)
	default:
		for range r.Elements() {
			fs.Items = fs.Items.AppendRead(r, f.list)
		}
	}
}

// SameUnknown reports whether both have the same members that we do not know.
func (fs *Fields) SameUnknown(other *Fields) bool {
	return slices.EqualFunc(fs.unknown, other.unknown, func(a, b unknownMember) bool {
		return a.pointer == b.pointer && rawjson.Equal(a.value, b.value)
	})
}

// appendField appends a field that holds just the items below it.
func (items Items) appendField(b []byte, f *field) []byte {
	if f.children != nil {
		b = append(b, '{')
		held := items.lists()
		for _, child := range f.children {
			if held&child.lists != 0 {
				b = items.appendField(rawjson.AppendName(b, child.name), child)
			}
		}
		return append(b, '}')
	}
	brackets := "[]"
	if f.list == NodeSelector {
		brackets = "{}"
	}
	b = append(b, brackets[0])
	list := items.In(f.list)
	for i := range list {
		b = list[i].appendTo(b)
	}
	return append(b, brackets[1])
}
