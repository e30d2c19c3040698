package engine

import (
	"context"
	"encoding/binary"
	"hash/maphash"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube"
)

// Input is all that a decision depends on, besides the policy.
type Input struct {
	Purpose Purpose
	// Object must have its Kind and Namespace.
	Object *kube.Object
	// OldObject is nil unless this admits an update.
	OldObject *kube.Object
	// User names the requester, at admission.
	User  string
	Facts Facts
	// Balancing matters at admission.
	Balancing Balancing
	// Slot, if set, is that of a pod with no ordinal, whatever its annotation says.
	Slot *int
}

// Purpose is what a decision is for.
type Purpose uint8

// The purposes. All but Admit take a mirror, DaemonSet or hotplug pod to be genuine.
const (
	// Admit answers the creation of a pod, or a write to a workload.
	Admit Purpose = iota
	// Preview places a pod, or a workload's pods, as admission would.
	Preview
	// Render writes every rule and setting into a pod or a template, for a
	// cluster that runs no webhook. It keeps no record, so what it wrote counts
	// as the pod's own afterwards.
	Render
	// Ungate places a gated pod as far as an update may. Use its Fields and Annotations, not its Patch.
	Ungate
)

// Key is equal, within one process, for the inputs that get the same decision.
type Key [2]uint64

// keySeeds are random, so no tenant can aim for another's key.
var keySeeds = [...]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// Key sums up an input, less what tells replicas apart without bearing on their
// placement: the names of a pod, its claims and its volumes, and per-pod labels
// that no rule names. The other facts must be the same for the keys compared.
func (p *Policy) Key(ctx context.Context, in *Input) (Key, error) {
	b := append(make(keyText, 0, 2<<10), byte(in.Purpose), byte(in.Balancing)).add(in.User)
	if in.Slot != nil {
		b = b.add("slot", strconv.Itoa(*in.Slot))
	}
	for _, object := range []*kube.Object{in.Object, in.OldObject} {
		if object == nil {
			continue
		}
		b = b.add(object.APIVersion, object.Kind, object.Namespace)
		pod, _ := object.Pod()
		if pod != object {
			b = p.addMetadata(b.add(object.Name).add(object.SelectorKeys...), object)
		}
		if pod == nil {
			continue
		}
		var err error
		if b, err = p.addSpec(ctx, p.addMetadata(b, pod), in.Facts, object); err != nil {
			return Key{}, err
		}
	}
	return Key{maphash.Bytes(keySeeds[0], b), maphash.Bytes(keySeeds[1], b)}, nil
}

// keyText is a sequence of texts, each after its length.
type keyText []byte

func (b keyText) add(texts ...string) keyText {
	for _, text := range texts {
		b = append(binary.AppendUvarint(b, uint64(len(text))), text...)
	}
	return b
}

func (p *Policy) addMetadata(b keyText, object *kube.Object) keyText {
	owner := object.Controller
	b = b.add(owner.APIVersion, owner.Kind, owner.Name, owner.UID, strconv.FormatBool(object.Mirror))
	for _, label := range object.Labels {
		if !slices.Contains(p.unseenLabels, label.Key) {
			b = b.add("label", label.Key, label.Value)
		}
	}
	for _, annotation := range object.Annotations {
		b = b.add("annotation", annotation.Key, annotation.Value)
	}
	return b
}

func (p *Policy) addSpec(ctx context.Context, b keyText, facts Facts, object *kube.Object) (keyText, error) {
	pod, _ := object.Pod()
	spec := &pod.Spec
	b = b.add(spec.NodeName, spec.OS, spec.RuntimeClass, strconv.FormatBool(pod.WroteNoToleration()), strconv.FormatBool(slices.Contains(spec.Gates, ShareGate)))
	for _, field := range [][]byte{spec.NodeSelector, spec.Tolerations, spec.Affinity, spec.TopologySpreadConstraints} {
		b = append(binary.AppendUvarint(b, uint64(len(field))), field...)
	}
	needs, err := spec.Needs()
	if err != nil {
		return nil, malformed(err)
	}
	for _, amount := range needs.Resources {
		if kube.IsDevice(amount.Resource) {
			b = binary.AppendVarint(b.add("device", amount.Resource), amount.Value)
		} else if p.readsRequests {
			b = b.add("resource", amount.Resource)
		}
	}
	for i := 0; p.readsImages && i < len(needs.Images); i++ {
		b = b.add("image", needs.Images[i])
	}
	err = eachStorage(ctx, facts, object, func(s storage) {
		b = append(b.add("claim"), byte(s.tie.Kind))
		if s.static.StaticVolumes != nil {
			b = s.static.AppendKey(b.add("static"))
		}
		for _, flag := range []bool{s.missing, s.pending, s.inTemplate, s.once} {
			b = strconv.AppendBool(b, flag)
		}
		for i := range s.terms {
			for _, requirements := range [][]corev1.NodeSelectorRequirement{s.terms[i].MatchExpressions, s.terms[i].MatchFields} {
				b = binary.AppendUvarint(b, uint64(len(requirements)))
				for _, r := range requirements {
					b = keyText(binary.AppendUvarint(b.add(r.Key, string(r.Operator)), uint64(len(r.Values)))).add(r.Values...)
				}
			}
		}
	})
	return b, err
}
