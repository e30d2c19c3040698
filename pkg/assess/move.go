package assess

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// Move is one eviction, with all that it takes to check it again just before, and to judge it afterwards.
type Move struct {
	Workload
	Pod string `json:"pod"`
	// From is its node, or "".
	From string `json:"from"`
	Why  Motive `json:"why"`

	pod   *simulate.Pod
	today *decision
	rules *decider
	goal  *goal
	// replicas can stand in for the pod, and include it. peers has them, and the rest of its group.
	replicas, peers []*simulate.Pod
	replicaLabels   kube.Selector
}

func (m *mover) newMove(ctx context.Context, pod *simulate.Pod) (*Move, error) {
	today, err := m.rules.decide(ctx, pod)
	if err != nil {
		return nil, err
	}
	f := m.findingOf[pod]
	move := &Move{Workload: f.Workload, Pod: pod.Name, From: pod.Node, pod: pod, today: today, rules: m.rules, replicaLabels: today.app.Peers().Normalize()}
	if last := m.lastMove; last != nil && last.today == today && slices.Contains(last.replicas, pod) {
		move.replicas, move.peers = last.replicas, last.peers
		return move, nil
	}
	m.lastMove = move
	var nearby []*simulate.Pod
	for _, selector := range move.selectors() {
		nearby = append(nearby, m.Matching(f.Namespace, selector)...)
	}
	move.replicas, move.peers = move.sort(nearby)
	return move, nil
}

// selectors match the peers between them. An empty one is for a pod with no usable label.
func (m *Move) selectors() []kube.Selector {
	replicas := m.replicaLabels
	if !replicas.Matches(m.pod.Labels) {
		replicas = nil
	}
	if len(m.today.peers) == 0 || selectorText(m.today.peers) == selectorText(replicas) {
		return []kube.Selector{replicas}
	}
	return []kube.Selector{replicas, m.today.peers}
}

// Selectors returns those of the lists that find the pod's peers in its namespace.
func (m *Move) Selectors() (texts []string) {
	for _, selector := range m.selectors() {
		texts = append(texts, selectorText(selector))
	}
	return texts
}

// sort picks the peers from some pods, which may repeat.
func (m *Move) sort(pods []*simulate.Pod) (replicas, peers []*simulate.Pod) {
	seen := make(map[string]bool, len(pods))
	matches := func(selector kube.Selector, pod *simulate.Pod) bool {
		return len(selector) > 0 && selector.Matches(pod.Labels)
	}
	for _, pod := range pods {
		if seen[pod.Name] || pod.Finished {
			continue
		}
		seen[pod.Name] = true
		sibling := pod.Name == m.Pod || len(m.replicaLabels) == 0 && pod.HasController() && pod.Object.Controller == m.pod.Object.Controller
		// An operator's Job may count as a peer, but it cannot stand in for one.
		replica := sibling || matches(m.replicaLabels, pod) && !member{Pod: pod}.runsOnce()
		if replica {
			replicas = append(replicas, pod)
		}
		if replica || matches(m.replicaLabels, pod) || matches(m.today.peers, pod) {
			peers = append(peers, pod)
		}
	}
	return replicas, peers
}

// among returns the pod as some list has it, or nil.
func (m *Move) among(pods []*simulate.Pod) *simulate.Pod {
	if i := slices.IndexFunc(pods, func(pod *simulate.Pod) bool { return pod.Name == m.Pod && pod.UID == m.pod.UID }); i >= 0 {
		return pods[i]
	}
	return nil
}

// UID is the pod's.
func (m *Move) UID() types.UID { return m.pod.UID }

// StillSafe takes what Selectors find now. It reports false if the pod or its peers have changed in a way that bears on the move.
func (m *Move) StillSafe(live []*simulate.Pod) bool {
	replicas, peers := m.sort(live)
	pod := m.among(replicas)
	if pod == nil || pod.Terminating || pod.Node != m.From || firstHold(m.natureHold(pod), m.primaryHold(replicas)).Reason != "" {
		return false
	}
	return pod.IsPending() || len(replicas) >= len(m.replicas) && len(peers) >= len(m.peers) && !slices.ContainsFunc(peers, func(peer *simulate.Pod) bool { return !isUp(peer) })
}

// Successors takes what Selectors find after the eviction. It returns the replicas that are new, and whether the pod has gone.
func (m *Move) Successors(before, live []*simulate.Pod) (successors []*simulate.Pod, gone bool) {
	known := make(map[types.UID]bool, len(before))
	for _, pod := range before {
		known[pod.UID] = true
	}
	replicas, _ := m.sort(live)
	gone = m.among(replicas) == nil
	return slices.DeleteFunc(replicas, func(pod *simulate.Pod) bool { return known[pod.UID] || pod.Terminating }), gone
}

// Trial returns what the pod's controller would send for the replacement: the stored pod, less what Berth has added.
func (m *Move) Trial(ctx context.Context, stored *corev1.Pod) (*corev1.Pod, error) {
	d, err := m.rules.policy.Decide(ctx, &engine.Input{Object: m.pod.Object, Purpose: engine.Preview, Facts: m.rules.facts})
	if err != nil {
		return nil, err
	}
	items, err := d.OwnFields()
	if err != nil {
		return nil, err
	}
	own, err := items.Decode()
	trial := m.pod.Again(stored)
	spec := &trial.Spec
	spec.NodeSelector, spec.Tolerations, spec.Affinity, spec.TopologySpreadConstraints = own.NodeSelector, own.Tolerations, own.Affinity, own.TopologySpreadConstraints
	for _, key := range []string{engine.AppliedAnnotation, engine.DryRunAnnotation, engine.RecordAnnotation, engine.SlotAnnotation} {
		delete(trial.Annotations, key)
	}
	return trial, err
}

// IsPlaced reports whether the API server's answer to a Trial follows today's rules.
func (m *Move) IsPlaced(ctx context.Context, answer *corev1.Pod) (bool, error) {
	pod, err := simulate.PodOf(answer)
	if err != nil {
		return false, err
	}
	diff, err := m.rules.drift(ctx, pod)
	return diff == nil, err
}

// Improved reports whether a pod that this report has seen is better placed than the one that an earlier move evicted.
func (r *MovesReport) Improved(earlier *Move, successor types.UID) bool {
	a := r.audit
	i := slices.IndexFunc(a.snapshot.Pods, func(pod *simulate.Pod) bool { return pod.UID == successor })
	if i < 0 {
		return false
	}
	pod := a.snapshot.Pods[i]
	if f := a.findingOf[pod]; f != nil && slices.Contains(f.misplaced, pod) {
		return false
	}
	node := a.NodeOf(pod)
	return node != nil && (earlier.goal.improves == nil || earlier.goal.improves(node))
}
