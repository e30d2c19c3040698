package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/berth-k8s/berth/pkg/assess"
	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/ruleset"
	"github.com/berth-k8s/berth/pkg/text/shell"
)

// nearestMisses is how many of the rules that did not apply the text lists.
const nearestMisses = 20

type explainOutput struct {
	Objects []*assess.Explanation `json:"objects"`
}

func (p page) explain(r *assess.Explanation, allMisses bool) {
	p.heading(assess.Workload{Namespace: r.Namespace, Kind: r.Kind, Name: cmp.Or(r.Name, "(generated name)")})
	if r.Skipped != "" {
		p.line(1, p.yellow, "Berth leaves it alone: %s.", r.Skipped)
		if r.Identity.Kind != "" {
			p.identity(r)
		}
	} else {
		p.identity(r)
		p.sources(r)
		p.shares(r)
		p.entries(r.Entries)
	}
	if len(r.Notices) > 0 {
		p.section("Warnings")
	}
	for _, notice := range r.Notices {
		p.line(1, p.yellow, "%s", notice.Message)
	}
	p.misses(r.Misses, allMisses)
	if r.Outdated != nil {
		p.section("The pod differs from these rules. If made again it would get")
		p.diff(1, *r.Outdated)
	}
	if o := r.Pending; o != nil {
		p.section(fmt.Sprintf("Pending: %d of %s pass all its constraints", o.Fitting, counted(o.Nodes, "node")))
		p.obstacles(1, o.Obstacles)
		switch {
		case len(o.Gates) > 0:
			p.line(1, p.yellow, "The scheduler does not try it while it has scheduling gates: %s", strings.Join(o.Gates, ", "))
		case o.Fitting > 0 && o.SchedulerSays != "":
			p.line(1, nil, "The scheduler last said: %s", o.SchedulerSays)
		case o.Fitting > 0:
			p.line(1, nil, "So look for another cause, such as an unbound claim: kubectl describe pod -n %s %s", shell.Quote(r.Namespace), shell.Quote(r.Name))
		}
	}
}

func (p page) section(title string) {
	p.blank()
	p.line(0, p.bold, "%s", title)
}

func (p page) identity(r *assess.Explanation) {
	const none = "(none)"
	for _, row := range [][2]string{
		{"application", cmp.Or(r.Identity.Application, none)},
		{"instance", cmp.Or(r.Identity.Instance, none)},
		{"role", cmp.Or(r.Identity.Role, none)},
		{"peers", assess.SelectorText(r.Peers)},
		{"owner", r.Owner},
		{"node", r.Node},
		{"set later", strings.Join(r.LaterLabels, ", ")},
	} {
		if row[1] != "" {
			p.line(1, nil, "%-12s %s", row[0], row[1])
		}
	}
	if r.Refusal != "" {
		p.line(1, p.red, "Berth refuses it: %s.", r.Refusal)
	}
	if r.Restricted != "" {
		p.line(1, p.yellow, "Only enforced rules apply: %s.", r.Restricted)
	}
}

// sourceText returns a source's name, and where it is written.
func sourceText(s engine.Source) string {
	var notes []string
	if s.Position != (ruleset.Position{}) {
		notes = append(notes, s.Position.String())
	}
	if s.Object != "" {
		notes = append(notes, s.Object)
	}
	if s.Pool != "" {
		notes = append(notes, "pool "+s.Pool)
	}
	if s.Enforced {
		notes = append(notes, "enforced")
	}
	if notes == nil {
		return s.Name
	}
	return s.Name + " (" + strings.Join(notes, ", ") + ")"
}

func (p page) sources(r *assess.Explanation) {
	p.section("Sources, weakest first")
	for _, s := range r.Sources {
		p.line(1, nil, "%s", sourceText(s))
	}
	for _, name := range r.DryRuns {
		p.line(1, p.yellow, "rule/%s matches, but is a dry run", name)
	}
	if len(r.Presets) > 0 {
		p.section("Presets")
	}
	for _, preset := range r.Presets {
		text, colour := fmt.Sprintf("%s from %s", preset.Chosen, sourceText(preset.Source)), p.yellow
		switch {
		case preset.Overridden:
			text += ", overridden by a stronger constraint on " + preset.TopologyKey
		case preset.Form != preset.Chosen:
			text += ", softened to " + string(preset.Form)
		default:
			colour = nil
		}
		p.line(1, colour, "%s", text)
	}
}

func (p page) entries(entries []engine.Entry) {
	p.section("Scheduling fields")
	if len(entries) == 0 {
		p.line(1, nil, "(none)")
	}
	var selectors ditto
	for i := range entries {
		e := &entries[i]
		if i == 0 || e.Field != entries[i-1].Field {
			p.line(1, nil, "%s", e.Field)
		}
		mark, colour := fateStyle(p.palette, e)
		p.line(2, colour, "%s %s", mark, selectors.shorten(assess.FieldText(e.Field, e.Value)))
		p.line(4, nil, "from %s%s", sourceText(e.Source), fateText(e))
	}
}

// fateStyle marks what Berth adds with "+", and what does not reach the pod with "-".
func fateStyle(p palette, e *engine.Entry) (mark string, colour func(string) string) {
	switch {
	case e.Fate == merge.Relaxed:
		return "~", p.yellow
	case e.Fate == merge.Duplicate:
		return "=", nil
	case e.Fate != merge.Kept:
		return "-", p.red
	case e.Source.Name == engine.OwnSource:
		return " ", nil
	default:
		return "+", p.green
	}
}

func fateText(e *engine.Entry) string {
	switch {
	case e.Fate == merge.Kept:
		return ""
	case e.Tie != "":
		return "; " + e.Fate.String() + ", since the pod is tied to " + e.Tie
	case e.By == "":
		return "; " + e.Fate.String() + ", for a reason that the warnings give"
	case e.Fate == merge.Duplicate:
		return "; the same as from " + e.By
	default:
		return "; " + e.Fate.String() + " by " + e.By
	}
}

func (p page) misses(misses []engine.Miss, all bool) {
	if len(misses) == 0 {
		return
	}
	p.section("Rules that do not apply, nearest first")
	for i, miss := range misses {
		if i == nearestMisses && !all {
			p.line(1, nil, "and %d more; list them with --all-rules", len(misses)-i)
			return
		}
		p.line(1, nil, "rule/%s (%s)", miss.Rule, miss.Position)
		for _, failed := range miss.Failed {
			p.line(2, nil, "%s", failed)
		}
	}
}
