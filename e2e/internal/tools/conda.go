package tools

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func condaClient() (string, bool) {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, true
		}
	}
	return "", false
}

func (c cache) condaPrefix(tool Tool) string {
	return filepath.Join(c.dir, "conda", strings.ReplaceAll(tool.conda, "=", "-"))
}

// condaMarker tells a finished installation from an interrupted one: a prefix cannot be built elsewhere and renamed.
func (c cache) condaMarker(tool Tool) string {
	return filepath.Join(c.condaPrefix(tool), ".complete")
}

func (c cache) installFromConda(ctx context.Context, client string, tool Tool) error {
	prefix := c.condaPrefix(tool)
	if err := os.RemoveAll(prefix); err != nil {
		return err
	}
	fmt.Fprintf(c.progress, "Installing %s from conda-forge into %s\n", tool.conda, prefix)
	cmd := exec.CommandContext(ctx, client,
		"create", "--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge", tool.conda)
	cmd.Stdout, cmd.Stderr = c.progress, c.progress
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s could not install %s from conda-forge for %s/%s: %w", filepath.Base(client), tool.conda, c.os, c.arch, err)
	}
	return os.WriteFile(c.condaMarker(tool), nil, 0o644)
}
