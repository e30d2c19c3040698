package lint

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/ruleset"
	"github.com/berth-k8s/berth/pkg/text/suggest"
)

// Roles maps an application to its roles, or to nil if any role is possible.
type Roles map[string][]string

func (known Roles) with(rulesets []ruleset.Ruleset) Roles {
	known = maps.Clone(known)
	for _, rs := range rulesets {
		for _, app := range rs.Applications {
			names, listed := known[app.Application]
			if len(app.Roles) == 0 || listed && names == nil {
				known[app.Application] = nil
				continue
			}
			for _, role := range app.Roles {
				known[app.Application] = append(known[app.Application], role.Name)
			}
		}
	}
	return known
}

// unknownRoles finds the roles that none of a match's applications has.
func (known Roles) unknownRoles(match ruleset.Match) []finding {
	var choices []string
	for _, application := range match.Application {
		if known[application] == nil {
			return nil
		}
		choices = append(choices, known[application]...)
	}
	slices.Sort(choices)
	choices = slices.Compact(choices)
	var findings []finding
	for _, role := range match.Role {
		if len(choices) == 0 || slices.Contains(choices, role) {
			continue
		}
		fix := "use one of " + strings.Join(choices, ", ")
		if meant, ok := suggest.Closest(role, choices); ok {
			fix = fmt.Sprintf("did you mean %q?", meant)
		}
		findings = append(findings, finding{".match.role",
			fmt.Sprintf("%q is not a known role of %s; %s", role, strings.Join(match.Application, " or "), fix)})
	}
	return findings
}
