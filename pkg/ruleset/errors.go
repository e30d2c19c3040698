package ruleset

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	// maxErrors is how many errors a list spells out.
	maxErrors = 50
	// maxCounted is where reading stops, so that garbage is refused quickly.
	maxCounted = 10_000
)

// Position is a place in a ruleset's source. Lines and columns count from 1.
type Position struct {
	// Source is a file name, or "CONFIGMAP/KEY".
	Source string `json:"source"`
	Line   int    `json:"line"`
	Column int    `json:"column"`
}

// String returns "source:line:column".
func (p Position) String() string { return fmt.Sprintf("%s:%d:%d", p.Source, p.Line, p.Column) }

// Error is one problem in a ruleset.
type Error struct {
	// Position is zero in the last entry of a list that was cut short.
	Position Position `json:"position,omitzero"`
	// Field is a path such as "rules[0].match.role". It is empty for a problem
	// with the whole document.
	Field string `json:"field,omitempty"`
	// Detail says what is wrong, and the likely fix.
	Detail string `json:"detail"`
}

// Error returns "source:line:column: field: detail".
func (e Error) Error() string {
	text := e.Detail
	if e.Field != "" {
		text = e.Field + ": " + text
	}
	if e.Position != (Position{}) {
		text = e.Position.String() + ": " + text
	}
	return text
}

// ErrorList is the type of every error that this package returns. After 50
// entries, one more says how many were left out.
type ErrorList []Error

// Error returns the errors, one a line.
func (l ErrorList) Error() string {
	lines := make([]string, len(l))
	for i, err := range l {
		lines[i] = err.Error()
	}
	return strings.Join(lines, "\n")
}

// report collects errors, and counts those that it has no room for.
type report struct {
	errs  ErrorList
	count int
}

func (r *report) add(at Position, field, detail string) {
	if r.hasRoom() {
		r.errs = append(r.errs, Error{Position: at, Field: field, Detail: detail})
	}
	r.count++
}

func (r *report) hasRoom() bool { return r.count < maxErrors }

func (r *report) gaveUp() bool { return r.count >= maxCounted }

// err returns the errors in the order of their positions, or nil.
func (r *report) err() error {
	if r.count == 0 {
		return nil
	}
	slices.SortStableFunc(r.errs, func(a, b Error) int {
		return cmp.Or(
			cmp.Compare(a.Position.Source, b.Position.Source),
			cmp.Compare(a.Position.Line, b.Position.Line),
			cmp.Compare(a.Position.Column, b.Position.Column),
		)
	})
	switch {
	case r.gaveUp():
		return append(r.errs, Error{Detail: fmt.Sprintf("and at least %d more", maxCounted-maxErrors)})
	case r.count > maxErrors:
		return append(r.errs, Error{Detail: fmt.Sprintf("and %d more", r.count-maxErrors)})
	default:
		return r.errs
	}
}
