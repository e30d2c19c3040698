// Package assess holds a snapshot of a cluster against rules, and gives each
// report as a typed value: plan, audit and explain. It does no I/O.
package assess

import (
	"context"
	"fmt"
	"slices"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/engine/catalog"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// Workload names a topmost owner, or a pod that has none.
type Workload = simulate.Ref

// decision is what the reports keep of the engine's. Replicas share one.
type decision struct {
	owner   kube.Reference
	managed bool
	app     catalog.Pod
	peers   kube.Selector
	// group is the pod's berth.dev/group label, which a setting may add.
	group string
	after scheduling.Items
	// written holds the hard constraints on other pods that a source spells out, in place of a preset.
	written scheduling.Items
	// changed is set if the pod is stored with other fields.
	changed bool
	// rules names those that matched, sources all but the pod itself, and enforced the enforced ones.
	rules, sources, enforced []string
	overridden               []engine.Entry
	overrulings              []engine.Overruling
	presets                  []engine.PresetInForce
	notices                  []engine.Notice
	split                    *engine.Split
	// refusal and shutout are set if a reserved pool leaves the pod no node.
	refusal string
	shutout *engine.Shutout
	// diff is worked out by the first that needs it.
	diff *Diff
}

// workloadOf returns the workload that a pod or a template belongs to.
func (d *decision) workloadOf(pod *simulate.Pod) Workload {
	if pod.HasController() {
		return Workload{Namespace: pod.Object.Namespace, Kind: d.owner.Kind, Name: d.owner.Name}
	}
	return pod.Ref()
}

// decider spares the engine what it has just worked out for another replica.
type decider struct {
	policy *engine.Policy
	facts  engine.Facts
	known  recent[engine.Key, *decision]
	// slots holds those that the replacements of pods with none would get.
	slots map[simulate.Ref]int
	// ruleless is made when decideAnywhere first needs it.
	ruleless *decider
}

// decide returns nil if Berth leaves the pod alone.
func (d *decider) decide(ctx context.Context, pod *simulate.Pod) (*decision, error) {
	return d.decideWith(ctx, pod, d.facts)
}

// decideInSlot takes nil for the pod's own.
func (d *decider) decideInSlot(ctx context.Context, pod *simulate.Pod, facts engine.Facts, slot *int) (*decision, error) {
	input := engine.Input{Object: pod.Object, Purpose: engine.Preview, Facts: facts, Slot: slot}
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
	from, err := policy.Decide(ctx, input)
	if err != nil {
		return nil, err
	}
	defer from.Release()
	if from.Skipped != engine.NotExempt {
		return nil, nil
	}
	before, after, err := from.Fields()
	made := &decision{
		owner: from.Owner, managed: from.Managed, group: from.Labels().Get(engine.GroupKey), after: slices.Clone(after), changed: !before.Same(after),
		rules: slices.Clone(from.Rules), overridden: from.Overridden(), presets: slices.Clone(from.Presets), notices: from.Notices,
		app: from.Recognised(), peers: from.Peers(), overrulings: from.Overrulings(), split: from.Split,
		refusal: from.Refusal, shutout: from.Shutout,
	}
	made.written = writtenConstraints(from, made)
	for _, source := range from.Sources() {
		if source.Name != engine.OwnSource {
			made.sources = append(made.sources, source.Name)
		}
		if source.Enforced {
			made.enforced = append(made.enforced, source.Name)
		}
	}
	return made, err
}

// decideAnywhere also has a decision where the namespace takes no part: the pod's own fields.
func (d *decider) decideAnywhere(ctx context.Context, pod *simulate.Pod) (*decision, error) {
	if made, err := d.decide(ctx, pod); made != nil || err != nil {
		return made, err
	}
	if d.ruleless == nil {
		none, err := engine.Compile(nil)
		if err != nil {
			return nil, err
		}
		d.ruleless = &decider{policy: none, facts: everywhere{Facts: d.facts}}
	}
	return d.ruleless.decide(ctx, pod)
}

// everywhere is the facts as if every namespace took part.
type everywhere struct{ engine.Facts }

func (everywhere) Namespace(_ context.Context, name string) (*engine.Namespace, error) {
	return engine.NewNamespace(name, nil, nil), nil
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
