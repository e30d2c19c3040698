// Package tools finds the programs that the tests and the demo run, and installs the missing ones.
package tools

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/gofrs/flock"
)

// Find returns the path of a tool. It looks on PATH for a compatible version, then in the cache, and else
// installs the tool there, with progress on stderr. The cache is $BERTH_TOOLS_DIR, or berth/tools in the user's
// cache directory. Any number of processes may call Find at once.
func Find(ctx context.Context, tool Tool) (string, error) {
	if path, ok := onPath(ctx, tool); ok {
		return path, nil
	}
	dir := os.Getenv("BERTH_TOOLS_DIR")
	if dir == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("nowhere to install %s; set BERTH_TOOLS_DIR: %w", tool.Name, err)
		}
		dir = filepath.Join(base, "berth", "tools")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return cache{dir: dir, os: runtime.GOOS, arch: runtime.GOARCH, progress: os.Stderr}.find(ctx, tool)
}

// onPath tries every directory of PATH, because Helm 3 and Helm 4 share a name.
func onPath(ctx context.Context, tool Tool) (string, bool) {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if !filepath.IsAbs(dir) {
			continue
		}
		path := filepath.Join(dir, tool.program)
		cmd := exec.CommandContext(ctx, path, tool.versionArgs...)
		cmd.Env = append(os.Environ(), "KUBECONFIG="+os.DevNull)
		if version, err := cmd.CombinedOutput(); err == nil && tool.compatible.Match(version) {
			return path, true
		}
	}
	return "", false
}

// A cache is a directory of installed tools for one platform.
type cache struct {
	dir      string
	os, arch string
	progress io.Writer
}

func (c cache) find(ctx context.Context, tool Tool) (string, error) {
	if path, ok := c.installed(tool); ok {
		return path, nil
	}
	if err := os.MkdirAll(c.dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(c.dir, "lock"))
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return "", fmt.Errorf("waiting for another installation in %s: %w", c.dir, err)
	}
	defer lock.Close()
	if path, ok := c.installed(tool); ok {
		return path, nil
	}
	if err := c.install(ctx, tool); err != nil {
		return "", err
	}
	if path, ok := c.installed(tool); ok {
		return path, nil
	}
	return "", fmt.Errorf("the package %s holds no %s for %s/%s", tool.conda, tool.program, c.os, c.arch)
}

func (c cache) installed(tool Tool) (string, bool) {
	if path := filepath.Join(c.condaPrefix(tool), "bin", tool.program); exists(path) && exists(c.condaMarker(tool)) {
		return path, true
	}
	if path := c.debianPath(tool); exists(path) {
		return path, true
	}
	path := c.releasePath(tool)
	return path, exists(path)
}

func (c cache) install(ctx context.Context, tool Tool) error {
	var unreleased error
	if !slices.Contains(tool.release.systems, c.os) || c.arch != "amd64" && c.arch != "arm64" {
		unreleased = fmt.Errorf("%s has no official release to install on %s/%s: use Linux on amd64 or arm64 "+
			"(a virtual machine, a container or WSL will do), or put version %s on PATH",
			tool.program, c.os, c.arch, tool.release.version)
	}
	if client, ok := condaClient(); ok && tool.conda != "" {
		err := c.installFromConda(ctx, client, tool)
		if err != nil && unreleased != nil {
			return fmt.Errorf("%w; and %w", err, unreleased)
		}
		return err
	}
	if _, err := exec.LookPath("apt-get"); err == nil && tool.debian != nil {
		return c.installFromDebian(ctx, tool)
	}
	if unreleased != nil {
		return unreleased
	}
	if err := c.installRelease(ctx, tool); err != nil {
		return fmt.Errorf("installing %s: %w", tool.Name, err)
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
