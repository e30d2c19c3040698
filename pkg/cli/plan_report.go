package cli

import (
	"fmt"
	"strings"

	"github.com/berth-k8s/berth/pkg/assess"
)

func (p page) plan(report planReport, scope string, strict bool) error {
	for _, e := range report.Effects {
		p.effect(e)
	}
	if len(report.UnmatchedRules) > 0 {
		p.line(0, p.yellow, "Rules that match nothing %s: %s.", scope, strings.Join(report.UnmatchedRules, ", "))
	}
	colour := p.green
	if report.Fails(strict) {
		colour = p.red
	} else if report.Fails(true) {
		colour = p.yellow
	}
	p.line(0, colour, "Of %s %s, %d would change and %d would be stranded.", counted(report.Workloads, "workload"), scope, report.Changed, report.Stranded)
	p.closedSummary(report.PlanReport, colour)
	if report.Stalled > 0 {
		p.line(0, colour, "%s would have no room to surge.", counted(report.Stalled, "Deployment"))
	}
	if report.AtRisk > 0 {
		p.line(0, colour, "%s may be stranded: that depends on the scheduler's choices.", counted(report.AtRisk, "workload"))
	}
	if report.Held > 0 {
		p.line(0, colour, "%s would not move as the rules ask: volumes hold the pods where they are.", counted(report.Held, "workload"))
	}
	if strict && report.Warnings > 0 {
		p.line(0, colour, "With --strict, the plan fails on its %s.", counted(report.Warnings, "warning"))
	}
	if len(report.Kept) > 0 {
		p.line(0, nil, "ConfigMaps that stay in force beside the file: %s.", strings.Join(report.Kept, ", "))
	}
	p.line(0, nil, "Not simulated: %s.", strings.Join(report.NotSimulated, "; "))
	return p.Flush()
}

func (p page) effect(e *assess.Effect) {
	const fewNames = 3
	p.heading(e.Workload)
	for _, c := range e.Changes {
		p.line(1, nil, "Changes for %s:", podList(c.Pods, fewNames))
		p.diff(2, c.Diff)
	}
	p.closedEffect(e)
	for _, notice := range e.Notices {
		if notice.Reason == assess.StalledRollout {
			p.line(1, p.red, "%s: %s:", stallHeading(e.Stalled), notice.Message)
			p.obstacles(2, e.Stalled.Obstacles)
		} else {
			p.line(1, p.yellow, "Warning: %s", notice.Message)
		}
	}
	shortfall := func(s *assess.Shortfall, colour func(string) string, format string) {
		who := "its pods"
		if len(s.Pods) > 0 {
			who = fmt.Sprintf("%d of %s", len(s.Pods), counted(e.Pods, "pod"))
		}
		p.line(1, colour, format, who)
		p.obstacles(2, s.Obstacles)
	}
	if e.Stalled != nil && e.Stalled.Anyway {
		p.line(1, p.yellow, "%s, under today's rules too:", stallHeading(e.Stalled))
		p.obstacles(2, e.Stalled.Obstacles)
	}
	switch s := e.Stranded; {
	case s != nil && s.Anyway:
		shortfall(&s.Shortfall, p.yellow, "Stranded already: no node for %s, under today's rules too:")
	case s != nil && s.DependsOnScheduler:
		shortfall(&s.Shortfall, p.red, "Likely stranded: no node for %s, though which pods lose depends on the scheduler's choices:")
	case s != nil:
		shortfall(&s.Shortfall, p.red, "Stranded: no node for %s:")
	case e.AtRisk != nil && e.AtRisk.Anyway:
		p.line(1, nil, "Whether its pods all find a node depends on the scheduler's choices, as it does today.")
	case e.AtRisk != nil && e.AtRisk.Surge:
		p.line(1, p.yellow, "Warning: a rolling update may have no room to surge; that depends on the scheduler's choices:")
		p.obstacles(2, e.AtRisk.Obstacles)
	case e.AtRisk != nil:
		shortfall(&e.AtRisk.Shortfall, p.yellow, "Warning: there may be no node for %s; that depends on the scheduler's choices:")
	}
	if e.NeedsRoom != nil {
		shortfall(e.NeedsRoom, nil, "An autoscaler must add room for %s:")
	}
	p.blank()
}

func stallHeading(s *assess.Stranding) string {
	if s.DependsOnScheduler {
		return "Likely no room to surge, though that depends on the scheduler's choices"
	}
	return "No room to surge"
}
