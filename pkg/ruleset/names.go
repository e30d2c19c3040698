package ruleset

import (
	"fmt"

	"github.com/berth-k8s/berth/pkg/text/document"
)

// uniqueName is what a set may define only once. AppSettings has no name.
type uniqueName struct{ noun, name string }

// definition is a rule, a profile or appSettings, as linking sees it.
type definition struct {
	uniqueName
	// index is its place in its ruleset's list.
	index    int
	position Position
}

func (c *Content) add(rs Ruleset) {
	c.Rulesets = append(c.Rulesets, rs)
	define := func(noun, name string, index int, at Position) {
		if name != "" {
			c.definitions = append(c.definitions, &definition{uniqueName{noun, name}, index, at})
		}
	}
	for i := range rs.Rules {
		define("rule", rs.Rules[i].Name, i, rs.Rules[i].Position)
	}
	for i := range rs.Profiles {
		define("profile", rs.Profiles[i].Name, i, rs.Profiles[i].Position)
	}
	if rs.AppSettings != nil {
		c.definitions = append(c.definitions, &definition{uniqueName: uniqueName{noun: "appSettings"}, position: rs.AppSettings.Position})
	}
}

// names holds the definition that has each name.
type names map[uniqueName]*definition

// claim gives d its name, or returns the definition that keeps it from d.
func (n names) claim(d *definition) (rival *definition) {
	if rival = n[d.uniqueName]; rival == nil {
		n[d.uniqueName] = d
	}
	return rival
}

// claimAll reports each clash at the definition that lost. A nil content has none.
func (n names) claimAll(c *Content, r *report) {
	for _, d := range c.defined() {
		switch rival := n.claim(d); {
		case rival == nil:
		case d.name == "":
			r.add(d.position, d.noun, fmt.Sprintf("is already set at %s; keep one of the two", rival.position))
		default:
			r.add(d.position, fmt.Sprintf("%ss[%d].name", d.noun, d.index),
				fmt.Sprintf("%s is already the name of the %s at %s; rename one of them", document.Quote(d.name), d.noun, rival.position))
		}
	}
}

func (n names) release(c *Content) {
	for _, d := range c.defined() {
		if n[d.uniqueName] == d {
			delete(n, d.uniqueName)
		}
	}
}

func (c *Content) defined() []*definition {
	if c == nil {
		return nil
	}
	return c.definitions
}
