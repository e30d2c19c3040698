package ruleset

import (
	"fmt"
	"maps"
	"slices"

	"github.com/berth-k8s/berth/pkg/text/document"
)

const (
	// MaxReservedPools is as many as the admission policy can check within the
	// API server's cost limit for CEL.
	MaxReservedPools = 64
	// maxReservedPerNamespace bounds a fence: each such pool doubles its terms.
	maxReservedPerNamespace = 4
)

// poolUse is a place that names a pool.
type poolUse struct {
	name, field string
	position    Position
}

// Link decides which content of each ConfigMap is in force. They are given
// weakest first, which in a cluster is by name.
//
// Names are settled first. Whoever then breaks a reference to a pool, or reserves
// one too many, goes back to its last good content, and the rest are linked again.
func Link(configMaps []ConfigMap) Set {
	barred := map[int]error{}
	for {
		attempt := slices.Clone(configMaps)
		for i, err := range barred {
			attempt[i].Current = &Content{Err: err}
		}
		set := linkNames(attempt)
		for i := range set {
			set[i].Current = configMaps[i].Current
		}
		pools := set.pools(inForce)
		culprits := set.removersOfUsedPools(pools)
		if len(culprits) == 0 {
			culprits = set.usersOfUndefinedPools(pools)
		}
		if len(culprits) == 0 {
			culprits = set.reserverOfTooMany()
		}
		if len(culprits) == 0 {
			return set
		}
		maps.Copy(barred, culprits)
	}
}

func inForce(m Member) *Content { return m.InForce }

// pools returns the definitions of pools by name.
func (s Set) pools(contentOf func(Member) *Content) map[string]*definition {
	pools := map[string]*definition{}
	for _, m := range s {
		for _, d := range contentOf(m).defined() {
			if d.noun == poolNoun {
				pools[d.name] = d
			}
		}
	}
	return pools
}

func (c *Content) usedPools() []poolUse {
	if c == nil {
		return nil
	}
	return c.poolUses
}

// removersOfUsedPools finds the members that have dropped a pool which another still names.
func (s Set) removersOfUsedPools(pools map[string]*definition) map[int]error {
	type user struct {
		member int
		poolUse
	}
	dangling := map[string][]user{}
	for i, m := range s {
		for _, use := range m.InForce.usedPools() {
			if users := dangling[use.name]; pools[use.name] == nil && (users == nil || users[len(users)-1].member != i) {
				dangling[use.name] = append(users, user{i, use})
			}
		}
	}
	culprits := map[int]error{}
	for i, m := range s {
		var r report
		for _, d := range m.LastGood.defined() {
			other := slices.IndexFunc(dangling[d.name], func(u user) bool { return u.member != i })
			if d.noun == poolNoun && m.Err == nil && other >= 0 {
				r.add(m.Current.start, "pools", fmt.Sprintf("lacks the pool %s, which is in use at %s; put it back, or remove that use first",
					document.Quote(d.name), dangling[d.name][other].position))
			}
		}
		if err := r.err(); err != nil {
			culprits[i] = err
		}
	}
	return culprits
}

func (s Set) usersOfUndefinedPools(pools map[string]*definition) map[int]error {
	culprits := map[int]error{}
	for i, m := range s {
		var r report
		if m.Err == nil {
			m.InForce.reportUndefinedPools(pools, &r)
		}
		if err := r.err(); err != nil {
			culprits[i] = err
		}
	}
	return culprits
}

func (c *Content) reportUndefinedPools(pools map[string]*definition, r *report) {
	const fewChoices = 10
	for _, use := range c.usedPools() {
		if pools[use.name] != nil {
			continue
		}
		fix := "define it under pools, here or in a ruleset that is applied first"
		if len(pools) > 0 && len(pools) <= fewChoices && r.hasRoom() {
			fix = "define it under pools, or " + choose(use.name, slices.Sorted(maps.Keys(pools)))
		}
		r.add(use.position, use.field, fmt.Sprintf("no pool is named %s; %s", document.Quote(use.name), fix))
	}
}

// reserverOfTooMany counts what is in force already before what is new.
func (s Set) reserverOfTooMany() map[int]error {
	isNew := func(m Member) bool { return m.InForce != m.LastGood }
	var count reservedCount
	var r report
	for _, m := range s {
		if !isNew(m) {
			count.add(m.InForce, &report{})
		}
	}
	for i, m := range s {
		if isNew(m) {
			if count.add(m.InForce, &r); r.count > 0 {
				return map[int]error{i: r.err()}
			}
		}
	}
	return nil
}

// reservedCount holds the names of reserved pools, so that equal copies count once.
type reservedCount struct {
	all          map[string]bool
	perNamespace int
}

// add reports the first pool that is over a limit.
func (n *reservedCount) add(c *Content, r *report) {
	if n.all == nil {
		n.all = map[string]bool{}
	}
	for _, d := range c.defined() {
		pool, isPool := d.value.(*Pool)
		if !isPool || !pool.Reserved || n.all[d.name] {
			continue
		}
		n.all[d.name] = true
		if pool.PerNamespace() {
			n.perNamespace++
		}
		field := fmt.Sprintf("pools[%d].reserved", d.index)
		switch {
		case len(n.all) == MaxReservedPools+1:
			r.add(d.position, field, fmt.Sprintf("more than %d pools are reserved, which is beyond the API server's cost limit for an admission policy; "+
				"one pool with a namespaceLabel serves any number of tenants", MaxReservedPools))
		case pool.PerNamespace() && n.perNamespace == maxReservedPerNamespace+1:
			r.add(d.position, field, fmt.Sprintf("more than %d reserved pools have a namespaceLabel, and each doubles the terms of a fence; "+
				"one serves any number of tenants", maxReservedPerNamespace))
		}
	}
}

// reportPoolFaults checks some contents as though all were in force.
func (s Set) reportPoolFaults(contentOf func(Member) *Content, r *report) {
	pools := s.pools(contentOf)
	var count reservedCount
	for _, m := range s {
		contentOf(m).reportUndefinedPools(pools, r)
		count.add(contentOf(m), r)
	}
}
