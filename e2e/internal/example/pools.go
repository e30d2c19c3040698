package example

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-k8s/berth/e2e/internal/controlplane"
)

const (
	// TenantKey is the label of a tenant's namespaces and nodes in the pools example.
	TenantKey = "example.com/tenant"
	// GPU is the resource, and the taint, of that example's GPU nodes.
	GPU = "nvidia.com/gpu"
)

// ReservedNodes returns the six nodes of the pools example that are not general.
func ReservedNodes() []*corev1.Node {
	zones := []string{"a", "b"}
	gpus := controlplane.Pool{Name: "gpu", Zones: zones, Taints: taint(GPU, "present")}.Nodes()
	for _, node := range gpus {
		node.Status.Capacity[GPU], node.Status.Allocatable[GPU] = resource.MustParse("8"), resource.MustParse("8")
	}
	tenant := func(name string) []*corev1.Node {
		return controlplane.Pool{Name: name, Zones: zones, Labels: map[string]string{TenantKey: name}, Taints: taint("dedicated", name)}.Nodes()
	}
	return slices.Concat(gpus, tenant("red"), tenant("blue"))
}
