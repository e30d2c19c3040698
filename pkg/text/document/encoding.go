package document

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\ufeff"

// normalize returns data as UTF-8 with LF line ends and no byte-order marks.
func normalize(data []byte) ([]byte, *Error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	// The decoder puts this in place of half a character.
	replacement := []byte("\ufffd")
	if err != nil || bytes.Contains(decoded, replacement) && !bytes.Contains(data, replacement) {
		return nil, &Error{Line: 1, Column: 1, Detail: "is binary, or UTF-16 that is cut short; save it as UTF-8 text"}
	}
	data = replace(decoded, "\r\n", "\n")
	data = replace(data, "\r", "\n")
	// Files joined with cat have a mark at the start of each.
	data = replace(bytes.TrimLeft(data, byteOrderMark), "\n"+byteOrderMark, "\n")
	// DOS tools end a file with Ctrl-Z.
	data = bytes.TrimSuffix(data, []byte{0x1a})
	return data, checkCharacters(data)
}

// replace copies data only if it changes.
func replace(data []byte, from, to string) []byte {
	if !bytes.Contains(data, []byte(from)) {
		return data
	}
	return bytes.ReplaceAll(data, []byte(from), []byte(to))
}

// checkCharacters refuses what the YAML parser would, but with a position.
func checkCharacters(text []byte) *Error {
	for offset := 0; offset < len(text); {
		char, size := utf8.DecodeRune(text[offset:])
		switch {
		case char == utf8.RuneError && size == 1:
			return errorAtOffset(text, offset, fmt.Sprintf("byte 0x%02X is not UTF-8; save the file as UTF-8", text[offset]))
		case char == 0:
			return errorAtOffset(text, offset, "has a zero byte, as in UTF-32 or in UTF-16 with no byte-order mark; save the file as UTF-8")
		case char < ' ' && char != '\n' && char != '\t':
			return errorAtOffset(text, offset, fmt.Sprintf("control character %U is not allowed; remove it", char))
		}
		offset += size
	}
	return nil
}

func errorAtOffset(text []byte, offset int, detail string) *Error {
	at := cursor{text: text}
	line, column := at.advance(offset)
	return &Error{Line: line, Column: column, Detail: detail}
}

// cursor turns rising byte offsets into lines and columns, in linear time.
type cursor struct {
	text                 []byte
	offset, line, column int
}

func (c *cursor) advance(offset int) (line, column int) {
	for ; c.offset < min(offset, len(c.text)); c.offset++ {
		if b := c.text[c.offset]; b == '\n' {
			c.line, c.column = c.line+1, 0
		} else if utf8.RuneStart(b) {
			c.column++
		}
	}
	return c.line + 1, c.column + 1
}
