package document

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
)

var (
	yamlErrorPattern     = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)$`)
	unknownAnchorPattern = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	oddIndentPattern     = regexp.MustCompile(`(?m)^[ -]*(\t|\x{a0})`)
)

// problem adds to one of the YAML library's messages.
type problem struct {
	fix string
	// fromZero marks the messages whose line the library counts from 0.
	fromZero bool
}

var problems = map[string]problem{
	"did not find expected key":                      {"check the indentation and quotes of the block that starts here", true},
	"did not find expected '-' indicator":            {"check the indentation of the list that starts here", true},
	"did not find expected ',' or '}'":               {"close the brace, or add the missing comma", true},
	"did not find expected ',' or ']'":               {"close the bracket, or add the missing comma", true},
	"did not find expected node content":             {"a value is missing", true},
	"did not find expected <document start>":         {`indent the line like the document's first, or put "---" before it`, true},
	"mapping values are not allowed in this context": {fix: `check the indentation, and quote a value that holds ": "`},
	"could not find expected ':'":                    {fix: `write "key: value", with a space after the colon`},
	"found unexpected end of stream":                 {fix: "close the quote"},
	"found character that cannot start any token":    {fix: "quote a value that starts with @, % or `"},
	"did not find expected alphabetic or numeric character": {
		fix: `quote a value that starts with * or &, as in "*"`,
	},
}

// pasted lists what comes along when text is copied from a web page.
var pasted = []struct {
	pattern *regexp.Regexp
	detail  string
}{
	{regexp.MustCompile("^```"), "a Markdown fence is not YAML; remove the line"},
	{regexp.MustCompile(`^\s*(//|/\*)`), `neither YAML nor JSON has such comments; remove it, or use "#"`},
	{regexp.MustCompile(`:\x{a0}`), "a no-break space follows the colon; YAML needs a plain one"},
}

// explainSyntax gives the YAML library's error a position and a likely fix.
func explainSyntax(text []byte, err error) *Error {
	line, detail := 1, err.Error()
	if parts := yamlErrorPattern.FindStringSubmatch(detail); parts != nil {
		detail = parts[2]
		if number, err := strconv.Atoi(parts[1]); err == nil {
			line = number
			if problems[detail].fromZero {
				line++
			}
		}
	}
	if parts := unknownAnchorPattern.FindStringSubmatch(detail); parts != nil {
		return errorAtOffset(text, bytes.Index(text, []byte("*"+parts[1])),
			"alias "+Quote("*"+parts[1])+" has no anchor before it in this document; define one, or quote the value")
	}
	if strings.HasPrefix(detail, "exceeded max depth") {
		return &Error{Line: line, Column: 1, Detail: tooDeep}
	}
	if err := findOddIndent(text, line, detail); err != nil {
		return err
	}
	if err := findPasted(text, line); err != nil {
		return err
	}
	if fix := problems[detail].fix; fix != "" {
		detail += "; " + fix
	}
	return &Error{Line: line, Column: 1, Detail: "invalid YAML: " + detail}
}

// findPasted looks at the given line and the two before it, since the parser
// reads on a little before it fails.
func findPasted(text []byte, line int) *Error {
	number := 0
	for content := range bytes.Lines(text) {
		if number++; number < line-2 || number > line {
			continue
		}
		for _, p := range pasted {
			if p.pattern.Match(content) {
				return &Error{Line: number, Column: 1, Detail: p.detail}
			}
		}
	}
	return nil
}

// findOddIndent looks for a tab or a no-break space in the indentation of the
// given line. When the library blames a tab, it names the line of the value
// before it, so the search goes on from there.
func findOddIndent(text []byte, line int, detail string) *Error {
	onwards := strings.Contains(detail, "tab character")
	// Between braces a tab is allowed, and the fault is some other.
	tabAtFault := onwards || detail == "found character that cannot start any token"
	number := 0
	for content := range bytes.Lines(text) {
		if number++; number < line {
			continue
		}
		if match := oddIndentPattern.FindSubmatchIndex(content); match != nil && (tabAtFault || content[match[2]] != '\t') {
			name := "a tab"
			if content[match[2]] != '\t' {
				name = "a no-break space"
			}
			return &Error{Line: number, Column: match[2] + 1, Detail: "indented with " + name + "; YAML needs plain spaces"}
		}
		if !onwards {
			break
		}
	}
	return nil
}
