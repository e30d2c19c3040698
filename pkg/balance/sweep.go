package balance

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-k8s/berth/pkg/cluster"
	"github.com/berth-k8s/berth/pkg/engine"
)

const (
	// maxConflicts is how often a sweep reads a pod again that keeps changing.
	maxConflicts = 5
	// sweepInterval is the pause between two lists of all unbound pods.
	sweepInterval = time.Second
)

// Sweep releases gated pods from outside the server, each to its first share.
type Sweep struct {
	Client *cluster.Client
	// Namespace is empty for all.
	Namespace string
	// Load is called if some pod is gated. If it fails, pods go without a share.
	Load func() (*engine.Policy, engine.Facts, error)
	// Linger is how long to go on looking, for replicas that have yet to stop gating.
	Linger time.Duration
}

// Run returns what became of each pod, also with an error. It finds those that lack the controller's label too.
func (s Sweep) Run(ctx context.Context) ([]Outcome, error) {
	outcomes := []Outcome{}
	for end := time.Now().Add(s.Linger); ; {
		last := !time.Now().Before(end)
		latest, err := s.once(ctx)
		outcomes = append(slices.DeleteFunc(outcomes, func(o Outcome) bool { return !o.Released }), latest...)
		if err != nil || last {
			return outcomes, err
		}
		select {
		case <-ctx.Done():
			return outcomes, ctx.Err()
		case <-time.After(sweepInterval):
		}
	}
}

func (s Sweep) once(ctx context.Context) ([]Outcome, error) {
	var gated []*corev1.Pod
	err := s.Client.EachUnboundPod(ctx, s.Namespace, func(pod *corev1.Pod) {
		if isGated(pod) {
			gated = append(gated, trim(pod))
		}
	})
	if err != nil || gated == nil {
		return nil, err
	}
	policy, facts, loadErr := s.Load()
	free := func(pod *corev1.Pod) (Outcome, error) {
		if loadErr != nil {
			return release(ctx, s.Client, pod, nil, loadErr)
		}
		decision, err := decide(ctx, policy, facts, pod, nil)
		return release(ctx, s.Client, pod, decision, err)
	}
	outcomes := make([]Outcome, len(gated))
	var writes errgroup.Group
	writes.SetLimit(parallelWrites)
	for i, pod := range gated {
		writes.Go(func() error {
			outcomes[i] = s.insist(ctx, pod, free)
			return nil
		})
	}
	err = writes.Wait()
	return slices.DeleteFunc(outcomes, func(o Outcome) bool { return o.Name == "" }), err
}

// insist returns the zero Outcome for a pod that has gone, or that another has released.
func (s Sweep) insist(ctx context.Context, pod *corev1.Pod, free func(*corev1.Pod) (Outcome, error)) Outcome {
	outcome, err := free(pod)
	for conflicts := 0; apierrors.IsConflict(err) && conflicts < maxConflicts; conflicts++ {
		var current *corev1.Pod
		if current, err = s.Client.GetPod(ctx, pod.Namespace, pod.Name); err != nil {
			break
		} else if !isGated(current) {
			return Outcome{}
		}
		outcome, err = free(trim(current))
	}
	switch {
	case apierrors.IsNotFound(err):
		return Outcome{}
	case err != nil:
		return Outcome{Namespace: pod.Namespace, Name: pod.Name, Problem: err.Error()}
	default:
		return outcome
	}
}
