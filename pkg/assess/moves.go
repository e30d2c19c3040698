package assess

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// MoveOptions says what may be moved.
type MoveOptions struct {
	Capacity                          simulate.Capacity
	AllowDowntime, DeleteEmptyDirData bool
	// Refused holds the workloads that a run has given up on, and Made the pods that it has made. No pod is moved twice.
	Refused map[Workload]Hold
	Made    sets.Set[types.UID]
}

// MovesReport is the moves that would clear an audit's findings.
type MovesReport struct {
	Webhook Admission `json:"webhook"`
	// Moves are in order. Each may count on those before it.
	Moves []*Move `json:"moves"`
	Left  []*Left `json:"left"`

	audit *auditor
}

// Fails reports whether anything is left to move or to mend.
func (r *MovesReport) Fails() bool { return len(r.Moves)+len(r.Left) > 0 || r.Webhook.Fails() }

// Left is some of a workload's pods that should move, and will not.
type Left struct {
	Workload
	// Pods is empty if it is about the whole workload.
	Pods []string `json:"pods"`
	Hold Hold     `json:"hold"`
}

// Moves audits a snapshot, and tries one eviction after another on it.
func Moves(ctx context.Context, snapshot *simulate.Snapshot, policy *engine.Policy, options MoveOptions) (*MovesReport, error) {
	a, err := runAudit(ctx, snapshot, policy, options.Capacity)
	if err != nil {
		return nil, err
	}
	m := newMover(a, options)
	// One workload's move may make room for another's.
	for todo, moves := a.report.Findings, -1; len(m.report.Moves) > moves; {
		moves = len(m.report.Moves)
		for _, f := range todo {
			if err := m.mend(ctx, f); err != nil {
				return nil, err
			}
		}
		todo = slices.DeleteFunc(slices.Clone(todo), func(f *Finding) bool {
			return !slices.ContainsFunc(m.left[f], func(l *Left) bool { return l.Hold.Reason == NoNode })
		})
	}
	for _, f := range a.report.Findings {
		if len(m.report.Moves)+len(m.left[f]) == 0 {
			m.leave(f, nil, Hold{Reason: ByHand, remedy: f.Remedy})
		}
		m.report.Left = append(m.report.Left, m.left[f]...)
	}
	return m.report, nil
}

type mover struct {
	*auditor
	options MoveOptions
	// firstOnly stops at a finding's first move.
	firstOnly bool
	report    *MovesReport
	moved     sets.Set[*simulate.Pod]
	left      map[*Finding][]*Left
	// held has the pods of the present finding that cannot move.
	held sets.Set[*simulate.Pod]
	// lastMove spares replicas the search for their peers.
	lastMove *Move
	// These are filled when they are first needed.
	mounts    map[mount]int
	followers map[*simulate.Pod][]*simulate.Replacement
}

func newMover(a *auditor, options MoveOptions) *mover {
	return &mover{
		auditor: a, options: options, report: &MovesReport{Webhook: a.report.Webhook, Moves: []*Move{}, Left: []*Left{}, audit: a},
		moved: sets.New[*simulate.Pod](), left: map[*Finding][]*Left{},
	}
}

// mend adds the moves that a finding still needs, and notes afresh what it leaves.
func (m *mover) mend(ctx context.Context, f *Finding) error {
	m.left[f], m.held = nil, sets.New[*simulate.Pod]()
	if f.Unchecked != "" || f.pods[0].IsTemplate() {
		m.leave(f, nil, Hold{Reason: ByHand, remedy: f.Remedy})
		return nil
	}
	before := len(m.report.Moves)
	// A Pending pod goes first: it serves no one, and its peers wait for it.
	misplaced := m.rules.inSlotOrder(f)
	slices.SortStableFunc(misplaced, func(a, b *simulate.Pod) int { return trueFirst(a.IsPending(), b.IsPending()) })
	for _, pod := range misplaced {
		if err := m.mendMisplaced(ctx, f, pod); err != nil || m.firstOnly && len(m.report.Moves) > before {
			return err
		}
	}
	if err := m.dropMendedHolds(ctx, f); err != nil {
		return err
	}
	if err := m.leaveTheRest(ctx, f); err != nil {
		return err
	}
	for i := range f.Breaches {
		for moved := true; moved; moved = moved && !m.firstOnly {
			var err error
			if moved, err = m.narrowBreach(ctx, f, f.Breaches[i].check); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *mover) mendMisplaced(ctx context.Context, f *Finding, pod *simulate.Pod) error {
	if m.moved.Has(pod) {
		return nil
	}
	goal, err := m.goalOf(ctx, pod)
	if goal == nil || err != nil {
		return err
	}
	hold, err := m.try(ctx, pod, goal)
	if hold.Reason != "" {
		m.leave(f, pod, hold)
	}
	return err
}

// dropMendedHolds forgets the pods that were one too many only until a peer moved.
func (m *mover) dropMendedHolds(ctx context.Context, f *Finding) error {
	for pod := range m.held {
		if goal, err := m.goalOf(ctx, pod); err != nil {
			return err
		} else if goal == nil {
			m.held.Delete(pod)
			m.left[f] = slices.DeleteFunc(m.left[f], func(l *Left) bool {
				l.Pods = slices.DeleteFunc(l.Pods, func(name string) bool { return name == pod.Name })
				return len(l.Pods) == 0
			})
		}
	}
	return nil
}

// leaveTheRest notes the faults that no eviction mends.
func (m *mover) leaveTheRest(ctx context.Context, f *Finding) error {
	tied, waiting := sets.New[string](), sets.New[string]()
	for _, held := range f.Held {
		tied.Insert(held.Pod)
	}
	if f.Pending != nil {
		waiting.Insert(f.Pending.Pods...)
	}
	for _, pod := range f.pods {
		switch name := pod.Name; {
		case m.moved.Has(pod) || m.held.Has(pod):
		case tied.Has(name):
			move, err := m.newMove(ctx, pod)
			if err != nil {
				return err
			}
			// A primary must not be rebuilt either.
			hold := move.primaryHold(move.replicas)
			if hold.Reason == "" {
				hold.Reason = VolumeTied
			}
			m.leave(f, pod, hold)
		case waiting.Has(name):
			m.leave(f, pod, Hold{Reason: StaysPending, detail: firstConstraint(&f.Pending.Obstacles)})
		}
	}
	if f.Overruled != nil {
		m.leave(f, nil, Hold{Reason: ByHand, remedy: f.Remedy})
	}
	return nil
}

func firstConstraint(o *Obstacles) string {
	if len(o.Constraints) == 0 {
		return "the cluster has no nodes"
	}
	return fmt.Sprint("no node passes ", o.Constraints[0].Value)
}

// narrowBreach moves one pod, if the peers still break the preset and one can go.
func (m *mover) narrowBreach(ctx context.Context, f *Finding, check presetCheck) (moved bool, _ error) {
	var first *simulate.Pod
	var itsHold Hold
	spread := m.spreadOf(check)
	surplus := spread.surplus()
	for _, pod := range surplus {
		if m.moved.Has(pod) || m.held.Has(pod) || m.findingOf[pod] == nil {
			continue
		}
		today, err := m.rules.decide(ctx, pod)
		if err != nil {
			return false, err
		}
		hold, err := m.try(ctx, pod, spread.goalFor(m.NodeOf(pod), today))
		if hold.Reason == "" {
			return err == nil, err
		} else if first == nil || itsHold.Reason == IsPrimary {
			first, itsHold = pod, hold
		}
	}
	// A pod that is left already accounts for the breach.
	if first != nil && !slices.ContainsFunc(surplus, m.held.Has) {
		m.leave(f, first, itsHold)
	} else if len(surplus) > 0 && len(m.left[f]) == 0 && !slices.ContainsFunc(surplus, m.moved.Has) {
		m.leave(f, nil, Hold{Reason: NoBetterNode})
	}
	return false, nil
}

// leave takes nil for the whole workload.
func (m *mover) leave(f *Finding, pod *simulate.Pod, hold Hold) {
	left := &Left{Workload: f.Workload, Pods: []string{}, Hold: hold}
	if pod != nil {
		left.Workload = m.findingOf[pod].Workload
	}
	if i := slices.IndexFunc(m.left[f], func(l *Left) bool { return l.Workload == left.Workload && l.Hold.String() == hold.String() }); i >= 0 {
		left = m.left[f][i]
	} else {
		m.left[f] = append(m.left[f], left)
	}
	if pod != nil {
		left.Pods = append(left.Pods, pod.Name)
		m.held.Insert(pod)
	}
}

// try makes a move in the simulation, or says what holds the pod back. What no flag or wait would change comes first.
func (m *mover) try(ctx context.Context, pod *simulate.Pod, goal *goal) (Hold, error) {
	move, err := m.newMove(ctx, pod)
	if err != nil {
		return Hold{}, err
	}
	if hold := firstHold(move.natureHold(pod), move.primaryHold(move.replicas)); hold.Reason != "" {
		return hold, nil
	}
	r, err := m.replacement(ctx, pod, move.today)
	if err != nil {
		return Hold{}, err
	}
	start, err := m.startHold(ctx, move, r)
	if err != nil {
		return Hold{}, err
	}
	followers, err := m.followersOf(ctx, pod)
	if err != nil {
		return Hold{}, err
	}
	restore := m.Checkpoint()
	if hold := firstHold(m.replace(r, goal), start, m.followerHold(followers), m.disruptionHold(move)); hold.Reason != "" {
		restore()
		return hold, nil
	}
	move.goal, move.Why = goal, goal.Motive
	m.moved.Insert(pod)
	m.report.Moves = append(m.report.Moves, move)
	return Hold{}, nil
}

// replace leaves it to the caller to take back a failed attempt.
func (m *mover) replace(r *simulate.Replacement, goal *goal) Hold {
	switch hindrance := m.confinement(r); hindrance.Cause {
	case Unhindered:
	case ByVolume, ByNoEligibleNode:
		// No one should rebuild a replica for a taint or a cordon, which may pass.
		if hindrance.Cause == ByVolume && !m.SelectsWithinReach(r) {
			return Hold{Reason: VolumeTied}
		}
		return Hold{Reason: NoNode, detail: m.whyNoNode(r, m.NodeObstacles)}
	default:
		return Hold{Reason: NoNode, detail: hindrance.String()}
	}
	m.Evict(r)
	switch {
	case goal.topologyKey != "" && m.Tied(r, goal.topologyKey):
		return Hold{Reason: VolumeTied}
	case !m.fits(r):
		return Hold{Reason: NoNode, detail: m.whyNoNode(r, m.Obstacles)}
	case goal.mustHold && m.FitsWhere(r, func(node *simulate.Node) bool { return !goal.improves(node) }), !m.Replace(r, goal.improves):
		return Hold{Reason: NoBetterNode}
	default:
		return Hold{}
	}
}

// whyNoNode asks only for a finding's first such pod, since that costs a pass over all nodes for each constraint.
func (m *mover) whyNoNode(r *simulate.Replacement, obstacles func(*simulate.Replacement) simulate.Obstacles) string {
	for _, left := range m.left[m.findingOf[r.Pod]] {
		if left.Hold.Reason == NoNode {
			return left.Hold.detail
		}
	}
	return firstConstraint(new(obstaclesOf(obstacles(r))))
}
