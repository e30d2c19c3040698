package reserve

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// Fence returns what the pools close to a namespace, or nil if that is nothing.
func (pools Pools) Fence(namespace kube.Labels) *scheduling.Fence {
	return pools.fence(func(*Pool) kube.Labels { return namespace })
}

// FenceByName is Fence for a namespace whose labels are not known. What they might open stays closed.
func (pools Pools) FenceByName(name string) *scheduling.Fence {
	return pools.fence(func(p *Pool) kube.Labels {
		if p.NeedsLabels(name) {
			return nil
		}
		return kube.Labels{{Key: corev1.LabelMetadataName, Value: name}}
	})
}

// fence takes a nil namespace to be allowed nothing.
func (pools Pools) fence(namespaceFor func(*Pool) kube.Labels) *scheduling.Fence {
	var bars []scheduling.Bar
	for _, p := range pools {
		namespace := namespaceFor(p)
		if namespace != nil && p.Allows(namespace) {
			continue
		}
		label := p.Label()
		bar := scheduling.Bar{Key: label.Key, Inverse: p.PerNamespace()}
		if !bar.Inverse {
			bar.Values = []string{label.Value}
		} else if own, found := namespace.Lookup(p.NamespaceLabel); found {
			bar.Values = []string{own}
		}
		if i := slices.IndexFunc(bars, func(other scheduling.Bar) bool { return other.Key == bar.Key }); i >= 0 {
			bars[i] = either(bars[i], bar)
		} else {
			bars = append(bars, bar)
		}
	}
	return scheduling.NewFence(bars)
}

// either returns the bar that closes what one of two does.
func either(a, b scheduling.Bar) scheduling.Bar {
	if b.Inverse {
		a, b = b, a
	}
	if a.Inverse {
		a.Values = slices.DeleteFunc(a.Values, func(open string) bool { return slices.Contains(b.Values, open) != b.Inverse })
	} else {
		a.Values = slices.Compact(slices.Sorted(slices.Values(append(a.Values, b.Values...))))
	}
	return a
}
