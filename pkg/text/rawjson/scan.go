package rawjson

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"unicode/utf8"
)

// These functions check and skip one piece of JSON (RFC 8259) that starts at
// data[i]. Each returns the offset after it or, if it is invalid, the
// complement (^) of the offset at fault, which is negative.
//
// Skipping is most of a request's cost. jsontext does the same job in twice
// the time: see docs/performance.md.

// MaxDepth is the deepest nesting that is read. The API server takes a value
// of 10,000 levels, and wraps an object and a review around it.
const MaxDepth = 10_100

// at returns data[i], or past the end 0, which is valid nowhere.
func at(data []byte, i int) byte {
	if uint(i) < uint(len(data)) {
		return data[i]
	}
	return 0
}

// skipSpace passes a fault on as it is.
func skipSpace(data []byte, i int) int {
	for uint(i) < uint(len(data)) && data[i] <= ' ' && (data[i] == ' ' || data[i] == '\n' || data[i] == '\t' || data[i] == '\r') {
		i++
	}
	return i
}

// skipValue takes the number of objects and arrays around the value.
func skipValue(data []byte, i, depth int) int {
	switch at(data, i) {
	case '"':
		return skipString(data, i)
	case '{':
		return skipObject(data, i, depth)
	case '[':
		return skipArray(data, i, depth)
	case 't':
		return skipWord(data, i, "true")
	case 'f':
		return skipWord(data, i, "false")
	case 'n':
		return skipWord(data, i, "null")
	default:
		return skipNumber(data, i)
	}
}

// skipObject passes over most of a request. It makes no call for what the API
// server mostly writes: plain strings and empty objects, with no space between.
func skipObject(data []byte, i, depth int) int {
	if depth == MaxDepth {
		return ^i
	}
	if i = skipSpace(data, i+1); at(data, i) == '}' {
		return i + 1
	}
	for ; ; i++ {
		if i = skipSpace(data, i); at(data, i) != '"' {
			return ^i
		}
		if i = skipPlain(data, i+1); at(data, i) == '"' && at(data, i+1) == ':' {
			i += len(`":`)
		} else if i = skipColon(data, finishString(data, i)); i < 0 {
			return i
		}

		switch c := at(data, i); {
		case c == '"':
			if i = skipPlain(data, i+1); at(data, i) == '"' {
				i++
			} else {
				i = finishString(data, i)
			}
		case c != '{':
			i = skipValue(data, skipSpace(data, i), depth+1)
		case at(data, i+1) == '}' && depth+1 < MaxDepth:
			i += len("{}")
		default:
			i = skipObject(data, i, depth+1)
		}

		if at(data, i) == ',' {
			continue
		}
		if i = skipSpace(data, i); at(data, i) == '}' {
			return i + 1
		} else if at(data, i) != ',' {
			return fault(i)
		}
	}
}

// skipColon skips the space around it too.
func skipColon(data []byte, i int) int {
	if i = skipSpace(data, i); at(data, i) != ':' {
		return fault(i)
	}
	return skipSpace(data, i+1)
}

func skipArray(data []byte, i, depth int) int {
	if depth == MaxDepth {
		return ^i
	}
	if i = skipSpace(data, i+1); at(data, i) == ']' {
		return i + 1
	}
	for {
		switch i = skipSpace(data, skipValue(data, i, depth+1)); at(data, i) {
		case ',':
			i = skipSpace(data, i+1)
		case ']':
			return i + 1
		default:
			return fault(i)
		}
	}
}

// fault marks an offset as at fault, unless it is a fault already.
func fault(i int) int {
	return min(i, ^i)
}

func skipString(data []byte, i int) int {
	if at(data, i) != '"' {
		return ^i
	}
	return finishString(data, skipPlain(data, i+1))
}

// finishString starts anywhere in a string, but for the middle of an escape.
func finishString(data []byte, i int) int {
	for ; ; i = skipPlain(data, i) {
		switch c := at(data, i); {
		case c == '"':
			return i + 1
		case c == '\\':
			if i = skipEscape(data, i); i < 0 {
				return i
			}
		case c < ' ':
			return ^i
		default:
			i++
		}
	}
}

// skipPlain moves to the next quote, backslash or control character. It may
// stop short in the last eight bytes of data.
func skipPlain(data []byte, i int) int {
	for ; i+8 <= len(data); i += 8 {
		if stops := stopsIn(binary.LittleEndian.Uint64(data[i : i+8])); stops != 0 {
			return i + bits.TrailingZeros64(stops)>>3
		}
	}
	return i
}

// ones and tops hold the lowest and the highest bit of each byte of a word.
const ones, tops = 0x0101010101010101, 0x8080808080808080

// stopsIn looks at eight bytes at once. The lowest bit that it sets is in the
// first that is a quote, a backslash or a control character.
//
// Subtracting n from a byte below n borrows, which sets its top bit; a byte
// equals c if XOR with c leaves it below 1. XOR with 2 swaps the quote and the
// space, and so puts it next to the control characters. Bytes of 128 and over
// are masked out.
func stopsIn(word uint64) uint64 {
	return (((word ^ 2*ones) - (' '+1)*ones) | ((word ^ '\\'*ones) - ones)) &^ word & tops
}

// isPlain reports whether text is ASCII that a string holds with no escape.
func isPlain(text []byte) bool {
	for ; len(text) >= 8; text = text[8:] {
		if word := binary.LittleEndian.Uint64(text); stopsIn(word)|word&tops != 0 {
			return false
		}
	}
	return !slices.ContainsFunc(text, func(c byte) bool { return c < ' ' || c == '"' || c == '\\' || c >= utf8.RuneSelf })
}

func skipEscape(data []byte, i int) int {
	switch at(data, i+1) {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return i + 2
	case 'u':
		for j := i + 2; j < i+6; j++ {
			if c := at(data, j); !isDigit(c) && (c|0x20 < 'a' || c|0x20 > 'f') {
				return ^j
			}
		}
		return i + 6
	default:
		return ^(i + 1)
	}
}

func skipWord(data []byte, i int, word string) int {
	for j := range len(word) {
		if at(data, i+j) != word[j] {
			return ^(i + j)
		}
	}
	return i + len(word)
}

func skipNumber(data []byte, i int) int {
	if at(data, i) == '-' {
		i++
	}
	if at(data, i) == '0' {
		i++
	} else {
		i = skipDigits(data, i)
	}
	if at(data, i) == '.' {
		i = skipDigits(data, i+1)
	}
	if c := at(data, i); c == 'e' || c == 'E' {
		if i++; at(data, i) == '+' || at(data, i) == '-' {
			i++
		}
		i = skipDigits(data, i)
	}
	return i
}

// skipDigits wants at least one.
func skipDigits(data []byte, i int) int {
	if !isDigit(at(data, i)) {
		return ^i
	}
	for isDigit(at(data, i)) {
		i++
	}
	return i
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
