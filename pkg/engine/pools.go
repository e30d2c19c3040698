package engine

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
	"github.com/berth-k8s/berth/pkg/ruleset/reserve"
)

// pools holds those of a policy.
type pools struct {
	// all and perNamespace are in the order of the rulesets.
	all, perNamespace []*ruleset.Pool
	byName            map[string]*ruleset.Pool
	reserved          reserve.Pools
	// taintKeys holds the keys of their taints.
	taintKeys map[string]bool
}

func compilePools(rulesets []ruleset.Ruleset) (*pools, error) {
	p := &pools{all: ruleset.Pools(rulesets), byName: map[string]*ruleset.Pool{}, taintKeys: map[string]bool{}}
	for _, pool := range p.all {
		if p.byName[pool.Name] = pool; pool.PerNamespace() {
			p.perNamespace = append(p.perNamespace, pool)
		}
		for _, taint := range pool.TaintsFor("") {
			p.taintKeys[taint.Key] = true
		}
	}
	var err error
	p.reserved, err = reserve.Of(rulesets)
	return p, err
}

// Pools returns all the pools, which must not be changed.
func (p *Policy) Pools() []*ruleset.Pool { return p.pools.all }

// Reserved returns the pools that are closed to some namespace.
func (p *Policy) Reserved() reserve.Pools { return p.pools.reserved }

// poolItems returns what a pool stands for on the nodes whose label has a value.
func poolItems(pool *ruleset.Pool, value string) scheduling.Items {
	items := scheduling.Items{scheduling.PairItem(kube.Label{Key: pool.Label().Key, Value: value})}
	for _, taint := range pool.TaintsFor(value) {
		items = append(items, tolerationOf(&taint))
	}
	return items
}

// access is what a policy's pools mean for one namespace. Goroutines share it.
type access struct {
	*pools
	namespace *Namespace
	// fence is nil if no node is closed to the namespace.
	fence *scheduling.Fence
	// pooled maps a *placement to the same with its pool's items.
	pooled sync.Map
}

// noAccess stands for every namespace under a policy without pools.
var noAccess = &access{pools: &pools{}}

// accessOf works a namespace's access out once, so that a request costs the same
// however many pools and tenants there are.
func (p *Policy) accessOf(namespace *Namespace) *access {
	if len(p.pools.all) == 0 {
		return noAccess
	}
	a := namespace.access.Load()
	if a == nil || a.pools != p.pools {
		a = &access{pools: p.pools, namespace: namespace}
		if namespace.unknown {
			a.fence = a.reserved.FenceByName(a.name())
		} else {
			a.fence = a.reserved.Fence(namespace.labels)
		}
		namespace.access.Store(a)
	}
	return a
}

func (a *access) name() string { return a.namespace.labels.Get(corev1.LabelMetadataName) }

// items returns a pool's node selector and tolerations. If the namespace cannot
// use the pool, it returns nil, and tells why on behalf of a source.
func (a *access) items(name, source string, notices *Notices) scheduling.Items {
	pool := a.byName[name]
	if pool == nil {
		notices.add(PoolSkipped, "%s: pool %s skipped: no ruleset in force defines it", source, name)
		return nil
	}
	label, labelled := pool.Label(), true
	if pool.PerNamespace() {
		label.Value, labelled = a.namespace.labels.Lookup(pool.NamespaceLabel)
	}
	node := kube.Labels{label}
	switch closed := labelled && a.fence != nil && a.fence.Closes(label); {
	case a.namespace.unknown && (!labelled || closed && a.undecided(label.Key) != nil):
		notices.add(UnknownNamespace, "%s: pool %s is skipped: it needs the labels of namespace %.63q, which are not known", source, name, a.name())
	case !labelled:
		notices.add(PoolSkipped, "%s: pool %s skipped: the namespace lacks the label %s", source, name, pool.NamespaceLabel)
	case closed:
		notices.add(PoolSkipped, "%s: pool %s skipped: its nodes are reserved for %s", source, name, a.closing(node).Users(node))
	default:
		return poolItems(pool, label.Value)
	}
	return nil
}

// undecided returns a reserved pool that an unknown namespace may or may not be
// allowed, among those with a key if one is given.
func (a *access) undecided(key string) *reserve.Pool {
	for _, pool := range a.reserved {
		if a.namespace.unknown && (key == "" || pool.Label().Key == key) && pool.NeedsLabels(a.name()) {
			return pool
		}
	}
	return nil
}

// closing returns the pool by which the fence closes a node, given by its labels.
func (a *access) closing(node kube.Labels) *reserve.Pool {
	for _, pool := range a.reserved {
		if pool.Closes(node, a.namespace.labels) || a.namespace.unknown && pool.Holds(node) && pool.NeedsLabels(a.name()) {
			return pool
		}
	}
	return nil
}

// withPool returns a placement with the items of the pool that it names, or nil if that is skipped.
func (a *access) withPool(p *placement, notices *Notices) *placement {
	if known, found := a.pooled.Load(p); found {
		pooled, _ := known.(*placement)
		return pooled
	}
	items := a.items(p.pool, p.origin.name, notices)
	if items == nil {
		return nil
	}
	pooled := p.with(items)
	a.pooled.Store(p, pooled)
	return pooled
}

// with returns the placement and a pool's items, whose pair takes the place of one with its key.
func (p *placement) with(pool scheduling.Items) *placement {
	pooled := *p
	pooled.items = slices.Concat(pool, slices.DeleteFunc(slices.Clone(p.items), func(it scheduling.Item) bool {
		return it.List == scheduling.NodeSelector && it.Pair.Key == pool[0].Pair.Key
	}))
	pooled.items.Sort()
	return &pooled
}

// choosePool gives the pod one pool: that of the strongest source whose pool the namespace can use.
func (s *sources) choosePool(pod *pod, notices *Notices) {
	s.poolSource = merge.NoSource
	for i := len(s.ranked) - 1; i >= 0; i-- {
		if s.chooseShares(i, pod, notices) {
			return
		}
		if s.ranked[i].pool == "" {
			continue
		}
		if pooled := s.access.withPool(s.ranked[i].placement, notices); pooled != nil {
			s.ranked[i].placement, s.poolSource = pooled, i
			return
		}
	}
}

// displacedPools returns what the pools of weaker sources would have put forward.
func (s *sources) displacedPools() (entries []merge.Entry) {
	for i, weaker := range s.ranked[:max(s.poolSource, 0)] {
		if weaker.pool == "" {
			continue
		}
		fate := merge.Overridden
		if weaker.pool == s.ranked[s.poolSource].pool {
			fate = merge.Duplicate
		}
		for _, item := range s.access.items(weaker.pool, weaker.origin.name, new(Notices)) {
			entries = append(entries, merge.Entry{Item: item, Tier: weaker.tier, Fate: fate, Source: i, By: s.poolSource})
		}
	}
	return entries
}
