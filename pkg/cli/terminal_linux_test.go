package cli

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSafeSpellsOutWhatATerminalWouldObey(t *testing.T) {
	assert.Equal(t, `a\x1b[2J\r\n\u009b\u202e "é"`, safe("a\x1b[2J\r\n\u009b\u202e \"é\""))
	assert.Equal(t, "a\\a\nb", safeLines("a\a\nb"))
}

func TestColourOnlyOnATerminal(t *testing.T) {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_WRONLY, 0)
	require.NoError(t, err)
	defer terminal.Close()
	t.Setenv("TERM", "xterm")
	t.Setenv("NO_COLOR", "")
	assert.Equal(t, "\x1b[32mok\x1b[0m", paletteFor(terminal).green("ok"))
	assert.Equal(t, "ok", paletteFor(&bytes.Buffer{}).green("ok"))
	t.Setenv("NO_COLOR", "1")
	assert.Equal(t, "ok", paletteFor(terminal).green("ok"))
}
