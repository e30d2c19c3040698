package scheduling

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// NodeKey is a node's label, or one of its fields.
type NodeKey struct {
	Name  string
	Field bool
}

// Compare orders keys by name.
func (k NodeKey) Compare(other NodeKey) int { return strings.Compare(k.Name, other.Name) }

// On returns the key's value on a node, and whether it has one.
func (k NodeKey) On(node *kube.Node) (string, bool) {
	if k.Field {
		// The name is the only field that a requirement can test.
		return node.Name, true
	}
	return node.Labels.Lookup(k.Name)
}

// Requirement is a corev1.NodeSelectorRequirement.
type Requirement struct {
	Key      NodeKey
	Operator corev1.NodeSelectorOperator
	Values   []string
	// json is nil unless it was read, or made to be written.
	json []byte
}

// EqualTo requires a label to have a value.
func EqualTo(pair kube.Label) Requirement {
	return NewRequirement(pair.Key, corev1.NodeSelectorOpIn, pair.Value)
}

// NewRequirement returns a requirement on a label that can be written into a pod.
func NewRequirement(key string, operator corev1.NodeSelectorOperator, values ...string) Requirement {
	r := Requirement{Key: NodeKey{Name: key}, Operator: operator, Values: values}
	r.json = r.appendTo(nil)
	return r
}

func (r *Requirement) appendTo(b []byte) []byte {
	if r.json != nil {
		return append(b, r.json...)
	}
	b = rawjson.AppendString(append(b, `{"key":`...), r.Key.Name)
	b = rawjson.AppendString(append(b, `,"operator":`...), r.Operator)
	if len(r.Values) == 0 {
		return append(b, '}')
	}
	b = append(b, `,"values":[`...)
	for _, value := range r.Values {
		b = rawjson.AppendString(rawjson.AppendComma(b), value)
	}
	return append(b, "]}"...)
}

// Term is a corev1.NodeSelectorTerm: a node must meet all its requirements.
// One that is empty matches no node. Terms are never changed once built.
type Term struct {
	Requirements []Requirement
	// unknown holds the members that we do not know, each after a comma.
	unknown []byte
	// json is nil for a term that we derived.
	json []byte
	// digest is set for a term that many pods get. Its json is then canonical.
	digest *Digest
}

// TermOf compiles a term.
func TermOf(from *corev1.NodeSelectorTerm) *Term {
	t := &Term{}
	for i, r := range slices.Concat(from.MatchExpressions, from.MatchFields) {
		t.Requirements = append(t.Requirements, Requirement{Key: NodeKey{r.Key, i >= len(from.MatchExpressions)}, Operator: r.Operator, Values: r.Values})
	}
	return t
}

func readTerm(data []byte) (*Term, error) {
	t := &Term{json: data}
	r := rawjson.Open(data)
	for name := range r.Members() {
		field := string(name) == "matchFields"
		if !field && string(name) != "matchExpressions" {
			t.unknown = append(append(rawjson.AppendString(append(t.unknown, ','), name), ':'), r.Any()...)
			continue
		}
		for range r.Elements() {
			t.Requirements = append(t.Requirements, readRequirement(r, field))
		}
	}
	return t, r.Close()
}

func readRequirement(r *rawjson.Reader, field bool) Requirement {
	req, start := Requirement{Key: NodeKey{Field: field}}, r.Offset()
	for name := range r.Members() {
		switch string(name) {
		case "key":
			req.Key.Name = r.Text()
		case "operator":
			req.Operator = corev1.NodeSelectorOperator(r.Text())
		case "values":
			for range r.Elements() {
				req.Values = append(req.Values, r.Text())
			}
		}
	}
	req.json = r.Since(start)
	return req
}

// Item returns the term as an item of NodeRequired.
func (t *Term) Item() Item {
	if t.json != nil {
		return Item{List: NodeRequired, JSON: t.json, Term: t, Canonical: t.digest != nil}
	}
	b := t.appendRequirements([]byte{'{'}, "matchExpressions", false)
	b = t.appendRequirements(b, "matchFields", true)
	if t.unknown != nil {
		b = append(rawjson.AppendComma(b), t.unknown[1:]...)
	}
	return Item{List: NodeRequired, JSON: append(b, '}'), Term: t}
}

func (t *Term) appendRequirements(b []byte, name string, field bool) []byte {
	if !slices.ContainsFunc(t.Requirements, func(r Requirement) bool { return r.Key.Field == field }) {
		return b
	}
	b = append(rawjson.AppendName(b, name), '[')
	for i := range t.Requirements {
		if t.Requirements[i].Key.Field == field {
			b = t.Requirements[i].appendTo(rawjson.AppendComma(b))
		}
	}
	return append(b, ']')
}

// Empty reports whether the term says nothing, and so matches no node.
func (t *Term) Empty() bool { return len(t.Requirements) == 0 && t.unknown == nil }

// Matches reports whether a node meets the term.
func (t *Term) Matches(node *kube.Node) bool {
	for i := range t.Requirements {
		if r := &t.Requirements[i]; !r.Accepts(r.Key.On(node)) {
			return false
		}
	}
	return !t.Empty()
}

// Mentions reports whether the term has a requirement on a key.
func (t *Term) Mentions(key NodeKey) bool {
	return slices.ContainsFunc(t.Requirements, func(r Requirement) bool { return r.Key == key })
}

// Without returns the term less its requirements on a key.
func (t *Term) Without(key NodeKey) *Term {
	return &Term{
		Requirements: slices.DeleteFunc(slices.Clone(t.Requirements), func(r Requirement) bool { return r.Key == key }),
		unknown:      t.unknown,
	}
}
