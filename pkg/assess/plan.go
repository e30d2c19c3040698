package assess

import (
	"context"
	"slices"

	"github.com/berth-k8s/berth/pkg/engine"
)

// PlanReport is what other rules would do, as each pod is made again.
type PlanReport struct {
	// Pods and Workloads count what Berth would place.
	Pods      int `json:"pods"`
	Workloads int `json:"workloads"`
	// Changed and Stranded count workloads; Stranded leaves out those that are so anyway.
	Changed  int `json:"changed"`
	Stranded int `json:"stranded"`
	// Effects holds the workloads that change or fit no node.
	Effects      []*Effect `json:"effects"`
	NotSimulated []string  `json:"notSimulated"`
}

// Effect is what would happen to one workload.
type Effect struct {
	Workload
	// Pods is how many it has now.
	Pods    int      `json:"pods"`
	Changes []Change `json:"changes"`
	// Notices are those that the new rules bring.
	Notices  []engine.Notice `json:"notices,omitempty"`
	Stranded *Stranding      `json:"stranded,omitempty"`
}

// Stranding says which of a workload's pods would stay Pending. Of replicas
// that compete for nodes, the number is certain and the names are not.
type Stranding struct {
	// Pods is empty where it is a template that fits no node.
	Pods []string `json:"pods"`
	// Anyway is set if as many are stranded both today and with no rules at all.
	Anyway bool `json:"anyway"`
	// Obstacles are those of the first.
	Obstacles
}

func notSimulated() []string {
	return []string{
		"free CPU, memory and other resources", "host ports", "preemption", "nodes that an autoscaler would add",
		"volumes that are not bound yet", "other webhooks", "other pods' anti-affinity", "pod affinity across namespaces",
	}
}

// Plan compares the placements of two policies.
func Plan(ctx context.Context, snapshot *Snapshot, today, proposed *Rules) (*PlanReport, error) {
	none, err := Compile(nil)
	if err != nil {
		return nil, err
	}
	report := &PlanReport{Effects: []*Effect{}, NotSimulated: notSimulated()}
	nodes := newNodeIndex(snapshot.Nodes)
	for _, subjects := range snapshot.namespaces() {
		p := planner{facts: snapshot.Facts, nodes: nodes, subjects: subjects, effects: map[Workload]*Effect{}}
		if err := p.plan(ctx, today, proposed, none); err != nil {
			return nil, err
		}
		for _, effect := range p.effects {
			report.add(effect)
		}
	}
	slices.SortFunc(report.Effects, func(a, b *Effect) int { return a.compare(b.Workload) })
	return report, nil
}

func (r *PlanReport) add(effect *Effect) {
	r.Workloads++
	r.Pods += effect.Pods
	if len(effect.Changes) > 0 {
		r.Changed++
	}
	if effect.Stranded != nil && !effect.Stranded.Anyway {
		r.Stranded++
	}
	if len(effect.Changes)+len(effect.Notices) > 0 || effect.Stranded != nil {
		r.Effects = append(r.Effects, effect)
	}
}

// planner plans for one namespace.
type planner struct {
	facts    engine.Facts
	nodes    *nodeIndex
	subjects []*Subject
	judge    judge
	effects  map[Workload]*Effect
}

func (p *planner) plan(ctx context.Context, today, proposed, none *Rules) error {
	demands := make([]demand, len(p.subjects))
	for i, s := range p.subjects {
		if !s.isPod() && p.effects[s.workload()] != nil {
			continue // Its pods speak for it.
		}
		is, err := p.judge.decide(ctx, proposed, p.facts, s)
		if err != nil {
			return err
		}
		was, err := p.judge.decide(ctx, today, p.facts, s)
		if err != nil {
			return err
		}
		if is.outcome != nil && was.outcome != nil {
			demands[i] = demandOf(is)
			p.compare(s, was, is)
		}
	}

	l := newLayout(p.nodes, p.subjects)
	stalled, err := p.stalledRollouts(ctx, l, demands, today, proposed)
	if err != nil {
		return err
	}
	stranded, err := l.strand(ctx, p.facts, demands)
	if err != nil {
		return err
	}
	for _, a := range stranded {
		effect, subject := p.effects[demands[a.position].workload], p.subjects[a.position]
		if effect.Stranded == nil {
			effect.Stranded = &Stranding{Pods: []string{}, Anyway: true, Obstacles: l.obstacles(a)}
		}
		if subject.isPod() {
			effect.Stranded.Pods = append(effect.Stranded.Pods, subject.Object.Name)
		}
	}
	for _, effect := range stalled {
		if effect.Stranded == nil {
			effect.Notices = append(effect.Notices, stalledRollout)
		}
	}
	if len(stranded) == 0 {
		return nil
	}
	if err := p.blame(ctx, today, demands); err != nil {
		return err
	}
	return p.blame(ctx, none, demands)
}

// maxNotices bounds a workload's notices, which may name each pod's volume.
const maxNotices = 5

func (p *planner) compare(subject *Subject, was, is verdict) {
	effect := p.effects[is.workload]
	if effect == nil {
		effect = &Effect{Workload: is.workload, Changes: []Change{}}
		p.effects[is.workload] = effect
	}
	if subject.isPod() {
		effect.Pods++
	}
	if diff := p.judge.diff(was.after, is.after); !diff.isEmpty() {
		effect.Changes = addChange(effect.Changes, subject, diff)
	}
	for _, notice := range is.notices {
		if len(effect.Notices) < maxNotices && !slices.Contains(was.notices, notice) && !slices.Contains(effect.Notices, notice) {
			effect.Notices = append(effect.Notices, notice)
		}
	}
}

// blame clears Anyway for each workload that other rules would strand less.
func (p *planner) blame(ctx context.Context, other *Rules, proposed []demand) error {
	demands := make([]demand, len(proposed))
	for i, d := range proposed {
		if effect := p.effects[d.workload]; effect != nil && effect.Stranded != nil && effect.Stranded.Anyway {
			v, err := p.judge.decide(ctx, other, p.facts, p.subjects[i])
			if err != nil {
				return err
			}
			demands[i] = demandOf(v)
		}
	}
	stranded, err := newLayout(p.nodes, p.subjects).strand(ctx, p.facts, demands)
	counts := map[Workload]int{}
	for _, a := range stranded {
		counts[demands[a.position].workload]++
	}
	for workload, effect := range p.effects {
		if s := effect.Stranded; s != nil && counts[workload] < max(len(s.Pods), 1) {
			s.Anyway = false
		}
	}
	return err
}
