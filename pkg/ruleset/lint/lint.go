// Package lint finds likely mistakes in rulesets that are valid.
package lint

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// finding is a warning without its position. Its field is relative to a pool, a rule or
// a profile.
type finding struct{ field, detail string }

// Linter knows what surrounds a ruleset.
type Linter struct {
	roles vocabulary
	pools pools
	nodes []kube.Node
}

// New returns a Linter for rulesets that are used together. builtIn holds the
// roles of the applications that need no recogniser. There may be no nodes.
func New(builtIn Roles, together []ruleset.Ruleset, nodes []kube.Node) Linter {
	return Linter{newVocabulary(builtIn, together), newPools(together), nodes}
}

// Check returns warnings about some of the rulesets.
func (l Linter) Check(rulesets []ruleset.Ruleset) []ruleset.Error {
	warnings := []ruleset.Error{}
	add := func(at ruleset.Position, parent string, findings ...[]finding) {
		for _, f := range slices.Concat(findings...) {
			warnings = append(warnings, ruleset.Error{Position: at, Field: parent + f.field, Detail: f.detail})
		}
	}
	for _, rs := range rulesets {
		for i := range rs.Pools {
			add(rs.Pools[i].Position, fmt.Sprintf("pools[%d]", i), l.pool(&rs.Pools[i]))
		}
		for i, rule := range rs.Rules {
			add(rule.Position, fmt.Sprintf("rules[%d]", i),
				l.roles.unknownRoles(rule.Match), neverMatches(rule.Match), exceptsAll(rule.Match), evadable(rule), doesNothing(rule), spreadsDaemonSets(rule), splitsNothing(rule),
				l.placement(rule.Placement, isForDaemonSets(rule)))
		}
		for i, profile := range rs.Profiles {
			add(profile.Position, fmt.Sprintf("profiles[%d]", i), l.placement(profile.Placement, false))
		}
	}
	return warnings
}

func (l Linter) placement(placement ruleset.Placement, forDaemonSets bool) []finding {
	findings := slices.Concat(fitsNoNode(placement, l.nodes), l.pools.use(placement), l.pools.shares(placement), emptySelectors(placement))
	if forDaemonSets {
		return findings // A node agent is meant to run on every node.
	}
	return append(findings, toleratesUnfitNodes(placement)...)
}

func isForDaemonSets(rule ruleset.Rule) bool {
	return slices.Equal(rule.Match.Kinds, []string{kube.KindDaemonSet})
}

func neverMatches(match ruleset.Match) []finding {
	var findings []finding
	if key, found := contradiction(requirementsOf(match.Selector)); found {
		findings = append(findings, finding{".match.selector",
			fmt.Sprintf("can never match: its conditions on %s contradict each other; for either of two values, use one In", key)})
	}
	if i := slices.IndexFunc(match.Requests, isNoResource); i >= 0 {
		findings = append(findings, finding{".match.requests",
			fmt.Sprintf("no container can ask for %s; write the resource's whole name, such as nvidia.com/gpu", match.Requests[i])})
	}
	requirements := requirementsOf(match.NamespaceSelector)
	if len(match.Namespaces) > 0 && !strings.Contains(strings.Join(match.Namespaces, ""), "*") {
		requirements = append(requirements, corev1.NodeSelectorRequirement{Key: corev1.LabelMetadataName, Operator: corev1.NodeSelectorOpIn, Values: match.Namespaces})
	}
	notSystem := corev1.NodeSelectorRequirement{Key: corev1.LabelMetadataName, Operator: corev1.NodeSelectorOpNotIn, Values: []string{metav1.NamespaceSystem}}
	if key, found := contradiction(requirements); found {
		findings = append(findings, finding{".match.namespaceSelector",
			fmt.Sprintf("can never match: no namespace meets all the conditions on %s; remove one", key)})
	} else if _, found := contradiction(append(requirements, notSystem)); found {
		findings = append(findings, finding{".match", "can never match in a cluster: kube-system takes no part; only berth mutate can place its pods"})
	}
	return findings
}

// isNoResource holds for a name with no domain that is not one of Kubernetes' own.
func isNoResource(pattern string) bool {
	standard := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage}
	return !strings.ContainsAny(pattern, "/*") && !kube.IsDevice(pattern) && !slices.Contains(standard, corev1.ResourceName(pattern))
}

// evadable finds an enforced rule that a pod's author can step out of. To leave
// out a request is no way out, since the pod then goes without the resource.
func evadable(rule ruleset.Rule) []finding {
	if !rule.Enforce {
		return nil
	}
	const fix = "; match on namespaces or namespaceSelector alone"
	if fields := fromPodLabels(rule.Match); len(fields) > 0 {
		return []finding{{".enforce", "a tenant can evade this rule, since pod labels decide its " + strings.Join(fields, " and ") + fix}}
	}
	if len(rule.Match.Images)+len(rule.Match.SelectsOn) > 0 {
		return []finding{{".enforce", "a tenant can evade this rule, by writing its image or its own selector another way" + fix}}
	}
	if slices.ContainsFunc(rule.Match.Except, func(e ruleset.Match) bool {
		return len(e.Namespaces)+len(requirementsOf(e.NamespaceSelector)) == 0
	}) {
		return []finding{{".enforce", "a tenant can evade this rule, by writing a pod that meets its except" + fix}}
	}
	return nil
}

func fromPodLabels(match ruleset.Match) (fields []string) {
	for name, used := range map[string]bool{
		"application": len(match.Application) > 0,
		"instance":    len(match.Instance) > 0,
		"role":        len(match.Role) > 0,
		"selector":    len(requirementsOf(match.Selector)) > 0,
	} {
		if used {
			fields = append(fields, name)
		}
	}
	slices.Sort(fields)
	return fields
}

// doesNothing passes a rule with "nodeSelector: {}", as pasted from a chart.
func doesNothing(rule ruleset.Rule) []finding {
	if rule.DryRun || !reflect.ValueOf(rule.Placement).IsZero() {
		return nil
	}
	return []finding{{"", "has no placement, so it moves no pod; add one, such as nodeSelector or topologyPolicy"}}
}

func spreadsDaemonSets(rule ruleset.Rule) []finding {
	if len(rule.TopologyPolicy) == 0 || !isForDaemonSets(rule) {
		return nil
	}
	return []finding{{".topologyPolicy", "never applies: each pod of a DaemonSet has only one node to go to; remove it"}}
}

// requirementsOf words a label selector as a node's, whose operators are a superset.
func requirementsOf(selector *metav1.LabelSelector) (requirements []corev1.NodeSelectorRequirement) {
	if selector == nil {
		return nil
	}
	for key, value := range selector.MatchLabels {
		requirements = append(requirements, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}})
	}
	for _, r := range selector.MatchExpressions {
		requirements = append(requirements, corev1.NodeSelectorRequirement{Key: r.Key, Operator: corev1.NodeSelectorOperator(r.Operator), Values: r.Values})
	}
	return requirements
}

func contradiction(requirements []corev1.NodeSelectorRequirement) (key string, found bool) {
	return scheduling.TermOf(&corev1.NodeSelectorTerm{MatchExpressions: requirements}).Contradiction()
}
