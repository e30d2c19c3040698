// Package match finds the rules or recognisers that a pod meets, through an
// index that makes a lookup cost what its candidates cost.
package match

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/kube"
)

// Attribute is a thing about a pod that a condition can test.
type Attribute uint8

// The attributes, roughly from most to least selective.
const (
	Instance Attribute = iota
	Namespace
	PodLabel
	NamespaceLabel
	Application
	Role
	Kind
	attributes
)

// String names the attribute as a rule's match does.
func (a Attribute) String() string {
	return [...]string{"instance", "namespaces", "selector", "namespaceSelector", "application", "role", "kinds"}[a]
}

// Subject is a pod, as conditions see it. An empty string is absent.
type Subject struct {
	Application, Role, Instance, Kind, Namespace string
	Labels, NamespaceLabels                      kube.Labels
}

func (s *Subject) lookup(attribute Attribute, key string) (string, bool) {
	var value string
	switch attribute {
	case PodLabel:
		return s.Labels.Lookup(key)
	case NamespaceLabel:
		return s.NamespaceLabels.Lookup(key)
	case Instance:
		value = s.Instance
	case Namespace:
		value = s.Namespace
	case Application:
		value = s.Application
	case Role:
		value = s.Role
	default:
		value = s.Kind
	}
	return value, value != ""
}

// Condition is a requirement on an attribute. Only labels have a key.
type Condition struct {
	On Attribute
	kube.Requirement
	// prefixes also satisfy a condition on the namespace.
	prefixes []string
}

// Holds reports whether the subject meets the condition.
func (c *Condition) Holds(s *Subject) bool {
	value, present := s.lookup(c.On, c.Key)
	return c.Accepts(value, present) ||
		slices.ContainsFunc(c.prefixes, func(prefix string) bool { return strings.HasPrefix(value, prefix) })
}

// Wants says what meets the condition.
func (c *Condition) Wants() string {
	if c.Key != "" {
		return c.String()
	}
	values := slices.Clone(c.anchorValues())
	for _, prefix := range c.prefixes {
		values = append(values, prefix+"*")
	}
	return strings.Join(values, " or ")
}

// Describe says what the condition wants and what the subject has.
func (c *Condition) Describe(s *Subject) string {
	wanted := c.Wants()
	if value, present := s.lookup(c.On, c.Key); present {
		return fmt.Sprintf("%s: wants %s, found %.80q", c.On, wanted, value)
	}
	return fmt.Sprintf("%s: wants %s, found none", c.On, wanted)
}

// Matcher holds when all its conditions do.
type Matcher []Condition

// WithValues adds that an attribute has one of the values, if any are given.
func (m Matcher) WithValues(on Attribute, values []string) Matcher {
	if len(values) == 0 {
		return m
	}
	return append(m, Condition{On: on, Requirement: kube.OneOf("", values...)})
}

// WithNamespaces adds that the namespace fits one of the patterns, if any are
// given. A pattern is a name, or a prefix and "*".
func (m Matcher) WithNamespaces(patterns []string) Matcher {
	if len(patterns) == 0 {
		return m
	}
	var names, prefixes []string
	for _, pattern := range patterns {
		if prefix, wild := strings.CutSuffix(pattern, "*"); wild {
			prefixes = append(prefixes, prefix)
		} else {
			names = append(names, pattern)
		}
	}
	return append(m, Condition{On: Namespace, Requirement: kube.OneOf("", names...), prefixes: prefixes})
}

// WithSelector adds a selector over PodLabel or NamespaceLabel.
func (m Matcher) WithSelector(on Attribute, selector kube.Selector) Matcher {
	for _, requirement := range selector {
		m = append(m, Condition{On: on, Requirement: requirement})
	}
	return m
}

// Matches reports whether the subject meets every condition.
func (m Matcher) Matches(s *Subject) bool {
	for i := range m {
		if !m[i].Holds(s) {
			return false
		}
	}
	return true
}
