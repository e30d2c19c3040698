package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/assess"
)

// maxNodeRows bounds the table of single nodes, which would repeat much of what the zones have said.
const maxNodeRows = 20

func (p page) drill(report *assess.DrillReport, l layout) error {
	losses := slices.Clone(report.Losses)
	slices.SortStableFunc(losses, func(a, b *assess.Loss) int { return cmp.Compare(b.Worst(), a.Worst()) })
	nodes := slices.DeleteFunc(slices.Clone(losses), func(loss *assess.Loss) bool { return loss.TopologyKey != corev1.LabelHostname })
	for _, loss := range losses {
		if loss.TopologyKey != corev1.LabelHostname || len(nodes) == 1 {
			p.loss(loss, l)
		}
	}
	if len(nodes) > 1 {
		p.nodeLosses(nodes, l)
	}
	p.drillSummary(report, l)
	return p.Flush()
}

// isNews is false for a workload that stays up, and gets all its pods back.
func isNews(c *assess.Casualty) bool {
	return c.Verdict > assess.Degraded || c.PrimaryLost || c.NeedsNewNode > 0 || c.Hindrance.Cause != assess.Unhindered
}

func (p page) loss(loss *assess.Loss, l layout) {
	p.line(0, p.bold, "Losing %s (%s)", loss.Selector, counted(loss.Nodes, "node"))
	t, quiet := newTable(l.width, casualtyHeader(l)...), 0
	for _, c := range loss.Workloads {
		if isNews(c) {
			t.add(p.colourOf(c), casualtyCells(c, l)...).notes = casualtyNotes(c)
		} else {
			quiet++
		}
	}
	if quiet < len(loss.Workloads) {
		p.table(1, t)
	}
	if quiet > 0 {
		p.line(1, nil, "%s would stay up, and get every pod back.", counted(quiet, otherIf(quiet < len(loss.Workloads))+"workload"))
	} else if len(loss.Workloads) == 0 {
		p.line(1, nil, "No workload would lose a pod.")
	}
	p.blank()
}

func otherIf(some bool) string {
	if some {
		return "other "
	}
	return ""
}

// nodeLosses gives each workload one row, for the node that it would miss most.
func (p page) nodeLosses(losses []*assess.Loss, l layout) {
	type row struct {
		*assess.Casualty
		node string
	}
	var rows []row
	for _, loss := range losses {
		for _, c := range loss.Workloads {
			if c.Verdict > assess.Degraded || c.CannotReturn > 0 {
				rows = append(rows, row{c, strings.TrimPrefix(loss.Selector, corev1.LabelHostname+"=")})
			}
		}
	}
	slices.SortStableFunc(rows, func(a, b row) int {
		return cmp.Or(cmp.Compare(b.Verdict, a.Verdict), b.CannotReturn-a.CannotReturn, a.Compare(b.Workload))
	})
	seen := map[assess.Workload]bool{}
	rows = slices.DeleteFunc(rows, func(r row) bool {
		repeated := seen[r.Workload]
		seen[r.Workload] = true
		return repeated
	})

	p.line(0, p.bold, "Losing any one of %s", counted(len(losses), "node"))
	t := newTable(l.width, append(casualtyHeader(l), "WORST NODE")...)
	for _, r := range rows[:min(len(rows), maxNodeRows)] {
		t.add(p.colourOf(r.Casualty), append(casualtyCells(r.Casualty, l), r.node)...).notes = casualtyNotes(r.Casualty)
	}
	if len(rows) == 0 {
		p.line(1, nil, "Every workload would stay up, and get every pod back.")
	} else if p.table(1, t); len(rows) > maxNodeRows {
		p.line(1, nil, "and %d more, which -o json lists", len(rows)-maxNodeRows)
	}
	p.blank()
}

func (p page) colourOf(c *assess.Casualty) func(string) string {
	if c.Verdict > assess.Degraded {
		return p.red
	}
	return p.yellow
}

func casualtyHeader(l layout) []string {
	return slices.Concat([]string{"VERDICT"}, nameHeader(l.allNamespaces), []string{"LOST", "CANNOT RETURN"})
}

func casualtyCells(c *assess.Casualty, l layout) []string {
	lost := fmt.Sprintf("%d of %d", c.Lost, c.Replicas)
	if c.PrimaryLost {
		lost += ", with the primary"
	}
	return slices.Concat([]string{c.Verdict.String()}, nameOf(c.Workload, l.allNamespaces), []string{lost, strconv.Itoa(c.CannotReturn)})
}

func casualtyNotes(c *assess.Casualty) (notes []string) {
	if c.IsBerth {
		notes = append(notes, "This is Berth, in "+c.Namespace+": no pod is placed without it.")
	}
	switch {
	case c.DependsOnScheduler:
		notes = append(notes, "May not return, as the scheduler chooses: "+c.Hindrance.String()+".")
	case c.CannotReturn > 0:
		notes = append(notes, "Cannot return: "+c.Hindrance.String()+".")
	}
	if c.NeedsNewNode > 0 {
		notes = append(notes, counted(c.NeedsNewNode, "pod")+" would wait for a new node.")
	}
	if prevention := c.Prevention.String(); prevention != "" {
		notes = append(notes, "Prevented by "+prevention+".")
	}
	return notes
}

func (p page) drillSummary(report *assess.DrillReport, l layout) {
	worst, short := map[assess.Workload]assess.Verdict{}, map[assess.Workload]bool{}
	for _, loss := range report.Losses {
		for _, c := range loss.Workloads {
			if worst[c.Workload] = max(worst[c.Workload], c.Verdict); c.CannotReturn > 0 {
				short[c.Workload] = true
			}
		}
	}
	counts := map[assess.Verdict]int{}
	for _, verdict := range worst {
		counts[verdict]++
	}
	news, colour := "no workload would be down or lose its quorum", p.green
	if report.Fails() {
		news, colour = fmt.Sprintf("%s would be down, and %d would lose a quorum", counted(counts[assess.Down], "workload"), counts[assess.QuorumLost]), p.bold
	}
	if len(short) > 0 {
		news += fmt.Sprintf("; %d would not get every pod back", len(short))
	}
	p.line(0, colour, "Tried %s %s: %s.", counted(len(report.Losses), "outage"), l.scope, news)
}
