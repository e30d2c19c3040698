package assess

import (
	"context"
	"maps"
	"slices"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// Obstacles says how near a pod comes to fitting.
type Obstacles struct {
	// Nodes is the size of the cluster, and Fitting how many pass every constraint.
	Nodes   int `json:"nodes"`
	Fitting int `json:"fitting"`
	// Constraints holds those that rule some node out, the strictest first.
	Constraints []Obstacle `json:"constraints"`
}

// Obstacle is a constraint, and how many nodes it rules out by itself.
type Obstacle struct {
	Value
	RulesOut int `json:"rulesOut"`
}

// applicant is a pod, or a template, that looks for a node.
type applicant struct {
	position int
	*placement
	volumes []filter
	// usable passes every filter; choices is its size.
	usable      nodeSet
	choices     int
	constraints []constraint
	// anchored holds the nodes in reach of the pods that it must join.
	anchored []filter
}

func (l *layout) newApplicant(ctx context.Context, facts engine.Facts, position int, p *placement) (*applicant, error) {
	volumes, err := l.nodes.volumeFilters(ctx, facts, l.pods[position])
	a := &applicant{position: position, placement: p, volumes: volumes, usable: passing(l.nodes.fitOf(p).usable, volumes)}
	a.choices = a.usable.count()
	return a, err
}

// demand is what a subject would ask of the scheduler. It has no placement if
// the subject is not assessed.
type demand struct {
	*placement
	// changed is set if it is stored with other fields.
	changed  bool
	workload Workload
}

func demandOf(v verdict) demand {
	if v.outcome == nil {
		return demand{}
	}
	return demand{v.after, v.after != v.stored, v.workload}
}

// strand makes again every pod that is Pending or whose placement changes, and
// returns those that find no node. The others stay where they are, and need
// only have some node that they could go to.
func (l *layout) strand(ctx context.Context, facts engine.Facts, demands []demand) ([]*applicant, error) {
	var stranded, moving []*applicant
	for i, d := range demands {
		subject := l.pods[i]
		if d.placement == nil || subject.pod().Spec.NodeName != "" {
			continue
		}
		a, err := l.newApplicant(ctx, facts, i, d.placement)
		if err != nil {
			return nil, err
		}
		if subject.isPod() && (subject.Node == "" || d.changed) {
			a.constraints = l.constraintsOf(subject, d.placement)
			if l.rollouts[d.workload] != allAtOnce {
				l.anchor(a)
			}
			moving = append(moving, a)
		} else if a.choices == 0 {
			stranded = append(stranded, a)
		}
	}
	for _, a := range moving {
		l.move(a.position, noNode)
	}
	// Those with the least choice go first, and one that must wait for a peer
	// to land is tried again, as the scheduler would.
	slices.SortStableFunc(moving, func(a, b *applicant) int { return a.choices - b.choices })
	for before := len(moving) + 1; len(moving) < before; {
		before = len(moving)
		moving = l.placeAll(moving)
	}
	stranded = append(stranded, moving...)
	slices.SortFunc(stranded, func(a, b *applicant) int { return a.position - b.position })
	return stranded, nil
}

// anchor ties a pod with required affinity to where its peers are now. Pods are
// replaced one at a time, so such a group cannot leave its zone.
func (l *layout) anchor(a *applicant) {
	for _, c := range a.constraints {
		if c.item.List != scheduling.PodRequired || !c.self {
			continue
		}
		peers := *c.tally
		peers.pods = maps.Clone(c.pods)
		if len(peers.pods) == 1 {
			peers.add(l.nodeOf[a.position], -1) // A lone pod is free to go.
		}
		if len(peers.pods) > 0 {
			a.anchored = append(a.anchored, filter{valueOf(c.item), l.nodes.at(func(node int) bool { return peers.at(node) > 0 })})
		}
	}
	a.usable = passing(a.usable, a.anchored)
}

// placeAll returns the applicants that are left.
func (l *layout) placeAll(applicants []*applicant) []*applicant {
	var refused *applicant
	cursor := 0
	return slices.DeleteFunc(applicants, func(a *applicant) bool {
		if refused != nil && a.isLike(refused) {
			return false
		}
		node := l.choose(a, cursor)
		if node == noNode {
			refused = a
			return false
		}
		l.move(a.position, node)
		refused, cursor = nil, node+1
		return true
	})
}

func (a *applicant) isLike(other *applicant) bool {
	return a.placement == other.placement && slices.Equal(a.usable, other.usable) &&
		slices.EqualFunc(a.constraints, other.constraints, func(c, d constraint) bool { return c.tally == d.tally && c.self == d.self })
}

// choose prefers the pod's present node, and else takes the first from cursor on.
func (l *layout) choose(a *applicant, cursor int) int {
	if a.choices == 0 {
		return noNode
	}
	tests := make([]func(int) bool, len(a.constraints))
	for i := range a.constraints {
		tests[i] = a.constraints[i].test()
	}
	allowed := func(node int) bool {
		return a.usable.has(node) && !slices.ContainsFunc(tests, func(test func(int) bool) bool { return !test(node) })
	}
	for _, c := range a.constraints {
		if c.item.List == scheduling.PodRequired && len(c.pods) == 0 {
			return c.roomiest(a.usable, allowed)
		}
	}
	if node := l.nodes.find(l.pods[a.position].Node); allowed(node) {
		return node
	}
	for i := range l.nodes.nodes {
		if node := (cursor + i) % len(l.nodes.nodes); allowed(node) {
			return node
		}
	}
	return noNode
}

// roomiest returns a node in the domain that has the most allowed ones, since
// the first pod of a group chooses for all.
func (t *topology) roomiest(nodes nodeSet, allowed func(int) bool) int {
	room := make([]int, len(t.names))
	best, most := noNode, 0
	for node := range nodes.all() {
		if !allowed(node) {
			continue
		}
		domain := t.domainOf[node]
		if room[domain]++; room[domain] > most {
			best, most = node, room[domain]
		}
	}
	return best
}

// obstacles tests each constraint on its own, with the pods where they are now.
func (l *layout) obstacles(a *applicant) Obstacles {
	n, fields := l.nodes, decode(a.onNodes())
	filters := slices.Concat(n.selectorFilters(fields), n.taintFilters(fields), n.cordonFilters(fields), a.volumes, a.anchored)
	for _, c := range a.constraints {
		f := filter{valueOf(c.item), n.at(c.test())}
		if i := slices.IndexFunc(filters, func(anchor filter) bool { return anchor.Value == f.Value }); i >= 0 {
			filters[i].passes = filters[i].passes.and(f.passes)
		} else {
			filters = append(filters, f)
		}
	}
	o := Obstacles{Nodes: len(n.nodes), Fitting: passing(n.every, filters).count(), Constraints: []Obstacle{}}
	for _, f := range filters {
		if out := o.Nodes - f.passes.count(); out > 0 {
			o.Constraints = append(o.Constraints, Obstacle{f.Value, out})
		}
	}
	slices.SortStableFunc(o.Constraints, func(a, b Obstacle) int { return b.RulesOut - a.RulesOut })
	return o
}

// WhyPending holds a pod with no node, and the fields that it is stored with,
// against the snapshot of its namespace.
func WhyPending(ctx context.Context, snapshot *Snapshot, pod *Subject, fields scheduling.Typed) (Obstacles, error) {
	items, err := fields.Encode()
	if err != nil {
		return Obstacles{}, err
	}
	neighbours := slices.DeleteFunc(slices.Clone(snapshot.Subjects), func(s *Subject) bool { return s.Ended || s.Object.Name == pod.Object.Name })
	l := newLayout(newNodeIndex(snapshot.Nodes), append(neighbours, pod))
	a, err := l.newApplicant(ctx, snapshot.Facts, len(neighbours), &placement{items: items})
	if err != nil {
		return Obstacles{}, err
	}
	a.constraints = l.constraintsOf(pod, a.placement)
	return l.obstacles(a), nil
}
