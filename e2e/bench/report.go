package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

// A quantity is one of a sample's three.
type quantity func(sample) time.Duration

func cpu(s sample) time.Duration { return s.cpu }
func p50(s sample) time.Duration { return s.p50 }
func p99(s sample) time.Duration { return s.p99 }

// micros returns the median over the rounds.
func (r *results) micros(s series, of quantity) float64 {
	var values []time.Duration
	for _, measured := range r.samples[s] {
		values = append(values, of(measured))
	}
	return float64(median(values)) / float64(time.Microsecond)
}

// ratio returns the median of the rounds' own ratios, so that a slow spell of
// the machine hits both sides.
func (r *results) ratio(s series, base string, of quantity) float64 {
	bases := r.samples[series{base, s.benchCase, s.connections}]
	var ratios []float64
	for round, measured := range r.samples[s] {
		ratios = append(ratios, float64(of(measured))/float64(of(bases[round])))
	}
	return median(ratios)
}

// table collects a Markdown table.
type table struct{ strings.Builder }

func (t *table) header(cells ...string) {
	t.row(cells...)
	t.WriteString(strings.Repeat("|---", len(cells)) + "|\n")
}

func (t *table) row(cells ...string) {
	t.WriteString("| " + strings.Join(cells, " | ") + " |\n")
}

func (r *results) markdown() string {
	parts := []string{
		fmt.Sprintf("Measured on %s, %d cores, %s/%s, %s.\n", cpuModel(), runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version()),
		r.ratioTable(),
	}
	if r.against != "" {
		parts = append(parts, r.comparisonTable())
	}
	if !r.quick {
		parts = append(parts, r.otherTable())
	}
	return strings.Join(append(parts, r.timeTable()), "\n")
}

func (r *results) comparisonTable() string {
	var t table
	t.header("CPU, this build to the other", "1 connection", "32 connections")
	for _, c := range cases {
		cells := []string{c.title}
		for _, connections := range connectionCounts {
			cells = append(cells, fmt.Sprintf("%.2f×", r.ratio(series{berthName, c, connections}, otherName, cpu)))
		}
		t.row(cells...)
	}
	fmt.Fprintf(&t, "\nPeak resident memory is %.0f MiB, and %.0f MiB in the other build.\n", r.peakMiB[berthName], r.peakMiB[otherName])
	return t.String()
}

func (r *results) ratioTable() string {
	var t table
	t.header("Ratio", "1 connection", "32 connections")
	for _, row := range []struct {
		title, target, base string
		benchCase           *benchCase
		of                  quantity
	}{
		{"CPU, reference case, to the floor", berthName, floorName, reference, cpu},
		{"CPU, reference case, textbook to Berth", textbookName, berthName, reference, cpu},
		{"p50, reference case, to the floor", berthName, floorName, reference, p50},
		{"p99, reference case, to the floor", berthName, floorName, reference, p99},
		{"CPU, pooler with `replace`, to the floor", berthName, floorName, pooler, cpu},
		{"CPU, CloudNativePG pod, to the floor", berthName, floorName, cloudNativePG, cpu},
		{"CPU, no rule matches, to the floor", berthName, floorName, unmatched, cpu},
		{"CPU, 10,000 rules to 10", manyName, berthName, reference, cpu},
	} {
		if r.samples[series{row.target, row.benchCase, 1}] == nil {
			continue
		}
		cells := []string{row.title}
		for _, connections := range connectionCounts {
			ratio := r.ratio(series{row.target, row.benchCase, connections}, row.base, row.of)
			cells = append(cells, fmt.Sprintf("%.2f×", ratio))
		}
		t.row(cells...)
	}
	return t.String()
}

func (r *results) otherTable() string {
	var t table
	t.header("Measure", "Result")
	growth := float64(r.handler.tenTimesTime) / float64(r.handler.time)
	t.row("Handler's time, reference case", fmt.Sprintf("%.1f µs", float64(r.handler.time)/float64(time.Microsecond)))
	t.row("The same on a request ten times the size", fmt.Sprintf("%.1f×", growth))
	t.row("Allocations in the handler, reference case", fmt.Sprintf("%.0f", float64(r.handler.allocations)))
	t.row("CPU to parse and compile 10,000 rules", fmt.Sprintf("%.2f s", r.compile.Seconds()))
	t.row("Peak resident memory, 10 rules", fmt.Sprintf("%.0f MiB", r.peakMiB[berthName]))
	t.row("The same with 10,000 rules", fmt.Sprintf("%.0f MiB", r.peakMiB[manyName]))
	t.row("The floor's and the textbook's", fmt.Sprintf("%.0f and %.0f MiB", r.peakMiB[floorName], r.peakMiB[textbookName]))
	if r.largePeakMiB > 0 {
		t.row("Peak resident memory, large cluster", fmt.Sprintf("%.0f MiB", r.largePeakMiB))
	}
	t.row("Pod creation through the API server, to the floor as its webhook", fmt.Sprintf("%.2f× (%v to %v)",
		float64(r.creation.berth)/float64(r.creation.floor), r.creation.berth.Round(10*time.Microsecond), r.creation.floor.Round(10*time.Microsecond)))
	return t.String()
}

func (r *results) timeTable() string {
	var t table
	t.header("Case", "Server", "CPU / p50 / p99 in µs, 1 connection", "32 connections")
	for _, c := range cases {
		title := c.title
		for _, name := range []string{floorName, berthName, otherName, manyName, textbookName} {
			cells := []string{title, name}
			for _, connections := range connectionCounts {
				if s := (series{name, c, connections}); r.samples[s] != nil {
					cells = append(cells, fmt.Sprintf("%.0f / %.0f / %.0f", r.micros(s, cpu), r.micros(s, p50), r.micros(s, p99)))
				}
			}
			if len(cells) > 2 {
				t.row(cells...)
				title = ""
			}
		}
	}
	return t.String()
}

// chart draws the reference case's CPU per request, at one connection.
func (r *results) chart() string {
	const left, width, rowHeight = 150, 400, 28
	var svg strings.Builder
	svg.WriteString(`<svg xmlns="http://www.w3.org/2000/svg" width="660" height="156" font-family="sans-serif" font-size="13">` + "\n" +
		`<rect width="660" height="156" fill="#fff"/>` + "\n" +
		`<text x="10" y="22" font-weight="bold">Server CPU per request, reference case, 1 connection</text>` + "\n")
	longest := r.micros(series{textbookName, reference, 1}, cpu)
	for i, name := range []string{floorName, berthName, manyName, textbookName} {
		s, y, colour := series{name, reference, 1}, 36+i*rowHeight, "#9aa5b1"
		if strings.HasPrefix(name, berthName) {
			colour = "#2563eb"
		}
		length := width * r.micros(s, cpu) / longest
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.0f" height="20" fill="%s"/>`,
			left-8, y+15, name, left, y, length, colour)
		fmt.Fprintf(&svg, `<text x="%.0f" y="%d">%.0f µs, %.1f×</text>`+"\n", left+length+6, y+15, r.micros(s, cpu), r.ratio(s, floorName, cpu))
	}
	return svg.String() + "</svg>\n"
}

// write replaces the figures in docs/performance.md, and the chart beside it.
func (r *results) write(root string) error {
	const begin, end = "<!-- make bench: begin -->\n", "<!-- make bench: end -->"
	path := filepath.Join(root, "docs", "performance.md")
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(page), begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return fmt.Errorf("%s lacks the markers %q and %q", path, begin, end)
	}
	return errors.Join(
		os.WriteFile(path, []byte(before+begin+r.markdown()+end+after), 0o644),
		os.WriteFile(filepath.Join(root, "docs", "performance.svg"), []byte(r.chart()), 0o644),
	)
}

func cpuModel() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(info)) {
		if name, model, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == "model name" {
			return strings.TrimSpace(model)
		}
	}
	return "an unknown processor"
}
