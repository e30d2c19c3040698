package assess

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// Trespass is a workload's pods on nodes that a reserved pool closes to their namespace.
type Trespass struct {
	Pool string `json:"pool"`
	// Users says who may use the first of the nodes.
	Users string `json:"users"`
	// Nodes holds the node of each of the Pods.
	Pods  []string `json:"pods"`
	Nodes []string `json:"nodes"`
	// NoPart is set if the namespace takes no part, so that nothing fences a new pod.
	NoPart bool `json:"noPart,omitempty"`
	// Anyway is set, in a plan, if today's rules close all those nodes too.
	Anyway bool `json:"anyway,omitempty"`
}

// trespasses finds the pods on nodes that some rules close, also those that Berth
// leaves alone. today is nil unless the rules are a proposal.
func (s *simulation) trespasses(ctx context.Context, snapshot *simulate.Snapshot, rules, today *decider) (map[Workload][]Trespass, error) {
	found, reserved := map[Workload][]Trespass{}, rules.policy.Reserved()
	if len(reserved) == 0 {
		return found, nil
	}
	for _, pod := range snapshot.InScope() {
		name, node := pod.Object.Namespace, s.NodeOf(pod)
		if node == nil || pod.Object.Mirror || snapshot.Excludes != nil && snapshot.Excludes(name) {
			continue
		}
		namespace := snapshot.Namespaces[name]
		if !namespace.Has(corev1.LabelMetadataName) {
			namespace = namespace.With(corev1.LabelMetadataName, name)
		}
		pool := reserved.Closing(node.Labels, namespace)
		if pool == nil {
			continue
		}
		w, err := rules.workloadAnywhere(ctx, pod)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(found[w], func(t Trespass) bool { return t.Pool == pool.Name })
		if i < 0 {
			facts, err := snapshot.Facts.Namespace(ctx, name)
			if err != nil {
				return nil, err
			}
			i, found[w] = len(found[w]), append(found[w], Trespass{Pool: pool.Name, Users: pool.Users(node.Labels), NoPart: facts == nil, Anyway: today != nil})
		}
		t := &found[w][i]
		t.Pods, t.Nodes = append(t.Pods, pod.Name), append(t.Nodes, node.Name)
		t.Anyway = t.Anyway && today.policy.Reserved().Closing(node.Labels, namespace) != nil
	}
	return found, nil
}

// workloadAnywhere also names the workload of a pod that Berth leaves alone, or cannot read.
func (d *decider) workloadAnywhere(ctx context.Context, pod *simulate.Pod) (Workload, error) {
	made, err := d.decideAnywhere(ctx, pod)
	switch owner := pod.Object.Controller; {
	case made != nil:
		return made.workloadOf(pod), nil
	case err != nil && !errors.Is(err, kube.ErrMalformed):
		return Workload{}, err
	case owner.Is(kube.KindDaemonSet):
		return Workload{Namespace: pod.Object.Namespace, Kind: owner.Kind, Name: owner.Name}, nil
	default:
		return pod.Ref(), nil
	}
}

// findTrespasses adds them to the audit's findings.
func (a *auditor) findTrespasses(ctx context.Context) error {
	found, err := a.trespasses(ctx, a.snapshot, a.rules, nil)
	for w, trespasses := range found {
		a.finding(w).OnClosedNodes = trespasses
	}
	return err
}

// staysOnClosedNodes reports whether to replace a workload's pods would not take them to open nodes.
func (f *Finding) staysOnClosedNodes() bool {
	return f.OnClosedNodes != nil && (f.shutout != nil || len(f.toReplace()) == 0)
}

func (r Remedy) admit() string {
	return "add namespace " + r.Workload.Namespace + " to the allow of pool " + r.Trespass.Pool
}

func (r Remedy) admitOrMove() string {
	switch allow := r.admit(); {
	case r.Shutout != nil:
		return "do not replace its pods yet, since a new one would have no node: " + r.Shutout.String() + ". Change that, or " + allow
	case r.Trespass.NoPart:
		return "its namespace takes no part, so a new pod could go there again; label the namespace " + engine.EnabledLabel + "=true and audit again, or " + allow
	default:
		return "no replacement that Berth places would move it; delete it, or " + allow
	}
}

// findTrespasses adds them to the plan's effects.
func (c *comparison) findTrespasses(ctx context.Context, snapshot *simulate.Snapshot) error {
	found, err := c.trespasses(ctx, snapshot, c.proposed, c.today)
	for w, trespasses := range found {
		c.effect(w).OnClosedNodes = trespasses
	}
	return err
}

// countClosed adds an effect to the counts that are about reserved pools.
func (r *PlanReport) countClosed(e *Effect) {
	if e.Refused != "" {
		r.Refused++
	}
	if i := slices.IndexFunc(e.OnClosedNodes, func(t Trespass) bool { return !t.Anyway }); i >= 0 {
		if r.OnClosedNodes++; e.Kind == kube.KindDaemonSet && !e.OnClosedNodes[i].NoPart {
			r.Leaving++
		}
	}
}
