package tools

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// maxDownload is several times the largest release, and bounds what a wrong answer can cost.
const maxDownload = 512 << 20

func (c cache) releasePath(tool Tool) string {
	return filepath.Join(c.dir, "release", tool.program+"-"+tool.release.version, tool.program)
}

func (c cache) installRelease(ctx context.Context, tool Tool) error {
	expand := strings.NewReplacer("{version}", tool.release.version, "{os}", c.os, "{arch}", c.arch).Replace
	directory, artifact := expand(tool.release.directory), expand(tool.release.artifact)

	checksums, err := download(ctx, directory+"/"+expand(tool.release.checksums), io.Discard)
	if err != nil {
		return err
	}
	want, ok := checksumOf(artifact, string(checksums))
	if !ok {
		return fmt.Errorf("the release lists no checksum for %s", artifact)
	}
	content, err := download(ctx, directory+"/"+artifact, c.progress)
	if err != nil {
		return err
	}
	if got := fmt.Sprintf("%x", sha256.Sum256(content)); got != want {
		return fmt.Errorf("%s has SHA-256 %s, but the release says %q", artifact, got, want)
	}
	if strings.HasSuffix(artifact, ".tar.gz") {
		if content, err = extract(content, tool.program); err != nil {
			return fmt.Errorf("unpacking %s: %w", artifact, err)
		}
	}

	target := c.releasePath(tool)
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(target+".partial", content, 0o755); err != nil {
		return err
	}
	return os.Rename(target+".partial", target)
}

// checksumOf reads the output of sha256sum, or a bare digest as Kubernetes publishes.
func checksumOf(artifact, checksums string) (string, bool) {
	if fields := strings.Fields(checksums); len(fields) == 1 {
		return fields[0], true
	}
	for line := range strings.Lines(checksums) {
		if fields := strings.Fields(line); len(fields) == 2 && strings.TrimPrefix(fields[1], "*") == artifact {
			return fields[0], true
		}
	}
	return "", false
}

func download(ctx context.Context, url string, progress io.Writer) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s", url, response.Status)
	}

	fmt.Fprintf(progress, "Downloading %s ", url)
	var content bytes.Buffer
	for content.Len() < maxDownload {
		_, err := io.CopyN(&content, response.Body, 4<<20)
		fmt.Fprint(progress, ".")
		if errors.Is(err, io.EOF) {
			fmt.Fprintf(progress, " %d MiB\n", content.Len()>>20)
			return content.Bytes(), nil
		}
		if err != nil {
			return nil, fmt.Errorf("GET %s: %w", url, err)
		}
	}
	return nil, fmt.Errorf("GET %s: larger than %d MiB", url, maxDownload>>20)
}

// extract returns the archive's file of that name, in whichever directory.
func extract(archive []byte, name string) ([]byte, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	files := tar.NewReader(unzipped)
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("it holds no %s", name)
		}
		if err != nil {
			return nil, err
		}
		if header.Typeflag == tar.TypeReg && path.Base(header.Name) == name {
			return io.ReadAll(files)
		}
	}
}
