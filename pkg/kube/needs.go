package kube

import (
	"bytes"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// Amount is so much of a resource, rounded up.
type Amount struct {
	Resource string
	Value    int64
}

// Amounts has each resource once, in order of name, and none of zero.
type Amounts []Amount

// Of returns zero for a resource that is not there.
func (a Amounts) Of(name string) int64 {
	if i, found := a.position(name); found {
		return a[i].Value
	}
	return 0
}

func (a Amounts) position(name string) (int, bool) {
	return slices.BinarySearchFunc(a, name, func(amount Amount, name string) int { return strings.Compare(amount.Resource, name) })
}

// atLeast raises a resource's amount in place.
func (a Amounts) atLeast(name string, value int64) Amounts {
	i, found := a.position(name)
	if found {
		a[i].Value = max(a[i].Value, value)
	} else if value > 0 {
		return slices.Insert(a, i, Amount{name, value})
	}
	return a
}

// IsDevice reports whether only some nodes have a resource at all: an extended
// resource, or huge pages.
func IsDevice(name string) bool {
	return strings.Contains(name, "/") && !strings.Contains(name, corev1.ResourceDefaultNamespacePrefix) || strings.HasPrefix(name, corev1.ResourceHugePagesPrefix)
}

// DevicesIn picks the devices out of a node's allocatable resources.
func DevicesIn(allocatable corev1.ResourceList) (devices Amounts) {
	for name, quantity := range allocatable {
		if IsDevice(string(name)) {
			devices = devices.atLeast(string(name), quantity.Value())
		}
	}
	return devices
}

// Needs is what a pod's containers and init containers ask for.
type Needs struct {
	Images []string
	// Resources holds the containers' sum, or an init container's amount if that
	// is more. A limit counts as a request.
	Resources Amounts
}

func (n *Needs) add(image string, asked Amounts, init bool) {
	n.Images = append(n.Images, image)
	for _, amount := range asked {
		if !init {
			amount.Value += n.Resources.Of(amount.Resource)
		}
		n.Resources = n.Resources.atLeast(amount.Resource, amount.Value)
	}
}

func needsOf(spec *corev1.PodSpec) *Needs {
	needs := &Needs{}
	for i, containers := range [][]corev1.Container{spec.Containers, spec.InitContainers} {
		for j := range containers {
			var asked Amounts
			for _, list := range []corev1.ResourceList{containers[j].Resources.Requests, containers[j].Resources.Limits} {
				for name, quantity := range list {
					asked = asked.atLeast(string(name), quantity.Value())
				}
			}
			needs.add(containers[j].Image, asked, i > 0)
		}
	}
	return needs
}

// MayNeed is false if the containers are sure not to ask for a resource. It is
// far cheaper than Needs, which most decisions can thus do without.
func (s *Spec) MayNeed(name string) bool {
	if s.needs != nil {
		return s.needs.Resources.Of(name) > 0
	}
	return bytes.Contains(s.containers, []byte(name)) || bytes.Contains(s.initContainers, []byte(name))
}

// MayNeedAny is MayNeed for the resources whose names start with a prefix.
func (s *Spec) MayNeedAny(prefix string) bool { return s.needs != nil || s.MayNeed(prefix) }

// Needs reads the containers at its first call.
func (s *Spec) Needs() (*Needs, error) {
	if s.needs != nil {
		return s.needs, nil
	}
	needs := &Needs{}
	for i, containers := range [][]byte{s.containers, s.initContainers} {
		if containers == nil {
			continue
		}
		r := rawjson.Open(containers)
		for range r.Elements() {
			image, asked := readContainer(r)
			needs.add(image, asked, i > 0)
		}
		if err := r.Close(); err != nil {
			return nil, err
		}
	}
	s.needs = needs
	return needs, nil
}

func readContainer(r *rawjson.Reader) (image string, asked Amounts) {
	for name := range r.Members() {
		switch string(name) {
		case "image":
			image = r.Text()
		case "resources":
			for kind := range r.Members() {
				if string(kind) != "requests" && string(kind) != "limits" {
					continue
				}
				for name := range r.Members() {
					asked = asked.atLeast(r.Keep(name), readQuantity(r))
				}
			}
		}
	}
	return image, asked
}

// readQuantity gives zero for what the API server would refuse.
func readQuantity(r *rawjson.Reader) int64 {
	text := r.Any()
	// The parser works out every digit, and 1e-999999999 would take it hours.
	const maxLength, maxExponent = 64, len(`e-999"`)
	if exponent := bytes.IndexAny(text, "eE"); len(text) > maxLength || exponent >= 0 && len(text)-exponent > maxExponent {
		return math.MaxInt64
	}
	var quantity resource.Quantity
	if quantity.UnmarshalJSON(text) != nil {
		return 0
	}
	return quantity.Value()
}
