package assess

import (
	"context"
	"errors"
	"slices"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// followersOf returns a pod of each other workload that requires this pod's company, and could be made again as things stand.
func (m *mover) followersOf(ctx context.Context, pod *simulate.Pod) ([]*simulate.Replacement, error) {
	if m.followers == nil {
		if err := m.indexFollowers(ctx); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(slices.Clone(m.followers[pod]), func(r *simulate.Replacement) bool { return m.moved.Has(r.Pod) || !m.couldReturn(r) }), nil
}

// indexFollowers lets one replica speak for each workload.
func (m *mover) indexFollowers(ctx context.Context) error {
	m.followers = map[*simulate.Pod][]*simulate.Replacement{}
	seen := map[Workload]bool{}
	for _, pod := range m.snapshot.Pods {
		if !pod.HasAffinity || !pod.HasController() || pod.Node == "" || pod.Terminating {
			continue
		}
		made, err := m.rules.decideAnywhere(ctx, pod)
		if err != nil && !errors.Is(err, kube.ErrMalformed) {
			return err
		} else if made == nil || seen[made.workloadOf(pod)] {
			continue
		}
		seen[made.workloadOf(pod)] = true
		r, err := m.replacement(ctx, pod, made)
		if err != nil {
			return err
		} else if !r.Attracted() {
			continue
		}
		for _, target := range m.Targets(r) {
			if f := m.findingOf[target]; f != nil && f.Workload != made.workloadOf(pod) {
				m.followers[target] = append(m.followers[target], r)
			}
		}
	}
	return nil
}

func (m *mover) couldReturn(r *simulate.Replacement) bool {
	defer m.Checkpoint()()
	m.Evict(r)
	return m.fits(r)
}

// followerHold is asked once the move has been simulated.
func (m *mover) followerHold(followers []*simulate.Replacement) Hold {
	if i := slices.IndexFunc(followers, func(r *simulate.Replacement) bool { return !m.couldReturn(r) }); i >= 0 {
		return Hold{Reason: Followed, detail: followers[i].Ref().String()}
	}
	return Hold{}
}
