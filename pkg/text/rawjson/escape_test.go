package rawjson

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEscapeUnprintable(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\t\"größe\": \"日本 <&>\"}": "{\n\t\"größe\": \"日本 <&>\"}",
		"\"a\u009b31mb\u202ec\"":      `"a\u009b31mb\u202ec"`,
		"\"\\\\\x7f\u200b\"":          `"\\\u007f\u200b"`,
		"\"\U000e0041\"":              `"\udb40\udc41"`,
		"\"\x9b\"":                    `"\ufffd"`,
	} {
		assert.Equal(t, want, string(EscapeUnprintable([]byte(text))))
	}
}
