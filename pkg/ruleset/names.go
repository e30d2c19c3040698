package ruleset

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/berth-k8s/berth/pkg/text/document"
)

// uniqueName is what a set may give only one meaning. AppSettings has no name.
type uniqueName struct{ noun, name string }

const poolNoun = "pool"

// definition is a pool, a rule, a profile or appSettings, as linking sees it.
type definition struct {
	uniqueName
	// value is a *Pool, a *Rule, a *Profile or an *AppSettings.
	value any
	// configMap is empty in a bare ruleset.
	configMap string
	// index is its place in its ruleset's list.
	index    int
	position Position
}

func (c *Content) add(rs Ruleset) {
	c.Rulesets = append(c.Rulesets, rs)
	define := func(noun, name string, value any, index int, at Position) {
		if name != "" || value == rs.AppSettings {
			c.definitions = append(c.definitions, &definition{uniqueName{noun, name}, value, c.configMap, index, at})
		}
	}
	for i := range rs.Pools {
		define(poolNoun, rs.Pools[i].Name, &rs.Pools[i], i, rs.Pools[i].Position)
	}
	for i := range rs.Rules {
		define("rule", rs.Rules[i].Name, &rs.Rules[i], i, rs.Rules[i].Position)
	}
	for i := range rs.Profiles {
		define("profile", rs.Profiles[i].Name, &rs.Profiles[i], i, rs.Profiles[i].Position)
	}
	if rs.AppSettings != nil {
		define("appSettings", "", rs.AppSettings, 0, rs.AppSettings.Position)
	}
}

func (c *Content) defined() []*definition {
	if c == nil {
		return nil
	}
	return c.definitions
}

// without returns the rulesets less some definitions, named by their values.
func (c *Content) without(dropped map[any]bool) []Ruleset {
	if !slices.ContainsFunc(c.definitions, func(d *definition) bool { return dropped[d.value] }) {
		return c.Rulesets
	}
	rulesets := slices.Clone(c.Rulesets)
	for i := range rulesets {
		rs := &rulesets[i]
		rs.Pools, rs.Rules, rs.Profiles = except(rs.Pools, dropped), except(rs.Rules, dropped), except(rs.Profiles, dropped)
		if dropped[rs.AppSettings] {
			rs.AppSettings = nil
		}
	}
	return rulesets
}

func except[T any](items []T, dropped map[any]bool) []T {
	var kept []T
	for i := range items {
		if !dropped[&items[i]] {
			kept = append(kept, items[i])
		}
	}
	return kept
}

// equals ignores positions, layout and the order of fields.
func (d *definition) equals(other *definition) bool {
	ours, err := json.Marshal(d.value)
	theirs, _ := json.Marshal(other.value)
	return err == nil && bytes.Equal(ours, theirs)
}

// mayCopy reports whether two definitions would count as one if they were equal.
func (d *definition) mayCopy(other *definition) bool {
	return d.configMap != "" && other.configMap != "" && d.configMap != other.configMap
}

// names holds the definitions that have each name. They are equal copies.
type names map[uniqueName][]*definition

// claim gives d its name, or returns the definition that keeps it from d.
// A ConfigMap claims its names in one go, so its own twin would be the last copy.
func (n names) claim(d *definition) (rival *definition) {
	copies := n[d.uniqueName]
	if len(copies) > 0 {
		if last := copies[len(copies)-1]; !d.mayCopy(last) || !d.equals(last) {
			return last
		}
	}
	n[d.uniqueName] = append(copies, d)
	return nil
}

// claimAll reports each clash at the definition that lost. A nil content has none.
func (n names) claimAll(c *Content, r *report) {
	for _, d := range c.defined() {
		rival := n.claim(d)
		if rival == nil {
			continue
		}
		field, detail := d.noun, fmt.Sprintf("is already set at %s; keep one of the two", rival.position)
		if d.name != "" {
			field = fmt.Sprintf("%ss[%d].name", d.noun, d.index)
			detail = fmt.Sprintf("%s is already the name of the %s at %s; rename one of them", document.Quote(d.name), d.noun, rival.position)
		}
		if d.mayCopy(rival) {
			detail += ", or move it unchanged and edit it afterwards"
		}
		r.add(d.position, field, detail)
	}
}

func (n names) release(c *Content) {
	for _, d := range c.defined() {
		n[d.uniqueName] = slices.DeleteFunc(n[d.uniqueName], func(other *definition) bool { return other == d })
	}
}
