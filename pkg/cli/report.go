package cli

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/assess"
)

// page writes a text report. Its methods make their text safe, then colour it.
type page struct {
	*bufio.Writer
	palette
}

func newPage(w io.Writer) page { return page{bufio.NewWriter(w), paletteFor(w)} }

// line writes at a depth of indentation, in a colour that may be nil.
func (p page) line(depth int, colour func(string) string, format string, args ...any) {
	text := safe(fmt.Sprintf(format, args...))
	if colour != nil {
		text = colour(text)
	}
	fmt.Fprintf(p, "%s%s\n", strings.Repeat("  ", depth), text)
}

func (p page) blank() { fmt.Fprintln(p) }

func (p page) heading(w assess.Workload) {
	p.line(0, p.bold, "%s/%s in %s", w.Kind, w.Name, w.Namespace)
}

func fieldsOf(d assess.Diff) (fields []string) {
	for _, value := range slices.Concat(d.Removed, d.Added) {
		if !slices.Contains(fields, value.Field) {
			fields = append(fields, value.Field)
		}
	}
	return fields
}

// diff writes each field's removals above its additions.
func (p page) diff(depth int, d assess.Diff) {
	var selectors ditto
	write := func(mark string, colour func(string) string, field string, values, opposite []assess.Value) {
		for _, value := range values {
			switch {
			case value.Field != field:
			case slices.ContainsFunc(opposite, func(other assess.Value) bool { return other.String() == value.String() }):
				p.line(depth, colour, "%s %s: %s", mark, field, value.Text) // Abridged, the two would look alike.
			default:
				p.line(depth, colour, "%s %s: %s", mark, field, selectors.shorten(value.Text))
			}
		}
	}
	for _, field := range fieldsOf(d) {
		write("-", p.red, field, d.Removed, d.Added)
		write("+", p.green, field, d.Added, d.Removed)
	}
}

// ditto spares a list of values the long pod selector that it has just had.
type ditto struct{ last string }

func (d *ditto) shorten(text string) string {
	const long = 48
	head, selector, found := strings.Cut(text, ", pods ")
	if found && selector == d.last && len(assess.Abridged(selector)) >= long {
		return head + ", the same pods"
	} else if found {
		d.last = selector
	}
	return assess.Abridged(text)
}

func (p page) obstacles(depth int, o assess.Obstacles) {
	if o.Nodes == 0 {
		p.line(depth, nil, "the cluster has no nodes")
	}
	for i, c := range o.Constraints {
		note := ""
		if i == 0 && o.Fitting == 0 && len(o.Constraints) > 1 {
			note = " (decisive)"
		}
		p.line(depth, nil, "%*d of %s ruled out by %s%s", len(fmt.Sprint(o.Nodes)), c.RulesOut, counted(o.Nodes, "node"), c.Value, note)
	}
}

// chart draws a bar for each domain, scaled down if the longest would not fit.
func (p page) chart(depth int, domains []assess.Domain) {
	const maxBar, maxRows = 40, 12
	shown := domains
	if len(domains) > maxRows {
		shown = slices.SortedStableFunc(slices.Values(domains), func(a, b assess.Domain) int { return b.Pods - a.Pods })[:maxRows]
	}
	width, most := 0, maxBar
	for _, d := range shown {
		width, most = max(width, len(d.Name)), max(most, d.Pods)
	}
	for _, d := range shown {
		bar := strings.Repeat("#", (d.Pods*maxBar+most-1)/most)
		p.line(depth, nil, "%-*s |%s %d", width, d.Name, bar, d.Pods)
	}
	if rest := len(domains) - len(shown); rest > 0 {
		p.line(depth, nil, "and %d more", rest)
	}
}

// podList returns "2 pods (a, b)", with at most limit names.
func podList(names []string, limit int) string {
	if len(names) == 0 {
		return "the template"
	}
	list := strings.Join(names[:min(len(names), limit)], ", ")
	if len(names) > limit {
		list += ", ..."
	}
	return fmt.Sprintf("%s (%s)", counted(len(names), "pod"), list)
}
