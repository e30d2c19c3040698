package ruleset

import (
	"maps"
	"slices"
	"strings"
)

// Content is what a ConfigMap holds at one time. It never changes once parsed.
type Content struct {
	Rulesets []Ruleset
	// Err says why it is invalid, whatever other ConfigMaps hold.
	Err error
	// Data and BinaryData are as a cluster stores them, and nil for a file.
	Data       map[string]string
	BinaryData map[string][]byte

	// configMap is empty for bare rulesets.
	configMap   string
	definitions []*definition
	poolUses    []poolUse
	// start is where its first ruleset is.
	start Position
	// retained is set for the pools of a ConfigMap that is gone.
	retained bool
}

// ConfigMap is one part of a set: it comes into force whole, or not at all.
type ConfigMap struct {
	Name string
	// Current is what it holds, and LastGood what was last in force, or nil.
	Current, LastGood *Content
}

// Member is a ConfigMap in a set.
type Member struct {
	ConfigMap
	// InForce is Current, LastGood or nil.
	InForce *Content
	// Err says why Current is not in force.
	Err error
}

// Set is the rules in force, by ConfigMap, weakest first.
type Set []Member

// linkNames puts in force the contents whose names do not clash.
//
// It starts from everyone's current content, so that two ConfigMaps can swap
// names, and sends losers back to their last good one. That may free a name that
// another lost on, so the losers are then tried again. Each round is linear.
func linkNames(configMaps []ConfigMap) Set {
	set := make(Set, len(configMaps))
	for i, cm := range configMaps {
		if set[i] = (Member{cm, cm.Current, cm.Current.Err}); cm.Current.Err != nil {
			set[i].InForce = cm.LastGood
		}
	}
	taken, settled := set.claimNames()
	for !settled {
		taken, settled = set.claimNames()
	}
	for again := true; again; {
		again = set.retryLosers(taken)
	}
	lost := func(m Member) bool { return m.Err != nil && m.Current.Err == nil }
	cameIn := func(m Member) bool { return m.Err == nil && m.Current != m.LastGood }
	if !slices.ContainsFunc(set, lost) || !slices.ContainsFunc(set, cameIn) {
		return set
	}
	// What came in holds its names now, which may put out the rival of a swap.
	configMaps = slices.Clone(configMaps)
	for i := range set {
		if cameIn(set[i]) {
			configMaps[i].LastGood = set[i].Current
		}
	}
	return linkNames(configMaps)
}

// seniority ranks the claims to a name.
type seniority uint8

const (
	// unchanged is a definition that is in force already.
	unchanged seniority = iota
	// edited has a name that its ConfigMap held, with a new meaning.
	edited
	added
)

// claimNames gives each name to its most senior claim, and among those to the
// first. It is settled if no member had to fall back.
func (s Set) claimNames() (taken names, settled bool) {
	ranks := map[*definition]seniority{}
	for i := range s {
		s[i].rankClaims(ranks)
	}
	taken, lost := names{}, map[*Member]bool{}
	for _, rank := range []seniority{unchanged, edited, added} {
		for i := range s {
			m := &s[i]
			if !lost[m] && slices.ContainsFunc(m.InForce.defined(), func(d *definition) bool { return ranks[d] == rank && taken.claim(d) != nil }) {
				taken.release(m.InForce)
				m.fallBack()
				lost[m] = true
			}
		}
	}
	return taken, len(lost) == 0
}

// rankClaims leaves out what is unchanged.
func (m *Member) rankClaims(ranks map[*definition]seniority) {
	if m.InForce == m.LastGood {
		return
	}
	before := names{}
	before.claimAll(m.LastGood, &report{})
	for _, d := range m.InForce.defined() {
		if held := before[d.uniqueName]; held == nil {
			ranks[d] = added
		} else if !d.equals(held[0]) {
			ranks[d] = edited
		}
	}
}

func (m *Member) fallBack() {
	if m.InForce == m.LastGood {
		m.InForce = nil // Two replicas raced, and each stored a different winner.
	} else {
		m.InForce = m.LastGood
	}
}

// retryLosers reports whether any came into force, and gives the others their Err.
func (s Set) retryLosers(taken names) (changed bool) {
	for i := range s {
		m := &s[i]
		if m.InForce == m.Current || m.Current.Err != nil {
			continue
		}
		var clashes report
		taken.release(m.InForce)
		taken.claimAll(m.Current, &clashes)
		if m.Err = clashes.err(); m.Err == nil {
			m.InForce, changed = m.Current, true
		} else {
			taken.release(m.Current)
			taken.claimAll(m.InForce, &clashes)
		}
	}
	return changed
}

// Rulesets returns every ruleset in force, weakest first. Of equal copies of a
// definition, only the strongest is in them.
func (s Set) Rulesets() []Ruleset {
	seen, weaker := map[uniqueName]bool{}, map[any]bool{}
	for _, m := range slices.Backward(s) {
		for _, d := range m.InForce.defined() {
			if seen[d.uniqueName] {
				weaker[d.value] = true
			}
			seen[d.uniqueName] = true
		}
	}
	var rulesets []Ruleset
	for _, m := range s {
		if m.InForce != nil {
			rulesets = append(rulesets, m.InForce.without(weaker)...)
		}
	}
	return rulesets
}

// Err returns every clash, or fault of pools, that keeps a member's current content out of force.
func (s Set) Err() error {
	return s.clashes(func(m Member) *Content { return m.Current })
}

func (s Set) clashes(contentOf func(Member) *Content) error {
	var r report
	taken := names{}
	for _, m := range s {
		taken.claimAll(contentOf(m), &r)
	}
	s.reportPoolFaults(contentOf, &r)
	return r.err()
}

// Apply returns the set after ConfigMaps are written over those of the same
// names, the names of the others, and why a written one would not come into force.
func (s Set) Apply(written []ConfigMap) (after Set, kept []string, err error) {
	byName := map[string]ConfigMap{}
	for _, cm := range written {
		byName[cm.Name] = cm
	}
	var all []ConfigMap
	present, gone := s.split()
	for _, m := range present {
		if cm, replaced := byName[m.Name]; replaced {
			byName[m.Name] = ConfigMap{m.Name, cm.Current, m.InForce}
		} else {
			all, kept = append(all, ConfigMap{m.Name, m.Current, m.InForce}), append(kept, m.Name)
		}
	}
	all = slices.AppendSeq(all, maps.Values(byName))
	slices.SortFunc(all, ByName)
	after = Link(all).Retain(func() []ConfigMap { return gone })
	return after, kept, after.clashes(func(m Member) *Content {
		if _, isWritten := byName[m.Name]; isWritten && !m.Gone() {
			return m.Current
		}
		return m.InForce
	})
}

// ByName orders ConfigMaps as a cluster ranks them, weakest first.
func ByName(a, b ConfigMap) int { return strings.Compare(a.Name, b.Name) }

// Rivals names the other ConfigMaps in force that give one of a content's names another meaning.
func (s Set) Rivals(c *Content) (rivals []string) {
	own := names{}
	own.claimAll(c, &report{})
	differs := func(d *definition) bool {
		copies := own[d.uniqueName]
		return copies != nil && d.mayCopy(copies[0]) && !d.equals(copies[0])
	}
	for _, m := range s {
		if slices.ContainsFunc(m.InForce.defined(), differs) {
			rivals = append(rivals, m.Name)
		}
	}
	return rivals
}
