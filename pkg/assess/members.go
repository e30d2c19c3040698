package assess

import (
	"context"
	"errors"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// member is a pod or a template, and what Berth takes it for.
type member struct {
	*simulate.Pod
	*decision
	// Unless placed is set, the decision only says what the pod is.
	placed bool
}

func (m member) workload() Workload { return m.workloadOf(m.Pod) }

func (m member) runsOnce() bool {
	return m.RunsOnce || m.Object.Controller.Is(kube.KindJob)
}

// isUp reports whether the pod serves, and is to go on serving.
func isUp(pod *simulate.Pod) bool { return pod.Ready && !pod.Terminating }

// recogniser tells what a pod is, whether or not Berth places it.
type recogniser struct{ rules, outside *decider }

func newRecogniser(policy *engine.Policy, facts engine.Facts) recogniser {
	return recogniser{&decider{policy: policy, facts: facts}, &decider{policy: policy, facts: everywhere{facts}}}
}

// recognise returns a member with no decision for a pod that belongs to its node, as a DaemonSet's does.
func (r recogniser) recognise(ctx context.Context, pod *simulate.Pod) (member, error) {
	made, err := r.rules.decide(ctx, pod)
	placed := made != nil
	if !placed && err == nil {
		made, err = r.outside.decide(ctx, pod)
	}
	if errors.Is(err, kube.ErrMalformed) {
		// One tenant's object must not hide the others.
		made, err = &decision{owner: pod.Object.Controller}, nil
	}
	return member{pod, made, placed}, err
}
