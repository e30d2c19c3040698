package rawjson

import (
	"fmt"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// EscapeUnprintable returns the same JSON with an escape for each character that
// a terminal would obey or hide, such as U+009B and U+202E. JSON itself asks for that only below U+0020.
func EscapeUnprintable(text []byte) []byte {
	var escaped []byte
	copied := 0
	for i := 0; i < len(text); {
		if text[i] <= '~' {
			i++
			continue
		}
		char, size := utf8.DecodeRune(text[i:])
		if !unicode.IsPrint(char) || size == 1 {
			escaped, copied = append(escaped, text[copied:i]...), i+size
			for _, unit := range utf16.AppendRune(nil, char) {
				escaped = fmt.Appendf(escaped, `\u%04x`, unit)
			}
		}
		i += size
	}
	if escaped == nil {
		return text
	}
	return append(escaped, text[copied:]...)
}
