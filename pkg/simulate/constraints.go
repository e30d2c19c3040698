package simulate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// constraint is a hard rule that depends on where other pods are. It mirrors
// the scheduler's PodTopologySpread and InterPodAffinity filters.
type constraint struct {
	// item is in Spread, PodRequired or AntiRequired.
	item *scheduling.Item
	*tally
	// self is set if the pod matches the selector.
	self                bool
	maxSkew, minDomains int
	// anchor, if set, holds the only nodes that an affinity term allows.
	anchor *nodeSet
}

// test returns whether a node is allowed, for as long as no pod moves.
func (c *constraint) test() func(node int) bool {
	switch c.item.List {
	case scheduling.AntiRequired:
		return func(node int) bool { return c.at(node) == 0 }
	case scheduling.PodRequired:
		first := c.self && len(c.pods) == 0
		return func(node int) bool {
			return c.labelled.has(node) && (first || c.at(node) > 0) && (c.anchor == nil || c.anchor.has(node))
		}
	default:
		// With zones of 2, 1 and 1 and maxSkew 1, a zone may come to hold 2.
		limit := c.maxSkew + c.least(c.minDomains)
		if c.self {
			limit--
		}
		return func(node int) bool { return c.labelled.has(node) && c.at(node) <= limit }
	}
}

// compile gives a pod its hard constraints, less the terms that reach into other namespaces.
func (c *Cluster) compile(r *Replacement) {
	if r.compiled {
		return
	}
	pods := c.podsIn(r.Object.Namespace)
	pods.add(&r.podInfo)
	r.constraints, r.compiled = c.spreadConstraints(r), true
	add := func(item *scheduling.Item, selector kube.Selector) {
		counts := pods.group(selector).tally(c.nodes.topology(item.TopologyKey), c.nodes.every)
		r.constraints = append(r.constraints, constraint{item: item, tally: counts, self: selector.Matches(r.labels)})
	}
	apart, near := r.items.In(scheduling.AntiRequired), r.items.In(scheduling.PodRequired)
	for i := range apart {
		if selector, local := r.selectorOf(&apart[i]); local {
			add(&apart[i], selector)
		}
	}
	// Only a pod that matches every affinity term counts for any of them.
	var all kube.Selector
	for i := range near {
		selector, local := r.selectorOf(&near[i])
		if !local {
			return
		}
		all = append(all, selector...)
	}
	for i := range near {
		add(&near[i], all)
	}
}

// selectorOf takes an (anti-)affinity term. It is local if it stays in the pod's namespace.
func (r *Replacement) selectorOf(item *scheduling.Item) (_ kube.Selector, local bool) {
	term := decode[corev1.PodAffinityTerm](item)
	local = term.NamespaceSelector == nil && !slices.ContainsFunc(term.Namespaces, func(name string) bool { return name != r.Object.Namespace })
	return resolve(term.LabelSelector, r.labels, term.MatchLabelKeys, term.MismatchLabelKeys), local
}

// decode cannot fail: each item came from a typed pod or rule, or from a record
// that was decoded when it was read.
func decode[T any](item *scheduling.Item) T {
	value, _ := rawjson.Decode[T](item.JSON)
	return value
}

func (c *Cluster) spreadConstraints(r *Replacement) []constraint {
	var constraints []constraint
	spreads, withAllKeys := r.items.In(scheduling.Spread), c.nodes.every
	for i := range spreads {
		if item := &spreads[i]; item.Hard {
			constraints, withAllKeys = append(constraints, constraint{item: item}), c.nodes.both(withAllKeys, c.nodes.topology(item.TopologyKey).labelled)
		}
	}
	for i := range constraints {
		to, counted := &constraints[i], withAllKeys
		from := decode[corev1.TopologySpreadConstraint](to.item)
		if ptr.Deref(from.NodeAffinityPolicy, "") != corev1.NodeInclusionPolicyIgnore {
			counted = c.nodes.both(counted, r.fit.selected)
		}
		if ptr.Deref(from.NodeTaintsPolicy, "") == corev1.NodeInclusionPolicyHonor {
			counted = c.nodes.both(counted, r.fit.tolerated)
		}
		selector := resolve(from.LabelSelector, r.labels, from.MatchLabelKeys, nil)
		to.self, to.maxSkew, to.minDomains = selector.Matches(r.labels), int(from.MaxSkew), int(ptr.Deref(from.MinDomains, 0))
		if len(selector) == 0 {
			selector = noPods // Unlike in a term, an empty selector counts none.
		}
		to.tally = c.podsIn(r.Object.Namespace).group(selector).tally(c.nodes.topology(from.TopologyKey), counted)
	}
	return constraints
}

// noPods matches none, since no label has an empty key.
var noPods = kube.Selector{{Op: kube.Equals, Value: "none"}}

// resolve compiles a selector, and adds what the API server would for its label keys.
func resolve(from *metav1.LabelSelector, labels kube.Labels, same, other []string) kube.Selector {
	selector, err := kube.SelectorOf(from)
	if from == nil || err != nil {
		return noPods
	}
	for _, key := range slices.Concat(same, other) {
		if r := kube.SameAs(labels, key); labels.Has(key) && slices.Contains(same, key) {
			selector = append(selector, r)
		} else if labels.Has(key) {
			selector = append(selector, r.Not())
		}
	}
	return selector
}
