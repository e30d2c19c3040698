package engine

import (
	"context"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/engine/match"
	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube"
)

// source is one voice in a decision.
type source struct {
	*placement
	tier merge.Tier
}

func (s source) enforced() bool { return s.tier >= merge.Enforced }

// OwnSource names the fields that the pod came with.
const OwnSource = "the pod's own spec"

var ownSource = source{&placement{origin: origin{name: OwnSource}}, merge.Own}

// sources is the result of the second stage: who speaks for a pod.
type sources struct {
	// ranked runs from weakest to strongest, and includes the pod itself.
	ranked      []source
	restriction Restriction
	// addedGroup is the group that a setting asks for, unless the pod has one.
	addedGroup string
	// subject is the pod's, with that group among its labels.
	subject match.Subject
	// matched names the rules that apply, and dryRuns those that are not ranked.
	matched, dryRuns []string
	access           *access
	// poolSource is the position of the source whose pool the pod gets.
	poolSource int
	// choiceTestsNamespace is set if a setting names a profile that only some namespaces may use.
	choiceTestsNamespace bool
	// split is set if that source has shares.
	split *split
}

func (s *sources) emptied() sources {
	return sources{ranked: emptied(s.ranked), matched: emptied(s.matched)}
}

// gather ranks the rules that match a pod among its settings and its own fields.
func (s *sources) gather(ctx context.Context, policy *Policy, facts Facts, pod *pod, notices *Notices) error {
	s.restriction, s.subject, s.access = pod.restriction, pod.subject, policy.accessOf(pod.namespace)
	var choices []*choice
	if s.restriction == Unrestricted {
		var err error
		if choices, err = readChoices(ctx, policy, facts, pod, notices); err != nil {
			return err
		}
		choices = s.heed(pod, choices)
		s.choiceTestsNamespace = slices.ContainsFunc(choices, func(c *choice) bool { return c.testsNamespace })
	}
	if pod.namespace.unknown {
		s.warnOfUnknownLabels(policy, pod, notices)
	}

	rules, err := s.appendMatching(make([]*rule, 0, 8), policy, pod)
	if err != nil {
		return err
	}
	rules = s.addRulesWhile(rules, merge.Rule, func(next *rule) bool { return !next.enforced && next.priority <= 0 })
	if len(choices) > 0 && choices[0].origin.name == fromNamespace {
		s.addChoice(choices[0], merge.Rule)
		choices = choices[1:]
	}
	rules = s.addRulesWhile(rules, merge.Rule, func(next *rule) bool { return !next.enforced })
	for _, c := range choices {
		s.addChoice(c, merge.Setting)
	}
	s.ranked = append(s.ranked, ownSource)
	s.addRulesWhile(rules, merge.Enforced, func(*rule) bool { return true })
	s.choosePool(pod, notices)
	s.addFence(pod, notices)

	// A pod that names its node is past scheduling, and its kubelet would reject it over a selector.
	for i := 0; pod.Spec.NodeName != "" && s.ranked[i].tier < merge.Own; i++ {
		s.ranked[i].placement = s.ranked[i].tolerationsOnly()
	}
	return nil
}

// heed takes the strongest ignore and group, and returns the choices that count.
func (s *sources) heed(pod *pod, choices []*choice) []*choice {
	ignored, group := false, ""
	for _, c := range choices {
		if c.ignore != nil {
			ignored = *c.ignore
		}
		if c.group != "" {
			group = c.group
		}
	}
	switch {
	case ignored:
		s.restriction = Ignored
	case pod.app.LeaveAlone():
		s.restriction = ReplacedIfChanged
	}
	if s.restriction != Unrestricted || pod.storedTemplate || pod.top.Kind == kube.KindDaemonSet {
		return nil
	}
	if group != "" && !s.subject.Labels.Has(GroupKey) {
		s.addedGroup, s.subject.Labels = group, s.subject.Labels.With(GroupKey, group)
	}
	return choices
}

// addRulesWhile adds the leading rules that pass a test, and returns the rest.
func (s *sources) addRulesWhile(rules []*rule, tier merge.Tier, test func(*rule) bool) []*rule {
	for len(rules) > 0 && test(rules[0]) {
		s.ranked = append(s.ranked, source{rules[0].placement, tier})
		rules = rules[1:]
	}
	return rules
}

// addChoice adds an object's profiles, then what it says itself.
func (s *sources) addChoice(c *choice, tier merge.Tier) {
	for _, chosen := range c.profiles {
		// A profile counts once, where it is strongest.
		s.ranked = slices.DeleteFunc(s.ranked, func(earlier source) bool { return earlier.placement == chosen.placement })
		s.ranked = append(s.ranked, source{chosen.placement, tier})
	}
	if c.speaks() {
		s.ranked = append(s.ranked, source{&c.placement, tier})
	}
}

// appendMatching appends the rules that apply, from weakest to strongest.
func (s *sources) appendMatching(rules []*rule, policy *Policy, pod *pod) ([]*rule, error) {
	spec := specReader{policy: policy, pod: pod, subject: &s.subject}
	for _, id := range policy.index.Append(make([]int, 0, 8), &s.subject) {
		candidate := policy.rules[id]
		if s.exclusion(candidate, pod) != "" || pod.namespace.lacksLabelsForRule(candidate) || !spec.meets(candidate) {
			continue
		}
		s.matched = append(s.matched, candidate.name)
		if candidate.dryRun {
			s.dryRuns = append(s.dryRuns, candidate.name)
		} else {
			rules = append(rules, candidate)
		}
	}
	return rules, spec.err
}

// exclusion says why a rule does not apply even if it matches, or returns "".
func (s *sources) exclusion(candidate *rule, pod *pod) string {
	daemonSet := pod.object.Kind == kube.KindDaemonSet
	switch {
	case s.restriction != Unrestricted && !candidate.enforced, s.restriction == FenceOnly:
		return s.restriction.String()
	case daemonSet && !candidate.enforced && !candidate.namesDaemonSet:
		return "a DaemonSet takes only enforced rules and those that name it in kinds"
	case !daemonSet && pod.storedTemplate && !candidate.template:
		return "its target is pods"
	default:
		return ""
	}
}

// silent reports whether no source but the pod itself has anything to say.
func (s *sources) silent() bool { return len(s.ranked) == 1 && s.dryRuns == nil }

// applied lists the sources, weakest first.
func (s *sources) applied() string {
	names := make([]string, 0, 8)
	for i, one := range s.ranked {
		// An application has up to three sets of settings, under one name.
		name := one.origin.name
		repeated := name == fromApplication && slices.ContainsFunc(s.ranked[i+1:], func(later source) bool { return later.origin.name == name })
		if one.tier != merge.Own && !repeated {
			names = append(names, name)
		}
	}
	return strings.Join(names, ",")
}
