package assess

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// startHold is for a pod whose replacement would not start, though a copy of the pod would find a node.
func (m *mover) startHold(ctx context.Context, move *Move, r *simulate.Replacement) (Hold, error) {
	claims, err := oneNodeClaims(ctx, m.snapshot.Facts, move.pod)
	if err != nil {
		return Hold{}, err
	}
	if i := slices.IndexFunc(claims, func(claim string) bool { return m.isShared(move.pod, claim) }); i >= 0 {
		return Hold{Reason: SharedClaim, detail: claims[i]}, nil
	}
	template := m.templates[move.Workload]
	if template == nil || template.Revision == "" || template.Revision == move.pod.Labels.Get(appsv1.StatefulSetRevisionLabel) {
		return Hold{}, nil
	}
	made, err := m.rules.decide(ctx, template)
	if made == nil {
		return Hold{}, err
	}
	next, err := m.replacement(ctx, template, made)
	if err != nil {
		return Hold{}, err
	}
	defer m.Checkpoint()()
	if m.Evict(r); m.fits(next) {
		return Hold{}, nil
	}
	return Hold{Reason: NewerTemplate, detail: firstConstraint(new(obstaclesOf(m.Obstacles(next))))}, nil
}

// oneNodeClaims returns a pod's claims that are ReadWriteOnce. The scheduler does not heed that; the new node just fails to attach them.
func oneNodeClaims(ctx context.Context, facts engine.Facts, pod *simulate.Pod) (names []string, _ error) {
	for _, name := range pod.Template().Spec.Claims {
		if claim, err := facts.Claim(ctx, pod.Object.Namespace, name); err != nil {
			return nil, err
		} else if claim.OneNode {
			names = append(names, name)
		}
	}
	return names, nil
}

// mount is a claim in use on a node.
type mount struct{ namespace, claim, node string }

// isShared reports whether another pod on the same node has the claim too.
func (m *mover) isShared(pod *simulate.Pod, claim string) bool {
	if m.mounts == nil {
		m.mounts = map[mount]int{}
		for _, other := range m.snapshot.Pods {
			for i, name := range other.Object.Spec.Claims {
				if other.Node != "" && !other.Terminating && !slices.Contains(other.Object.Spec.Claims[:i], name) {
					m.mounts[mount{other.Object.Namespace, name, other.Node}]++
				}
			}
		}
	}
	return m.mounts[mount{pod.Object.Namespace, claim, pod.Node}] > 1
}
