package cli

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/berth-k8s/berth/pkg/assess"
)

// table is text in aligned columns. The first row is the header.
type table struct {
	rows []*tableRow
	// width is the terminal's, or 0 for no limit.
	width int
	// spare names the columns that give way, in order, before the others are cut beyond recognition.
	spare []string
}

type tableRow struct {
	// colour may be nil.
	colour func(string) string
	cells  []string
	// notes stand under the row, and are never shortened.
	notes []string
}

func newTable(width int, header ...string) *table {
	t := &table{width: width}
	t.add(nil, header...)
	return t
}

func (t *table) add(colour func(string) string, cells ...string) *tableRow {
	for i := range cells {
		cells[i] = safe(cells[i])
	}
	row := &tableRow{colour: colour, cells: cells}
	t.rows = append(t.rows, row)
	return row
}

// widthOf returns 0 unless the stream is a terminal: a file or a pipe gets whole names.
func widthOf(stream io.Writer) (width int) {
	if file, ok := stream.(*os.File); ok {
		width, _, _ = term.GetSize(int(file.Fd()))
	}
	return max(width, 0)
}

const columnGap = "  "

func (p page) table(depth int, t *table) {
	dropped := t.dropSpares(2 * depth)
	widths, _ := t.columnWidths(2*depth, narrowest)
	for _, row := range t.rows {
		cells := make([]string, len(row.cells))
		for i, cell := range row.cells {
			cells[i] = fmt.Sprintf("%-*s", widths[i], shorten(cell, widths[i]))
		}
		p.line(depth, row.colour, "%s", strings.TrimRight(strings.Join(cells, columnGap), " "))
		for _, note := range row.notes {
			p.wrapped(depth+1, t.width, note)
		}
	}
	if dropped != nil {
		p.wrapped(depth, t.width, "For "+strings.Join(dropped, " and ")+", widen the terminal or pipe the output.")
	}
}

// A name that is cut to legible can still be told from its neighbours. Below narrowest, it would be of no use.
const legible, narrowest = 16, 8

func (t *table) dropSpares(indent int) (dropped []string) {
	for _, header := range t.spare {
		if _, fits := t.columnWidths(indent, legible); fits {
			break
		}
		column := slices.Index(t.rows[0].cells, header)
		for _, row := range t.rows {
			row.cells = slices.Delete(row.cells, column, column+1)
		}
		dropped = append(dropped, header)
	}
	return dropped
}

// wrapped breaks a text between words to fit a width, unless that is 0.
func (p page) wrapped(depth, width int, text string) {
	line := ""
	for word := range strings.SplitSeq(text, " ") {
		if line != "" && width > 0 && 2*depth+utf8.RuneCountInString(line+word) > width {
			p.line(depth, nil, "%s", strings.TrimRight(line, " "))
			line = "  "
		}
		line += word + " "
	}
	p.line(depth, nil, "%s", strings.TrimRight(line, " "))
}

// columnWidths narrows the widest columns until the table fits, but not below a floor.
func (t *table) columnWidths(indent, floor int) (widths []int, fits bool) {
	widths = make([]int, len(t.rows[0].cells))
	for _, row := range t.rows {
		for i, cell := range row.cells {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	total := indent + len(columnGap)*(len(widths)-1)
	for _, width := range widths {
		total += width
	}
	for ; t.width > 0 && total > t.width && slices.Max(widths) > floor; total-- {
		widths[slices.Index(widths, slices.Max(widths))]--
	}
	return widths, t.width == 0 || total <= t.width
}

// shorten cuts out the middle, since names tend to differ at either end.
func shorten(text string, width int) string {
	chars := []rune(text)
	if len(chars) <= width {
		return text
	}
	head := width / 2
	return string(chars[:head]) + "…" + string(chars[len(chars)-(width-head-1):])
}

// zoneColumns draws replicas per zone, with a column for each. With many zones it only counts them.
type zoneColumns []string

const maxZoneColumns = 6

// header drops what the names share up to their last digit or dash, as "eu-west-1" before "a".
func (zones zoneColumns) header() []string {
	if len(zones) > maxZoneColumns {
		return []string{"ZONES"}
	}
	header := slices.Clone(zones)
	if len(zones) < 2 {
		return header
	}
	shared := 0
	for i, char := range []byte(zones[0]) {
		if slices.ContainsFunc(zones, func(zone string) bool { return len(zone) <= i+1 || zone[i] != char }) {
			break
		}
		if char == '-' || '0' <= char && char <= '9' {
			shared = i + 1
		}
	}
	for i := range header {
		header[i] = strings.TrimPrefix(header[i][shared:], "-")
	}
	return header
}

func (zones zoneColumns) cells(occupied []assess.Domain) []string {
	const longestBar = 4
	if len(zones) > maxZoneColumns {
		return []string{strconv.Itoa(len(occupied))}
	}
	cells := slices.Repeat([]string{"."}, len(zones))
	for _, zone := range occupied {
		if i := slices.Index(zones, zone.Name); zone.Pods > longestBar {
			cells[i] = strconv.Itoa(zone.Pods)
		} else {
			cells[i] = strings.Repeat("#", zone.Pods)
		}
	}
	return cells
}

// nameOf writes a workload as kubectl takes it, after its namespace if a report covers several.
func nameOf(w assess.Workload, withNamespace bool) []string {
	name := strings.ToLower(w.Kind) + "/" + w.Name
	if withNamespace {
		return []string{w.Namespace, name}
	}
	return []string{name}
}

func nameHeader(withNamespace bool) []string {
	if withNamespace {
		return []string{"NAMESPACE", "WORKLOAD"}
	}
	return []string{"WORKLOAD"}
}
