package assess

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/engine/catalog"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/simulate"
	"github.com/berth-k8s/berth/pkg/text/shell"
)

// Action is what would clear a finding.
type Action uint8

const (
	// Evict replaces pods one at a time, starting with Pod. A Primary is left for last, and to its operator.
	Evict Action = iota
	// Rebalance is Evict, where "berth rebalance" would do it.
	Rebalance
	// Restart rolls the workload.
	Restart
	// SwitchOver is for a Primary, when no other pod of the workload is left to move.
	SwitchOver
	// AskOperator is for a database whose primary cannot be told.
	AskOperator
	// Migrate is for a virtual machine.
	Migrate
	// Recreate is for a Pod that has no controller.
	Recreate
	// AwaitNextRun is for a Job.
	AwaitNextRun
	// Rebuild is for a Pod that its volume holds where it is.
	Rebuild
	// MendFirst warns that replacements would fit no node.
	MendFirst
	// HoldBack warns that some pod could not start again, for the reason in Hold.
	HoldBack
	// MendBerth warns that replacements would be unplaced, or refused.
	MendBerth
	// AddNode is for Pending pods whose replacements would be no different.
	AddNode
	// ReplaceField is for a source that loses to a field of the pod's own.
	ReplaceField
	// Untie is for a source that gives way to a class, or to the namespace's node selector.
	Untie
	// AdmitOrMove is for pods on closed nodes, which a replacement would not take elsewhere.
	AdmitOrMove
	// Simplify is for an object that cannot be read.
	Simplify
)

// Remedy is an action, and what it applies to.
type Remedy struct {
	Action   Action
	Workload Workload
	Pod      string
	// Primary names the pod that leads, if it must move too. Switchover is its operator's way, if one is known.
	Primary, Switchover string
	// Budgets are those that cover Pod.
	Budgets []*simulate.Budget
	// Alone is set if Pod has no ready peer, and Decisive if they need its vote. Disruption is what else it stands to lose.
	Alone, Decisive bool
	Disruption      simulate.Disruption
	// Stranded says how many of the workload's Pods would fit no node.
	Stranded, Pods int
	Overruled      *Overruled
	// Capacity is what Rebalance must assume.
	Capacity simulate.Capacity
	Trespass *Trespass
	Shutout  *engine.Shutout
	Hold     *Hold
}

// tryReplacements makes pods again as a plan does, so that no remedy takes a workload down.
func (a *auditor) tryReplacements(ctx context.Context, findings []*Finding) error {
	var workloads workloads
	for _, f := range findings {
		pods := f.toReplace()
		if len(pods) == 0 {
			continue
		}
		replaced := sets.New(pods...)
		for _, pod := range f.pods {
			made, err := a.rules.decide(ctx, pod)
			if err != nil {
				return err
			}
			w, err := workloads.add(ctx, a.simulation, pod, made)
			if err != nil {
				return err
			}
			w.replicas[len(w.replicas)-1].remade = replaced.Has(pod) && isScheduled(pod)
		}
	}
	forecasts, _, err := a.forecast(ctx, workloads.all)
	for i := range forecasts {
		a.findings[workloads.all[i].Workload].stranded = forecasts[i].Best
	}
	return err
}

func (a *auditor) remedy(ctx context.Context, f *Finding) (Remedy, error) {
	r, pods := Remedy{Workload: f.Workload, Stranded: f.stranded, Pods: len(f.pods)}, f.toReplace()
	switch {
	case f.Unchecked != "":
		r.Action = Simplify
	case f.staysOnClosedNodes():
		r.Action, r.Trespass, r.Shutout = AdmitOrMove, &f.OnClosedNodes[0], f.shutout
	case f.Overruled != nil && f.Overruled[0].Tie != "":
		r.Action, r.Overruled = Untie, &f.Overruled[0]
	case f.Overruled != nil:
		r.Action, r.Overruled = ReplaceField, &f.Overruled[0]
	case f.stranded > 0:
		r.Action = MendFirst
	case f.Pending != nil && !slices.ContainsFunc(pods, (*simulate.Pod).IsPending):
		r.Action = AddNode
	case a.snapshot.Webhook.State.Down() || !a.isCalledFor(f.Namespace):
		r.Action = MendBerth
	case len(pods) > 0:
		return r, a.chooseReplacement(ctx, f, pods, &r)
	default:
		r.Action = Rebuild
		return r, a.chooseRebuild(ctx, f, &r)
	}
	return r, nil
}

// preferRebalance leaves the remedy by hand only where "berth rebalance" would move no pod.
func (a *auditor) preferRebalance(ctx context.Context, capacity simulate.Capacity) error {
	m := newMover(a, MoveOptions{})
	m.firstOnly = true
	for _, f := range a.report.Findings {
		if f.Remedy.Action != Evict && f.Remedy.Action != Restart {
			continue
		}
		restore, before := a.Checkpoint(), len(m.report.Moves)
		if err := m.mend(ctx, f); err != nil {
			return err
		}
		if restore(); len(m.report.Moves) > before {
			f.Remedy.Action, f.Remedy.Capacity = Rebalance, capacity
		} else if i := slices.IndexFunc(m.left[f], func(l *Left) bool { return l.Hold.harms() }); i >= 0 {
			f.Remedy.Action, f.Remedy.Pod, f.Remedy.Hold = HoldBack, m.left[f][i].Pods[0], &m.left[f][i].Hold
		}
	}
	return nil
}

// chooseRebuild names a replica where there is one.
func (a *auditor) chooseRebuild(ctx context.Context, f *Finding, r *Remedy) error {
	held := sets.New[string]()
	for _, m := range f.Held {
		held.Insert(m.Pod)
	}
	pods := slices.DeleteFunc(slices.Clone(f.pods), func(pod *simulate.Pod) bool { return !held.Has(pod.Name) })
	for i := range f.Breaches {
		pods = append(pods, f.Breaches[i].move)
	}
	first, err := a.replicaFirst(ctx, pods, r)
	if err == nil {
		r.Pod = first.Name
	}
	return err
}

func (a *auditor) chooseReplacement(ctx context.Context, f *Finding, pods []*simulate.Pod, r *Remedy) error {
	first, err := a.replicaFirst(ctx, pods, r)
	if err != nil {
		return err
	}
	made, err := a.rules.decide(ctx, first)
	if made == nil {
		return err
	}
	if r.Budgets = a.snapshot.BudgetsOf(first); first.IsTemplate() {
		// Its pods never pass the webhook.
		if r.Action = Restart; f.OnClosedNodes != nil {
			r.Trespass = &f.OnClosedNodes[0]
		}
		return nil
	}
	r.Pod = first.Name
	if first.IsPending() {
		// It serves no one, and no budget holds it.
		if r.Budgets = nil; !first.HasController() {
			r.Action = Recreate
		}
		return nil
	}
	peers := f.pods
	// Not made.peers: a group's other workloads cannot stand in for it.
	if replicas := made.app.Peers(); len(replicas) > 0 {
		peers = a.Select(f.Namespace, replicas.Normalize())
	}
	ready := 0
	for _, peer := range peers {
		if peer != first && isUp(peer) {
			ready++
		}
	}
	r.Disruption, r.Alone, r.Decisive = first.Disruption, ready == 0, made.app.Votes() && isUp(first) && 2*ready <= len(peers)
	switch primacy := made.app.Primacy(first.Labels); {
	case f.Kind == kube.KindJob, f.Kind == kube.KindCronJob, first.Object.Controller.Is(kube.KindJob):
		r.Action = AwaitNextRun
	case primacy == catalog.Primary:
		r.Action = SwitchOver
	case primacy == catalog.MayBePrimary,
		primacy == catalog.Replica && !slices.ContainsFunc(peers, func(peer *simulate.Pod) bool { return leads(made, peer) }):
		r.Action, r.Switchover = AskOperator, switchover(made, first)
	case isVirtualMachine(first):
		r.Action = Migrate
	case first.RunsOnce:
		r.Action = AwaitNextRun
	case !first.HasController():
		r.Action = Recreate
	// An operator that compares the template would fight over a restart.
	case f.Kind == kube.KindDeployment && !made.managed && primacy == catalog.NoPrimary:
		if safe, err := a.canRoll(ctx, r, first, made); !safe {
			return err
		}
		r.Action = Restart
	}
	return nil
}

// replicaFirst returns the pod whose loss would matter least, and notes a primary among the pods.
func (a *auditor) replicaFirst(ctx context.Context, pods []*simulate.Pod, r *Remedy) (first *simulate.Pod, _ error) {
	const pending, unready, ready, primary = 0, 1, 2, 3
	least := primary + 1
	for _, pod := range pods {
		made, err := a.rules.decide(ctx, pod)
		if err != nil {
			return nil, err
		}
		cost := ready
		switch {
		case pod.IsPending():
			cost = pending
		case leads(made, pod):
			cost, r.Primary, r.Switchover = primary, pod.Name, switchover(made, pod)
		case !pod.Ready:
			cost = unready
		}
		if cost < least {
			first, least = pod, cost
		}
	}
	return first, nil
}

func isVirtualMachine(pod *simulate.Pod) bool {
	return pod.Labels.Get("kubevirt.io") == "virt-launcher"
}

// leads takes the decision for the pod or for a peer, which is nil if Berth leaves that alone.
func leads(made *decision, pod *simulate.Pod) bool {
	return made != nil && made.app.Primacy(pod.Labels) == catalog.Primary
}

// switchover offers no command for a name that would need quotes, since only the command's author knows where they go.
func switchover(made *decision, pod *simulate.Pod) string {
	namespace, name := pod.Object.Namespace, pod.Name
	if !shell.IsPlain(namespace) || !shell.IsPlain(name) || made.app.Instance != "" && !shell.IsPlain(made.app.Instance) {
		return ""
	}
	return made.app.Switchover(namespace, name)
}

// canRoll reports whether restarting a Deployment would neither stall, nor take more pods down than evictions may.
// A rollout heeds no disruption budget, and its new pod cannot attach a volume that an old one has on another node.
func (a *auditor) canRoll(ctx context.Context, r *Remedy, pod *simulate.Pod, made *decision) (bool, error) {
	claims, err := oneNodeClaims(ctx, a.snapshot.Facts, pod)
	switch template := a.templates[r.Workload]; {
	case err != nil, claims != nil, template == nil, template.Paused, template.Strategy == simulate.AllAtOnce:
		return false, err
	case template.Strategy == simulate.OneByOne:
		return r.Budgets == nil && a.snapshot.BudgetsUnread == nil, nil
	}
	replacement, err := a.replacement(ctx, pod, made)
	if err != nil {
		return false, err
	}
	next := a.surge(r.Workload, replacement)
	return next == nil || a.fits(next), nil
}
