package simulate

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"
)

// Capacity says whether an autoscaler can add room.
type Capacity string

const (
	// Fixed leaves a pod Pending when no node has room for it.
	Fixed Capacity = "fixed"
	// Elastic gives such a pod a new node, like one that it could use.
	Elastic Capacity = "elastic"
)

// Resource is an amount as the scheduler counts it: CPU in thousandths, the rest whole.
type Resource struct {
	Name   corev1.ResourceName
	Amount int64
}

// Quantity returns the amount as a manifest would write it.
func (r Resource) Quantity() *resource.Quantity {
	switch {
	case r.Name == corev1.ResourceCPU:
		return resource.NewMilliQuantity(r.Amount, resource.DecimalSI)
	case r.Amount%1024 == 0:
		return resource.NewQuantity(r.Amount, resource.BinarySI)
	default:
		return resource.NewQuantity(r.Amount, resource.DecimalSI)
	}
}

// Resources are in order of name. None is zero.
type Resources []Resource

func resourcesOf(list corev1.ResourceList) Resources {
	resources := make(Resources, 0, len(list))
	for name, quantity := range list {
		switch {
		case quantity.IsZero():
		case name == corev1.ResourceCPU:
			resources = append(resources, Resource{name, quantity.MilliValue()})
		default:
			resources = append(resources, Resource{name, quantity.Value()})
		}
	}
	slices.SortFunc(resources, func(a, b Resource) int { return strings.Compare(string(a.Name), string(b.Name)) })
	return resources
}

// Of returns the amount of one resource.
func (r Resources) Of(name corev1.ResourceName) int64 {
	if i := slices.IndexFunc(r, func(held Resource) bool { return held.Name == name }); i >= 0 {
		return r[i].Amount
	}
	return 0
}

// requestsOf counts the pod itself too, since a node takes only so many.
func requestsOf(pod *corev1.Pod) Resources {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true})
	requests[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	return resourcesOf(requests)
}

// HostPort is a port that a pod holds on its node.
type HostPort struct {
	// IP is empty for all the node's addresses.
	IP       string
	Protocol corev1.Protocol
	Port     int32
}

func hostPortsOf(spec *corev1.PodSpec) (ports []HostPort) {
	add := func(container *corev1.Container) {
		for _, p := range container.Ports {
			if p.HostIP == "0.0.0.0" {
				p.HostIP = ""
			}
			if p.HostPort > 0 {
				ports = append(ports, HostPort{p.HostIP, cmp.Or(p.Protocol, corev1.ProtocolTCP), p.HostPort})
			}
		}
	}
	for i := range spec.InitContainers {
		if ptr.Deref(spec.InitContainers[i].RestartPolicy, "") == corev1.ContainerRestartPolicyAlways {
			add(&spec.InitContainers[i])
		}
	}
	for i := range spec.Containers {
		add(&spec.Containers[i])
	}
	return ports
}

func (p HostPort) clashes(other HostPort) bool {
	return p.Port == other.Port && p.Protocol == other.Protocol && (p.IP == other.IP || p.IP == "" || other.IP == "")
}

// defaultAsPod fills in what the API server does for a pod, and not for a template.
func defaultAsPod(spec *corev1.PodSpec) {
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			c := &containers[i]
			if len(c.Resources.Limits) > 0 {
				requests := maps.Clone(c.Resources.Limits)
				maps.Copy(requests, c.Resources.Requests)
				c.Resources.Requests = requests
			}
			for j := range c.Ports {
				if spec.HostNetwork {
					c.Ports[j].HostPort = c.Ports[j].ContainerPort
				}
			}
		}
	}
}

// request is a pod's part of one resource, beside what each node has left of that.
type request struct {
	Resource
	free []int64
}

func (c *Cluster) requestsOf(pod *Pod) []request {
	// Replicas share their Requests.
	if known := c.requests[&pod.Requests[0]]; known != nil {
		return known
	}
	requests := make([]request, len(pod.Requests))
	for i, r := range pod.Requests {
		if c.free[r.Name] == nil {
			for node := range c.nodes.all {
				c.free[r.Name] = append(c.free[r.Name], c.nodes.all[node].Allocatable.Of(r.Name))
			}
		}
		requests[i] = request{r, c.free[r.Name]}
	}
	c.requests[&pod.Requests[0]] = requests
	return requests
}

func (p *podInfo) hasRoomOn(node int) bool {
	for i := range p.requests {
		if p.requests[i].Amount > p.requests[i].free[node] {
			return false
		}
	}
	return true
}

func (c *Cluster) portIsFree(port HostPort, node int) bool {
	return !slices.ContainsFunc(c.podsOn[node], func(pod *podInfo) bool { return slices.ContainsFunc(pod.HostPorts, port.clashes) })
}
