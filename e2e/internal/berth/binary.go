// Package berth builds the real berth binary and runs it against a local control plane.
//
//	server, err := berth.Serve(ctx, cluster, "--cozystack")
//	err = server.Register(ctx, berth.Registration{})
//	err = berth.SetRules(ctx, cluster, "databases", rules)
//	...
//	err = server.Stop() // an error after a crash or a data race
package berth

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"

	"github.com/gofrs/flock"

	"github.com/berth-k8s/berth/e2e/internal/process"
)

// Root returns the repository's top directory, found from the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("run this inside a clone of the Berth repository")
}

var (
	buildOnce      = sync.OnceValues(func() (string, error) { return build(hasRaceDetector()) })
	buildPlainOnce = sync.OnceValues(func() (string, error) { return build(false) })
)

// Binary builds cmd/berth, once, and returns its path. It has the race detector if the caller has.
func Binary() (string, error) { return buildOnce() }

// PlainBinary is Binary without the race detector, which multiplies memory.
func PlainBinary() (string, error) { return buildPlainOnce() }

func hasRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func build(race bool) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	if err := dependOnSources(root); err != nil {
		return "", err
	}

	// At a fixed path, only the first test package pays for linking.
	dir := filepath.Join(root, "bin", "e2e")
	if race {
		dir += "-race"
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()

	path := filepath.Join(dir, "berth")
	cmd := exec.Command("go", "build", "-race="+strconv.FormatBool(race), "-o", path, "./cmd/berth")
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building berth: %w\n%s", err, output)
	}
	return path, nil
}

// dependOnSources lists the product's directories. go test notes what a test reads,
// and would otherwise answer from its cache after the product has changed.
func dependOnSources(root string) error {
	for _, dir := range []string{"cmd", "pkg", "certs"} {
		err := filepath.WalkDir(filepath.Join(root, dir), func(string, fs.DirEntry, error) error { return nil })
		if err != nil {
			return err
		}
	}
	return nil
}

// Command prepares berth to run with no default kubeconfig. A data race ends it at once, with status 66.
func Command(ctx context.Context, args ...string) (*exec.Cmd, error) {
	path, err := Binary()
	if err != nil {
		return nil, err
	}
	return command(ctx, path, args...), nil
}

func command(ctx context.Context, binary string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env = append(process.Environ(), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	return cmd
}
