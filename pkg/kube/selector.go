package kube

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// Operator relates a label to values.
type Operator uint8

// Equals and NotEquals are In and NotIn with one value and no slice to allocate.
const (
	Equals Operator = iota
	NotEquals
	In
	NotIn
	Exists
	DoesNotExist
)

// Requirement is a condition on one label.
type Requirement struct {
	Key string
	Op  Operator
	// Value belongs to Equals and NotEquals; Values, sorted, to In and NotIn.
	Value  string
	Values []string
}

// OneOf requires a key to have one of the values.
func OneOf(key string, values ...string) Requirement {
	values = slices.Compact(slices.Sorted(slices.Values(values)))
	if len(values) == 1 {
		return Requirement{Key: key, Op: Equals, Value: values[0]}
	}
	return Requirement{Key: key, Op: In, Values: values}
}

// SameAs requires a key to be as it is in labels: equal, or absent too.
func SameAs(labels Labels, key string) Requirement {
	if value, found := labels.Lookup(key); found {
		return Requirement{Key: key, Op: Equals, Value: value}
	}
	return Requirement{Key: key, Op: DoesNotExist}
}

// Not returns the requirement that holds exactly when r does not.
func (r Requirement) Not() Requirement {
	r.Op = [...]Operator{
		Equals: NotEquals, NotEquals: Equals, In: NotIn, NotIn: In, Exists: DoesNotExist, DoesNotExist: Exists,
	}[r.Op]
	return r
}

// Matches reports whether labels meet the requirement.
func (r *Requirement) Matches(labels Labels) bool {
	return r.Accepts(labels.Lookup(r.Key))
}

// Accepts reports whether the requirement allows its key this value or, if
// present is false, allows it to be absent.
func (r *Requirement) Accepts(value string, present bool) bool {
	switch r.Op {
	case Equals, NotEquals:
		return (present && value == r.Value) == (r.Op == Equals)
	case In, NotIn:
		_, listed := slices.BinarySearch(r.Values, value)
		return (present && listed) == (r.Op == In)
	default:
		return present == (r.Op == Exists)
	}
}

// String writes the requirement as kubectl's --selector does.
func (r Requirement) String() string {
	switch r.Op {
	case Equals:
		return r.Key + "=" + r.Value
	case NotEquals:
		return r.Key + "!=" + r.Value
	case In:
		return r.Key + " in (" + strings.Join(r.Values, ",") + ")"
	case NotIn:
		return r.Key + " notin (" + strings.Join(r.Values, ",") + ")"
	case Exists:
		return r.Key
	default:
		return "!" + r.Key
	}
}

// Selector holds when all its requirements do, so an empty one always holds.
type Selector []Requirement

// SelectorOf compiles a label selector. Nil gives the empty selector.
func SelectorOf(from *metav1.LabelSelector) (Selector, error) {
	if from == nil {
		return nil, nil
	}
	selector := make(Selector, 0, len(from.MatchLabels)+len(from.MatchExpressions))
	for _, label := range LabelsOf(from.MatchLabels) {
		selector = append(selector, Requirement{Key: label.Key, Op: Equals, Value: label.Value})
	}
	for _, expression := range from.MatchExpressions {
		switch expression.Operator {
		case metav1.LabelSelectorOpIn:
			selector = append(selector, OneOf(expression.Key, expression.Values...))
		case metav1.LabelSelectorOpNotIn:
			selector = append(selector, OneOf(expression.Key, expression.Values...).Not())
		case metav1.LabelSelectorOpExists:
			selector = append(selector, Requirement{Key: expression.Key, Op: Exists})
		case metav1.LabelSelectorOpDoesNotExist:
			selector = append(selector, Requirement{Key: expression.Key, Op: DoesNotExist})
		default:
			return nil, fmt.Errorf("unknown selector operator %q", expression.Operator)
		}
	}
	return selector, nil
}

// Matches reports whether labels meet every requirement.
func (s Selector) Matches(labels Labels) bool {
	return s.FirstUnmet(labels) == nil
}

// FirstUnmet returns the first requirement that labels fail, or nil.
func (s Selector) FirstUnmet(labels Labels) *Requirement {
	for i := range s {
		if !s[i].Matches(labels) {
			return &s[i]
		}
	}
	return nil
}

// Without returns the selector less its requirements on the keys.
func (s Selector) Without(keys ...string) Selector {
	if len(keys) == 0 {
		return s
	}
	return slices.DeleteFunc(slices.Clone(s), func(r Requirement) bool { return slices.Contains(keys, r.Key) })
}

// Normalize sorts the selector in place, and drops requirements that repeat or
// that an Equals on their key implies. The selector must be satisfiable.
func (s Selector) Normalize() Selector {
	slices.SortStableFunc(s, func(a, b Requirement) int {
		if order := strings.Compare(a.Key, b.Key); order != 0 {
			return order
		}
		return int(a.Op) - int(b.Op)
	})
	kept := s[:0]
	for _, r := range s {
		if len(kept) == 0 || !kept[len(kept)-1].implies(&r) {
			kept = append(kept, r)
		}
	}
	return kept
}

func (r *Requirement) implies(other *Requirement) bool {
	return r.Key == other.Key &&
		(r.Op == Equals || r.Op == other.Op && r.Value == other.Value && slices.Equal(r.Values, other.Values))
}

// LabelSelector returns a normalized selector in Kubernetes' own type, or nil if it is empty.
func (s Selector) LabelSelector() *metav1.LabelSelector {
	if len(s) == 0 {
		return nil
	}
	typed := &metav1.LabelSelector{}
	for _, r := range s {
		if r.Op != Equals {
			operator, values := r.expression()
			typed.MatchExpressions = append(typed.MatchExpressions, metav1.LabelSelectorRequirement{Key: r.Key, Operator: operator, Values: slices.Clone(values)})
			continue
		}
		if typed.MatchLabels == nil {
			typed.MatchLabels = map[string]string{}
		}
		typed.MatchLabels[r.Key] = r.Value
	}
	return typed
}

// expression returns any requirement but an Equals as matchExpressions holds it.
func (r *Requirement) expression() (metav1.LabelSelectorOperator, []string) {
	switch r.Op {
	case Exists:
		return metav1.LabelSelectorOpExists, nil
	case DoesNotExist:
		return metav1.LabelSelectorOpDoesNotExist, nil
	case In:
		return metav1.LabelSelectorOpIn, r.Values
	case NotEquals:
		return metav1.LabelSelectorOpNotIn, []string{r.Value}
	default:
		return metav1.LabelSelectorOpNotIn, r.Values
	}
}

// MarshalJSON writes a normalized selector as a metav1.LabelSelector.
func (s Selector) MarshalJSON() ([]byte, error) {
	return json.Marshal(cmp.Or(s.LabelSelector(), &metav1.LabelSelector{}))
}

// AppendJSON appends a normalized selector as a metav1.LabelSelector, with
// members in order of name.
func (s Selector) AppendJSON(b []byte) []byte {
	b = append(b, '{')
	expressions := 0
	for i := range s {
		if s[i].Op != Equals {
			b = s[i].appendExpression(appendOpening(b, `"matchExpressions":[`, expressions))
			expressions++
		}
	}
	if expressions > 0 {
		b = append(b, ']')
	}
	if expressions == len(s) {
		return append(b, '}')
	}
	if expressions > 0 {
		b = append(b, ',')
	}
	labels := 0
	for i := range s {
		if s[i].Op == Equals {
			b = rawjson.AppendString(appendOpening(b, `"matchLabels":{`, labels), s[i].Key)
			b = rawjson.AppendString(append(b, ':'), s[i].Value)
			labels++
		}
	}
	return append(b, "}}"...)
}

func (r *Requirement) appendExpression(b []byte) []byte {
	b = rawjson.AppendString(append(b, `{"key":`...), r.Key)
	operator, values := r.expression()
	b = rawjson.AppendString(append(b, `,"operator":`...), operator)
	if values == nil {
		return append(b, '}')
	}
	for i, value := range values {
		b = rawjson.AppendString(appendOpening(b, `,"values":[`, i), value)
	}
	return append(b, "]}"...)
}

// appendOpening appends what goes before a list's nth element.
func appendOpening(b []byte, opening string, n int) []byte {
	if n == 0 {
		return append(b, opening...)
	}
	return append(b, ',')
}
