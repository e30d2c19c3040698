package simulate

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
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
	maxSkew, minDomains int32
	// A domain must hold between least and most pods, as prepare last found.
	least, most int32
}

func (c *constraint) allows(node int) bool {
	if !c.labelled.has(node) {
		return c.item.List == scheduling.AntiRequired
	}
	pods := c.at(node)
	return c.least <= pods && pods <= c.most
}

// prepare works out what a pod's constraints allow, for as long as no pod moves.
func (c *Cluster) prepare(r *Replacement) {
	c.compile(r)
	// A pod that matches its own affinity may be the first of its group, anywhere.
	first := !slices.ContainsFunc(r.constraints, func(k constraint) bool {
		return k.item.List == scheduling.PodRequired && (!k.self || k.occupied() > 0)
	})
	for i := range r.constraints {
		switch k := &r.constraints[i]; k.item.List {
		case scheduling.PodRequired:
			if k.least, k.most = 1, math.MaxInt32; first {
				k.least = 0
			}
		case scheduling.Spread:
			// With zones of 2, 1 and 1 and maxSkew 1, a zone may come to hold 2.
			if k.most = k.maxSkew; k.self {
				k.most--
			}
			k.most += min(math.MaxInt32-k.maxSkew, k.tally.least(max(c.domains(k.tally), int(k.minDomains))))
		}
	}
}

func (c *Cluster) compile(r *Replacement) {
	if r.compiled {
		return
	}
	c.pods.add(&r.podInfo)
	r.requests, r.compiled = c.requestsOf(r.Pod), true
	last := c.lastCompiled
	if c.lastCompiled = r; last != nil && r.isTwinOf(last) {
		r.constraints, r.repelling = last.constraints, last.repelling
		return
	}
	r.constraints = c.spreadConstraints(r)
	add := func(item *scheduling.Item, g *group) {
		r.constraints = append(r.constraints, constraint{item: item, tally: g.tally(c.nodes.topology(item.TopologyKey), nil), self: slices.Contains(r.groups, g)})
	}
	near, apart := r.onPods.In(scheduling.PodRequired), r.onPods.In(scheduling.AntiRequired)
	for i := range near {
		add(&near[i], c.affinityGroup(r, near))
	}
	for i := range apart {
		g := c.affinityGroup(r, apart[i:i+1])
		add(&apart[i], g)
		c.repel(&r.podInfo, g, apart[i].TopologyKey)
	}
}

// isTwinOf reports whether two pods can share their constraints. Each use of those follows a prepare.
func (r *Replacement) isTwinOf(other *Replacement) bool {
	return r.fit == other.fit && r.Object.Namespace == other.Object.Namespace && slices.Equal(r.labels, other.labels) &&
		ptr.Equal(r.revision, other.revision) && sameItems(r.onPods, other.onPods)
}

// affinityGroup returns the pods that match all of some terms. Only those count for any term of required affinity.
func (c *Cluster) affinityGroup(r *Replacement, terms scheduling.Items) *group {
	var all podSelector
	for i := range terms {
		term := podTermOf(c.terms.of(&terms[i]), r.Object.Namespace, r.labels)
		all.labels, all.scopes = append(all.labels, term.labels...), append(all.scopes, term.scopes...)
	}
	r.followRevision(all.labels)
	return c.pods.group(all)
}

func (r *Replacement) followRevision(selector kube.Selector) {
	for i, req := range selector {
		if r.revision != nil && req.Key == r.revision.Key && req.Value == r.revision.Value {
			selector[i].Value = r.labels.Get(req.Key)
		}
	}
}

func (c *Cluster) spreadConstraints(r *Replacement) []constraint {
	var constraints []constraint
	spreads, withAllKeys := r.onPods.In(scheduling.Spread), c.nodes.every
	for i := range spreads {
		if item := &spreads[i]; item.Hard {
			constraints, withAllKeys = append(constraints, constraint{item: item}), c.nodes.both(withAllKeys, c.nodes.topology(item.TopologyKey).labelled)
		}
	}
	for i := range constraints {
		to, counted := &constraints[i], withAllKeys
		from := c.spreads.of(to.item)
		if ptr.Deref(from.NodeAffinityPolicy, "") != corev1.NodeInclusionPolicyIgnore {
			counted = c.nodes.both(counted, r.fit.selected)
		}
		if ptr.Deref(from.NodeTaintsPolicy, "") == corev1.NodeInclusionPolicyHonor {
			counted = c.nodes.both(counted, r.fit.tolerated)
		}
		selector := selectorOf(from.LabelSelector, r.labels, from.MatchLabelKeys, nil)
		r.followRevision(selector)
		to.self, to.maxSkew, to.minDomains = selector.Matches(r.labels), from.MaxSkew, ptr.Deref(from.MinDomains, 0)
		if len(selector) == 0 {
			selector = noPods // Unlike in a term, an empty selector counts none.
		}
		to.tally = c.pods.group(podSelector{selector, []scope{{names: []string{r.Object.Namespace}}}}).tally(c.nodes.topology(from.TopologyKey), counted)
	}
	return constraints
}

// decoded remembers the last few items in their own type, for the replicas that share them.
type decoded[T any] map[string]*T

func (d decoded[T]) of(item *scheduling.Item) *T {
	if d[string(item.JSON)] == nil {
		if len(d) >= 64 {
			clear(d)
		}
		// Each item came from a typed pod or rule, or from a record that was decoded when it was read.
		value, _ := rawjson.Decode[T](item.JSON)
		d[string(item.JSON)] = &value
	}
	return d[string(item.JSON)]
}
