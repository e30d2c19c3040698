package engine

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/engine/preset"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

const (
	// maxClaims bounds the claims looked up for one pod: each may be a live read.
	maxClaims = 64
	// maxCheckedSize bounds the bytes of a pod's own that are tried on every node.
	maxCheckedSize = 8 << 10
)

// guardPreset sets the form of a preset: its soft one, where the hard one could
// keep the pod Pending for good. Enforced presets stay hard.
func (r *run) guardPreset(ctx context.Context, p *presetInForce) error {
	s := r.sources[p.source]
	p.form = p.chosen
	if s.enforced {
		if p.chosen == ruleset.SingleZone {
			r.clearWayFor(p)
		}
		return nil
	}
	p.params.Zoneless = p.chosen.ZoneLevel() && r.facts.Nodes().allLack(p.params.ZoneKey)
	if !preset.Hard(p.chosen) {
		return nil
	}
	if err := r.readVolumes(ctx); err != nil {
		return err
	}
	soften := func(reason, cause string) {
		p.form = preset.Soft(p.chosen)
		r.guard(reason, "%s: %s softened to %s: %s", s.label, p.chosen, p.form, cause)
	}
	switch {
	case len(r.volumes) > 0:
		soften(reasonBoundVolume, "the pod's volume is already tied to some nodes")
	case p.params.Zoneless:
		soften(reasonNoZones, "no node has the label "+p.params.ZoneKey)
	case p.chosen == ruleset.SingleZone:
		if rivals := r.rivalsOf(p); len(rivals) > 0 {
			soften(reasonZoneConflict, fmt.Sprintf("%s has %s", r.sources[rivals[0].Source].label, rivals[0].List))
		}
	}
	return nil
}

// rivalsOf returns the entries that singleZone cannot be relied on to hold
// beside. Any other required pod affinity is one: a single pod must match all
// the terms, and a group's first pod must match them itself.
func (r *run) rivalsOf(p *presetInForce) []*merge.Entry {
	var rivals []*merge.Entry
	ours := &preset.Append(nil, p.chosen, &p.params)[0]
	for i := range r.merge.Entries {
		e := &r.merge.Entries[i]
		onZones := e.Key == p.params.ZoneKey
		switch {
		case !e.Live():
		case e.List == merge.PodRequired && !e.Equal(ours),
			e.List == merge.AntiRequired && onZones,
			e.List == merge.Spread && onZones && e.Value == string(corev1.DoNotSchedule):
			rivals = append(rivals, e)
		}
	}
	return rivals
}

// clearWayFor drops an enforced singleZone's rivals, but for a stronger rule's.
func (r *run) clearWayFor(p *presetInForce) {
	for _, rival := range r.rivalsOf(p) {
		if rival.Source > p.source {
			continue
		}
		rival.Settle(merge.Dropped, p.source)
		r.guard(reasonZoneConflict, "%s: %s dropped: %s enforces %s", r.sources[rival.Source].label, rival.List, r.sources[p.source].label, p.chosen)
	}
}

// readVolumes looks the pod's claims up, once. A stored template outlives any
// such fact, so the guards wait for its pods.
func (r *run) readVolumes(ctx context.Context) error {
	if r.volumesRead || r.templateOnly {
		return nil
	}
	r.volumesRead = true
	claims := r.pod.Spec.Claims
	for _, claim := range claims[:min(len(claims), maxClaims)] {
		volume, err := r.facts.Volume(ctx, r.object.Namespace, claim)
		if err != nil {
			return fmt.Errorf("reading a claim's volume: %w", err)
		}
		if volume != nil && len(volume.Terms) > 0 {
			r.volumes = append(r.volumes, merge.Volume{Name: volume.Name, Terms: volume.Terms, NodeNamed: r.facts.Nodes().named})
		}
	}
	return nil
}

// checkUsableNode only warns, since an autoscaler may add the node.
func (r *run) checkUsableNode() {
	if len(r.pod.Spec.Affinity)+len(r.pod.Spec.Tolerations) > maxCheckedSize {
		return
	}
	if !r.merge.InjectsNodeConstraint(r.own) || !r.facts.Nodes().allRefuse(r.after) {
		return
	}
	var wanted []string
	for _, pair := range r.after.In(merge.NodeSelector) {
		wanted = append(wanted, pair.Key+"="+pair.Value)
	}
	if len(r.after.In(merge.NodeRequired)) > 0 {
		wanted = append(wanted, "required node affinity")
	}
	r.guard(reasonNoUsableNode, "%s: no schedulable node that the pod tolerates has %s", printable(r.applied()), printable(strings.Join(wanted, ", ")))
}
