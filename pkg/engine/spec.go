package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/engine/match"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// specMatch is the part of a match that no index holds. It is tested once the
// rest holds, so a pod's containers are read only for a rule that needs them.
type specMatch struct {
	requests, images, selectsOn match.Patterns
	except                      []exception
}

type exception struct {
	matcher match.Matcher
	specMatch
}

func compileSpecMatch(from *ruleset.Match) (m specMatch, err error) {
	m = specMatch{requests: match.NewPatterns(from.Requests), images: match.NewPatterns(from.Images), selectsOn: match.NewPatterns(from.SelectsOn)}
	for i := range from.Except {
		var e exception
		if e.matcher, err = compileMatch(&from.Except[i]); err != nil {
			return m, err
		}
		if e.specMatch, err = compileSpecMatch(&from.Except[i]); err != nil {
			return m, err
		}
		m.except = append(m.except, e)
	}
	return m, nil
}

// some reports whether the match, or one of its exceptions, passes a test.
func (m *specMatch) some(test func(*specMatch) bool) bool {
	return test(m) || slices.ContainsFunc(m.except, func(e exception) bool { return test(&e.specMatch) })
}

// exceptsBy reports whether an exception has a condition of some sort.
func (m *specMatch) exceptsBy(sort func(match.Condition) bool) bool {
	return slices.ContainsFunc(m.except, func(e exception) bool { return slices.ContainsFunc(e.matcher, sort) })
}

// exceptsNamespace reports whether an exception holds for every pod in the subject's namespace.
func (m *specMatch) exceptsNamespace(subject *match.Subject) bool {
	return slices.ContainsFunc(m.except, func(e exception) bool {
		return e.requests == nil && e.images == nil && e.selectsOn == nil &&
			!slices.ContainsFunc(e.matcher, func(c match.Condition) bool { return !testsNamespace(c) || !c.Holds(subject) })
	})
}

// specReader tests one pod. After an error, its answers mean nothing.
type specReader struct {
	policy  *Policy
	pod     *pod
	subject *match.Subject
	// claimed and vouched are the pod's own fields as undo gives them, once isRead is set.
	claimed, vouched scheduling.Items
	isRead, sound    bool
	err              error
}

// meets takes the pod's word for what Berth added to it, unless that would let it out of an enforced rule.
func (r *specReader) meets(candidate *rule) bool {
	if r.pod.purpose == Render && slices.Contains(strings.Split(r.pod.Annotations.Get(AppliedAnnotation), ","), candidate.origin.name) {
		// It was rendered before, with no record, so its own selectors can no longer be told.
		m := candidate.spec
		m.selectsOn, m.except = nil, slices.DeleteFunc(slices.Clone(m.except), func(e exception) bool { return e.selectsOn != nil })
		return r.holds(&m, nil)
	}
	return r.holds(&candidate.spec, &r.claimed) || candidate.enforced && r.isRead && !r.sound && r.holds(&candidate.spec, &r.vouched)
}

func (r *specReader) holds(m *specMatch, own *scheduling.Items) bool {
	return r.requests(m.requests) && r.runs(m.images) && r.selects(m.selectsOn, own) && r.excepted(m, own) == nil
}

func (r *specReader) excepted(m *specMatch, own *scheduling.Items) *exception {
	for i := range m.except {
		if e := &m.except[i]; e.matcher.Matches(r.subject) && r.holds(&e.specMatch, own) {
			return e
		}
	}
	return nil
}

func (r *specReader) requests(patterns match.Patterns) bool {
	return patterns == nil || r.checked(patterns.Requested(&r.pod.Spec))
}

func (r *specReader) runs(patterns match.Patterns) bool {
	return patterns == nil || r.checked(patterns.Run(&r.pod.Spec))
}

func (r *specReader) selects(patterns match.Patterns, own *scheduling.Items) bool {
	if patterns == nil {
		return true
	}
	if !r.isRead {
		spec := r.pod.Spec
		if r.pod.record == nil {
			spec.Tolerations, spec.TopologySpreadConstraints = nil, nil
		}
		fields, err := scheduling.Read(nil, &spec)
		r.claimed, r.vouched, r.sound = undo(r.policy, r.pod, &sources{}, fields.Items)
		r.isRead, r.err = true, cmp.Or(r.err, malformed(err))
	}
	return patterns.Selected(*own)
}

func (r *specReader) checked(holds bool, err error) bool {
	r.err = cmp.Or(r.err, malformed(err))
	return holds
}

// describe adds to a miss what holds of a rule's specMatch, and what does not.
func (r *specReader) describe(candidate *rule, miss *Miss) {
	m := &candidate.spec
	check := func(patterns match.Patterns, holds bool, format string) {
		if !holds {
			miss.Failed = append(miss.Failed, fmt.Sprintf(format, printable(patterns.String())))
		} else if patterns != nil {
			miss.Held++
		}
	}
	if r.meets(candidate) {
		miss.Held += len(slices.DeleteFunc([]match.Patterns{m.requests, m.images, m.selectsOn}, func(p match.Patterns) bool { return p == nil }))
	} else {
		check(m.requests, r.requests(m.requests), "requests: wants %s, which no container asks for")
		check(m.images, r.runs(m.images), "images: wants %s, which no container runs")
		check(m.selectsOn, r.selects(m.selectsOn, &r.claimed), "selectsOn: wants %s, which the pod does not select on")
	}
	if r.pod.namespace.unknown && m.exceptsBy(testsNamespaceLabel) {
		miss.Failed = append(miss.Failed, "except: needs the namespace's labels, which are not known")
	} else if e := r.excepted(m, &r.claimed); e != nil && !r.meets(candidate) {
		miss.Failed = append(miss.Failed, "except: the pod meets "+e.String())
	}
}

func (e *exception) String() string {
	var conditions []string
	for i := range e.matcher {
		conditions = append(conditions, e.matcher[i].On.String()+" "+e.matcher[i].Wants())
	}
	for i, patterns := range []match.Patterns{e.requests, e.images, e.selectsOn} {
		if patterns != nil {
			conditions = append(conditions, [...]string{"requests ", "images ", "selectsOn "}[i]+printable(patterns.String()))
		}
	}
	return strings.Join(conditions, ", and ")
}
