package lint

import (
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// pools holds those of all the rulesets that are used together.
type pools struct {
	byName map[string]*ruleset.Pool
	// reserved is in the order of the rulesets.
	reserved []*ruleset.Pool
}

func newPools(together []ruleset.Ruleset) pools {
	all := pools{byName: map[string]*ruleset.Pool{}}
	for _, pool := range ruleset.Pools(together) {
		if all.byName[pool.Name] = pool; pool.Reserved {
			all.reserved = append(all.reserved, pool)
		}
	}
	return all
}

func (l Linter) pool(pool *ruleset.Pool) []finding {
	return slices.Concat(uselessAllow(pool), l.pools.overlap(pool), nodesOfPool(pool, l.nodes))
}

func uselessAllow(pool *ruleset.Pool) []finding {
	switch allow := pool.Allow; {
	case allow == nil:
		return nil
	case !pool.Reserved:
		return []finding{{".allow", "has no effect, so any namespace may use the pool; add reserved: true"}}
	case len(requirementsOf(allow.NamespaceSelector)) == 0 && (len(allow.Namespaces) == 0 || slices.Contains(allow.Namespaces, "*")):
		return []finding{{".allow", "takes in every namespace, so the pool is closed to none; name some"}}
	}
	if key, found := contradiction(requirementsOf(pool.Allow.NamespaceSelector)); found {
		return []finding{{".allow.namespaceSelector", fmt.Sprintf("can never match: its conditions on %s contradict each other; for either of two values, use one In", key)}}
	}
	return nil
}

// overlap finds another reserved pool that is sure to hold some of a pool's nodes.
func (all pools) overlap(pool *ruleset.Pool) []finding {
	label := pool.Label()
	for _, other := range all.reserved {
		if other.Name != pool.Name && other.Label().Key == label.Key && other.Holds(kube.Labels{label}) && (other.PerNamespace() || !pool.PerNamespace()) {
			return []finding{{".nodeLabel", fmt.Sprintf(
				"its nodes are also in the reserved pool %s, and so closed to whoever may not use that; give one of them another label", other.Name)}}
		}
	}
	return nil
}

// nodesOfPool compares a pool with the cluster's nodes, if those are known.
func nodesOfPool(pool *ruleset.Pool, nodes []kube.Node) []finding {
	found := len(nodes) == 0
	for i := range nodes {
		node := &nodes[i]
		if !pool.Holds(node.Labels) {
			continue
		}
		found = true
		if missing := pool.MissingTaints(node); len(missing) > 0 && pool.Reserved {
			return []finding{{".taints", fmt.Sprintf("node %s lacks %s, so pods that Berth never sees can go there; add it with kubectl taint", node.Name, missing[0].ToString())}}
		}
	}
	if !found {
		return []finding{{".nodeLabel", fmt.Sprintf("no node has %s; its pods will wait until there is one", pool.NodeLabel)}}
	}
	return nil
}

// use checks a placement against the pool that it names.
func (all pools) use(placement ruleset.Placement) []finding {
	pool := all.byName[placement.Pool]
	if pool == nil {
		return nil
	}
	label := pool.Label()
	if value, found := placement.NodeSelector[label.Key]; found && (value != label.Value || pool.PerNamespace()) {
		return []finding{{".nodeSelector", fmt.Sprintf("its %s has no effect, since pool %s sets that key; remove one of the two", label.Key, pool.Name)}}
	}
	if pool.Reserved && pool.Allow == nil && !pool.PerNamespace() {
		return []finding{{".pool", fmt.Sprintf("%s is reserved for no namespace, so it is always skipped; give the pool an allow", pool.Name)}}
	}
	pinned := corev1.NodeSelectorRequirement{Key: label.Key, Operator: corev1.NodeSelectorOpIn, Values: []string{label.Value}}
	if pool.PerNamespace() {
		pinned = corev1.NodeSelectorRequirement{Key: label.Key, Operator: corev1.NodeSelectorOpExists}
	}
	terms := requiredTerms(placement)
	if len(terms) > 0 && unsatisfiable(placement) == "" && !slices.ContainsFunc(terms, func(term corev1.NodeSelectorTerm) bool {
		_, found := contradiction(append(slices.Clone(term.MatchExpressions), pinned))
		return !found
	}) {
		return []finding{{".affinity.nodeAffinity", fmt.Sprintf("no node can fit: it rules out those of pool %s; remove one of the two", pool.Name)}}
	}
	return nil
}

// exceptsAll finds an exception that repeats its match, or asks for less.
func exceptsAll(match ruleset.Match) []finding {
	for _, e := range match.Except {
		covers := func(excepted, matched []string) bool {
			return excepted == nil || matched != nil && !slices.ContainsFunc(matched, func(word string) bool { return !slices.Contains(excepted, word) })
		}
		same := func(excepted, matched *metav1.LabelSelector) bool {
			return excepted == nil || reflect.DeepEqual(excepted, matched)
		}
		if covers(e.Application, match.Application) && covers(e.Role, match.Role) && covers(e.Instance, match.Instance) &&
			covers(e.Kinds, match.Kinds) && covers(e.Namespaces, match.Namespaces) &&
			covers(e.Requests, match.Requests) && covers(e.Images, match.Images) && covers(e.SelectsOn, match.SelectsOn) &&
			same(e.Selector, match.Selector) && same(e.NamespaceSelector, match.NamespaceSelector) {
			return []finding{{".match.except", "holds for every pod that the rule matches, so the rule never applies; narrow it"}}
		}
	}
	return nil
}
