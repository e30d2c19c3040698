package tools

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const program = "the program"

// publish returns the tool with its release moved to a loopback server, and the count of requests there.
func publish(t *testing.T, tool Tool, files map[string]string) (Tool, *atomic.Int32) {
	t.Helper()
	requests := new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		content, ok := files[strings.TrimPrefix(r.URL.Path, "/")]
		if !ok {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, content)
	}))
	t.Cleanup(server.Close)
	tool.release.directory = server.URL
	return tool, requests
}

// newCache also empties PATH, so that no real conda client is found.
func newCache(t *testing.T) cache {
	t.Helper()
	t.Setenv("PATH", "")
	return cache{dir: t.TempDir(), os: "linux", arch: "arm64", progress: io.Discard}
}

func script(t *testing.T, name, body string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\nPATH=/usr/bin:/bin\n"+body), 0o755))
	return dir
}

func archiveOf(t *testing.T, name string) string {
	t.Helper()
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	require.NoError(t, files.WriteHeader(&tar.Header{Name: name, Size: int64(len(program))}))
	fmt.Fprint(files, program)
	require.NoError(t, files.Close())
	require.NoError(t, zipped.Close())
	return archive.String()
}

func digest(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func TestOfficialRelease(t *testing.T) {
	const artifact = "etcd-v3.6.5-linux-arm64.tar.gz"
	good, other := archiveOf(t, "etcd-v3.6.5-linux-arm64/etcd"), archiveOf(t, "etcdctl")
	sums := func(content string) string {
		return digest("") + "  etcd-v3.6.5-linux-amd64.tar.gz\n" + digest(content) + "  " + artifact + "\n"
	}
	for _, test := range []struct {
		name    string
		tool    Tool
		files   map[string]string
		wantErr string
	}{
		{"bare program and digest", APIServer, map[string]string{"kube-apiserver": program, "kube-apiserver.sha256": digest(program)}, ""},
		{"archive and list of digests", Etcd, map[string]string{artifact: good, "SHA256SUMS": sums(good)}, ""},
		{"wrong digest", Etcd, map[string]string{artifact: other, "SHA256SUMS": sums(good)}, "but the release says"},
		{"unlisted digest", Etcd, map[string]string{artifact: good, "SHA256SUMS": ""}, "lists no checksum for " + artifact},
		{"no digests", Etcd, map[string]string{artifact: good}, "404 Not Found"},
		{"archive without the program", Etcd, map[string]string{artifact: other, "SHA256SUMS": sums(other)}, "holds no etcd"},
	} {
		t.Run(test.name, func(t *testing.T) {
			var progress strings.Builder
			cache := newCache(t)
			cache.progress = &progress
			tool, _ := publish(t, test.tool, test.files)

			path, err := cache.find(t.Context(), tool)
			if test.wantErr != "" {
				assert.ErrorContains(t, err, test.wantErr)
				assert.NoFileExists(t, cache.releasePath(tool))
				return
			}
			require.NoError(t, err)
			content, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.Equal(t, program, string(content))
			assert.Contains(t, progress.String(), "Downloading")
		})
	}
}

func TestConcurrentCallersInstallOnce(t *testing.T) {
	cache := newCache(t)
	tool, requests := publish(t, Kubectl, map[string]string{"kubectl": program, "kubectl.sha256": digest(program)})
	var callers sync.WaitGroup
	for range 5 {
		callers.Go(func() {
			path, err := cache.find(t.Context(), tool)
			assert.NoError(t, err)
			assert.FileExists(t, path)
		})
	}
	callers.Wait()
	assert.EqualValues(t, 2, requests.Load())
}

func TestPlatformWithoutTheProgramIsToldSo(t *testing.T) {
	cache := newCache(t)
	cache.os = "darwin"
	tool, requests := publish(t, APIServer, nil)
	const want = "kube-apiserver has no official release to install on darwin/arm64: use Linux"

	_, err := cache.find(t.Context(), tool)
	assert.ErrorContains(t, err, want)

	t.Setenv("PATH", script(t, "conda", "exit 1"))
	_, err = cache.find(t.Context(), tool)
	assert.ErrorContains(t, err, want)
	assert.Zero(t, requests.Load())
}

func TestCondaIsPreferredAndAnInterruptedInstallationIsRedone(t *testing.T) {
	const install = `mkdir -p "$4/bin" && echo "$@" > "$4/bin/helm"`
	for _, client := range []string{"micromamba", "mamba", "conda"} {
		t.Run(client, func(t *testing.T) {
			cache := newCache(t)
			tool, requests := publish(t, Helm3, nil)

			t.Setenv("PATH", script(t, client, install+"; exit 1"))
			_, err := cache.find(t.Context(), tool)
			require.ErrorContains(t, err, client+" could not install kubernetes-helm=3.19.0")
			_, found := cache.installed(tool)
			assert.False(t, found)

			t.Setenv("PATH", script(t, client, install))
			path, err := cache.find(t.Context(), tool)
			require.NoError(t, err)
			arguments, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.Contains(t, string(arguments), "--override-channels --channel conda-forge kubernetes-helm=3.19.0")
			assert.Zero(t, requests.Load())
		})
	}
}

func TestPromtoolComesFromWhicheverDebianPackageExists(t *testing.T) {
	cache := newCache(t)
	tool, requests := publish(t, Promtool, nil)
	t.Setenv("PATH", strings.Join([]string{
		script(t, "conda", "exit 1"),
		script(t, "apt-get", `case "$5 $6" in "update ") ;; "download prometheus") touch prometheus_2_all.deb ;; *) exit 100 ;; esac`),
		script(t, "dpkg-deb", `test -f "$2" && mkdir -p "$3/usr/bin" && touch "$3/usr/bin/promtool"`),
	}, string(os.PathListSeparator)))

	path, err := cache.find(t.Context(), tool)
	require.NoError(t, err)
	assert.FileExists(t, path)
	assert.Zero(t, requests.Load())
}

func TestOnlyACompatibleVersionIsTakenFromPATH(t *testing.T) {
	three, four := script(t, "helm", "echo v3.14.4+g81c902a"), script(t, "helm", "echo v4.1.0+g3e5ed4b")

	t.Setenv("PATH", three+string(os.PathListSeparator)+four)
	for dir, tool := range map[string]Tool{three: Helm3, four: Helm4} {
		path, _ := onPath(t.Context(), tool)
		assert.Equal(t, filepath.Join(dir, "helm"), path)
	}

	t.Setenv("PATH", three)
	_, found := onPath(t.Context(), Helm4)
	assert.False(t, found)
}
