package cli

import (
	"cmp"
	"io"
	"strings"
	"time"

	"github.com/berth-k8s/berth/pkg/assess"
	"github.com/berth-k8s/berth/pkg/rebalance"
)

// moveLog tells of each move as it is made.
type moveLog struct {
	out      io.Writer
	progress *progress
	evicted  int
}

func (l *moveLog) Evicted(move *assess.Move, remaining int) {
	l.evicted++
	l.line(0, "[%d/%d] Evicted %s/%s from %s: %s", l.evicted, l.evicted+remaining, move.Namespace, move.Pod, cmp.Or(move.From, "no node"), move.Why)
}

func (l *moveLog) Waiting(what string) {
	text := safe("Waiting for " + what)
	if width := widthOf(l.progress.out); width > 1 {
		text = shorten(text, width-1)
	}
	l.progress.show(text)
}

func (l *moveLog) Moved(moved *rebalance.Moved) {
	l.line(3, "%s is ready on %s, after %s", moved.Replacement, moved.To, moved.Took.Round(time.Second))
}

func (l *moveLog) line(depth int, format string, args ...any) {
	l.progress.clear()
	p := newPage(l.out)
	p.line(depth, nil, format, args...)
	_ = p.Flush() // A reader that has gone must not stop a move halfway.
}

func (l *moveLog) close() {
	if l.progress.clear(); l.evicted > 0 {
		l.line(0, "")
	}
}

func (p page) rebalance(report rebalanceReport, l layout) error {
	p.admission(report.Webhook)
	const maxNames = 3
	for i, left := range report.Left {
		if i == 0 {
			p.line(0, p.bold, "Left where they are")
		}
		who := strings.Join(nameOf(left.Workload, false), "") + " in " + left.Namespace
		if len(left.Pods) > 0 {
			who += ": " + podList(left.Pods, maxNames)
		}
		p.line(1, p.yellow, "%s", who)
		lines := left.Hold.Lines()
		p.wrapped(2, l.width, strings.ToUpper(lines[0][:1])+lines[0][1:])
		for _, line := range lines[1:] {
			p.line(3, nil, "%s", line)
		}
		if i == len(report.Left)-1 {
			p.blank()
		}
	}
	if len(report.Moves) > 0 {
		p.line(0, p.bold, "To move, one at a time")
		t := newTable(l.width, append(nameHeader(l.allNamespaces), "POD", "FROM", "WHY")...)
		for _, move := range report.Moves {
			t.add(nil, append(nameOf(move.Workload, l.allNamespaces), move.Pod, cmp.Or(move.From, "-"), move.Why.String())...)
		}
		p.table(1, t)
		p.blank()
	}
	p.rebalanceSummary(report, l)
	return p.Flush()
}

func (p page) rebalanceSummary(report rebalanceReport, l layout) {
	workloads := map[assess.Workload]bool{}
	for _, left := range report.Left {
		workloads[left.Workload] = true
	}
	rest, moved := "nothing else is left to mend", counted(len(report.Moved), "pod")
	if len(workloads) > 0 {
		rest = counted(len(workloads), "workload") + " left to mend"
	} else if report.Webhook.Fails() {
		rest = "the webhook is left to mend"
	}
	switch {
	case report.Stopped != "":
		p.line(0, p.red, "Stopped after evicting %s: %s", moved, report.Stopped)
	case !report.Fails() && len(report.Moved) > 0:
		p.line(0, p.green, "Moved %s %s: all follow today's rules.", moved, l.scope)
	case !report.Fails():
		p.line(0, p.green, "Nothing to move %s: all pods are where today's rules want them.", l.scope)
	case report.Executed:
		p.line(0, p.bold, "Moved %s %s; %s.", moved, l.scope, rest)
	case len(report.Moves) == 0:
		p.line(0, p.bold, "No pod can be moved %s; %s.", l.scope, rest)
	default:
		p.line(0, p.bold, "With --execute, %s would move %s; %s.", counted(len(report.Moves), "pod"), l.scope, rest)
	}
}
