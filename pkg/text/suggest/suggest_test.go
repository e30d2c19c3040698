package suggest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestClosest(t *testing.T) {
	choices := []string{"role", "nodeSelector", "namespaceSelector", strings.Repeat("x", maxLength+2)}
	for word, want := range map[string]string{
		"NodeSelector":                   "nodeSelector",
		"namespacSelectr":                "namespaceSelector",
		"rloe":                           "role",
		"zone":                           "",
		"ｚｏｎｅ":                           "",
		"":                               "",
		strings.Repeat("x", maxLength+1): "",
	} {
		got, found := Closest(word, choices)
		assert.Equal(t, want, got, word)
		assert.Equal(t, want != "", found, word)
	}
}
