// Package assess holds a snapshot of a cluster against rules, and gives each
// report as a typed value: plan, audit and explain. It does no I/O.
package assess

import (
	"context"
	"fmt"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// Workload names a topmost owner, or a pod that has none.
type Workload = simulate.Ref

// decision is what rules make of a pod. Replicas share one.
type decision struct {
	*engine.Decision
	before, after scheduling.Items
	// changed is set if the pod is stored with other fields.
	changed bool
	// diff is worked out by the first that needs it.
	diff *Diff
}

// workloadOf returns the workload that a pod or a template belongs to.
func (d *decision) workloadOf(pod *simulate.Pod) Workload {
	if pod.HasController() {
		return Workload{Namespace: pod.Object.Namespace, Kind: d.Owner.Kind, Name: d.Owner.Name}
	}
	return pod.Ref()
}

// decider spares the engine what it has just worked out for another replica.
type decider struct {
	policy *engine.Policy
	facts  engine.Facts
	known  recent[engine.Key, *decision]
}

// decide returns nil if Berth leaves the pod alone.
func (d *decider) decide(ctx context.Context, pod *simulate.Pod) (*decision, error) {
	return d.decideWith(ctx, pod, d.facts)
}

func (d *decider) decideWith(ctx context.Context, pod *simulate.Pod, facts engine.Facts) (*decision, error) {
	input := engine.Input{Object: pod.Object, Purpose: engine.Preview, Facts: facts}
	key, err := d.policy.Key(ctx, &input)
	made, known := d.known[key]
	if err == nil && !known {
		made, err = preview(ctx, d.policy, &input)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", pod.Ref(), err)
	}
	d.known.put(key, made)
	return made, nil
}

func preview(ctx context.Context, policy *engine.Policy, input *engine.Input) (*decision, error) {
	made, err := policy.Decide(ctx, input)
	if err != nil || made.Skipped != engine.NotExempt {
		return nil, err
	}
	before, after, err := made.Fields()
	return &decision{Decision: made, before: before, after: after, changed: !before.Same(after)}, err
}

// recent is a cache that starts afresh when it is full. Replicas are listed together, so it can be small.
type recent[K comparable, V any] map[K]V

func (r *recent[K, V]) put(key K, value V) {
	const size = 512
	if *r == nil {
		*r = recent[K, V]{}
	} else if len(*r) >= size {
		clear(*r)
	}
	(*r)[key] = value
}
