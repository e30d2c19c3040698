package assess

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/simulate"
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
	Remedy Remedy   `json:"remedy"`

	pods []*simulate.Pod
	// intended is the decision for its first pod.
	intended *decision
	// stranded counts the pods that would find no node if all were made again.
	stranded int
}

// Audit finds the pods that would be placed otherwise if made today, and the
// groups that break a hard preset. Of templates it looks only at DaemonSets'.
func Audit(ctx context.Context, snapshot *simulate.Snapshot, policy *engine.Policy, capacity simulate.Capacity) (*AuditReport, error) {
	a := auditor{
		simulation: newSimulation(snapshot, capacity), rules: &decider{policy: policy, facts: snapshot.Facts},
		findings: map[Workload]*Finding{}, findingOf: map[*simulate.Pod]*Finding{}, checked: map[peerGroup]bool{},
	}
	pods := slices.DeleteFunc(snapshot.InScope(), func(pod *simulate.Pod) bool {
		return pod.IsTemplate() && pod.Object.Kind != kube.KindDaemonSet
	})
	for _, pod := range pods {
		if err := a.audit(ctx, pod); err != nil {
			return nil, err
		}
	}
	// A group may span workloads. The one with a pod to move answers for it.
	for _, b := range a.breaches {
		f := cmp.Or(a.findingOf[b.move], b.foundIn)
		f.Breaches = append(f.Breaches, b)
	}
	if err := a.tryReplacements(ctx, pods); err != nil {
		return nil, err
	}
	return a.report(ctx)
}

// tryReplacements makes pods again as a plan does, so that no remedy takes a workload down.
func (a *auditor) tryReplacements(ctx context.Context, pods []*simulate.Pod) error {
	var workloads workloads
	for _, pod := range pods {
		if f := a.findingOf[pod]; f != nil && f.differs() {
			made, err := a.rules.decide(ctx, pod)
			if err != nil {
				return err
			}
			if _, err := workloads.add(ctx, a.simulation, pod, made); err != nil {
				return err
			}
		}
	}
	forecasts, _, err := a.forecast(ctx, workloads.all)
	for i := range forecasts {
		a.findings[workloads.all[i].Workload].stranded = forecasts[i].Best
	}
	return err
}

func (f *Finding) differs() bool { return len(f.Missed)+len(f.Outdated) > 0 }

type auditor struct {
	*simulation
	rules    *decider
	findings map[Workload]*Finding
	// findingOf lacks the pods that Berth leaves alone.
	findingOf map[*simulate.Pod]*Finding
	checked   map[peerGroup]bool
	breaches  []Breach
}

func (a *auditor) audit(ctx context.Context, pod *simulate.Pod) error {
	// A bound volume softens a preset for the pod, but the group still breaks it.
	intended, err := a.rules.decideWith(ctx, pod, boundOnly{a.rules.facts, ""})
	if intended == nil {
		return err
	}
	f := a.findings[intended.workloadOf(pod)]
	if f == nil {
		f = &Finding{Workload: intended.workloadOf(pod), Missed: []Change{}, Outdated: []Change{}, Breaches: []Breach{}, intended: intended}
		a.findings[f.Workload] = f
	}
	a.findingOf[pod] = f
	switch diff, err := a.rules.drift(ctx, pod); {
	case err != nil:
		return err
	case diff == nil:
	case pod.Template().Annotations.Has(engine.AppliedAnnotation):
		f.Outdated = addChange(f.Outdated, pod, *diff)
	default:
		f.Missed = addChange(f.Missed, pod, *diff)
	}
	if pod.IsTemplate() {
		return nil
	}
	f.pods = append(f.pods, pod)
	return a.checkPresets(ctx, f, pod, intended)
}

func (a *auditor) report(ctx context.Context) (_ *AuditReport, err error) {
	report := &AuditReport{Findings: []*Finding{}, Workloads: len(a.findings)}
	for _, f := range a.findings {
		if report.Pods += len(f.pods); !f.differs() && len(f.Breaches) == 0 {
			continue
		}
		if f.Remedy, err = a.remedy(ctx, f); err != nil {
			return nil, err
		}
		f.Zones = domainsOf(a.Census(zoneKeyOf(f.intended.presets), f.pods, f.intended.after), true)
		report.Findings = append(report.Findings, f)
	}
	slices.SortFunc(report.Findings, func(a, b *Finding) int { return a.Compare(b.Workload) })
	return report, nil
}

func zoneKeyOf(presets []engine.PresetInForce) string {
	for _, p := range presets {
		if p.Chosen.ZoneLevel() {
			return p.TopologyKey
		}
	}
	return corev1.LabelTopologyZone
}
