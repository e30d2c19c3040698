package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/process"
)

// A target is a webhook in a process of its own.
type target struct {
	*process.Process
	name, address string
	caBundle      []byte
	// server is nil unless the target is Berth.
	server *berth.Server
}

// startBaseline builds and starts e2e/bench/NAME.
func startBaseline(ctx context.Context, root, dir, name string) (*target, error) {
	dir = filepath.Join(dir, name)
	t := &target{name: name}
	var err error
	if t.caBundle, err = berth.WriteCertificate(dir); err != nil {
		return nil, err
	}
	build := exec.CommandContext(ctx, "go", "build", "-o", dir, "./e2e/bench/"+name)
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building %s: %w\n%s", name, err, output)
	}
	if t.address, err = process.FreeAddress(); err != nil {
		return nil, err
	}
	if t.Process, err = process.Start(exec.CommandContext(ctx, filepath.Join(dir, name), t.address, dir), filepath.Join(dir, "log")); err != nil {
		return nil, err
	}
	return t, t.WaitReady(ctx, func(context.Context) error {
		c, err := t.dial()
		if err != nil {
			return err
		}
		return c.Close()
	})
}

// startBerth gives Berth a namespace of its own, so that two can have different rules.
func (w *world) startBerth(ctx context.Context, binary, name, namespace string, rules int) (*target, error) {
	if err := w.CreateNamespace(ctx, namespace, nil); err != nil {
		return nil, err
	}
	for i, document := range rulesets(rules) {
		configMap := berth.RulesConfigMap(fmt.Sprint("rules-", i), document)
		configMap.Namespace = namespace
		if _, err := w.Client.CoreV1().ConfigMaps(namespace).Create(ctx, configMap, metav1.CreateOptions{}); err != nil {
			return nil, err
		}
	}
	server, err := berth.ServeBinary(ctx, binary, filepath.Join(w.Dir, namespace), "--kubeconfig="+w.Kubeconfig, "--namespace="+namespace)
	if err != nil {
		return nil, err
	}
	t := &target{Process: server.Process, name: name, address: strings.TrimPrefix(server.URL, "https://"), caBundle: server.CABundle, server: server}
	if loaded, err := t.metric(ctx, "berth_rules "); err != nil || int(loaded) != rules {
		return nil, errors.Join(fmt.Errorf("%s has %v rules, not %d", name, loaded, rules), err)
	}
	return t, nil
}

// metric sums the series of Berth's that start with a prefix.
func (t *target) metric(ctx context.Context, prefix string) (sum float64, err error) {
	page, err := t.server.Get(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, prefix) {
			var value float64
			if _, err := fmt.Sscan(line[strings.LastIndexByte(line, ' '):], &value); err != nil {
				return 0, err
			}
			sum += value
		}
	}
	return sum, nil
}

func (t *target) dial() (*connection, error) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(t.caBundle)
	conn, err := tls.Dial("tcp", t.address, &tls.Config{RootCAs: roots, NextProtos: []string{"http/1.1"}})
	if err != nil {
		return nil, err
	}
	return &connection{Conn: conn, reader: bufio.NewReader(conn)}, conn.SetDeadline(time.Now().Add(5 * time.Minute))
}

// ask sends one request, on a connection of its own.
func (t *target) ask(methodAndPath string, body []byte) ([]byte, error) {
	conn, err := t.dial()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.send(methodAndPath, body)
}

// cpu returns the time that the process's threads have spent running.
func (t *target) cpu() (time.Duration, error) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", t.PID()))
	if len(threads) == 0 {
		return 0, fmt.Errorf("%s has no /proc/PID/task/*/schedstat: it has ended, or this is not Linux", t.name)
	}
	var total time.Duration
	for _, path := range threads {
		stat, err := os.ReadFile(path)
		if err != nil {
			return 0, err
		}
		var running int64
		if _, err := fmt.Sscan(string(stat), &running); err != nil {
			return 0, fmt.Errorf("%s: %w", path, err)
		}
		total += time.Duration(running)
	}
	return total, nil
}
