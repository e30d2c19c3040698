package assess

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// simulation tries what would happen as pods are made again.
type simulation struct {
	*simulate.Cluster
	strategies map[Workload]simulate.Strategy
}

func newSimulation(snapshot *simulate.Snapshot, capacity simulate.Capacity) *simulation {
	s := &simulation{simulate.NewCluster(snapshot, capacity), map[Workload]simulate.Strategy{}}
	for _, template := range snapshot.Templates {
		s.strategies[template.Ref()] = template.Strategy
	}
	return s
}

// forecast is how a workload would fare under some rules.
type forecast = simulate.Outcome

// forecast replaces the pods that are to be made again, and then tries the
// rest in the cluster that this leaves. It puts the cluster back, and uses the replicas up.
func (s *simulation) forecast(ctx context.Context, ws []*workload) (_ []forecast, trials int, err error) {
	defer s.Checkpoint()()
	rollouts, pods := make([]*simulate.Rollout, len(ws)), 0
	for i, w := range ws {
		if rollouts[i], err = s.rollout(ctx, w); err != nil {
			return nil, 0, err
		}
		if pods += len(rollouts[i].Replacements); rollouts[i].Spare != nil && rollouts[i].Replacements != nil {
			pods++
		}
	}
	trials = simulate.Trials(pods)
	forecasts := s.Roll(rollouts, trials)
	for i, w := range ws {
		if w.replicas[0].IsTemplate() {
			strandFirstPod(&forecasts[i])
		}
		s.strandIneligible(w, &forecasts[i])
	}
	return forecasts, trials, nil
}

func (s *simulation) rollout(ctx context.Context, w *workload) (*simulate.Rollout, error) {
	rollout, first := &simulate.Rollout{Strategy: s.strategies[w.Workload], Late: w.follows}, w.replicas[0]
	switch {
	case !first.IsTemplate():
		s.addPods(rollout, w)
	case w.Kind != kube.KindDaemonSet:
		if first.Eligible() && isScheduled(first.Pod) {
			rollout.Spare = first.Replacement
		}
	case first.remade:
		stored, _ := scheduling.Read(nil, &first.Template().Spec) // The engine has read them.
		old, err := s.NewReplacement(ctx, first.Pod, first.Labels, stored.Items)
		if err != nil {
			return nil, err
		}
		rollout.Replacements = s.NewDaemons(old, first.Replacement)
	}
	return rollout, nil
}

// addPods restarts a Deployment, as a whole and in a new revision, if any of its running pods is to be made again.
func (s *simulation) addPods(rollout *simulate.Rollout, w *workload) {
	restarts := w.Kind == kube.KindDeployment && slices.ContainsFunc(w.replicas, func(r replica) bool { return r.remade && r.Node != "" })
	for i := range w.replicas {
		r := &w.replicas[i]
		if r.remade = r.remade || restarts && isScheduled(r.Pod); r.remade {
			rollout.Replacements = append(rollout.Replacements, r.Replacement)
		}
	}
	if restarts {
		simulate.Revise(rollout.Replacements, appsv1.DefaultDeploymentUniqueLabelKey)
	}
	rollout.Spare = s.surge(w.Workload, w.replicas[0].Replacement)
}

// strandFirstPod is for a workload that has no pods, whose spare is thus no spare.
func strandFirstPod(f *forecast) {
	if f.Stalled > 0 {
		f.Failed, f.Least, f.Most, f.Pending = f.Stalled, f.Stalled/f.Trials, 1, simulate.Shortfall{Obstacles: f.Stall}
		f.Best, f.Stalled = f.Least, 0
	}
}

// strandIneligible adds a template, and the pods that stay where they are, if no node would take them at all.
func (s *simulation) strandIneligible(w *workload, f *forecast) {
	for _, r := range w.replicas {
		if r.remade && !r.IsTemplate() || r.Template().Spec.NodeName != "" || r.Eligible() {
			continue
		}
		if f.Best == 0 {
			f.Pending = simulate.Shortfall{Obstacles: s.NodeObstacles(r.Replacement)}
		}
		f.Least, f.Best, f.Most, f.Failed, f.Pending.Pods = f.Least+1, f.Best+1, f.Most+1, f.Trials, append(f.Pending.Pods, r.Pod)
	}
}

func (s *simulation) fits(r *simulate.Replacement) bool {
	fits, _ := s.Fits(r)
	return fits
}

// surge returns a new revision's first pod, if the workload starts that while all its old ones run.
func (s *simulation) surge(workload Workload, r *simulate.Replacement) *simulate.Replacement {
	if s.strategies[workload] != simulate.NewFirst || r.IsTemplate() || !isScheduled(r.Pod) {
		return nil
	}
	return r.NextRevision(kube.KindNamed(workload.Kind).RevisionLabel)
}
