package ruleset

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/berth-k8s/berth/pkg/text/document"
	"github.com/berth-k8s/berth/pkg/text/suggest"
)

// decoder fills Go values from a node tree by their JSON names. It carries on
// after an error, and reads any scalar as typed where a string is due: 1.10
// stays "1.10".
type decoder struct {
	*report
	origin   origin
	maxItems int
	// unread holds the paths that could not be decoded. The validator would
	// only find their zero values, so it passes over them.
	unread map[string]bool
	// zeros holds the paths at which 0 was written, which a Go value cannot tell
	// from absence.
	zeros map[string]bool
}

func (d *decoder) fail(n *yaml.Node, at *path, format string, args ...any) {
	field := at.String()
	d.unread[field] = true
	d.add(d.origin.at(n), field, fmt.Sprintf(format, args...))
}

func (d *decoder) value(n *yaml.Node, out reflect.Value, at *path) {
	if d.gaveUp() {
		return
	}
	switch out.Kind() {
	case reflect.Pointer:
		out.Set(reflect.New(out.Type().Elem()))
		d.value(n, out.Elem(), at)
	case reflect.Struct:
		d.object(n, out, at)
	case reflect.Slice:
		d.list(n, out, at)
	case reflect.Map:
		out.Set(reflect.ValueOf(d.labels(n, at)))
	case reflect.String:
		out.SetString(d.text(n, at))
	case reflect.Bool:
		out.SetBool(d.boolean(n, at))
	default:
		out.SetInt(d.integer(n, out.Type().Bits(), at))
	}
}

func (d *decoder) object(n *yaml.Node, out reflect.Value, at *path) {
	s := shapes()[out.Type()]
	if n.Kind != yaml.MappingNode {
		d.fail(n, at, "must be a mapping, not %s; its fields are %s", describe(n), strings.Join(s.names, ", "))
		return
	}
	if s.position != nil {
		*out.FieldByIndex(s.position).Addr().Interface().(*Position) = d.origin.at(n)
	}
	var seen uint64
	for key, value := range document.Fields(n) {
		i := slices.Index(s.names, key.Value)
		if i < 0 {
			d.unknownField(key, out.Type(), at)
			continue
		}
		if seen&(1<<i) != 0 {
			d.fail(key, at.field(key.Value), "is given twice; %s", fixForDuplicate(key.Value))
			continue
		}
		seen |= 1 << i
		// As in a pod, null means absent. But "role:" with its value forgotten
		// must not match every role, so it reads as an empty list.
		if field := out.FieldByIndex(s.indexes[i]); !document.IsNull(value) {
			d.value(value, field, at.field(key.Value))
		} else if t := field.Type(); t == reflect.TypeFor[OneOrMore[string]]() || t == reflect.TypeFor[OneOrMore[Match]]() {
			field.Set(reflect.MakeSlice(t, 0, 0))
		} else if value.Value == "" && (key.Value == "match" || key.Value == "reserved" || narrows(at)) {
			d.fail(key, at.field(key.Value), "has no value; give one, or remove the field")
		}
	}
}

// narrows reports whether the fields at a path limit who gets or may choose
// something, so that one left blank would open it to all.
func narrows(at *path) bool {
	for ; at != nil; at = at.parent {
		if at.step == stepField && (at.name == "match" || at.name == "allow" || at.name == "appSettings") {
			return true
		}
		if at.step == stepIndex && at.parent.name != "except" {
			break // An expression's blank values are checked against its operator.
		}
	}
	return false
}

func fixForDuplicate(name string) string {
	switch name {
	case "apiVersion", "kind":
		return `put "---" between two rulesets`
	case "name", "key":
		return `keep one, or start a new list item with "-"`
	default:
		return "merge the two"
	}
}

func (d *decoder) unknownField(key *yaml.Node, in reflect.Type, at *path) {
	if d.gaveUp() {
		return
	}
	names := shapes()[in].names
	meant, misspelt := suggest.Closest(key.Value, names)
	fix := choose(key.Value, names)
	switch holders := fieldsHolding(in, key.Value); {
	case len(holders) == 1:
		fix = "it belongs under " + holders[0]
	case misspelt:
		d.unread[at.field(meant).String()] = true
	case slices.Contains(names, "matchLabels"):
		fix = "labels go under matchLabels"
	case strings.Contains(key.Value, "\u00a0"):
		fix = "replace the no-break spaces with plain ones"
	case strings.Contains(key.Value, ":"):
		fix = "put a space after the colon"
	}
	d.fail(key, at.field(key.Value), "unknown field; %s", fix)
}

func (d *decoder) list(n *yaml.Node, out reflect.Value, at *path) {
	items := n.Content
	switch {
	case n.Kind == yaml.SequenceNode:
	case isOneOrMore(out.Type()):
		items = []*yaml.Node{n}
	case n.Kind == yaml.MappingNode && len(items) == 0:
		// Many charts' values have "tolerations: {}".
	default:
		d.fail(n, at, `must be a list, not %s; write [...], or start each item with "- "`, describe(n))
		return
	}
	if len(items) > d.maxItems {
		d.fail(n, at, "has more than %d items; split it", d.maxItems)
		return
	}
	out.Set(reflect.MakeSlice(out.Type(), len(items), len(items)))
	for i, item := range items {
		itemPath := at.item(i)
		if isOneOrMore(out.Type()) {
			itemPath = at.oneOf(i, len(items))
		}
		d.value(document.Resolve(item), out.Index(i), itemPath)
	}
}

func (d *decoder) labels(n *yaml.Node, at *path) map[string]string {
	if n.Kind != yaml.MappingNode {
		if n.Kind != yaml.SequenceNode || len(n.Content) > 0 {
			d.fail(n, at, "must be a mapping, not %s; write {key: value}", describe(n))
		}
		return nil
	}
	labels := make(map[string]string, len(n.Content)/2)
	for key, value := range document.Fields(n) {
		if _, seen := labels[key.Value]; seen {
			d.fail(key, at.key(key.Value), "is given twice; keep one")
			continue
		}
		labels[key.Value] = d.text(value, at.key(key.Value))
	}
	return labels
}

func (d *decoder) text(n *yaml.Node, at *path) string {
	switch {
	case document.IsNull(n):
		d.fail(n, at, `has no value; give one, or write "" for an empty string`)
	case n.Kind != yaml.ScalarNode:
		d.fail(n, at, "must be a string, not %s%s", describe(n), fixForText(at))
	case n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str":
		d.fail(n, at, "YAML reads %s as a tag; remove it (to negate, use a NotIn expression)", document.Quote(n.Tag))
	default:
		return n.Value
	}
	return ""
}

// fixForText knows the strings that Kubernetes' own objects write as mappings.
func fixForText(at *path) string {
	if at.step == stepIndex || at.step == stepOnly {
		at = at.parent
	}
	switch {
	case at.step != stepField:
	case at.name == "taints":
		return "; " + taintSyntax
	case at.name == "nodeLabel" || at.name == "selectsOn":
		return "; write KEY=VALUE"
	case at.name == "requests":
		return "; name the resource, with no amount"
	}
	return ""
}

func (d *decoder) boolean(n *yaml.Node, at *path) bool {
	value, ok := document.Bool(n)
	if !ok {
		d.fail(n, at, "must be true or false, without quotes, not %s", describe(n))
	}
	return value
}

func (d *decoder) integer(n *yaml.Node, bits int, at *path) int64 {
	value, err := strconv.ParseInt(n.Value, 10, bits)
	digits := strings.TrimLeft(n.Value, "+-")
	switch {
	case errors.Is(err, strconv.ErrRange):
		d.fail(n, at, "%s does not fit in %d bits; use a smaller number", document.Quote(n.Value), bits)
	case err != nil:
		d.fail(n, at, "must be a whole number, not %s", describe(n))
	case n.Tag == "!!str":
		d.fail(n, at, "must be a number; remove the quotes")
	case len(digits) > 1 && digits[0] == '0':
		d.fail(n, at, "could be octal or decimal; remove the leading zero")
	case value == 0:
		d.zeros[at.String()] = true
	default:
		return value
	}
	return 0
}

func describe(n *yaml.Node) string {
	switch {
	case n.Kind == yaml.MappingNode:
		return "a mapping"
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case document.IsNull(n):
		return "empty"
	default:
		return document.Quote(n.Value)
	}
}

// choose returns the fix for a word that is none of the choices.
func choose[T ~string](word string, choices []T) string {
	if meant, ok := suggest.Closest(word, choices); ok {
		return fmt.Sprintf("did you mean %q?", meant)
	}
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = string(choice)
	}
	if len(words) == 1 {
		return "use " + words[0]
	}
	return "use one of " + strings.Join(words, ", ")
}
