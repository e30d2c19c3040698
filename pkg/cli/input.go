package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/pkg/manifest"
)

// stdinName is the file name that stands for standard input.
const stdinName = "-"

// readInput reads a file or standard input, and returns the name that messages
// use for it. It reads just enough for the parsers to refuse one too large.
func readInput(cmd *cobra.Command, name string) (source string, data []byte, err error) {
	source, in := "stdin", cmd.InOrStdin()
	if name != stdinName {
		source = safe(name)
		file, err := os.Open(name)
		if err != nil {
			return source, nil, inputError(source, err)
		}
		defer file.Close()
		in = file
	}
	if data, err = io.ReadAll(io.LimitReader(in, manifest.MaxSize+1)); err != nil {
		return source, nil, inputError(source, err)
	}
	return source, data, nil
}

func inputError(source string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", source, err)
}

// readManifests reads the objects in a file.
func readManifests(cmd *cobra.Command, name string) (*manifest.Stream, error) {
	source, data, err := readInput(cmd, name)
	if err != nil {
		return nil, err
	}
	return manifest.Parse(source, data)
}

// completeManifestFiles makes the shell offer YAML and JSON files.
func completeManifestFiles(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return []cobra.Completion{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt
}
