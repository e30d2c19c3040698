package engine

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine/guard"
	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube"
)

// Claim is a PersistentVolumeClaim. The zero Claim is one that does not exist.
type Claim struct {
	Exists bool
	// Volume is nil until the claim is bound, or one is reserved for it.
	Volume *Volume
	// Class is empty if it has none.
	Class string
	// OneNode is set if it is ReadWriteOnce: pods can share it only on one node.
	OneNode bool
	Request guard.Storage
}

// Volume is a PersistentVolume.
type Volume struct {
	Name string
	// Terms is nil if every node can reach it.
	Terms []corev1.NodeSelectorTerm
}

// StorageClass says when and where volumes are made.
type StorageClass struct {
	Name string
	// WaitsForPod is set for WaitForFirstConsumer.
	WaitsForPod bool
	// Terms is its allowedTopologies, or nil.
	Terms []corev1.NodeSelectorTerm
	// Static is set if it provisions nothing.
	Static *guard.StaticVolumes
}

// storage is all that a decision learns of one of a pod's claims.
type storage struct {
	claim string
	// terms is nil unless the tie leads to some nodes only.
	tie   merge.Tie
	terms []corev1.NodeSelectorTerm
	// static has no volumes unless the claim must take one of them.
	static guard.StaticClaim
	// pending is set if it will bind before the pod is scheduled, wherever that is.
	missing, pending bool
	// inTemplate is set if all the pods of a built-in workload mount it, and once if that takes one node.
	inTemplate, once bool
}

// maxClaims bounds the claims looked up for one pod: each may be a live read.
const maxClaims = 64

// eachStorage visits the claims of a pod, or of a workload's template.
func eachStorage(ctx context.Context, facts Facts, object *kube.Object, visit func(storage)) error {
	pod, _ := object.Pod()
	claims, ephemeral := pod.Spec.Claims, pod.Spec.EphemeralClasses
	for _, name := range claims[:min(len(claims), maxClaims)] {
		claim, err := facts.Claim(ctx, object.Namespace, name)
		s := storage{claim: name, missing: !claim.Exists, inTemplate: inTemplate(object, name), once: claim.OneNode, static: guard.StaticClaim{Storage: claim.Request}}
		switch {
		case claim.Volume != nil:
			s.tie, s.terms = merge.Tie{Kind: merge.Volume, Name: claim.Volume.Name}, claim.Volume.Terms
		case claim.Class != "":
			err = s.provision(ctx, facts, claim.Class, true)
		default:
			s.pending = claim.Exists
		}
		if err != nil {
			return fmt.Errorf("reading a claim: %w", err)
		}
		visit(s)
	}
	for _, class := range ephemeral[:min(len(ephemeral), maxClaims)] {
		s := storage{claim: "of an ephemeral volume"}
		if err := s.provision(ctx, facts, class, false); err != nil {
			return fmt.Errorf("reading a storage class: %w", err)
		}
		visit(s)
	}
	return nil
}

// provision is for a claim that is not bound. A class that does not exist binds at once.
func (s *storage) provision(ctx context.Context, facts Facts, name string, claimExists bool) error {
	class, err := facts.StorageClass(ctx, name)
	if class == nil {
		s.pending = claimExists
		return err
	}
	s.pending, s.tie, s.terms = !class.WaitsForPod, merge.Tie{Kind: merge.StorageClass, Name: class.Name}, class.Terms
	s.static.StaticVolumes = class.Static
	return nil
}

// inTemplate tells a workload's claim from one that a StatefulSet makes for each
// pod, which is named CLAIM-SET-ORDINAL. Other controllers may do either.
func inTemplate(object *kube.Object, claim string) bool {
	workload := kube.Reference{APIVersion: object.APIVersion, Kind: object.Kind, Name: object.Name}
	if object.Kind == kube.KindPod {
		workload = object.Controller
	}
	if workload.Is(kube.KindStatefulSet) {
		return !strings.HasSuffix(strings.TrimRight(claim, "0123456789"), "-"+workload.Name+"-")
	}
	kind := kube.KindOf(workload.APIVersion, workload.Kind)
	return kind != nil && kind.Makes != ""
}
