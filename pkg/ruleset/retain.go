package ruleset

import (
	"fmt"
	"slices"

	"github.com/berth-k8s/berth/pkg/text/document"
)

// Retain keeps the pools that are in use when the ConfigMap that defined them is
// gone. Nothing else of it stays. gone returns such ConfigMaps, each with its
// LastGood, newest first. The members that hold their pools come after the rest.
func (s Set) Retain(gone func() []ConfigMap) Set {
	pools, missing := s.pools(inForce), map[string]poolUse{}
	configMaps := make([]ConfigMap, len(s))
	for i, m := range s {
		configMaps[i] = m.ConfigMap
		for _, use := range m.InForce.usedPools() {
			if pools[use.name] == nil {
				missing[use.name] = use
			}
		}
	}
	if len(missing) == 0 {
		return s
	}
	for _, cm := range gone() {
		var kept []Pool
		var r report
		for _, d := range cm.LastGood.defined() {
			if use, needed := missing[d.name]; needed && d.noun == poolNoun {
				pool, _ := d.value.(*Pool)
				kept = append(kept, *pool)
				r.add(d.position, "", fmt.Sprintf("the ConfigMap is gone, but its pool %s is in use at %s; define the pool again, or remove that use",
					document.Quote(d.name), use.position))
				delete(missing, d.name)
			}
		}
		if kept != nil {
			remains := &Content{configMap: cm.Name, retained: true}
			remains.add(Ruleset{APIVersion: APIVersion, Kind: Kind, Pools: kept})
			configMaps = append(configMaps, ConfigMap{Name: cm.Name, Current: &Content{Err: r.err()}, LastGood: remains})
		}
	}
	return Link(configMaps)
}

// Gone reports whether the member is what Retain kept of a ConfigMap.
func (m Member) Gone() bool { return m.LastGood != nil && m.LastGood.retained }

// split tells the ConfigMaps that exist from those that are gone.
func (s Set) split() (present Set, gone []ConfigMap) {
	for _, m := range s {
		if m.Gone() {
			gone = append(gone, m.ConfigMap)
		}
	}
	return slices.DeleteFunc(slices.Clone(s), Member.Gone), gone
}

// PoolUsers returns, for each member that has pools in force, the other members
// that name one. Members are given by their positions.
func (s Set) PoolUsers() map[int][]int {
	definers := map[string][]int{}
	for i, m := range s {
		for _, d := range m.InForce.defined() {
			if d.noun == poolNoun {
				definers[d.name] = append(definers[d.name], i)
			}
		}
	}
	users := map[int][]int{}
	for user, m := range s {
		for _, use := range m.InForce.usedPools() {
			for _, i := range definers[use.name] {
				if known := users[i]; i != user && (known == nil || known[len(known)-1] != user) {
					users[i] = append(known, user)
				}
			}
		}
	}
	return users
}
