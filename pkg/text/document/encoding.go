package document

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const byteOrderMark = "\ufeff"

// normalize returns data as UTF-8 with LF line ends and no byte-order marks.
func normalize(data []byte) ([]byte, *Error) {
	if wide := wideEncoding(data); wide != nil {
		decoded, err := wide.NewDecoder().Bytes(data)
		if err != nil || bytes.ContainsRune(decoded, utf8.RuneError) {
			return nil, &Error{Line: 1, Column: 1, Detail: "is binary, or UTF-16 or UTF-32 that is cut short; save it as UTF-8 text"}
		}
		data = decoded
	}
	data = replace(data, "\r\n", "\n")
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

// wideEncoding detects UTF-16 and UTF-32 as YAML specifies: by a byte-order
// mark, or by the zero bytes of a first character that is ASCII.
func wideEncoding(data []byte) encoding.Encoding {
	if len(data) < 2 {
		return nil
	}
	head := string(data[:min(len(data), 4)])
	switch {
	case head == "\xff\xfe\x00\x00", head[1:] == "\x00\x00\x00":
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case head[:2] == "\x00\x00":
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case head[:2] == "\xff\xfe", head[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case head[:2] == "\xfe\xff", head[0] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	default:
		return nil
	}
}

// checkCharacters refuses what the YAML parser would, but with a position.
func checkCharacters(text []byte) *Error {
	for offset := 0; offset < len(text); {
		char, size := utf8.DecodeRune(text[offset:])
		switch {
		case char == utf8.RuneError && size == 1:
			return errorAtOffset(text, offset, fmt.Sprintf("byte 0x%02X is not UTF-8; save the file as UTF-8", text[offset]))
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
