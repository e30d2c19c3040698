// Package example reads the repository's examples, and describes the nodes that they are written for.
package example

import (
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
)

// RackKey is the node label of the racks example.
const RackKey = "example.com/rack"

// An Example holds the manifests of one directory under examples.
type Example struct {
	Rules, Workloads string
}

// Read returns the example of that name.
func Read(name string) (Example, error) {
	root, err := berth.Root()
	if err != nil {
		return Example{}, err
	}
	rules, err := os.ReadFile(filepath.Join(root, "examples", name, "rules.yaml"))
	if err != nil {
		return Example{}, err
	}
	workloads, err := os.ReadFile(filepath.Join(root, "examples", name, "workloads.yaml"))
	return Example{Rules: string(rules), Workloads: string(workloads)}, err
}

// Nodes returns the nodes that examples/README.md lists.
func Nodes() []*corev1.Node {
	type (
		pool   = controlplane.Pool
		labels = map[string]string
	)
	zones := []string{"a", "b", "c"}

	// The racks are unequal and cut across the zones, so only a rack constraint fills them evenly.
	general := pool{Name: "general", Zones: zones, PerZone: 2}.Nodes()
	for i, node := range general {
		node.Labels["disktype"] = []string{"ssd", "hdd"}[i%2]
		node.Labels[RackKey] = []string{"r1", "r1", "r1", "r2", "r2", "r1"}[i]
	}
	return slices.Concat(
		pool{Name: "db", Zones: zones, PerZone: 2, Labels: labels{corev1.LabelArchStable: "arm64"}, Taints: taint("dedicated", "db")}.Nodes(),
		pool{Name: "pooler", Zones: zones[:2], Taints: taint("dedicated", "pooler")}.Nodes(),
		general,
		pool{Name: "storage", Zones: zones[:2], Labels: labels{"node-type": "storage-optimized"}}.Nodes(),
		pool{Name: "kusion", Zones: zones[2:], Labels: labels{"app": "kusion"}, Taints: taint("app", "kusion")}.Nodes(),
		pool{Name: "spot", Zones: zones[2:], Taints: taint("spot", "")}.Nodes(),
	)
}

func taint(key, value string) []corev1.Taint {
	return []corev1.Taint{{Key: key, Value: value, Effect: corev1.TaintEffectNoSchedule}}
}
