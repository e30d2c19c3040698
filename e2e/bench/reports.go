package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"k8s.io/client-go/rest"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/process"
)

var fleetSizes = []fleet{{pods: 37_500, replicas: 5}, {pods: 75_000, replicas: 5}, {pods: 150_000, replicas: 5}, {pods: 50_000, replicas: 1}}

// commandCost is that of a whole run of the binary.
type commandCost struct {
	cpu     time.Duration
	peakMiB int64
}

func (c commandCost) String() string {
	return fmt.Sprintf("%.1f s, %d MiB", c.cpu.Seconds(), c.peakMiB)
}

// measureReports returns a table of what audit and plan cost in large clusters.
func measureReports(ctx context.Context, root, binary string) (string, error) {
	log.Print("Measuring audit and plan in memory")
	inMemory, err := measureInMemory(ctx, root)
	if err != nil {
		return "", err
	}
	return withModels(ctx, func(cluster *controlplane.Cluster, models map[[2]string]model) (string, error) {
		var t table
		t.header("Pods", "Nodes", "Workloads", "`audit`: CPU, peak memory", "The same without listing", "`plan`", "The same without listing")
		for _, f := range fleetSizes {
			log.Printf("Running audit and plan on %d pods in %d workloads", f.pods, f.workloads())
			f.models, f.zones = models, fleetZones
			audit, plan, err := f.measure(ctx, cluster, binary)
			if err != nil {
				return "", err
			}
			size := fmt.Sprintf("pods=%d/replicas=%d/", f.pods, f.replicas)
			t.row(thousands(f.pods), thousands(f.nodes()), thousands(f.workloads()), audit.String(), inMemory[size+"audit"], plan.String(), inMemory[size+"plan"])
		}
		return t.String(), nil
	})
}

// withModels runs the control plane that a fleet is copied from, for as long as measure does.
func withModels(ctx context.Context, measure func(*controlplane.Cluster, map[[2]string]model) (string, error)) (string, error) {
	cluster, err := controlplane.Start(ctx, controlplane.Options{})
	if err != nil {
		return "", err
	}
	defer cluster.Stop()
	server, err := berth.Serve(ctx, cluster)
	if err != nil {
		return "", err
	}
	defer server.Kill()
	if err := server.Register(ctx, berth.Registration{}); err != nil {
		return "", err
	}
	models, err := makeModels(ctx, cluster)
	if err != nil {
		return "", err
	}
	return measure(cluster, models)
}

var scaleResult = regexp.MustCompile(`BenchmarkScale/(\S+/[a-z]+)\S*\s.*\s([\d.]+) cpu-s\s+([\d.]+) peak-MiB`)

// measureInMemory returns the costs that BenchmarkScale gives, by the names of its parts.
func measureInMemory(ctx context.Context, root string) (map[string]string, error) {
	cmd := exec.CommandContext(ctx, "go", "test", "./pkg/assess", "-run=^$", "-bench=Scale", "-benchtime=1x")
	cmd.Dir = root
	output, err := cmd.CombinedOutput()
	costs := map[string]string{}
	for _, result := range scaleResult.FindAllStringSubmatch(string(output), -1) {
		// The pattern admits only numbers.
		seconds, _ := strconv.ParseFloat(result[2], 64)
		peak, _ := strconv.ParseFloat(result[3], 64)
		costs[result[1]] = commandCost{time.Duration(seconds * float64(time.Second)), int64(peak)}.String()
	}
	if err != nil || len(costs) != 2*len(fleetSizes) {
		return nil, errors.Join(fmt.Errorf("BenchmarkScale gave:\n%s", output), err)
	}
	return costs, nil
}

func thousands(n int) string { return fmt.Sprintf("%d,%03d", n/1000, n%1000) }

// run runs a command on the fleet, and decodes its report into each of some values.
func (f *fleet) run(ctx context.Context, cluster *controlplane.Cluster, binary string, args []string, reports ...any) (commandCost, error) {
	upstream, err := url.Parse(cluster.Config.Host)
	if err != nil {
		return commandCost{}, err
	}
	proxy := httputil.NewSingleHostReverseProxy(upstream)
	if proxy.Transport, err = rest.TransportFor(cluster.Config); err != nil {
		return commandCost{}, err
	}
	server := httptest.NewUnstartedServer(&copyServer{f.resources(), fleetNamespace, proxy})
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()

	output, err := os.Create(filepath.Join(cluster.Dir, "report.json"))
	if err != nil {
		return commandCost{}, err
	}
	defer output.Close()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, binary, append(args, "-A", "-o=json", "--server="+server.URL, "--insecure-skip-tls-verify", "--kubeconfig="+cluster.Kubeconfig)...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = process.Environ(), strings.NewReader(f.proposedRules()), output, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return commandCost{}, err
	}
	text, err := os.ReadFile(output.Name())
	for _, report := range reports {
		if err != nil || json.Unmarshal(text, report) != nil {
			return commandCost{}, fmt.Errorf("%s gave no report: %s", args[0], &stderr)
		}
	}
	state := cmd.ProcessState
	return commandCost{state.UserTime() + state.SystemTime(), state.SysUsage().(*syscall.Rusage).Maxrss >> 10}, nil
}

// measure also checks that each report finds what there is to find.
func (f *fleet) measure(ctx context.Context, cluster *controlplane.Cluster, binary string) (audit, plan commandCost, err error) {
	var report struct{ Workloads, Changed, Stranded int }
	var findings struct{ Findings []struct{} }
	run := func(args ...string) (commandCost, error) {
		return f.run(ctx, cluster, binary, args, &report, &findings)
	}
	if audit, err = run("audit"); err != nil {
		return audit, plan, err
	} else if want := f.workloads() / missedEvery; report.Workloads != f.workloads() || len(findings.Findings) != want {
		return audit, plan, fmt.Errorf("audit has %d findings in %d workloads, want %d in %d", len(findings.Findings), report.Workloads, want, f.workloads())
	}
	if plan, err = run("plan", "--rules=-"); err != nil {
		return audit, plan, err
	} else if want := f.workloads() / strandedEvery; report.Changed != f.workloads() || report.Stranded != want {
		return audit, plan, fmt.Errorf("plan changes %d workloads and strands %d, want %d and %d", report.Changed, report.Stranded, f.workloads(), want)
	}
	return audit, plan, nil
}
