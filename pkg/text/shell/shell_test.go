package shell

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAShellReadsBackWhatWasQuoted(t *testing.T) {
	assert.Equal(t, "deployment/web-1.a", Quote("deployment/web-1.a"))
	for _, text := range []string{"", "web; echo X #", "it's", "'; echo X; '", "$(echo X)", "`echo X`", "a\necho X", "a\n", "*", "~", `a\`, "-n"} {
		got, err := exec.CommandContext(t.Context(), "sh", "-c", "printf '[%s]' "+Quote(text)).Output()
		require.NoError(t, err)
		assert.Equal(t, "["+text+"]", string(got))
	}
}
