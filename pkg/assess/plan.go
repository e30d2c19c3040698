package assess

import (
	"context"
	"slices"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// PlanReport is what other rules would do, as each pod is made again.
type PlanReport struct {
	// Pods and Workloads count what Berth would place.
	Pods      int `json:"pods"`
	Workloads int `json:"workloads"`
	// These count workloads, and leave out the trouble that today's rules give too.
	Changed  int `json:"changed"`
	Stranded int `json:"stranded"`
	Stalled  int `json:"stalled"`
	AtRisk   int `json:"atRisk"`
	// Held counts the workloads with a pod that its volume keeps from where the new rules would send it.
	Held int `json:"heldByVolume"`
	// OnClosedNodes run on nodes that a reserved pool would close to them, and Leaving are the DaemonSets among those.
	OnClosedNodes int `json:"onClosedNodes"`
	Leaving       int `json:"leaving"`
	Refused       int `json:"refused"`
	// Warnings counts the effects' notices.
	Warnings int `json:"warnings"`
	// Effects holds the workloads that change, or of which there is something to say.
	Effects []*Effect `json:"effects"`
	// UnmatchedRules names the proposed rules that match nothing in scope.
	UnmatchedRules []string `json:"unmatchedRules"`
	NotSimulated   []string `json:"notSimulated"`
}

// Fails reports whether the rules bring new trouble. If strict, a warning or a risk is trouble too.
func (r *PlanReport) Fails(strict bool) bool {
	return r.Stranded+r.Stalled+r.Leaving+r.Refused > 0 || strict && r.OnClosedNodes+r.AtRisk+r.Warnings > 0
}

// Effect is what would happen to one workload.
type Effect struct {
	Workload
	// Pods is how many it has now.
	Pods    int      `json:"pods"`
	Changes []Change `json:"changes"`
	// Notices are those that the new rules bring.
	Notices []engine.Notice `json:"notices,omitempty"`
	// At most one of these two is set: Stranded if pods should be expected to
	// stay Pending, and AtRisk if they would only after unlucky choices.
	Stranded *Stranding `json:"stranded,omitempty"`
	AtRisk   *Stranding `json:"atRisk,omitempty"`
	// Stalled is set if a rolling update should be expected to find no node for a new pod beside the old ones.
	Stalled *Stranding `json:"stalled,omitempty"`
	// NeedsRoom holds the pods that would wait for an autoscaler.
	NeedsRoom     *Shortfall `json:"needsRoom,omitempty"`
	OnClosedNodes []Trespass `json:"onClosedNodes,omitempty"`
	// Refused says why its new pods would not be admitted, if today they would.
	Refused string `json:"refused,omitempty"`
}

// Shortfall is some of a workload's pods, and what keeps the first of them off the nodes.
type Shortfall struct {
	// Pods is empty where it is a pod that does not exist yet. Of replicas that
	// compete for nodes, the number matters and the names do not.
	Pods []string `json:"pods"`
	Obstacles
}

// Stranding says which of a workload's pods would stay Pending.
type Stranding struct {
	Shortfall
	// Anyway is set if the same pods would fare no better under today's rules.
	Anyway bool `json:"anyway"`
	// DependsOnScheduler is set if some order of events leaves the workload no pod Pending.
	DependsOnScheduler bool `json:"dependsOnScheduler"`
	// Surge is set if it is about the new pod that a rolling update starts beside the old ones.
	Surge bool `json:"surge,omitempty"`
}

// The reasons of a plan's own notices.
const (
	StalledRollout   engine.Reason = "StalledRollout"
	EnforcedRuleLost engine.Reason = "EnforcedRuleLost"
	RuleOverridden   engine.Reason = "RuleOverridden"
)

var stalledRollout = engine.Notice{
	Reason:  StalledRollout,
	Message: "a rolling update would stall, as its first new pod fits no node beside the old ones; make room, or set maxUnavailable to 1",
}

func notSimulated(snapshot *simulate.Snapshot, capacity simulate.Capacity) []string {
	left := []string{"preemption", "free storage for new volumes", "limits on attached volumes", "resource claims", "other webhooks"}
	if capacity == simulate.Fixed {
		left = append(left, "nodes that an autoscaler would add")
	}
	if snapshot.ScopeOnly {
		left = append(left, "the pods of other namespaces")
	}
	return left
}

// Plan compares the placements of two policies.
func Plan(ctx context.Context, snapshot *simulate.Snapshot, today, proposed *engine.Policy, capacity simulate.Capacity) (*PlanReport, error) {
	c, err := compare(ctx, snapshot, newSimulation(snapshot, capacity), &decider{policy: today, facts: snapshot.Facts}, &decider{policy: proposed, facts: snapshot.Facts})
	if err != nil {
		return nil, err
	}
	if err := c.findTrespasses(ctx, snapshot); err != nil {
		return nil, err
	}
	if err := c.addForecasts(ctx); err != nil {
		return nil, err
	}
	report := &PlanReport{
		Pods: c.pods, Workloads: c.placed, Effects: []*Effect{}, NotSimulated: notSimulated(snapshot, capacity),
		UnmatchedRules: slices.DeleteFunc(listed(proposed.Rules()), func(name string) bool { return c.matched[name] }),
	}
	for _, effect := range c.effects {
		report.add(effect)
	}
	slices.SortFunc(report.Effects, func(a, b *Effect) int { return a.Compare(b.Workload) })
	return report, nil
}

func (r *PlanReport) add(e *Effect) {
	r.Changed += min(len(e.Changes), 1)
	r.Warnings += len(e.Notices)
	if slices.ContainsFunc(e.Notices, func(n engine.Notice) bool { return n.Reason == engine.VolumeConflict }) {
		r.Held++
	}
	r.countClosed(e)
	switch {
	case e.Stranded != nil && !e.Stranded.Anyway:
		r.Stranded++
	case e.Stalled != nil && !e.Stalled.Anyway:
		r.Stalled++
	case e.AtRisk != nil && !e.AtRisk.Anyway:
		r.AtRisk++
	}
	if len(e.Changes)+len(e.Notices)+len(e.OnClosedNodes)+len(e.Refused) > 0 || e.Stranded != nil || e.Stalled != nil || e.AtRisk != nil || e.NeedsRoom != nil {
		r.Effects = append(r.Effects, e)
	}
}

// manyTrials is how many it takes to say something of the odds.
const manyTrials = 16

// addForecasts tells new trouble from old by making the same pods again under both sets of rules.
func (c *comparison) addForecasts(ctx context.Context) error {
	c.markFollowers(c.all)
	ws := slices.DeleteFunc(c.all, func(w *workload) bool { return w.bystander && !w.follows })
	proposed, trials, err := c.forecast(ctx, ws)
	if err != nil {
		return err
	}
	troubled := func(f forecast) bool { return f.Failed+f.Stalled > 0 }
	anyTroubled := slices.ContainsFunc(proposed, troubled)
	var again []*workload
	for i, w := range ws {
		// A large plan saves time on those that change without trouble: under today's rules they need not move.
		settled := trials < manyTrials && len(c.effects[w.Workload].Changes) > 0 && !w.leads
		if troubled(proposed[i]) || anyTroubled && w.isRemade() && !settled {
			if err := c.decideAgain(ctx, c.today, w); err != nil {
				return err
			}
			again = append(again, w)
		}
	}
	today, _, err := c.forecast(ctx, again)
	if err != nil {
		return err
	}
	tighter := contested(proposed) > contested(today)
	for i, w := range ws {
		was := &forecast{}
		if len(again) > 0 && again[0] == w {
			was, again, today = &today[0], again[1:], today[1:]
		}
		c.effects[w.Workload].addForecast(&proposed[i], was, tighter)
	}
	return nil
}

// contested counts the pods that stay Pending at best, though each of them could have had a node.
func contested(forecasts []forecast) (pods int) {
	for i := range forecasts {
		pods += forecasts[i].Best - forecasts[i].Least
	}
	return pods
}

// addForecast takes tighter to mean that the proposed rules make workloads compete for more nodes than today's.
func (e *Effect) addForecast(is, was *forecast, tighter bool) {
	stranding := func(anyway bool) *Stranding {
		return &Stranding{Shortfall: shortfallOf(is.Pending), Anyway: anyway, DependsOnScheduler: is.Least == 0}
	}
	switch {
	case is.Failed == 0:
	case isLikely(is.Failed, is.Trials) && was.Failed == 0:
		e.Stranded = stranding(false)
	case is.Best > 0:
		e.Stranded = stranding(is.Least <= was.Least && is.Best <= was.Most && (!tighter || is.Best <= was.Best))
	default:
		e.AtRisk = stranding(was.Failed > 0)
	}
	if is.Stalled > 0 && e.Stranded == nil {
		e.addStall(is, was)
	}
	if is.OnNewNodes.Pods != nil {
		e.NeedsRoom = new(shortfallOf(is.OnNewNodes))
	}
}

func (e *Effect) addStall(is, was *forecast) {
	stall := &Stranding{Shortfall: shortfallOf(simulate.Shortfall{Obstacles: is.Stall}), DependsOnScheduler: is.Stalled < is.Trials, Surge: true}
	switch {
	case isLikely(is.Stalled, is.Trials):
		stall.Anyway = was.Best > 0 || was.Stalled > 0 && (stall.DependsOnScheduler || was.Stalled == was.Trials)
		if e.Stalled = stall; !stall.Anyway {
			e.Notices = append(e.Notices, stalledRollout)
		}
	case e.AtRisk == nil || e.AtRisk.Anyway && was.Stalled == 0:
		e.AtRisk, stall.Anyway = stall, was.Stalled+was.Best > 0
	}
}

// isLikely reports whether something happened in every trial, or in most of many.
func isLikely(times, trials int) bool {
	return times == trials || trials >= manyTrials && 2*times > trials
}

func shortfallOf(from simulate.Shortfall) Shortfall {
	s := Shortfall{Pods: []string{}, Obstacles: obstaclesOf(from.Obstacles)}
	for _, pod := range from.Pods {
		if !pod.IsTemplate() {
			s.Pods = append(s.Pods, pod.Name)
		}
	}
	return s
}
