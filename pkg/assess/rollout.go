package assess

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// simulation tries what would happen as pods are made again.
type simulation struct {
	*simulate.Cluster
	strategies map[Workload]simulate.Strategy
}

func newSimulation(snapshot *simulate.Snapshot) *simulation {
	s := &simulation{simulate.NewCluster(snapshot), map[Workload]simulate.Strategy{}}
	for _, template := range snapshot.Templates {
		s.strategies[template.Ref()] = template.Strategy
	}
	return s
}

// strand makes again every pod that is Pending or whose placement changes, and
// tells of those that find no node. The others stay where they are, and need
// only have some node that they could go to.
func (s *simulation) strand(ctx context.Context, rules *decider, pods []*simulate.Pod, stranded func(Workload, *simulate.Pod, func() simulate.Obstacles)) error {
	var all, moving []*simulate.Replacement
	workloads, moves := map[*simulate.Replacement]Workload{}, map[*simulate.Replacement]bool{}
	for _, pod := range pods {
		made, err := rules.decide(ctx, pod)
		if err != nil {
			return err
		} else if made == nil || pod.Template().Spec.NodeName != "" {
			continue
		}
		r, err := s.NewReplacement(ctx, pod, pod.Labels, made.after)
		if err != nil {
			return err
		}
		all, workloads[r] = append(all, r), made.workloadOf(pod)
		if r.Strategy = s.strategies[workloads[r]]; pod.IsPending() || made.changed && !pod.IsTemplate() {
			moving, moves[r] = append(moving, r), true
		}
	}
	defer s.Checkpoint()()
	s.Replace(moving)
	for _, r := range all {
		if moves[r] && !r.Bound() {
			stranded(workloads[r], r.Pod, func() simulate.Obstacles { return s.Obstacles(r) })
		} else if !r.Eligible() {
			stranded(workloads[r], r.Pod, func() simulate.Obstacles { return s.NodeObstacles(r) })
		}
	}
	return nil
}

var stalledRollout = engine.Notice{
	Reason:  "StalledRollout",
	Message: "a rolling update would stall, as its first new pod fits no node beside the old ones; delete an old pod, or set maxUnavailable to 1",
}

// stalls reports whether a workload starts a new revision's first pod while all
// the old ones run, and that pod would find no node.
func (s *simulation) stalls(ctx context.Context, rules *decider, workload Workload, pod *simulate.Pod) (bool, error) {
	if s.strategies[workload] != simulate.NewFirst {
		return false, nil
	}
	// Any hash will do that no pod has.
	next := pod.WithLabels(pod.Object.Labels.With(appsv1.DefaultDeploymentUniqueLabelKey, "next"))
	made, err := rules.decide(ctx, next)
	if made == nil {
		return false, err
	}
	r, err := s.NewReplacement(ctx, next, next.Object.Labels, made.after)
	return err == nil && !s.Fits(r), err
}
