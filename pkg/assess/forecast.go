package assess

import (
	"context"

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
type forecast struct {
	simulate.Outcome
	// stall is set if a rolling update would find no node for its first new pod.
	stall *simulate.Obstacles
}

// forecast replaces the pods that are to be made again, and then tries the
// rest in the cluster that this leaves. It changes nothing.
func (s *simulation) forecast(ctx context.Context, ws []*workload) (_ []forecast, trials int, err error) {
	defer s.Checkpoint()()
	forecasts, surges := make([]forecast, len(ws)), make([]*simulate.Replacement, len(ws))
	var rollouts []*simulate.Rollout
	var rolling []*forecast
	pods := 0
	for i, w := range ws {
		rollout, err := s.rollout(ctx, w)
		if err != nil {
			return nil, 0, err
		} else if len(rollout.Replacements) > 0 {
			rollouts, rolling, pods = append(rollouts, rollout), append(rolling, &forecasts[i]), pods+len(rollout.Replacements)
		}
		// The rollout that brings the change starts beside the old pods.
		if surges[i] = s.surge(w.Workload, w.replicas[0].Replacement); surges[i] != nil && w.isRemade() && !s.fits(surges[i]) {
			forecasts[i].stall = new(s.Obstacles(surges[i]))
		}
	}
	trials = simulate.Trials(pods)
	for i, outcome := range s.Roll(rollouts, trials) {
		rolling[i].Outcome = outcome
	}
	for i, w := range ws {
		f := &forecasts[i]
		s.tryTheRest(w, f, trials)
		// Every later one starts beside the new.
		if surges[i] != nil && f.stall == nil && f.Best == 0 && !s.try(surges[i], w, f) {
			f.stall = new(s.Obstacles(surges[i]))
		}
	}
	return forecasts, trials, nil
}

func (s *simulation) rollout(ctx context.Context, w *workload) (*simulate.Rollout, error) {
	rollout := &simulate.Rollout{Strategy: s.strategies[w.Workload], Late: w.follows}
	for _, r := range w.replicas {
		switch {
		case !r.remade:
		case !r.IsTemplate():
			rollout.Replacements = append(rollout.Replacements, r.Replacement)
		case w.Kind == kube.KindDaemonSet:
			stored, _ := scheduling.Read(nil, &r.Template().Spec) // The engine has read them.
			old, err := s.NewReplacement(ctx, r.Pod, r.Labels, stored.Items)
			if err != nil {
				return nil, err
			}
			rollout.Replacements = s.NewDaemons(old, r.Replacement)
		}
	}
	return rollout, nil
}

// tryTheRest adds the pods that stay where they are, but have no node to come
// back to, and a template whose first pod would find none.
func (s *simulation) tryTheRest(w *workload, f *forecast, trials int) {
	for _, replica := range w.replicas {
		r := replica.Replacement
		if replica.remade && !r.IsTemplate() || r.Template().Spec.NodeName != "" {
			continue
		}
		obstacles := s.NodeObstacles
		if r.Eligible() {
			if !r.IsTemplate() || w.Kind == kube.KindDaemonSet || s.try(r, w, f) {
				continue
			}
			obstacles = s.Obstacles
		}
		if f.Best == 0 {
			f.Pending = simulate.Shortfall{Obstacles: obstacles(r)}
		}
		f.Least, f.Best, f.Most, f.Failed, f.Pending.Pods = f.Least+1, f.Best+1, f.Most+1, trials, append(f.Pending.Pods, r.Pod)
	}
}

func (s *simulation) fits(r *simulate.Replacement) bool {
	fits, _ := s.Fits(r)
	return fits
}

// try reports whether one more pod fits. If that takes a new node, and the workload is changing, it notes so.
func (s *simulation) try(r *simulate.Replacement, w *workload, f *forecast) bool {
	fits, onNewNode := s.Fits(r)
	if onNewNode && w.isRemade() && f.OnNewNodes.Pods == nil {
		f.OnNewNodes = simulate.Shortfall{Pods: []*simulate.Pod{}, Obstacles: s.Obstacles(r)}
	}
	return fits
}

// surge returns a new revision's first pod, if the workload starts that while all its old ones run.
func (s *simulation) surge(workload Workload, r *simulate.Replacement) *simulate.Replacement {
	if s.strategies[workload] != simulate.NewFirst || r.IsTemplate() || !isScheduled(r.Pod) {
		return nil
	}
	return r.NextRevision(kube.KindNamed(workload.Kind).RevisionLabel)
}
