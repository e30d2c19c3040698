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
func Plan(ctx context.Context, snapshot *Snapshot, today, proposed *engine.Policy) (*PlanReport, error) {
	none, err := engine.Compile(nil)
	if err != nil {
		return nil, err
	}
	report := &PlanReport{Effects: []*Effect{}, NotSimulated: notSimulated()}
	nodes := newNodeIndex(snapshot.Nodes)
	for _, subjects := range snapshot.namespaces() {
		p := planner{facts: snapshot.Facts, nodes: nodes, subjects: subjects, judge: judge{}, effects: map[Workload]*Effect{}}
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

func (p *planner) plan(ctx context.Context, today, proposed, none *engine.Policy) error {
	before, err := p.decideAll(ctx, today)
	if err != nil {
		return err
	}
	after, err := p.decideAll(ctx, proposed)
	if err != nil {
		return err
	}
	p.compare(before, after)

	l := newLayout(p.nodes, p.subjects)
	stranded, err := l.strand(ctx, p.facts, after)
	if len(stranded) == 0 {
		return err
	}
	for _, a := range stranded {
		effect, subject := p.effects[after[a.position].workload], p.subjects[a.position]
		if effect.Stranded == nil {
			effect.Stranded = &Stranding{Pods: []string{}, Anyway: true, Obstacles: l.obstacles(a)}
		}
		if subject.isPod() {
			effect.Stranded.Pods = append(effect.Stranded.Pods, subject.Object.Name)
		}
	}
	if excused, err := p.blame(ctx, before); !excused {
		return err
	}
	own, err := p.decideAll(ctx, none)
	if err == nil {
		_, err = p.blame(ctx, own)
	}
	return err
}

// decideAll has a verdict for each subject. A template has an empty one if its
// workload has pods to speak for it.
func (p *planner) decideAll(ctx context.Context, policy *engine.Policy) (verdicts []verdict, err error) {
	verdicts = make([]verdict, len(p.subjects))
	withPods := map[Workload]bool{}
	for i, s := range p.subjects {
		if !s.isPod() && withPods[Workload{s.Object.Namespace, s.Object.Kind, s.Object.Name}] {
			continue
		}
		if verdicts[i], err = p.judge.decide(ctx, policy, p.facts, s.Object); err != nil {
			return nil, err
		}
		withPods[verdicts[i].workload] = true
	}
	return verdicts, nil
}

func (p *planner) compare(before, after []verdict) {
	diffs := map[[2]*outcome]Diff{}
	for i, is := range after {
		was, subject := before[i], p.subjects[i]
		if is.outcome == nil || was.outcome == nil {
			after[i] = verdict{}
			continue
		}
		effect := p.effects[is.workload]
		if effect == nil {
			effect = &Effect{Workload: is.workload, Changes: []Change{}}
			p.effects[is.workload] = effect
		}
		if subject.isPod() {
			effect.Pods++
		}
		pair := [2]*outcome{was.outcome, is.outcome}
		diff, known := diffs[pair]
		if !known && was.outcome != is.outcome {
			diff = diffOf(valuesOf(&was.after), valuesOf(&is.after))
			diffs[pair] = diff
		}
		if !diff.isEmpty() {
			effect.Changes = addChange(effect.Changes, subject, diff)
		}
		for _, notice := range is.notices {
			if len(effect.Notices) < maxNotices && !slices.Contains(was.notices, notice) && !slices.Contains(effect.Notices, notice) {
				effect.Notices = append(effect.Notices, notice)
			}
		}
	}
}

// maxNotices bounds a workload's notices, which may name each pod's volume.
const maxNotices = 5

// blame clears Anyway where fewer pods are stranded under other verdicts, and
// reports whether any workload is still excused.
func (p *planner) blame(ctx context.Context, verdicts []verdict) (excused bool, err error) {
	stranded, err := newLayout(p.nodes, p.subjects).strand(ctx, p.facts, verdicts)
	if err != nil {
		return false, err
	}
	counts := map[Workload]int{}
	for _, a := range stranded {
		counts[verdicts[a.position].workload]++
	}
	for workload, effect := range p.effects {
		if s := effect.Stranded; s != nil {
			s.Anyway = s.Anyway && counts[workload] >= max(len(s.Pods), 1)
			excused = excused || s.Anyway
		}
	}
	return excused, nil
}
