// Package kube is the vocabulary that all of Berth shares: labels and selectors,
// workload kinds, a pod as placement reads it, and whether it fits a node.
package kube

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// KeyPrefix starts every label and annotation of Berth's.
const KeyPrefix = "berth.dev/"

// Object is a pod, a workload or a template. Its byte slices point into the
// JSON that it was read from.
type Object struct {
	APIVersion, Kind     string
	Namespace, Name, UID string
	Labels               Labels
	// Annotations holds only those that start with KeyPrefix.
	Annotations Labels
	// Controller is the zero Reference if the object has none.
	Controller Reference
	// Mirror is set if the object is marked as a kubelet's mirror pod.
	Mirror bool
	Spec   Spec
	// SelectorKeys are the labels by which a workload selects its pods.
	SelectorKeys []string

	// template is a workload's pod template, or a CronJob's job template.
	template *Object
	raw      []byte
	// A patch cannot add below what is absent or null.
	hasMetadata, hasLabels        bool
	rawAnnotations, managedFields []byte
}

// Reference names an object in the same namespace.
type Reference struct {
	APIVersion, Kind, Name, UID string
}

// Is reports whether the reference is to one of Kinds, by name and group.
func (r Reference) Is(kind string) bool { return r.Kind == kind && KindOf(r.APIVersion, kind) != nil }

// Spec is the part of a pod's spec that bears on placement.
type Spec struct {
	// Present is false if the spec is absent or null.
	Present                    bool
	NodeName, OS, RuntimeClass string
	// Gates names the scheduling gates, in order.
	Gates []string
	// Claims names the PersistentVolumeClaims among the volumes.
	Claims []string
	// EphemeralClasses has the storage class of each ephemeral volume, or "" for the default.
	EphemeralClasses []string
	// The scheduling fields stay JSON until a source needs them. Nil is absent.
	NodeSelector, Tolerations, Affinity, TopologySpreadConstraints []byte

	// The containers stay JSON until Needs is called.
	containers, initContainers []byte
	needs                      *Needs
}

// maxTemplateDepth is a CronJob's: a job template that holds a pod template.
const maxTemplateDepth = 2

// ErrMalformed is wrapped by the errors that an object's own JSON causes.
var ErrMalformed = errors.New("malformed object")

// ReadObject reads an object from JSON, which must not change while it is in use.
func ReadObject(data []byte) (*Object, error) {
	obj := new(Object)
	r := rawjson.Open(data)
	obj.Read(r)
	if err := r.Close(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return obj, nil
}

// Read fills o from the reader's next value.
func (o *Object) Read(r *rawjson.Reader) {
	r.RestartCount()
	o.read(r, 0)
	r.RestartCount()
}

// Pod returns the pod or pod template in o, and the JSON Pointer to it. It
// returns nil for a workload that lacks one.
func (o *Object) Pod() (pod *Object, pointer string) {
	switch {
	case o.Kind == KindPod:
		return o, ""
	case o.Kind == KindCronJob && o.template != nil:
		return o.template.template, "/spec/jobTemplate/spec/template"
	default:
		return o.template, "/spec/template"
	}
}

var specField, tolerationsField = []byte(`"f:spec"`), []byte(`"f:tolerations"`)

// WroteNoToleration reports whether the pod's managed fields show that only
// admission plugins gave it any.
func (o *Object) WroteNoToleration() bool {
	return bytes.Contains(o.managedFields, specField) && !bytes.Contains(o.managedFields, tolerationsField)
}

// JobAnnotations returns those of a CronJob's job template.
func (o *Object) JobAnnotations() Labels {
	if o.Kind != KindCronJob || o.template == nil {
		return nil
	}
	return o.template.Annotations
}

func (o *Object) read(r *rawjson.Reader, depth int) {
	start := r.Offset()
	for name := range r.Members() {
		switch string(name) {
		case "apiVersion":
			o.APIVersion = r.Text()
		case "kind":
			o.Kind = r.Text()
		case "metadata":
			o.hasMetadata = !r.IsNull()
			o.readMetadata(r)
		case "spec":
			o.Spec.Present = !r.IsNull()
			o.readSpec(r, depth)
		}
	}
	o.raw = r.Since(start)
}

func (o *Object) readMetadata(r *rawjson.Reader) {
	for name := range r.Members() {
		switch string(name) {
		case "name":
			o.Name = r.Text()
		case "namespace":
			o.Namespace = r.Text()
		case "uid":
			o.UID = r.Text()
		case "labels":
			o.hasLabels = !r.IsNull()
			o.readLabels(r)
		case "annotations":
			if !r.IsNull() {
				o.readAnnotations(r)
			}
		case "managedFields":
			o.managedFields = r.Any()
		case "ownerReferences":
			for range r.Elements() {
				o.readOwner(r)
			}
		}
	}
}

func (o *Object) readLabels(r *rawjson.Reader) {
	const usualLabels = 8
	labels := make([]Label, 0, usualLabels)
	for key := range r.Members() {
		labels = append(labels, Label{Key: r.Keep(key), Value: r.Text()})
	}
	o.Labels = Sorted(labels)
}

func (o *Object) readAnnotations(r *rawjson.Reader) {
	start := r.Offset()
	var ours []Label
	for key := range r.Members() {
		switch {
		case bytes.HasPrefix(key, []byte(KeyPrefix)):
			ours = append(ours, Label{Key: r.Keep(key), Value: r.Text()})
		case string(key) == corev1.MirrorPodAnnotationKey:
			o.Mirror = true
		}
	}
	o.Annotations, o.rawAnnotations = Sorted(ours), r.Since(start)
}

func (o *Object) readOwner(r *rawjson.Reader) {
	var owner Reference
	var controller bool
	for name := range r.Members() {
		switch string(name) {
		case "apiVersion":
			owner.APIVersion = r.Text()
		case "kind":
			owner.Kind = r.Text()
		case "name":
			owner.Name = r.Text()
		case "uid":
			owner.UID = r.Text()
		case "controller":
			controller = r.Bool()
		}
	}
	if controller {
		o.Controller = owner
	}
}

// readSpec takes a pod's spec and a workload's alike, since the kind may come
// later in the JSON and their fields do not overlap.
func (o *Object) readSpec(r *rawjson.Reader, depth int) {
	for name := range r.Members() {
		switch string(name) {
		case "nodeName":
			o.Spec.NodeName = r.Text()
		case "os":
			o.Spec.OS = readTextAt(r, "name")
		case "runtimeClassName":
			o.Spec.RuntimeClass = r.Text()
		case "containers":
			o.Spec.containers = r.Any()
		case "initContainers":
			o.Spec.initContainers = r.Any()
		case "schedulingGates":
			o.Spec.Gates = nil
			for range r.Elements() {
				o.Spec.Gates = append(o.Spec.Gates, readTextAt(r, "name"))
			}
		case "volumes":
			for range r.Elements() {
				o.Spec.readVolume(r)
			}
		case "nodeSelector":
			o.Spec.NodeSelector = r.Raw('{')
		case "tolerations":
			o.Spec.Tolerations = r.Raw('[')
		case "affinity":
			o.Spec.Affinity = r.Raw('{')
		case "topologySpreadConstraints":
			o.Spec.TopologySpreadConstraints = r.Raw('[')
		case "selector":
			o.readSelectorKeys(r)
		case "template", "jobTemplate":
			if depth < maxTemplateDepth && !r.IsNull() {
				o.template = new(Object)
				o.template.read(r, depth+1)
				o.SelectorKeys = append(o.SelectorKeys, o.template.SelectorKeys...)
			}
		}
	}
}

func (o *Object) readSelectorKeys(r *rawjson.Reader) {
	for name := range r.Members() {
		switch string(name) {
		case "matchLabels":
			for key := range r.Members() {
				o.SelectorKeys = append(o.SelectorKeys, r.Keep(key))
			}
		case "matchExpressions":
			for range r.Elements() {
				for name := range r.Members() {
					if string(name) == "key" {
						o.SelectorKeys = append(o.SelectorKeys, r.Text())
					}
				}
			}
		}
	}
	o.SelectorKeys = firstSelectorKeys(o.SelectorKeys)
}

// maxSelectorKeys bounds what the cache keeps of a tenant's workload.
const maxSelectorKeys = 32

func firstSelectorKeys(keys []string) []string {
	if slices.Sort(keys); len(keys) > maxSelectorKeys {
		return slices.Clone(keys[:maxSelectorKeys])
	}
	return keys
}

func (s *Spec) readVolume(r *rawjson.Reader) {
	for kind := range r.Members() {
		switch {
		case r.IsNull():
		case string(kind) == "persistentVolumeClaim":
			s.Claims = append(s.Claims, readTextAt(r, "claimName"))
		case string(kind) == "ephemeral":
			s.EphemeralClasses = append(s.EphemeralClasses, readTextAt(r, "volumeClaimTemplate", "spec", "storageClassName"))
		}
	}
}

// readTextAt reads the string at a path in the next value, or "".
func readTextAt(r *rawjson.Reader, path ...string) (text string) {
	if len(path) == 0 {
		return r.Text()
	}
	for name := range r.Members() {
		if string(name) == path[0] {
			text = readTextAt(r, path[1:]...)
		}
	}
	return text
}
