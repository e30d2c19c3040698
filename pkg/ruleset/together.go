package ruleset

import (
	"fmt"

	"github.com/berth-k8s/berth/pkg/text/document"
)

// CheckTogether checks what must hold across rulesets: rule names are unique,
// profile names are unique, and appSettings appears once. Each error sits at
// the later use and names the earlier one.
func CheckTogether(rulesets []Ruleset) error {
	var r report
	checkTogether(rulesets, &r)
	return r.err()
}

func checkTogether(rulesets []Ruleset, r *report) {
	rules := names{report: r, noun: "rule", taken: map[string]Position{}}
	profiles := names{report: r, noun: "profile", taken: map[string]Position{}}
	var settings *AppSettings
	for _, rs := range rulesets {
		for i := range rs.Rules {
			rules.claim(rs.Rules[i].Name, i, rs.Rules[i].Position)
		}
		for i := range rs.Profiles {
			profiles.claim(rs.Profiles[i].Name, i, rs.Profiles[i].Position)
		}
		if settings == nil {
			settings = rs.AppSettings
		} else if rs.AppSettings != nil {
			r.add(rs.AppSettings.Position, "appSettings", fmt.Sprintf("is already set at %s; keep one of the two", settings.Position))
		}
	}
}

// names holds where each rule, or each profile, was first named.
type names struct {
	*report
	noun  string
	taken map[string]Position
}

func (n names) claim(name string, index int, at Position) {
	if first, taken := n.taken[name]; taken {
		n.add(at, fmt.Sprintf("%ss[%d].name", n.noun, index),
			fmt.Sprintf("%s is already the name of the %s at %s; rename one of them", document.Quote(name), n.noun, first))
	} else if name != "" {
		n.taken[name] = at
	}
}
