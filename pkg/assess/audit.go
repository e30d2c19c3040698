package assess

import (
	"cmp"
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
	// managed is set if an operator compares its template; stalls, if a rolling
	// update would find no node for its first pod.
	managed, stalls bool
	// misfits counts the pods that would find no node if all were made again.
	misfits int
}

// Audit finds the pods that would be placed otherwise if made today, and the
// groups that break a hard preset. Of templates it looks only at DaemonSets'.
func Audit(ctx context.Context, snapshot *Snapshot, rules *Rules) (*AuditReport, error) {
	report := &AuditReport{Findings: []*Finding{}}
	nodes := newNodeIndex(snapshot.Nodes)
	for _, subjects := range snapshot.namespaces() {
		a := auditor{
			facts: snapshot.Facts, layout: newLayout(nodes, subjects),
			rules: rules, findings: map[Workload]*Finding{}, findingOf: make([]*Finding, len(subjects)), checked: map[group]bool{},
		}
		if err := a.auditAll(ctx); err != nil {
			return nil, err
		}
		for _, f := range a.findings {
			report.Workloads++
			report.Pods += len(f.pods)
			if len(f.Missed)+len(f.Outdated)+len(f.Breaches) > 0 {
				if err := a.tryRollout(ctx, f); err != nil {
					return nil, err
				}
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
	facts engine.Facts
	*layout
	rules    *Rules
	judge    judge
	findings map[Workload]*Finding
	// findingOf is by position. It is nil for a pod that Berth leaves alone.
	findingOf []*Finding
	checked   map[group]bool
	breaches  []foundBreach
}

func (a *auditor) auditAll(ctx context.Context) error {
	for i, s := range a.pods {
		if s.isPod() || s.Object.Kind == kindDaemonSet {
			if err := a.audit(ctx, i); err != nil {
				return err
			}
		}
	}
	// A group may span workloads. The one with a pod to move answers for it.
	for _, b := range a.breaches {
		f := cmp.Or(a.findingOf[b.move], b.foundIn)
		f.Breaches = append(f.Breaches, b.Breach)
	}
	return a.tryReplacements(ctx)
}

func (a *auditor) audit(ctx context.Context, position int) error {
	subject := a.pods[position]
	// A bound volume softens a preset for the pod, but the group still breaks it.
	intended, err := a.judge.decide(ctx, a.rules, boundOnly{a.facts, ""}, subject)
	if intended.outcome == nil {
		return err
	}
	f := a.findings[intended.workload]
	if f == nil {
		f = &Finding{
			Workload: intended.workload, Missed: []Change{}, Outdated: []Change{}, Breaches: []Breach{},
			zoneKey: zoneKeyOf(intended.presets), fit: a.nodes.fitOf(intended.after),
		}
		if f.managed, err = a.isManaged(ctx, subject, intended.owner); err != nil {
			return err
		}
		a.findings[f.Workload] = f
	}
	a.findingOf[position] = f
	switch diff, err := a.judge.drift(ctx, a.rules, a.facts, subject); {
	case err != nil:
		return err
	case diff == nil:
	case subject.pod().Annotations.Has(engine.AppliedAnnotation):
		f.Outdated = addChange(f.Outdated, subject, *diff)
	default:
		f.Missed = addChange(f.Missed, subject, *diff)
	}
	if !subject.isPod() {
		return nil
	}
	f.pods = append(f.pods, position)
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
