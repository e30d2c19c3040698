package assess

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// Explanation is how a pod or a workload is placed, and why.
type Explanation struct {
	Workload
	// Skipped says why Berth leaves it alone; Restricted, why only enforced rules apply.
	Skipped    string `json:"skipped,omitempty"`
	Restricted string `json:"restricted,omitempty"`
	// Refusal says why such a pod would not be admitted.
	Refusal string `json:"refusal,omitempty"`

	Identity engine.Identity        `json:"identity"`
	Owner    string                 `json:"owner,omitempty"`
	Peers    *metav1.LabelSelector  `json:"peers"`
	Sources  []engine.Source        `json:"sources"`
	DryRuns  []string               `json:"dryRuns"`
	Split    *Split                 `json:"split,omitempty"`
	Presets  []engine.PresetInForce `json:"presets"`
	Entries  []engine.Entry         `json:"entries"`
	Notices  []engine.Notice        `json:"notices"`
	Misses   []engine.Miss          `json:"misses"`
	Before   scheduling.Typed       `json:"before"`
	After    scheduling.Typed       `json:"after"`

	// The rest is for a stored pod.
	Node        string   `json:"node,omitempty"`
	LaterLabels []string `json:"laterLabels,omitempty"`
	Outdated    *Diff    `json:"outdated,omitempty"`
	Pending     *Pending `json:"pending,omitempty"`
}

// Pending is why a pod has no node.
type Pending struct {
	Obstacles
	// Gates keep the scheduler from trying. SchedulerSays is its last word, if it has tried.
	Gates         []string `json:"gates,omitempty"`
	SchedulerSays string   `json:"schedulerSays,omitempty"`
}

// Explain takes a pod or a workload as it would be sent to the API server.
func Explain(ctx context.Context, policy *engine.Policy, facts engine.Facts, object *kube.Object) (*Explanation, error) {
	return explainInSlot(ctx, policy, facts, object, nil)
}

// explainInSlot takes nil for the pod's own.
func explainInSlot(ctx context.Context, policy *engine.Policy, facts engine.Facts, object *kube.Object, slot *int) (*Explanation, error) {
	d, err := policy.Decide(ctx, &engine.Input{Purpose: engine.Preview, Object: object, Facts: facts, Slot: slot})
	if err != nil {
		return nil, err
	}
	x, err := d.Explain()
	if err != nil {
		return nil, err
	}
	e := &Explanation{
		Workload: Workload{Namespace: object.Namespace, Kind: object.Kind, Name: object.Name},
		Skipped:  d.Skipped.String(), Restricted: d.Restricted.String(), Refusal: d.Refusal, Identity: d.Identity, Peers: x.Peers,
		Sources: listed(x.Sources), DryRuns: listed(d.DryRuns), Presets: listed(d.Presets), Entries: listed(x.Entries),
		Notices: listed(d.Notices), Misses: listed(d.Misses()), Before: x.Before, After: x.After, Split: splitOf(d.Split, slot != nil),
	}
	if d.Skipped == engine.NamespaceLeftOut {
		// What the pod is does not depend on that, and is what a first rule for it needs.
		if d, err = policy.Decide(ctx, &engine.Input{Purpose: engine.Preview, Object: object, Facts: everywhere{facts}}); err != nil {
			return nil, err
		}
		e.Identity, e.Peers = d.Identity, d.Peers().LabelSelector()
	}
	if d.Owner.Name != "" && (d.Owner.Kind != object.Kind || d.Owner.Name != object.Name) {
		e.Owner = d.Owner.Kind + "/" + d.Owner.Name
	}
	return e, nil
}

// ExplainStored adds, for a pod, where it is and how it differs from the rules.
func ExplainStored(ctx context.Context, policy *engine.Policy, facts engine.Facts, pod *simulate.Pod) (*Explanation, error) {
	rules := &decider{policy: policy, facts: facts}
	if _, err := rules.decide(ctx, pod); err != nil {
		return nil, err
	}
	var slot *int
	if due, dealt := rules.slots[pod.Ref()]; dealt {
		slot = &due
	}
	e, err := explainInSlot(ctx, policy, facts, pod.Object, slot)
	if err != nil {
		return nil, err
	}
	if e.Workload = pod.Ref(); pod.IsTemplate() {
		e.Split.count(pod.Replicas)
		return e, nil
	}
	e.Node, e.LaterLabels = pod.Node, pod.LaterLabels
	e.Outdated, err = rules.drift(ctx, pod)
	return e, err
}

// ExplainLive adds, for a Pending pod, what keeps it off the snapshot's nodes.
// If the snapshot has the pod's siblings, one that lacks a slot is judged by its replacement's, as in an audit.
func ExplainLive(ctx context.Context, policy *engine.Policy, snapshot *simulate.Snapshot, pod *simulate.Pod) (*Explanation, error) {
	if i := slices.IndexFunc(snapshot.Pods, func(listed *simulate.Pod) bool { return listed.Ref() == pod.Ref() }); i >= 0 {
		pod.Siblings = snapshot.Pods[i].Siblings
	}
	e, err := ExplainStored(ctx, policy, snapshot.Facts, pod)
	if err != nil || !pod.IsPending() {
		return e, err
	}
	stored, err := scheduling.Read(nil, &pod.Object.Spec)
	if err != nil {
		return nil, err
	}
	cluster := simulate.NewCluster(snapshot, simulate.Fixed)
	r, err := cluster.NewReplacement(ctx, pod, pod.Labels, stored.Items)
	if err != nil {
		return nil, err
	}
	e.Pending = &Pending{obstaclesOf(cluster.Obstacles(r)), pod.Waiting.Gates, pod.Waiting.Message}
	return e, nil
}
