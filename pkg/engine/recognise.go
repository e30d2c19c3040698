package engine

import (
	"context"
	"fmt"

	"github.com/berth-k8s/berth/pkg/engine/catalog"
	"github.com/berth-k8s/berth/pkg/engine/match"
	"github.com/berth-k8s/berth/pkg/engine/record"
	"github.com/berth-k8s/berth/pkg/kube"
)

// pod is the result of the first stage: what a pod, or a workload's template,
// is. Later stages only read it.
type pod struct {
	// Object is the pod or the template, and is nil if a workload has none.
	// pointer leads to it from object, which is the pod or the workload.
	*kube.Object
	object  *kube.Object
	pointer string

	purpose   Purpose
	balancing Balancing
	slot      *int
	// storedTemplate is set at the admission of a workload. Its template
	// outlives settings and facts, so those wait for its pods.
	storedTemplate bool
	// If exemption is set, what follows may not be.
	exemption   Exemption
	restriction Restriction
	// trustsTwin is set if KubeVirt's labels on the pod are KubeVirt's own.
	trustsTwin bool

	namespace *Namespace
	record    *record.Record
	// trustsRecord is set unless the record is a mere claim.
	trustsRecord bool
	app          catalog.Pod
	// subject's labels lack the group that an earlier pass added.
	subject match.Subject
	top     owner
	managed bool
}

// recognise finds out what a pod is.
func recognise(ctx context.Context, policy *Policy, in *Input) (p pod, err error) {
	object := in.Object
	p = pod{object: object, purpose: in.Purpose, balancing: in.Balancing, slot: in.Slot, storedTemplate: in.Purpose == Admit && object.Kind != kube.KindPod}
	if p.Object, p.pointer = object.Pod(); p.Object == nil {
		p.exemption = NoTemplate
		return p, nil
	}
	if p.exemption, p.restriction = exemptionOf(in, len(policy.pools.reserved) > 0); p.exemption != NotExempt {
		return p, nil
	}
	p.trustsTwin = in.Purpose != Admit || !p.storedTemplate && isKubeVirtController(in.User)

	labels := p.Labels
	if p.record = record.Parse(p.Annotations.Get(RecordAnnotation)); p.groupIsOurs() {
		labels = labels.Without(GroupKey)
	}
	p.app = policy.catalog.Recognise(labels)
	// Refusing a managed workload would wedge its operator, and a patch would
	// start a fight. But only its template reaches a DaemonSet's pods.
	switch managed := object.Controller != (kube.Reference{}) || p.app.Reconciled(); {
	case managed && object.Kind == kube.KindDaemonSet:
		p.restriction = ManagedDaemonSet
	case managed && p.storedTemplate:
		p.exemption = ManagedWorkload
		return p, nil
	}

	if p.namespace, err = in.Facts.Namespace(ctx, object.Namespace); err != nil {
		return p, fmt.Errorf("reading the namespace: %w", err)
	}
	if p.namespace == nil {
		p.exemption = NamespaceLeftOut
		return p, nil
	}
	if p.top, err = findTop(ctx, in.Facts, object, p.Labels); err != nil {
		return p, err
	}
	p.app.SetOwners(catalog.Owners{
		Workload: p.top.Kind != kube.KindPod, Job: p.top.Kind == kube.KindJob || p.top.Kind == kube.KindCronJob, Template: p.isTemplate(),
		SelectorKeys: p.top.SelectorKeys, Controller: p.top.Controller, Affinity: p.Spec.Affinity,
	})
	p.managed = p.app.Reconciled() || p.top.Kind != kube.KindPod && p.top.Controller.Name != ""
	p.trustsRecord = p.record != nil && (in.Purpose != Admit || p.recordIsOurs(in.OldObject))
	p.subject = match.Subject{
		Application: p.app.Application, Instance: p.app.Instance, Role: p.app.Role, Kind: p.top.builtInKind(),
		Namespace: object.Namespace, Labels: labels, NamespaceLabels: p.namespace.labels,
	}
	return p, nil
}

func (p *pod) identity() Identity {
	return Identity{Application: p.subject.Application, Instance: p.subject.Instance, Role: p.subject.Role, Kind: p.subject.Kind}
}

// owner returns the topmost workload, else any other controller, else the pod.
func (p *pod) owner() kube.Reference {
	if p.top.Kind == kube.KindPod && p.Controller.Name != "" {
		return p.Controller
	}
	return p.top.Reference
}

func (p *pod) isTemplate() bool { return p.Object != p.object }

// groupIsOurs reports whether an earlier pass added the group label. In a
// template it never did.
func (p *pod) groupIsOurs() bool {
	return p.record != nil && p.record.Group != "" && !p.isTemplate() && p.record.Group == p.groupNote(p.Labels.Get(GroupKey))
}

// groupNote is the record of an added group. It names the pod's controller, so
// that a record copied into a template never takes away a label that a
// ReplicaSet selects on: it would create pods without end.
func (p *pod) groupNote(group string) string {
	if group == "" {
		return ""
	}
	return group + "@" + p.Controller.UID
}
