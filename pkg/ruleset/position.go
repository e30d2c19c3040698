package ruleset

import "fmt"

// Position is a place in a ruleset's source. Lines and columns count from 1.
type Position struct {
	// Source is a file name, or "CONFIGMAP/KEY".
	Source string `json:"source"`
	Line   int    `json:"line"`
	Column int    `json:"column"`
}

// String returns "source:line:column".
func (p Position) String() string {
	return fmt.Sprintf("%s:%d:%d", p.Source, p.Line, p.Column)
}
