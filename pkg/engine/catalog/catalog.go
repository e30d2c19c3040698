// Package catalog recognises a pod's application, instance, role and peers
// from its labels and its owners, in one vocabulary across operators.
package catalog

import (
	"fmt"
	"iter"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-k8s/berth/pkg/engine/match"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// Catalog is users' recognisers, followed by the built-in ones.
type Catalog struct {
	entries []entry
	index   *match.Index
}

// New returns a catalogue that tries the given recognisers first.
func New(applications []ruleset.Application) (*Catalog, error) {
	c := &Catalog{}
	for i := range applications {
		e, err := entryOf(&applications[i])
		if err != nil {
			return nil, fmt.Errorf("application %q: %w", applications[i].Application, err)
		}
		c.entries = append(c.entries, e)
	}
	c.entries = append(c.entries, builtIn()...)

	matchers := make([]match.Matcher, len(c.entries))
	for i := range c.entries {
		matchers[i] = match.Matcher{}.WithSelector(match.PodLabel, c.entries[i].Selector.Selector)
	}
	c.index = match.NewIndex(matchers)
	return c, nil
}

// Pod is a recognised pod. Any of its three names may be empty.
type Pod struct {
	Application, Instance, Role string

	labels kube.Labels
	// entry is nil for a generic pod; role, also when no listed role held.
	entry  *entry
	role   *role
	owners Owners
	// errand is set for a Job's pod that only its controller ties to an entry.
	errand bool
}

// Recognise identifies the pod that has these labels.
func (c *Catalog) Recognise(labels kube.Labels) Pod {
	found := c.index.Append(make([]int, 0, 4), &match.Subject{Labels: labels})
	if len(found) == 0 {
		return recogniseGeneric(labels)
	}
	e := &c.entries[found[0]]
	pod := Pod{Application: e.Application, Instance: labels.Get(e.InstanceLabel), labels: labels, entry: e}
	for i := range e.Roles {
		if e.Roles[i].Selector.Matches(labels) {
			pod.role, pod.Role = &e.Roles[i], e.Roles[i].Name
			return pod
		}
	}
	pod.Role = labels.Get(e.RoleLabel)
	return pod
}

// Reconciled reports whether an operator compares the pod's template.
func (p *Pod) Reconciled() bool {
	return p.entry != nil && p.entry.Reconciled
}

// LeaveAlone reports whether an operator would replace the pod if it changed.
func (p *Pod) LeaveAlone() bool {
	return p.role != nil && p.role.LeaveAlone
}

// SelectorAsAffinity reports whether the pod's nodeSelector must not change.
func (p *Pod) SelectorAsAffinity() bool {
	return p.entry != nil && p.entry.SelectorAsAffinity
}

// CopiesAnnotations reports whether the operator copies its resource's
// annotations to the pod's workload, and leaves them there for good.
func (p *Pod) CopiesAnnotations() bool {
	return p.entry != nil && p.entry.CopiesAnnotations
}

// Objects yields the resources that may hold an object, named as the instance,
// with settings for the pod. Later is stronger.
func (p *Pod) Objects() iter.Seq[schema.GroupResource] {
	return func(yield func(schema.GroupResource) bool) {
		if p.entry == nil || p.Instance == "" {
			return
		}
		for _, object := range p.entry.Objects {
			if !yield(object.GroupResource) {
				return
			}
		}
	}
}
