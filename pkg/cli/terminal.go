package cli

import (
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/term"
)

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// palette colours text, or leaves it plain.
type palette struct{ enabled bool }

// paletteFor colours only on a terminal, and never with NO_COLOR.
func paletteFor(w io.Writer) palette {
	return palette{enabled: isTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

func (p palette) bold(text string) string   { return p.paint("1", text) }
func (p palette) red(text string) string    { return p.paint("31", text) }
func (p palette) green(text string) string  { return p.paint("32", text) }
func (p palette) yellow(text string) string { return p.paint("33", text) }

func (p palette) paint(code, text string) string {
	if !p.enabled {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

// safe makes other people's text fit for one line of a terminal, by spelling
// out whatever is not printable.
func safe(text string) string {
	var out strings.Builder
	for _, char := range text {
		if unicode.IsPrint(char) {
			out.WriteRune(char)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(char), "'"))
		}
	}
	return out.String()
}

// safeLines is safe for text whose line breaks are meant, such as an error.
func safeLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		// Cobra indents its suggestions with a tab.
		lines[i] = safe(strings.ReplaceAll(line, "\t", "  "))
	}
	return strings.Join(lines, "\n")
}
