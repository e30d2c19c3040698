package simulate

import (
	"cmp"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// orderly is the seed of the trial that is not random.
const orderly = 0

// trial is one way in which rollouts could go. It runs in rounds: some of them
// end their next old pod, and then the scheduler tries the pods that wait.
type trial struct {
	*Cluster
	seed     int
	random   *rand.Rand
	rollouts []progress
	// ready holds the rollouts that have pods to replace, and none that waits.
	ready []*progress
	// fresh pods are yet to be tried, and refused ones have been.
	fresh, refused []waitingPod
	// late is set once the late rollouts may start, and detailed in a trial that may be the best.
	late, detailed bool
	// oldFirst is set once no rollout keeps an old pod for the sake of its replacement.
	oldFirst bool
}

type progress struct {
	*Rollout
	outcome *Outcome
	// unscheduled replace the pods that have no node, and start before those in todo.
	unscheduled, todo []*Replacement
	waiting           int
	// surge is the pod that waits while the one that it replaces still runs.
	surge   *Replacement
	stalled bool
	// begun is set once it has come to an old pod that has a node.
	begun bool
	// stranded is set towards the end, and obstacles with it if they are wanted.
	stranded   []*Pod
	obstacles  *Obstacles
	onNewNodes Shortfall
}

type waitingPod struct {
	*Replacement
	rollout *progress
}

func newTrial(c *Cluster, rollouts []progress, seed int) *trial {
	t := &trial{Cluster: c, seed: seed, random: rand.New(rand.NewPCG(uint64(seed), 0)), rollouts: rollouts}
	for i := range rollouts {
		p := &rollouts[i]
		*p = progress{Rollout: p.Rollout, outcome: p.outcome, todo: slices.Clone(p.Replacements)}
		if seed != orderly {
			shuffle(t.random, p.todo)
		}
		p.todo = slices.DeleteFunc(p.todo, func(r *Replacement) bool {
			homeless := r.old == nil || r.old.node == noNode
			if homeless {
				p.unscheduled = append(p.unscheduled, r)
			}
			return homeless
		})
		// Pods that have no node mostly wait from the start. In one trial of
		// four they wait for their rollout's turn, so others may take the room first.
		if seed%4 < 3 {
			t.startUnscheduled(p)
		}
	}
	return t
}

func shuffle[T any](random *rand.Rand, s []T) {
	random.Shuffle(len(s), func(i, j int) { s[i], s[j] = s[j], s[i] })
}

// run notes in the outcomes what only a detailed trial, or the first to strand a rollout, can tell.
func (t *trial) run(detailed bool) {
	t.detailed = detailed
	for _, t.late = range []bool{false, true} {
		for i := range t.rollouts {
			if p := &t.rollouts[i]; p.Late == t.late {
				t.resume(p)
			}
		}
		t.settle()
	}
	t.noteStranded()
	// A rollout that has stalled goes on as it would if it could end an old pod first.
	t.noteStalled()
	t.settle()
	// A rollout that still waits has halted. To count its pods that have no node, it goes on regardless.
	t.noteStranded()
	for i := range t.rollouts {
		t.step(&t.rollouts[i], len(t.rollouts[i].todo))
	}
	t.settle()
	// Old pods count towards a spread, so new ones can end up as they never could
	// by themselves. That lasts only until they are made again.
	t.refused = nil
	for i := range t.rollouts {
		if p := &t.rollouts[i]; slices.ContainsFunc(p.Replacements, t.isSkewed) {
			p.waiting, p.onNewNodes = 0, Shortfall{}
			for _, r := range p.Replacements {
				t.move(&r.podInfo, nowhere)
				t.start(p, r)
			}
		}
	}
	t.settle()
	t.noteStranded()
	for i := range t.rollouts {
		p := &t.rollouts[i]
		if p.obstacles != nil {
			p.outcome.Pending = Shortfall{p.stranded, *p.obstacles}
		}
		if detailed {
			p.outcome.Best, p.outcome.OnNewNodes = len(p.stranded), p.onNewNodes
		}
	}
}

func (t *trial) noteStranded() {
	for i := range t.rollouts {
		if p := &t.rollouts[i]; p.waiting > 0 && p.surge == nil {
			if p.stranded = p.unbound(); p.obstacles == nil && (t.detailed || p.outcome.Failed == 0) {
				p.obstacles = new(t.Obstacles(p.firstWaiting()))
			}
		}
	}
}

// noteStalled tries the spares, and then ends the old pods whose replacements wait beside them.
func (t *trial) noteStalled() {
	for i := range t.rollouts {
		p := &t.rollouts[i]
		refused := p.surge
		if p.waiting == 0 && p.Spare != nil {
			if at := t.choose(p.Spare, t.random.Uint32()); at == nowhere {
				refused = p.Spare
			} else if at.added && t.detailed && p.onNewNodes.Pods == nil {
				p.onNewNodes = Shortfall{[]*Pod{}, t.Obstacles(p.Spare)}
			}
		}
		if p.stalled = refused != nil; p.stalled && (t.detailed || p.outcome.Stalled == 0) {
			p.outcome.Stall = t.Obstacles(refused)
		}
	}
	for i := range t.rollouts {
		t.endSurge(&t.rollouts[i])
	}
	t.oldFirst = true
}

func (t *trial) endSurge(p *progress) {
	if p.surge != nil {
		t.move(p.surge.old, nowhere)
		p.surge = nil
	}
}

// isSkewed reports whether a pod's domain holds more than one of its spreads allows.
func (c *Cluster) isSkewed(r *Replacement) bool {
	c.prepare(r)
	return r.node != noNode && slices.ContainsFunc(r.constraints, func(k constraint) bool {
		return k.item.List == scheduling.Spread && k.self && k.at(r.node)-1 > k.most
	})
}

// unbound leaves out the pods that still run, if only those that had no node before hold the rollout up.
func (p *progress) unbound() (pods []*Pod) {
	for _, r := range p.Replacements {
		if r.node == noNode && (p.begun || r.old == nil || r.old.node == noNode) {
			pods = append(pods, r.Pod)
		}
	}
	return pods
}

func (p *progress) firstWaiting() *Replacement {
	return p.Replacements[slices.IndexFunc(p.Replacements, func(r *Replacement) bool { return r.node == noNode && (r.old == nil || r.old.node == noNode) })]
}

func (t *trial) resume(p *progress) {
	if p.waiting == 0 && len(p.unscheduled)+len(p.todo) > 0 && (t.late || !p.Late) {
		t.ready = append(t.ready, p)
	}
}

// step starts to replace a rollout's next old pods.
func (t *trial) step(p *progress, pods int) {
	for _, r := range p.todo[:pods] {
		if p.Strategy == NewFirst && !t.oldFirst {
			p.surge = r
		} else {
			t.move(r.old, nowhere)
		}
		t.start(p, r)
	}
	p.todo, p.begun = p.todo[pods:], p.begun || pods > 0
}

func (t *trial) startUnscheduled(p *progress) {
	for _, r := range p.unscheduled {
		t.start(p, r)
	}
	p.unscheduled = nil
}

func (t *trial) start(p *progress, r *Replacement) {
	p.waiting++
	t.fresh = append(t.fresh, waitingPod{r, p})
}

// settle runs rounds until nothing more can happen.
func (t *trial) settle() {
	for round := 1; ; round++ {
		idle := len(t.ready) == 0
		t.ready = slices.DeleteFunc(t.ready, func(p *progress) bool {
			// Trials differ in how far their rollouts overlap.
			if t.random.IntN(1+t.seed%3) > 0 {
				return false
			}
			switch {
			case len(p.unscheduled) > 0:
				t.startUnscheduled(p)
			case p.Strategy == AllAtOnce:
				t.step(p, len(p.todo))
			default:
				t.step(p, 1)
			}
			return true
		})
		// Like the scheduler, it backs off where trying every pod in every round would cost too much.
		const cheap = 4096
		if idle || len(t.refused)*len(t.nodes.all) <= cheap || round&(round-1) == 0 {
			t.fresh, t.refused = append(t.fresh, t.refused...), t.refused[:0]
		}
		if bound := t.schedule(); idle && !bound {
			return
		}
	}
}

// schedule tries each fresh pod once, and reports whether it bound any.
func (t *trial) schedule() bool {
	waiting := len(t.fresh) + len(t.refused)
	if t.seed == orderly {
		t.fresh = slices.DeleteFunc(t.fresh, t.sendBack)
		slices.SortStableFunc(t.fresh, func(a, b waitingPod) int {
			return cmp.Or(len(a.usable.members)-len(b.usable.members), cmp.Compare(b.Requests.Of(corev1.ResourceCPU), a.Requests.Of(corev1.ResourceCPU)))
		})
	} else {
		shuffle(t.random, t.fresh)
	}
	for _, pod := range t.fresh {
		if at := t.choose(pod.Replacement, t.random.Uint32()); at != nowhere {
			t.bind(pod, at)
		} else {
			t.refused = append(t.refused, pod)
		}
	}
	t.fresh = t.fresh[:0]
	return len(t.refused) < waiting
}

// sendBack binds a pod to its old node, if it fits there.
func (t *trial) sendBack(pod waitingPod) bool {
	node := t.nodes.find(pod.Node)
	if !pod.usable.has(node) || !pod.hasRoomOn(node) {
		return false
	}
	if t.prepare(pod.Replacement); !t.allows(pod.Replacement, node) {
		return false
	}
	t.bind(pod, place{node: node})
	return true
}

func (t *trial) bind(pod waitingPod, at place) {
	p := pod.rollout
	if at.added && t.detailed {
		if p.onNewNodes.Pods == nil {
			p.onNewNodes.Obstacles = t.Obstacles(pod.Replacement)
		}
		p.onNewNodes.Pods = append(p.onNewNodes.Pods, pod.Pod)
	}
	t.move(&pod.podInfo, at)
	t.endSurge(p)
	p.waiting--
	t.resume(p)
}
