package simulate

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Resource is an amount as the scheduler counts it: CPU in thousandths, the rest whole.
type Resource struct {
	Name   corev1.ResourceName
	Amount int64
}

// Resources are in order of name. None is zero.
type Resources []Resource

func resourcesOf(list corev1.ResourceList) Resources {
	resources := make(Resources, 0, len(list))
	for _, name := range slices.Sorted(maps.Keys(list)) {
		switch quantity := list[name]; {
		case quantity.IsZero():
		case name == corev1.ResourceCPU:
			resources = append(resources, Resource{name, quantity.MilliValue()})
		default:
			resources = append(resources, Resource{name, quantity.Value()})
		}
	}
	return resources
}
