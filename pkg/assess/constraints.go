package assess

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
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
}

// test returns whether a node is allowed, for as long as no pod moves.
func (c *constraint) test() func(node int) bool {
	switch c.item.List {
	case scheduling.AntiRequired:
		return func(node int) bool { return c.at(node) == 0 }
	case scheduling.PodRequired:
		first := c.self && len(c.pods) == 0
		return func(node int) bool { return c.labelled.has(node) && (first || c.at(node) > 0) }
	default:
		// With zones of 2, 1 and 1 and maxSkew 1, a zone may come to hold 2.
		limit := c.maxSkew
		if c.domains >= c.minDomains {
			limit += c.least()
		}
		if c.self {
			limit--
		}
		return func(node int) bool { return c.labelled.has(node) && c.at(node) <= limit }
	}
}

// constraintsOf returns a pod's hard constraints, less the terms that reach
// into other namespaces.
func (l *layout) constraintsOf(pod *Subject, p *placement) []constraint {
	constraints := l.spreadConstraints(pod.labels, p)
	add := func(item *scheduling.Item, selector kube.Selector) {
		constraints = append(constraints, constraint{item: item, tally: l.tally(selector, item.TopologyKey, l.nodes.every), self: selector.Matches(pod.labels)})
	}
	apart, near := p.items.In(scheduling.AntiRequired), p.items.In(scheduling.PodRequired)
	for i := range apart {
		if selector, local := l.selectorOf(&apart[i], pod); local {
			add(&apart[i], selector)
		}
	}
	// Only a pod that matches every affinity term counts for any of them.
	var all kube.Selector
	for i := range near {
		selector, local := l.selectorOf(&near[i], pod)
		if !local {
			return constraints
		}
		all = append(all, selector...)
	}
	for i := range near {
		add(&near[i], all)
	}
	return constraints
}

// selectorOf takes a pod's (anti-)affinity term. It is local if it stays in the pod's namespace.
func (l *layout) selectorOf(item *scheduling.Item, pod *Subject) (_ kube.Selector, local bool) {
	term := l.terms.of(item)
	local = term.NamespaceSelector == nil && !slices.ContainsFunc(term.Namespaces, func(name string) bool { return name != pod.Object.Namespace })
	return resolve(term.LabelSelector, pod.labels, term.MatchLabelKeys, term.MismatchLabelKeys), local
}

func (l *layout) spreadConstraints(labels kube.Labels, p *placement) []constraint {
	var hard []*scheduling.Item
	spreads, withAllKeys := p.items.In(scheduling.Spread), l.nodes.every
	for i := range spreads {
		if item := &spreads[i]; item.Hard {
			hard, withAllKeys = append(hard, item), withAllKeys.and(l.nodes.topology(item.TopologyKey).labelled)
		}
	}
	var constraints []constraint
	for _, item := range hard {
		c := l.spreads.of(item)
		counted, fit := withAllKeys, l.nodes.fitOf(p)
		if orZero(c.NodeAffinityPolicy) != corev1.NodeInclusionPolicyIgnore {
			counted = counted.and(fit.selected)
		}
		if orZero(c.NodeTaintsPolicy) == corev1.NodeInclusionPolicyHonor {
			counted = counted.and(fit.tolerated)
		}
		selector := resolve(c.LabelSelector, labels, c.MatchLabelKeys, nil)
		self := selector.Matches(labels)
		if len(selector) == 0 {
			selector = noPods // Unlike in a term, an empty selector counts none.
		}
		constraints = append(constraints, constraint{
			item: item, tally: l.tally(selector, c.TopologyKey, counted),
			self: self, maxSkew: int(c.MaxSkew), minDomains: int(orZero(c.MinDomains)),
		})
	}
	return constraints
}

// noPods matches none, since no label has an empty key.
var noPods = kube.Selector{{Op: kube.Equals}}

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
