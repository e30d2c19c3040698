package ruleset

import (
	"reflect"
	"slices"
	"strings"
	"sync"
)

// shape is what the decoder needs to know of a struct.
type shape struct {
	// names are the JSON names of the fields, and indexes lead to each.
	names   []string
	indexes [][]int
	// position leads to the Position field, if there is one.
	position []int
}

// shapes holds every struct that a ruleset can contain.
var shapes = sync.OnceValue(func() map[reflect.Type]*shape {
	all := map[reflect.Type]*shape{}
	addShapes(all, reflect.TypeFor[Ruleset]())
	return all
})

func addShapes(all map[reflect.Type]*shape, t reflect.Type) {
	if t = element(t); t.Kind() != reflect.Struct || all[t] != nil {
		return
	}
	s := &shape{}
	all[t] = s
	for _, field := range reflect.VisibleFields(t) {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case field.Type == reflect.TypeFor[Position]():
			s.position = field.Index
		case !field.Anonymous:
			s.names, s.indexes = append(s.names, name), append(s.indexes, field.Index)
			addShapes(all, field.Type)
		}
	}
}

// element strips pointers and lists from a type.
func element(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	return t
}

// fieldsHolding returns the names of t's fields that have a field called name.
func fieldsHolding(t reflect.Type, name string) []string {
	var holders []string
	outer := shapes()[t]
	for i, index := range outer.indexes {
		if inner := shapes()[element(t.FieldByIndex(index).Type)]; inner != nil && slices.Contains(inner.names, name) {
			holders = append(holders, outer.names[i])
		}
	}
	return holders
}

func isOneOrMore(t reflect.Type) bool {
	return t == reflect.TypeFor[OneOrMore[string]]() || t == reflect.TypeFor[OneOrMore[Preset]]() || t == reflect.TypeFor[OneOrMore[Match]]()
}
