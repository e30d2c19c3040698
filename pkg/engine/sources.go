package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/berth-k8s/berth/pkg/engine/match"
)

// The labels of the sources that are settings.
const (
	fromNamespace   = "namespace"
	fromApplication = "application"
	fromWorkload    = "workload"
	fromPod         = "pod"
)

// ownSource stands for the fields that the pod came with.
var ownSource = &source{label: OwnSource, placement: &placement{}}

// readSettings collects the settings of every level, from the weakest up.
func (r *run) readSettings(ctx context.Context) error {
	if r.restriction != "" {
		return nil
	}
	r.choose(fromNamespace, holder{"Namespace", r.object.Namespace}, r.namespace.settings)
	if err := r.readApplicationSettings(ctx); err != nil {
		return err
	}
	if r.top.Kind != kindPod {
		r.choose(fromWorkload, holder{r.top.Kind, r.top.Name}, r.top.Settings)
	}
	r.choose(fromPod, holder{kindPod, r.pod.Name}, r.pod.Annotations)

	ignored, group := false, ""
	for i := range r.choices {
		if c := &r.choices[i]; c.ignore != nil {
			ignored = *c.ignore
		}
		if r.choices[i].group != "" {
			group = r.choices[i].group
		}
	}
	switch {
	case ignored:
		r.restriction = IgnoreKey + " is set"
	case r.app.LeaveAlone():
		r.restriction = "its operator would replace it if it changed"
	}
	if r.restriction != "" || !r.heedsSettings() {
		r.choices = nil
	} else if group != "" && !r.subject.Labels.Has(GroupKey) {
		r.addedGroup, r.subject.Labels = group, r.subject.Labels.With(GroupKey, group)
	}
	return nil
}

// heedsSettings reports whether settings other than ignore count. They reach a
// template's pods when those are created.
func (r *run) heedsSettings() bool {
	return !r.templateOnly && r.top.Kind != kindDaemonSet
}

func (r *run) readApplicationSettings(ctx context.Context) error {
	namespace := r.object.Namespace
	for resource := range r.app.Objects() {
		settings, err := r.facts.ApplicationObject(ctx, resource, namespace, r.app.Instance)
		if err != nil {
			return fmt.Errorf("reading %s: %w", resource, err)
		}
		r.choose(fromApplication, holder{resource.Resource, r.app.Instance}, settings)
	}
	lineage, found := LineageOf(r.subject.Labels)
	if !found {
		return nil
	}
	release, err := r.facts.Release(ctx, namespace, lineage)
	if err != nil {
		return fmt.Errorf("reading the Cozystack application: %w", err)
	}
	if release != nil {
		r.choose(fromApplication, holder{lineage.Kind, lineage.Name}, release.Values)
		r.choose(fromApplication, holder{lineage.Kind, lineage.Name}, release.Annotations)
	}
	return nil
}

// gatherSources ranks the rules that match among the settings and the pod.
func (r *run) gatherSources() {
	rules := r.matchingRules(make([]*rule, 0, 8))
	rules = r.addRulesWhile(rules, func(next *rule) bool { return !next.enforced && next.priority <= 0 })
	choices := r.choices
	if len(choices) > 0 && choices[0].label == fromNamespace {
		r.addChoice(&choices[0])
		choices = choices[1:]
	}
	rules = r.addRulesWhile(rules, func(next *rule) bool { return !next.enforced })
	for i := range choices {
		r.addChoice(&choices[i])
	}
	r.own = len(r.sources)
	r.sources = append(r.sources, ownSource)
	r.addRulesWhile(rules, func(*rule) bool { return true })
}

// addRulesWhile adds the leading rules that pass a test, and returns the rest.
func (r *run) addRulesWhile(rules []*rule, test func(*rule) bool) []*rule {
	for len(rules) > 0 && test(rules[0]) {
		r.sources = append(r.sources, &rules[0].source)
		rules = rules[1:]
	}
	return rules
}

// addChoice adds an object's profiles, then what it says itself.
func (r *run) addChoice(c *choice) {
	for _, chosen := range c.profiles {
		// A profile counts once, where it is strongest.
		r.sources = slices.DeleteFunc(r.sources, func(s *source) bool { return s == &chosen.source })
		r.sources = append(r.sources, &chosen.source)
	}
	if c.speaks() {
		r.sources = append(r.sources, &c.source)
	}
}

// matchingRules appends the rules that apply, from weakest to strongest.
func (r *run) matchingRules(rules []*rule) []*rule {
	if r.namespace.unknown {
		r.warnOfUnknownLabels()
	}
	for _, id := range r.policy.index.Append(make([]int, 0, 8), &r.subject) {
		candidate := r.policy.rules[id]
		if r.exclusion(candidate) != "" || r.lacksLabelsFor(candidate.matcher) {
			continue
		}
		r.decision.Rules = append(r.decision.Rules, candidate.name)
		if candidate.dryRun {
			r.dryRuns = append(r.dryRuns, candidate.name)
		} else {
			rules = append(rules, candidate)
		}
	}
	return rules
}

// exclusion says why a rule does not apply even if it matches, or returns "".
func (r *run) exclusion(candidate *rule) string {
	daemonSet := r.object.Kind == kindDaemonSet
	switch {
	case r.restriction != "" && !candidate.enforced:
		return r.restriction
	case daemonSet && !candidate.enforced && !candidate.namesDaemonSet:
		return "a DaemonSet takes only enforced rules and those that name it in kinds"
	case !daemonSet && r.templateOnly && !candidate.template:
		return "its target is pods"
	default:
		return ""
	}
}

// lacksLabelsFor reports whether a matcher cannot be judged, for want of the
// namespace's labels. Taking them as absent would let NotIn match anywhere.
func (r *run) lacksLabelsFor(matcher match.Matcher) bool {
	return r.namespace.unknown && slices.ContainsFunc(matcher, testsNamespaceLabel)
}

func (r *run) warnOfUnknownLabels() {
	failsAnyway := func(c match.Condition) bool { return !testsNamespaceLabel(c) && !c.Holds(&r.subject) }
	for _, candidate := range r.policy.namespaceRules {
		if r.exclusion(candidate) == "" && !slices.ContainsFunc(candidate.matcher, failsAnyway) {
			r.warn(reasonUnknownNamespace, "%s is skipped: it needs the labels of namespace %.63q, which are not known",
				candidate.label, r.object.Namespace)
		}
	}
}
