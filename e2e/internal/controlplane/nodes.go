package controlplane

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/standin"
)

// A Pool describes like nodes. They are named NAME-ZONE1, NAME-ZONE2 and so on, and labelled pool=NAME.
type Pool struct {
	Name string
	// Zones lists where the nodes are. The zone "" gives nodes with no zone label.
	Zones []string
	// PerZone is the number of nodes in each zone; 0 means 1.
	PerZone int
	// Labels add to the defaults or override them. The default architecture is amd64.
	Labels map[string]string
	Taints []corev1.Taint
}

// Nodes returns the pool's nodes, Ready and with room for any test.
func (p Pool) Nodes() []*corev1.Node {
	var nodes []*corev1.Node
	for _, zone := range p.Zones {
		for i := range max(p.PerZone, 1) {
			nodes = append(nodes, p.node(fmt.Sprintf("%s-%s%d", p.Name, zone, i+1), zone))
		}
	}
	return nodes
}

func (p Pool) node(name, zone string) *corev1.Node {
	labels := map[string]string{
		"pool": p.Name, corev1.LabelHostname: name, standin.NodeKey: name,
		corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
	}
	if zone != "" {
		labels[corev1.LabelTopologyZone], labels[standin.ZoneKey] = zone, zone
	}
	maps.Copy(labels, p.Labels)
	capacity := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("64"), corev1.ResourceMemory: resource.MustParse("256Gi"),
		corev1.ResourcePods: resource.MustParse("1000"),
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec:       corev1.NodeSpec{Taints: p.Taints},
		Status: corev1.NodeStatus{
			Capacity: capacity, Allocatable: capacity,
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
}

// AddNodes registers nodes, as their kubelets would.
func (c *Cluster) AddNodes(ctx context.Context, nodes ...*corev1.Node) error {
	for _, node := range nodes {
		if _, err := c.Client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}
