package tools

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// installFromDebian takes the program out of the system's package. It keeps apt's state in a directory
// of its own and installs nothing system-wide, so it needs no root and starts no service.
func (c cache) installFromDebian(ctx context.Context, tool Tool) error {
	work, err := os.MkdirTemp(c.dir, "apt-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	run := func(name string, args ...string) error {
		cmd := exec.CommandContext(ctx, name, args...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = work, c.progress, c.progress
		return cmd.Run()
	}
	apt := func(args ...string) error {
		return run("apt-get", append([]string{"-o", "Dir::State::Lists=" + work, "-o", "Dir::Cache=" + work}, args...)...)
	}

	fmt.Fprintf(c.progress, "Unpacking %s from this system's packages into %s\n", tool.program, c.dir)
	if err := apt("update"); err != nil {
		return fmt.Errorf("apt-get update: %w", err)
	}
	for _, name := range tool.debian {
		if apt("download", name) != nil {
			continue
		}
		archives, err := filepath.Glob(filepath.Join(work, name+"_*.deb"))
		if err != nil || len(archives) == 0 {
			continue
		}
		if err := run("dpkg-deb", "--extract", archives[0], "root"); err != nil {
			return fmt.Errorf("dpkg-deb: %w", err)
		}
		return os.Rename(filepath.Join(work, "root", "usr", "bin", tool.program), c.debianPath(tool))
	}
	return fmt.Errorf("apt-get could download none of %v", tool.debian)
}

func (c cache) debianPath(tool Tool) string {
	return filepath.Join(c.dir, "debian-"+tool.program)
}
