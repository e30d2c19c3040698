package simulate

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// Replacement is a pod as it would be made again, or made from a template. It starts on no node.
type Replacement struct {
	podInfo
	// old is nil unless it replaces a pod of the snapshot.
	old *podInfo
	// Of its scheduling fields, fit holds those about nodes, and onPods the hard ones about other pods.
	fit    *nodeFit
	onPods scheduling.Items
	// revision is set for a pod of a new revision. It is the label that the stored pod has.
	revision *kube.Label
	// usable passes fit and the pod's volumes.
	usable  *nodeSet
	volumes []volume
	// constraints are compiled when it first looks for a node.
	constraints []constraint
	compiled    bool
}

// NewReplacement returns a pod's replacement, with these labels and scheduling fields.
func (c *Cluster) NewReplacement(ctx context.Context, pod *Pod, labels kube.Labels, items scheduling.Items) (*Replacement, error) {
	if pod.Object.Kind == kube.KindDaemonSet {
		items = withDaemonTolerations(items, pod.hostNetwork)
	}
	// A pod has been given what its RuntimeClass adds, and a template has not.
	if class := pod.Template().Spec.RuntimeClass; class != "" && pod.IsTemplate() {
		added, err := c.facts.RuntimeClass(ctx, class)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", pod.Ref(), err)
		}
		items = slices.Concat(items, added)
		items.Sort()
	}
	r := &Replacement{podInfo: podInfo{Pod: pod, labels: labels, place: nowhere}, old: c.stored[pod], fit: c.nodes.fitOf(items), onPods: c.hardOnPods(items)}
	r.usable = r.fit.usable
	for _, claim := range pod.Template().Spec.Claims {
		volume, err := c.volumeOf(ctx, pod.Object.Namespace, claim)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", pod.Ref(), err)
		} else if volume.nodeFit != nil {
			r.volumes, r.usable = append(r.volumes, volume), c.nodes.both(r.usable, volume.selected)
		}
	}
	return r, nil
}

func (c *Cluster) hardOnPods(items scheduling.Items) scheduling.Items {
	hard := make(scheduling.Items, 0, 4)
	for i := range items {
		if it := &items[i]; it.Hard || it.List == scheduling.PodRequired || it.List == scheduling.AntiRequired {
			hard = append(hard, *it)
		}
	}
	if !sameItems(hard, c.onPods) {
		c.onPods = slices.Clone(hard)
		for i := range c.onPods {
			// A key that was read from JSON holds all the text around it in memory.
			c.onPods[i].TopologyKey = strings.Clone(c.onPods[i].TopologyKey)
		}
	}
	return c.onPods
}

func sameItems(a, b scheduling.Items) bool {
	return slices.EqualFunc(a, b, func(a, b scheduling.Item) bool { return a.List == b.List && bytes.Equal(a.JSON, b.JSON) })
}

// Revise gives some replicas, before they look for a node, the label of a revision that no pod has.
func Revise(replicas []*Replacement, key string) {
	for i, r := range replicas {
		if r.revise(key); i > 0 && slices.Equal(r.labels, replicas[i-1].labels) && *r.revision == *replicas[i-1].revision {
			r.labels, r.revision = replicas[i-1].labels, replicas[i-1].revision
		}
	}
}

// revise makes whatever in the pod's fields selects its revision select the new one.
func (r *Replacement) revise(key string) {
	const mark = "+" // No label value has one.
	value := r.labels.Get(key)
	r.labels, r.revision = r.labels.With(key, value+mark), cmp.Or(r.revision, &kube.Label{Key: key, Value: value})
}

// NextRevision returns one more pod like this, of a revision that no pod has.
func (r *Replacement) NextRevision(key string) *Replacement {
	next := &Replacement{podInfo: podInfo{Pod: r.Pod, labels: r.labels, place: nowhere}, revision: r.revision, fit: r.fit, onPods: r.onPods, usable: r.usable, volumes: r.volumes}
	next.revise(key)
	return next
}

// withDaemonTolerations adds those that the DaemonSet controller gives each of its pods.
func withDaemonTolerations(items scheduling.Items, hostNetwork bool) scheduling.Items {
	var added scheduling.Typed
	tolerate := func(effect corev1.TaintEffect, keys ...string) {
		for _, key := range keys {
			added.Tolerations = append(added.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect})
		}
	}
	tolerate(corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
	if hostNetwork {
		tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
	}
	tolerations, _ := added.Encode() // These are valid.
	items = slices.Concat(items, tolerations)
	items.Sort()
	return items
}

// NewDaemons returns the pods that a DaemonSet gains if its template changes
// from one form to another: one for each node that only the second allows.
func (c *Cluster) NewDaemons(from, to *Replacement) (daemons []*Replacement) {
	for _, node := range to.usable.members {
		if !from.usable.has(int(node)) {
			only := c.nodes.where(func(other int) bool { return other == int(node) })
			daemons = append(daemons, &Replacement{podInfo: podInfo{Pod: to.Pod, labels: to.labels, place: nowhere}, onPods: to.onPods, fit: to.fit, usable: only})
		}
	}
	return daemons
}

// Eligible reports whether some node would take the pod if no other pod were in its way.
func (r *Replacement) Eligible() bool { return len(r.usable.members) > 0 }

// NodeName returns where Roll has put the pod, or "".
func (c *Cluster) NodeName(r *Replacement) string {
	if r.node == noNode {
		return ""
	}
	return c.nodes.all[r.node].Name
}

// Attracted reports whether the pod has required affinity to other pods.
func (r *Replacement) Attracted() bool { return len(r.onPods.In(scheduling.PodRequired)) > 0 }

// Targets returns the pods that an attracted pod must be near one of.
func (c *Cluster) Targets(r *Replacement) (pods []*Pod) {
	for _, pod := range c.affinityGroup(r, r.onPods.In(scheduling.PodRequired)).members {
		pods = append(pods, pod.Pod)
	}
	return pods
}
