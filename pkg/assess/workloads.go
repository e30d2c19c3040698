package assess

import (
	"context"
	"slices"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// workload holds a workload's pods, or else its template.
type workload struct {
	Workload
	replicas []replica
	// follows is set if its pods must be near those of another workload that are made again, and leads on that one.
	follows, leads bool
	// bystander is set if it is of interest only as a follower.
	bystander bool
}

// replica is a pod, as it would be if made again.
type replica struct {
	*simulate.Replacement
	// remade is set if the simulation makes it again.
	remade bool
}

// workloads keeps them in the order of their first pods. The zero value is ready for use.
type workloads struct {
	all    []*workload
	byName map[Workload]*workload
}

// add has a pod made again if its fields would change, or if it waits for the scheduler.
func (ws *workloads) add(ctx context.Context, s *simulation, pod *simulate.Pod, made *decision) (*workload, error) {
	w := ws.byName[made.workloadOf(pod)]
	if w == nil {
		if ws.byName == nil {
			ws.byName = map[Workload]*workload{}
		}
		w = &workload{Workload: made.workloadOf(pod)}
		ws.all, ws.byName[w.Workload] = append(ws.all, w), w
	}
	r, err := s.replacement(ctx, pod, made)
	w.replicas = append(w.replicas, replica{r, (made.changed || pod.IsPending()) && isScheduled(pod)})
	return w, err
}

// isScheduled reports whether a pod's replacement would go straight to the scheduler.
func isScheduled(pod *simulate.Pod) bool {
	return pod.Template().Spec.NodeName == "" && (pod.Waiting == nil || len(pod.Waiting.Gates) == 0)
}

func (w *workload) isRemade() bool {
	return slices.ContainsFunc(w.replicas, func(r replica) bool { return r.remade })
}

// decideAgain has other rules speak for the same pods.
func (s *simulation) decideAgain(ctx context.Context, rules *decider, w *workload) error {
	for i, old := range w.replicas {
		made, err := rules.decideAnywhere(ctx, old.Pod)
		if made == nil {
			return err
		}
		if w.replicas[i].Replacement, err = s.replacement(ctx, old.Pod, made); err != nil {
			return err
		}
	}
	return nil
}

// replacement keeps the pod's present labels, since whoever added some will do so again.
func (s *simulation) replacement(ctx context.Context, pod *simulate.Pod, made *decision) (*simulate.Replacement, error) {
	labels := pod.Labels
	if made.group != labels.Get(engine.GroupKey) {
		if labels = labels.Without(engine.GroupKey); made.group != "" {
			labels = labels.With(engine.GroupKey, made.group)
		}
	}
	return s.NewReplacement(ctx, pod, labels, made.after)
}

// markFollowers has those pods made again too that must be near the ones that are, and so on.
func (s *simulation) markFollowers(ws []*workload) {
	attracted := slices.DeleteFunc(slices.Clone(ws), func(w *workload) bool { return w.replicas[0].IsTemplate() || !w.replicas[0].Attracted() })
	if len(attracted) == 0 {
		return
	}
	leaders := map[*simulate.Pod]*workload{}
	note := func(w *workload) {
		for _, r := range w.replicas {
			if r.remade {
				leaders[r.Pod] = w
			}
		}
	}
	for _, w := range ws {
		note(w)
	}
	for left := len(attracted) + 1; len(attracted) < left; {
		left = len(attracted)
		attracted = slices.DeleteFunc(attracted, func(w *workload) bool {
			for _, pod := range s.Targets(w.replicas[0].Replacement) {
				if leader := leaders[pod]; leader != nil && leader != w {
					w.follows, leader.leads = true, true
				}
			}
			if w.follows {
				for i := range w.replicas {
					w.replicas[i].remade = isScheduled(w.replicas[i].Pod)
				}
				note(w)
			}
			return w.follows
		})
	}
}
