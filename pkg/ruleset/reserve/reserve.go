// Package reserve says which nodes are closed to which namespaces. Both means
// of keeping a pod off them derive from one Pools: the fence that Berth writes
// into the pod, and the admission policy that the API server runs.
package reserve

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// Pool is a reserved pool that is closed to some namespace.
type Pool struct {
	*ruleset.Pool
	// allowed selects, together with Allow.Namespaces, who may use all its nodes.
	allowed kube.Selector
}

// Pools is the reserved pools of a set of rulesets, in order of name.
type Pools []*Pool

// Of finds the reserved pools in valid rulesets.
func Of(rulesets []ruleset.Ruleset) (Pools, error) {
	var pools Pools
	for _, from := range ruleset.Pools(rulesets) {
		if !from.Reserved {
			continue
		}
		pool := &Pool{Pool: from}
		if from.Allow != nil {
			var err error
			if pool.allowed, err = kube.SelectorOf(from.Allow.NamespaceSelector); err != nil {
				return nil, fmt.Errorf("%s: pool %q: %w", from.Position, from.Name, err)
			}
			if len(pool.allowed)+len(from.Allow.Namespaces) == 0 {
				continue
			}
		}
		pools = append(pools, pool)
	}
	slices.SortFunc(pools, func(a, b *Pool) int { return strings.Compare(a.Name, b.Name) })
	return pools, nil
}

// Allows reports whether a namespace may use all of the pool's nodes. Here and
// below, a namespace is its labels, among which is its name.
func (p *Pool) Allows(namespace kube.Labels) bool {
	return p.Allow != nil && p.allowsName(namespace.Get(corev1.LabelMetadataName)) && p.allowed.Matches(namespace)
}

func (p *Pool) allowsName(name string) bool {
	return len(p.Allow.Namespaces) == 0 || slices.ContainsFunc(p.Allow.Namespaces, func(pattern string) bool {
		prefix, wild := strings.CutSuffix(pattern, "*")
		return name == pattern || wild && strings.HasPrefix(name, prefix)
	})
}

// NeedsLabels reports whether a namespace's name leaves open what it may use of the pool.
func (p *Pool) NeedsLabels(name string) bool {
	byName := kube.Labels{{Key: corev1.LabelMetadataName, Value: name}}
	if p.Allow != nil && p.allowsName(name) && slices.ContainsFunc(p.allowed, func(r kube.Requirement) bool { return !byName.Has(r.Key) }) {
		return true
	}
	return p.PerNamespace() && !byName.Has(p.NamespaceLabel) && !p.Allows(byName)
}

// Closes reports whether the pool closes a node, given by its labels, to a namespace.
func (p *Pool) Closes(node, namespace kube.Labels) bool {
	if !p.Holds(node) || p.Allows(namespace) {
		return false
	}
	own, found := namespace.Lookup(p.NamespaceLabel)
	return !found || own != node.Get(p.Label().Key)
}

// Closing returns the first pool that closes a node to a namespace, or nil.
func (pools Pools) Closing(node, namespace kube.Labels) *Pool {
	for _, p := range pools {
		if p.Closes(node, namespace) {
			return p
		}
	}
	return nil
}

// Users says who may use a node of the pool, given by its labels: "namespaces labelled team=ml".
func (p *Pool) Users(node kube.Labels) string {
	const fewNames = 5
	var users []string
	if value, found := node.Lookup(p.Label().Key); p.PerNamespace() && found {
		users = append(users, "namespaces labelled "+p.NamespaceLabel+"="+value)
	} else if p.PerNamespace() {
		users = append(users, "namespaces whose "+p.NamespaceLabel+" is the node's")
	}
	if p.Allow != nil {
		text := "namespaces"
		if names := p.Allow.Namespaces; len(names) > fewNames {
			text += fmt.Sprintf(" %s and %d more", strings.Join(names[:fewNames], ", "), len(names)-fewNames)
		} else if len(names) > 0 {
			text += " " + strings.Join(names, ", ")
		}
		for i, requirement := range p.allowed {
			text += []string{" labelled ", ","}[min(i, 1)] + requirement.String()
		}
		users = append(users, text)
	}
	if users == nil {
		return "no namespace"
	}
	return strings.Join(users, ", and ")
}
