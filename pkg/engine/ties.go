package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine/guard"
	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// ties is what already fixes where a pod can run.
type ties struct {
	guard.Limits
	// runtime and namespace are what admission plugins add to the pod, and a
	// template has yet to get.
	runtime, namespace scheduling.Items
	// sharedClaim names a ReadWriteOnce claim that all its workload's pods mount.
	sharedClaim string
	// bindingClaim names one that exists, and will bind before the pod is scheduled.
	bindingClaim string
}

func (t *ties) emptied() ties {
	return ties{Limits: guard.Limits{Ties: emptied(t.Ties), Reaches: emptied(t.Reaches)}}
}

// read looks up all but the node that the pod names, which replace may yet take away.
func (t *ties) read(ctx context.Context, facts Facts, pod *pod, own scheduling.Items) error {
	if pod.Spec.OS != "" {
		t.addPinned(merge.OperatingSystem, pod.Spec.OS, scheduling.Items{scheduling.PairItem(kube.Label{Key: corev1.LabelOSStable, Value: pod.Spec.OS})})
	}
	if name := pod.Spec.RuntimeClass; name != "" {
		var err error
		if t.runtime, err = facts.RuntimeClass(ctx, name); err != nil {
			return fmt.Errorf("reading the RuntimeClass: %w", err)
		}
		t.addPinned(merge.RuntimeClass, name, t.runtime)
	}
	// The annotation means nothing unless PodNodeSelector is on, and then a pod has its pairs.
	if selector := pod.namespace.nodeSelector; pod.isTemplate() || !slices.ContainsFunc(selector, func(pair scheduling.Item) bool { return !own.Has(&pair) }) {
		t.namespace = selector
		t.addPinned(merge.NamespaceSelector, pod.object.Namespace, selector)
	}
	nodes := facts.Nodes()
	if slices.ContainsFunc(nodes.Devices(), pod.Spec.MayNeed) {
		needs, err := pod.Spec.Needs()
		if err != nil {
			return malformed(err)
		}
		t.Devices = slices.DeleteFunc(slices.Clone(needs.Resources), func(amount kube.Amount) bool { return !kube.IsDevice(amount.Resource) })
	}
	if pod.storedTemplate {
		return nil
	}
	return eachStorage(ctx, facts, pod.object, func(s storage) {
		if s.terms != nil {
			t.Add(s.tie, nodes.ReachOf(s.terms))
		}
		if s.static.StaticVolumes != nil {
			t.StaticClaims = append(t.StaticClaims, s.static)
		}
		// A claim that is not there yet may turn out to be anything.
		if s.pending || s.missing && s.inTemplate && nodes != nil {
			t.PendingClaim = s.claim
		}
		if s.pending {
			t.bindingClaim = s.claim
		}
		if s.once && s.inTemplate {
			t.sharedClaim = s.claim
		}
	})
}

func (t *ties) addPinned(kind merge.TieKind, name string, items scheduling.Items) {
	pairs := items.In(scheduling.NodeSelector)
	if len(pairs) == 0 {
		return
	}
	term := &scheduling.Term{}
	for i := range pairs {
		term.Requirements = append(term.Requirements, scheduling.EqualTo(pairs[i].Pair))
	}
	t.Add(merge.Tie{Kind: kind, Name: name, Terms: scheduling.Terms{term}}, nil)
}

// addNamedNode ties the pod to the nodes that it names. A list of several is a
// choice like any other, and goes with replace. It reports whether there is just one.
func (r *resolver) addNamedNode() (one bool) {
	terms := r.nodes.Naming(r.own)
	if name := r.pod.Spec.NodeName; name != "" {
		terms = []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: corev1.NodeSelectorOpIn, Values: []string{name}}}}}
	}
	var names []string
	for _, term := range terms {
		names = append(names, slices.Concat(term.MatchExpressions, term.MatchFields)[0].Values...)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if one = len(names) == 1; one || len(names) > 1 && !r.merge.Replaces(scheduling.NodeRequired, r.ownPosition) {
		r.ties.Add(merge.Tie{Kind: merge.NamedNode, Name: strings.Join(names, ", ")}, r.nodes.ReachOf(terms))
	}
	return one
}

// awaitVolume turns the sources' zones and regions into preferences while a claim may yet bind in any.
// If its volume is zonal, that decides the zone anyway. If it is not, the scheduler heeds the preference.
func (r *resolver) awaitVolume() {
	if r.ties.bindingClaim == "" {
		return
	}
	source, asked := r.merge.GiveUpAll(r.ownPosition, &merge.Tie{Kind: merge.UnboundClaim, Name: r.ties.bindingClaim}, r.nodes.IsZonal)
	for _, term := range asked {
		r.merge.Add(source, preferredItem(term))
	}
}

// spare gives the pod back what a replace took from it and a tie needs. Against
// an enforced rule that is only what narrows its nodes and is no tenant's to write.
func (r *resolver) spare(namesOneNode bool) error {
	var terms []*merge.Entry
	for i := range r.merge.Entries {
		e := &r.merge.Entries[i]
		if e.Tier != merge.Own || e.Fate != merge.Replaced {
			continue
		}
		if e.List == scheduling.NodeRequired {
			terms = append(terms, e)
			continue
		}
		tie, err := r.tieNeeding(&e.Item, r.sources[e.By].enforced(), namesOneNode)
		if err != nil {
			return err
		}
		if tie.Kind != merge.NoTie {
			r.keep(e, &tie)
		}
	}
	r.spareRequirements(terms, namesOneNode)
	return nil
}

func (r *resolver) keep(e *merge.Entry, tie *merge.Tie) {
	r.notices.addGuard(TieKept, "%s: replace keeps %s: %s needs it", r.sources[e.By].origin.name, strings.TrimSpace(e.List.String()+" "+printable(e.Key())), tieText(tie))
	e.Settle(merge.Kept, merge.NoSource)
}

func (r *resolver) tieNeeding(item *scheduling.Item, enforced, namesOneNode bool) (merge.Tie, error) {
	switch {
	case r.ties.namespace.Has(item):
		return merge.Tie{Kind: merge.NamespaceSelector, Name: r.pod.object.Namespace}, nil
	case item.List == scheduling.Tolerations && enforced:
	case r.ties.runtime.Has(item):
		return merge.Tie{Kind: merge.RuntimeClass, Name: r.pod.Spec.RuntimeClass}, nil
	case item.List == scheduling.NodeSelector:
		return r.tieOn(scheduling.EqualTo(item.Pair), enforced, namesOneNode), nil
	case item.List == scheduling.AntiRequired && r.operatorNeedsAntiAffinity(item, enforced):
		return merge.Tie{Kind: merge.Operator, Name: r.pod.app.Application}, nil
	case item.List == scheduling.Tolerations && kube.IsDevice(item.Key()) && r.pod.Spec.MayNeed(item.Key()):
		needs, err := r.pod.Spec.Needs()
		if err != nil || needs.Resources.Of(item.Key()) > 0 {
			return merge.Tie{Kind: merge.Device, Name: item.Key()}, malformed(err)
		}
	}
	return merge.Tie{}, nil
}

// tieOn returns the tie that needs one of the pod's own requirements on nodes, if any does.
func (r *resolver) tieOn(own scheduling.Requirement, enforced, namesOneNode bool) merge.Tie {
	is := own.Operator == corev1.NodeSelectorOpIn && len(own.Values) == 1
	switch {
	case r.pod.app.NeedsNodeLabel(own.Key.Name) && (!enforced || r.pod.trustsTwin):
		return merge.Tie{Kind: merge.Operator, Name: r.pod.app.Application}
	case enforced || !is:
	case namesOneNode && r.nodes.Names(own.Key, own.Values...):
		return merge.Tie{Kind: merge.NamedNode, Name: own.Values[0]}
	case own.Key.Name == corev1.LabelOSStable && own.Values[0] == r.pod.Spec.OS:
		return merge.Tie{Kind: merge.OperatingSystem, Name: r.pod.Spec.OS}
	}
	return merge.Tie{}
}

func (r *resolver) operatorNeedsAntiAffinity(item *scheduling.Item, enforced bool) bool {
	if enforced && !r.pod.trustsTwin {
		return false
	}
	selector, _ := kube.SelectorOf(item.PodTerm().LabelSelector)
	return slices.ContainsFunc(selector, func(req kube.Requirement) bool { return r.pod.app.NeedsAntiAffinity(req.Key) })
}

// spareRequirements cuts the pod's replaced terms down to what ties need. Terms
// are alternatives, so one that has no such requirement frees the pod of all.
func (r *resolver) spareRequirements(terms []*merge.Entry, namesOneNode bool) {
	var tie merge.Tie
	var spared scheduling.Terms
	for _, e := range terms {
		t := &scheduling.Term{}
		for _, requirement := range e.Term.Requirements {
			if needing := r.tieOn(requirement, r.sources[e.By].enforced(), namesOneNode); needing.Kind != merge.NoTie {
				tie, t.Requirements = needing, append(t.Requirements, requirement)
			}
		}
		if t.Empty() {
			return
		}
		spared = append(spared, t)
	}
	for i, e := range terms {
		by := e.By
		if r.keep(e, &tie); len(spared[i].Requirements) < len(e.Term.Requirements) {
			e.Term = spared[i]
			e.Settle(merge.Relaxed, by)
		}
	}
}

// tieText names a tie as the subject of a sentence.
func tieText(tie *merge.Tie) string {
	return [...]string{
		merge.NamedNode: "node ", merge.Volume: "volume ", merge.StorageClass: "storage class ", merge.OperatingSystem: "spec.os ",
		merge.RuntimeClass: "RuntimeClass ", merge.NamespaceSelector: "the node selector of namespace ", merge.Device: "device ", merge.Operator: "the operator of ",
		merge.StaticVolume: "a volume of storage class ", merge.UnboundClaim: "claim ", merge.OwnSelection: "the pod's own choice of nodes",
	}[tie.Kind] + printable(tie.Name)
}
