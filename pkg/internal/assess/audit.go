package assess

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
)

// AuditReport is how a cluster's pods differ from today's rules.
type AuditReport struct {
	// Pods and Workloads count what Berth places.
	Pods      int        `json:"pods"`
	Workloads int        `json:"workloads"`
	Findings  []*Finding `json:"findings"`
}

// Finding is what is wrong with one workload.
type Finding struct {
	Workload
	// Missed holds the pods that Berth never placed: they were made while it was
	// down, or before any rule for them. Outdated holds those that it placed otherwise.
	Missed   []Change `json:"missed"`
	Outdated []Change `json:"outdated"`
	Breaches []Breach `json:"breaches"`
	// Zones counts its pods in each zone that has one, or could.
	Zones  []Domain `json:"zones"`
	Remedy string   `json:"remedy"`

	pods    []int
	zoneKey string
	fit     *nodeFit
}

// Audit finds the pods that would be placed otherwise if made today, and the
// groups that break a hard preset. Of templates it looks only at DaemonSets'.
func Audit(ctx context.Context, snapshot *Snapshot, policy *engine.Policy) (*AuditReport, error) {
	report := &AuditReport{Findings: []*Finding{}}
	nodes := newNodeIndex(snapshot.Nodes)
	for _, subjects := range snapshot.namespaces() {
		a := auditor{
			policy: policy, facts: snapshot.Facts, layout: newLayout(nodes, subjects),
			judge: judge{}, findings: map[Workload]*Finding{}, checked: map[group]bool{},
		}
		for i, s := range subjects {
			if s.isPod() || s.Object.Kind == kindDaemonSet {
				if err := a.audit(ctx, i); err != nil {
					return nil, err
				}
			}
		}
		for _, f := range a.findings {
			report.Workloads++
			report.Pods += len(f.pods)
			if len(f.Missed)+len(f.Outdated)+len(f.Breaches) > 0 {
				f.Zones, f.Remedy = a.census(f.zoneKey, f.pods, f.fit.usable).domains(true), f.remedy()
				report.Findings = append(report.Findings, f)
			}
		}
	}
	slices.SortFunc(report.Findings, func(a, b *Finding) int { return a.compare(b.Workload) })
	return report, nil
}

// auditor audits one namespace.
type auditor struct {
	policy *engine.Policy
	facts  engine.Facts
	*layout
	judge    judge
	findings map[Workload]*Finding
	checked  map[group]bool
}

func (a *auditor) audit(ctx context.Context, position int) error {
	subject := a.pods[position]
	today, err := a.judge.decide(ctx, a.policy, a.facts, subject.Object)
	if today.outcome == nil {
		return err
	}
	f := a.findings[today.workload]
	if f == nil {
		f = &Finding{
			Workload: today.workload, Missed: []Change{}, Outdated: []Change{}, Breaches: []Breach{},
			zoneKey: zoneKeyOf(today.presets), fit: a.nodes.fitOf(today.outcome),
		}
		a.findings[today.workload] = f
	}
	if fine, err := a.judge.wasRight(ctx, a.policy, a.facts, subject, today); err != nil {
		return err
	} else if !fine && subject.pod().Annotations.Has(engine.AppliedAnnotation) {
		f.Outdated = addChange(f.Outdated, subject, today.diff)
	} else if !fine {
		f.Missed = addChange(f.Missed, subject, today.diff)
	}
	if !subject.isPod() {
		return nil
	}
	f.pods = append(f.pods, position)

	// A bound volume softens a preset for the pod, but the group still breaks it.
	intended := today
	if slices.ContainsFunc(today.presets, func(p engine.PresetInForce) bool { return p.Form != p.Chosen }) && len(subject.Object.Spec.Claims) > 0 {
		if intended, err = a.judge.decide(ctx, a.policy, boundOnly{a.facts, ""}, subject.Object); err != nil {
			return err
		}
	}
	return a.checkPresets(ctx, f, subject, intended.outcome)
}

func zoneKeyOf(presets []engine.PresetInForce) string {
	for _, p := range presets {
		if p.Chosen.ZoneLevel() {
			return p.TopologyKey
		}
	}
	return corev1.LabelTopologyZone
}
