// Package shell writes other people's text into commands that a report suggests.
package shell

import (
	"regexp"
	"strings"
)

var plain = regexp.MustCompile(`^[\w/][\w./:=,@-]*$`)

// IsPlain reports whether a shell takes the text as one word, and a command takes that for no flag.
func IsPlain(text string) bool { return plain.MatchString(text) }

// Quote returns the text as one word of a POSIX shell.
func Quote(text string) string {
	if IsPlain(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
