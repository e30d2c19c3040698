package lint

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/pkg/ruleset"
	"github.com/berth-k8s/berth/pkg/text/suggest"
)

// maxChoices is how many roles are searched for a likely one, and listed.
const maxChoices = 50

// Roles maps an application to its roles, or to nil if any role is possible.
type Roles map[string][]string

// vocabulary is the roles of the built-in applications and of users' recognisers.
type vocabulary struct {
	builtIn Roles
	// roles holds nil for an application that can have any role.
	roles map[string]sets.Set[string]
}

func newVocabulary(builtIn Roles, rulesets []ruleset.Ruleset) vocabulary {
	v := vocabulary{builtIn, map[string]sets.Set[string]{}}
	for application, roles := range builtIn {
		v.add(application, roles)
	}
	for _, rs := range rulesets {
		for _, app := range rs.Applications {
			var roles []string
			for _, role := range app.Roles {
				roles = append(roles, role.Name)
			}
			v.add(app.Application, roles)
		}
	}
	return v
}

func (v vocabulary) add(application string, roles []string) {
	switch known, listed := v.roles[application]; {
	case len(roles) == 0:
		v.roles[application] = nil
	case !listed:
		v.roles[application] = sets.New(roles...)
	case known != nil:
		known.Insert(roles...)
	}
}

// unknownRoles finds the roles that none of a match's applications has.
func (v vocabulary) unknownRoles(match ruleset.Match) []finding {
	if len(match.Application) == 0 || slices.ContainsFunc(match.Application, func(name string) bool { return v.roles[name] == nil }) {
		return nil
	}
	var findings []finding
	for _, role := range match.Role {
		if slices.ContainsFunc(match.Application, func(name string) bool { return v.roles[name].Has(role) }) {
			continue
		}
		if fix := v.fixFor(role, match.Application); fix != "" {
			findings = append(findings, finding{".match.role",
				fmt.Sprintf("%q is not a known role of %s; %s", role, strings.Join(match.Application, " or "), fix)})
		}
	}
	return findings
}

// fixFor returns "" for a role that may well be right. Charts install the
// built-in applications too, and label their pods with roles of their own, such
// as Redis's "master". So there only a slip of the hand counts.
func (v vocabulary) fixFor(role string, applications []string) string {
	var choices []string
	hasCharts := false
	for _, name := range applications {
		hasCharts = hasCharts || v.builtIn[name] != nil
		if v.roles[name].Len() <= maxChoices {
			choices = append(choices, v.roles[name].UnsortedList()...)
		}
	}
	slices.Sort(choices)
	switch meant, found := suggest.Closest(role, choices); {
	case found && (!hasCharts || suggest.Slips(role, meant) <= 1):
		return fmt.Sprintf("did you mean %q?", meant)
	case hasCharts:
		return ""
	case len(choices) == 0:
		return "check its recognisers"
	default:
		return "use one of " + strings.Join(slices.Compact(choices), ", ")
	}
}
