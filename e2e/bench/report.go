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
	}
	if r.runs(partCreation) {
		parts = append(parts, r.creationTable())
	}
	if r.runs(partCPU) {
		parts = append(parts, r.ratioTable(), r.timeTable())
	}
	if r.runs(partCPU) && r.against != "" {
		parts = append(parts, r.comparisonTable())
	}
	if other := r.otherTable(); strings.Count(other, "\n") > 2 {
		parts = append(parts, other)
	}
	if r.runs(partReports) {
		parts = append(parts, r.reports)
	}
	if r.runs(partDrill) {
		parts = append(parts, r.drill)
	}
	return strings.Join(parts, "\n")
}

func (r *results) creationRatio(way string) float64 {
	return float64(r.creation[viaBerth]) / float64(r.creation[way])
}

func (r *results) creationTable() string {
	var t table
	t.header("Creating a pod through", "Median time", "Berth's time to this")
	for _, row := range []struct{ title, way string }{
		{"Berth", viaBerth}, {"A webhook that only returns the same patch", viaSamePatch}, {"A MutatingAdmissionPolicy with the same patch", viaPolicy},
	} {
		t.row(row.title, fmt.Sprintf("%.2f ms", r.creation[row.way].Seconds()*1000), fmt.Sprintf("%.2f×", r.creationRatio(row.way)))
	}
	return t.String()
}

// headline is the README's summary.
func (r *results) headline() string {
	return fmt.Sprintf("Creating a pod through Berth takes %.2f times as long as through a webhook that only returns the same patch, and %.2f times as long as\n"+
		"through a native MutatingAdmissionPolicy. A review costs %.2f times the CPU on 5,000 nodes as on 3, and %.2f times with 10,000 rules as with 10.\n",
		r.creationRatio(viaSamePatch), r.creationRatio(viaPolicy), r.nodes.cpuRatio, r.ratio(series{manyName, reference, 1}, berthName, cpu))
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
	if r.runs(partNodes) {
		t.row(fmt.Sprintf("CPU, reference case, 5,000 nodes with %.0f heartbeats a second to 3 nodes", r.nodes.heartbeatsPerSecond), fmt.Sprintf("%.2f×", r.nodes.cpuRatio))
		t.row("CPU for one heartbeat, waking up included", fmt.Sprintf("%d µs", r.nodes.heartbeat.Microseconds()))
		t.row("Peak resident memory, 5,000 nodes", fmt.Sprintf("%.0f MiB", r.nodes.peakMiB))
	}
	for _, name := range []string{berthName, manyName, floorName, textbookName} {
		if r.runs(partCPU) && r.peakMiB[name] > 0 {
			t.row("Peak resident memory: "+name, fmt.Sprintf("%.0f MiB", r.peakMiB[name]))
		}
	}
	if r.runs(partMemory) {
		t.row("Peak resident memory, large cluster", fmt.Sprintf("%.0f MiB", r.largePeakMiB))
	}
	if r.runs(partCode) {
		t.row("Handler's time, reference case", fmt.Sprintf("%.1f µs", float64(r.handler.time)/float64(time.Microsecond)))
		t.row("The same on a request ten times the size", fmt.Sprintf("%.1f×", float64(r.handler.tenTimesTime)/float64(r.handler.time)))
		t.row("Allocations in the handler, reference case", fmt.Sprint(r.handler.allocations))
		t.row("CPU to parse and compile 10,000 rules", fmt.Sprintf("%.2f s", r.compile.Seconds()))
	}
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

// write replaces the published figures, and the chart.
func (r *results) write(root string) error {
	page := filepath.Join(root, "docs", "performance.md")
	if r.runs(partReports) {
		return replaceFigures(page, "make bench ARGS=-commands", r.markdown())
	}
	return errors.Join(
		replaceFigures(filepath.Join(root, "README.md"), "make bench", r.headline()),
		replaceFigures(page, "make bench", r.markdown()),
		os.WriteFile(filepath.Join(root, "docs", "performance.svg"), []byte(r.chart()), 0o644),
	)
}

func replaceFigures(path, command, figures string) error {
	begin, end := "<!-- "+command+": begin -->\n", "<!-- "+command+": end -->"
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(page), begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return fmt.Errorf("%s lacks the markers %q and %q", path, begin, end)
	}
	return os.WriteFile(path, []byte(before+begin+figures+end+after), 0o644)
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
