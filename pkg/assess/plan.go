package assess

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/simulate"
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

	// pods holds its template if it has none.
	pods []*simulate.Pod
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
func Plan(ctx context.Context, snapshot *simulate.Snapshot, today, proposed *engine.Policy) (*PlanReport, error) {
	none, err := engine.Compile(nil)
	if err != nil {
		return nil, err
	}
	p := planner{
		simulation: newSimulation(snapshot), effects: map[Workload]*Effect{},
		today: &decider{policy: today, facts: snapshot.Facts}, proposed: &decider{policy: proposed, facts: snapshot.Facts},
	}
	for _, pod := range slices.Concat(snapshot.Pods, snapshot.Templates) {
		if err := p.compare(ctx, pod); err != nil {
			return nil, err
		}
	}
	if err := p.findStranded(ctx, p.today, &decider{policy: none, facts: snapshot.Facts}); err != nil {
		return nil, err
	}
	report := &PlanReport{Effects: []*Effect{}, NotSimulated: notSimulated()}
	for _, effect := range p.effects {
		if err := p.findStall(ctx, effect); err != nil {
			return nil, err
		}
		report.add(effect)
	}
	slices.SortFunc(report.Effects, func(a, b *Effect) int { return a.Compare(b.Workload) })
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

type planner struct {
	*simulation
	today, proposed *decider
	diffs           recent[[2]*decision, Diff]
	effects         map[Workload]*Effect
	// pods holds those of all the effects, in the snapshot's order.
	pods []*simulate.Pod
}

// maxNotices bounds a workload's notices, which may name each pod's volume.
const maxNotices = 5

func (p *planner) compare(ctx context.Context, pod *simulate.Pod) error {
	if pod.IsTemplate() && p.effects[pod.Ref()] != nil {
		return nil // Its pods speak for it.
	}
	is, err := p.proposed.decide(ctx, pod)
	if is == nil {
		return err
	}
	was, err := p.today.decide(ctx, pod)
	if was == nil {
		return err
	}
	effect := p.effects[is.workloadOf(pod)]
	if effect == nil {
		effect = &Effect{Workload: is.workloadOf(pod), Changes: []Change{}}
		p.effects[effect.Workload] = effect
	}
	if effect.pods, p.pods = append(effect.pods, pod), append(p.pods, pod); !pod.IsTemplate() {
		effect.Pods++
	}
	diff, known := p.diffs[[2]*decision{was, is}]
	if !known {
		diff = diffOf(was.after, is.after)
		p.diffs.put([2]*decision{was, is}, diff)
	}
	if !diff.isEmpty() {
		effect.Changes = addChange(effect.Changes, pod, diff)
	}
	for _, notice := range is.Notices {
		if len(effect.Notices) < maxNotices && !slices.Contains(was.Notices, notice) && !slices.Contains(effect.Notices, notice) {
			effect.Notices = append(effect.Notices, notice)
		}
	}
	return nil
}

// findStranded leaves Anyway set for each workload that the other rules strand no less.
func (p *planner) findStranded(ctx context.Context, others ...*decider) error {
	err := p.strand(ctx, p.proposed, p.pods, func(workload Workload, pod *simulate.Pod, obstacles func() simulate.Obstacles) {
		effect := p.effects[workload]
		if effect.Stranded == nil {
			effect.Stranded = &Stranding{Pods: []string{}, Anyway: true, Obstacles: obstaclesOf(obstacles())}
		}
		if !pod.IsTemplate() {
			effect.Stranded.Pods = append(effect.Stranded.Pods, pod.Object.Name)
		}
	})
	for _, other := range others {
		var pods []*simulate.Pod
		for _, workload := range slices.SortedFunc(maps.Keys(p.effects), Workload.Compare) {
			if effect := p.effects[workload]; effect.Stranded != nil && effect.Stranded.Anyway {
				pods = append(pods, effect.pods...)
			}
		}
		counts := map[Workload]int{}
		err = cmp.Or(err, p.strand(ctx, other, pods, func(workload Workload, _ *simulate.Pod, _ func() simulate.Obstacles) { counts[workload]++ }))
		for workload, effect := range p.effects {
			if s := effect.Stranded; s != nil && counts[workload] < max(len(s.Pods), 1) {
				s.Anyway = false
			}
		}
	}
	return err
}

// findStall warns if the proposed rules stall a changed workload's next rollout, and today's do not.
func (p *planner) findStall(ctx context.Context, effect *Effect) error {
	if effect.Pods == 0 || len(effect.Changes) == 0 || effect.Stranded != nil {
		return nil
	}
	if stalls, err := p.stalls(ctx, p.proposed, effect.Workload, effect.pods[0]); !stalls {
		return err
	}
	stallsToday, err := p.stalls(ctx, p.today, effect.Workload, effect.pods[0])
	if !stallsToday {
		effect.Notices = append(effect.Notices, stalledRollout)
	}
	return err
}
