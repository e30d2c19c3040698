package engine

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"

	"github.com/berth-k8s/berth/pkg/engine/catalog"
	"github.com/berth-k8s/berth/pkg/engine/match"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// Policy is compiled rulesets. It never changes, so goroutines may share it.
type Policy struct {
	// rules is ordered from weakest to strongest; index holds their matchers.
	rules []*rule
	index *match.Index
	// namespaceRules are those that test a namespace's name or labels.
	namespaceRules []*rule
	profiles       map[string]*profile
	pools          *pools
	catalog        *catalog.Catalog
	// readsRequests and readsImages are set if some rule tests those.
	readsRequests, readsImages bool
	// profileNames is in order, and sortedProfiles in the same.
	profileNames   []string
	sortedProfiles []*profile
	// selectorKeys are those that an application may set. Nil is any.
	selectorKeys []string
	// unseenLabels tell replicas apart, and no rule names them.
	unseenLabels []string
	// claims is indexClaims, for the first pod that comes with a record.
	claims func() map[claim][]*rule
}

type rule struct {
	*placement
	name     string
	enforced bool
	priority int32
	matcher  match.Matcher
	spec     specMatch
	dryRun   bool
	template bool
	// namesDaemonSet is set if match.kinds holds DaemonSet.
	namesDaemonSet bool
}

type profile struct {
	*placement
	// allow says where applications may choose it, if offered is set.
	allow   match.Matcher
	offered bool
}

var perPodLabels = []string{appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, batchv1.JobCompletionIndexAnnotation}

// Compile builds a policy from rulesets that package ruleset has validated,
// given in their order of strength: by ConfigMap name, key and position.
func Compile(rulesets []ruleset.Ruleset) (*Policy, error) {
	p := &Policy{profiles: map[string]*profile{}, unseenLabels: slices.Clone(perPodLabels)}
	var applications []ruleset.Application
	for i := range rulesets {
		if err := p.add(&rulesets[i]); err != nil {
			return nil, err
		}
		applications = append(applications, rulesets[i].Applications...)
	}

	slices.SortStableFunc(p.rules, compareStrength)
	matchers := make([]match.Matcher, len(p.rules))
	for i, r := range p.rules {
		matchers[i] = r.matcher
		if slices.ContainsFunc(r.matcher, testsNamespace) || r.spec.exceptsBy(testsNamespace) {
			p.namespaceRules = append(p.namespaceRules, r)
		}
		p.readsRequests = p.readsRequests || r.spec.some(func(m *specMatch) bool { return m.requests != nil })
		p.readsImages = p.readsImages || r.spec.some(func(m *specMatch) bool { return m.images != nil })
	}
	p.profileNames = slices.AppendSeq([]string{}, maps.Keys(p.profiles))
	slices.Sort(p.profileNames)
	for _, name := range p.profileNames {
		p.sortedProfiles = append(p.sortedProfiles, p.profiles[name])
	}
	p.claims = sync.OnceValue(p.indexClaims)
	p.index = match.NewIndex(matchers)

	var err error
	if p.pools, err = compilePools(rulesets); err != nil {
		return nil, err
	}
	if p.catalog, err = catalog.New(applications); err != nil {
		return nil, err
	}
	return p, nil
}

// Rules returns the names of the rules, from weakest to strongest.
func (p *Policy) Rules() []string {
	names := make([]string, len(p.rules))
	for i, r := range p.rules {
		names[i] = r.name
	}
	return names
}

// Enforces reports whether any placement is an admin's demand, which a pod must not get past.
func (p *Policy) Enforces() bool {
	return len(p.pools.reserved) > 0 || slices.ContainsFunc(p.rules, func(r *rule) bool { return r.enforced && !r.dryRun })
}

func (p *Policy) add(set *ruleset.Ruleset) error {
	for i := range set.Rules {
		compiled, err := compileRule(&set.Rules[i])
		if err != nil {
			return fmt.Errorf("%s: rule %q: %w", set.Rules[i].Position, set.Rules[i].Name, err)
		}
		p.rules = append(p.rules, compiled)
	}
	for i := range set.Profiles {
		compiled, err := compileProfile(&set.Profiles[i])
		if err != nil {
			return fmt.Errorf("%s: profile %q: %w", set.Profiles[i].Position, set.Profiles[i].Name, err)
		}
		p.profiles[set.Profiles[i].Name] = compiled
	}
	if set.AppSettings != nil {
		p.selectorKeys = slices.Clone(set.AppSettings.NodeSelectorKeys)
	}
	if slices.ContainsFunc(set.Rules, func(r ruleset.Rule) bool { return r.Shares != nil }) ||
		slices.ContainsFunc(set.Profiles, func(p ruleset.Profile) bool { return p.Shares != nil }) {
		p.unseenLabels = nil // An ordinal decides a share.
	}
	// A key may stand in many places, so the whole text is searched for it.
	text, err := json.Marshal(set)
	p.unseenLabels = slices.DeleteFunc(p.unseenLabels, func(key string) bool { return bytes.Contains(text, []byte(key)) })
	return err
}

func compareStrength(a, b *rule) int {
	switch {
	case a.enforced == b.enforced:
		return cmp.Compare(a.priority, b.priority)
	case a.enforced:
		return 1
	default:
		return -1
	}
}

func compileRule(from *ruleset.Rule) (*rule, error) {
	placed, err := compilePlacement(origin{name: "rule/" + from.Name, position: from.Position}, &from.Placement)
	if err != nil {
		return nil, err
	}
	matcher, err := compileMatch(&from.Match)
	if err != nil {
		return nil, err
	}
	spec, err := compileSpecMatch(&from.Match)
	if err != nil {
		return nil, err
	}
	return &rule{
		placement:      placed,
		enforced:       from.Enforce,
		name:           from.Name,
		priority:       from.Priority,
		matcher:        matcher,
		spec:           spec,
		dryRun:         from.DryRun,
		template:       from.Target == ruleset.TargetTemplate,
		namesDaemonSet: slices.Contains(from.Match.Kinds, kube.KindDaemonSet),
	}, nil
}

func compileProfile(from *ruleset.Profile) (*profile, error) {
	placed, err := compilePlacement(origin{name: "profile/" + from.Name, position: from.Position}, &from.Placement)
	if err != nil {
		return nil, err
	}
	compiled := &profile{placement: placed}
	if from.Allow != nil {
		compiled.offered = true
		compiled.allow, err = compileMatch(&ruleset.Match{Namespaces: from.Allow.Namespaces, NamespaceSelector: from.Allow.NamespaceSelector})
	}
	return compiled, err
}

func compileMatch(from *ruleset.Match) (match.Matcher, error) {
	pods, err := kube.SelectorOf(from.Selector)
	if err != nil {
		return nil, err
	}
	namespaces, err := kube.SelectorOf(from.NamespaceSelector)
	if err != nil {
		return nil, err
	}
	return match.Matcher{}.
		WithValues(match.Application, from.Application).
		WithValues(match.Role, from.Role).
		WithValues(match.Instance, from.Instance).
		WithValues(match.Kind, from.Kinds).
		WithNamespaces(from.Namespaces).
		WithSelector(match.PodLabel, pods).
		WithSelector(match.NamespaceLabel, namespaces), nil
}
