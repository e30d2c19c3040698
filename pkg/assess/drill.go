package assess

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// DrillReport is what some outages would do, each by itself.
type DrillReport struct {
	// Pods counts those in scope that an outage could take from a workload.
	Pods   int     `json:"pods"`
	Losses []*Loss `json:"losses"`
}

// Fails reports whether some outage takes a workload down, or takes its quorum.
func (r *DrillReport) Fails() bool {
	return slices.ContainsFunc(r.Losses, func(l *Loss) bool { return l.Worst() > Degraded })
}

// Loss is one outage.
type Loss struct {
	Selector string `json:"selector"`
	Nodes    int    `json:"nodes"`
	// Workloads holds those that lose a pod, the worst off first.
	Workloads []*Casualty `json:"workloads"`

	TopologyKey string `json:"-"`
}

// Worst returns the verdict of its first workload.
func (l *Loss) Worst() Verdict {
	if len(l.Workloads) == 0 {
		return Unharmed
	}
	return l.Workloads[0].Verdict
}

// Casualty is a workload that loses a pod.
type Casualty struct {
	Workload
	Replicas     int  `json:"replicas"`
	Lost         int  `json:"lost"`
	CannotReturn int  `json:"cannotReturn"`
	PrimaryLost  bool `json:"primaryLost"`
	// Verdict is about the pods' peers, who may span workloads.
	Verdict Verdict `json:"verdict"`
	// DependsOnScheduler is set if its choices could leave more, or fewer, unable to return.
	DependsOnScheduler bool `json:"dependsOnScheduler,omitempty"`
	// NeedsNewNode counts those that return only once an autoscaler has added one.
	NeedsNewNode int        `json:"needsNewNode,omitempty"`
	Hindrance    Hindrance  `json:"why,omitzero"`
	Prevention   Prevention `json:"prevention,omitzero"`
	// IsBerth is set for the webhook's own replicas.
	IsBerth bool `json:"isBerth,omitempty"`

	lost []*resident
}

// Verdict is how some peers fare. Greater is worse.
type Verdict uint8

// The verdicts.
const (
	Unharmed Verdict = iota
	Degraded
	// QuorumLost leaves a voting role without a majority.
	QuorumLost
	// Down leaves no peer ready.
	Down
)

func (v Verdict) String() string { return [...]string{"unharmed", "degraded", "quorum", "down"}[v] }

// MarshalText gives the word.
func (v Verdict) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// DrillOptions are what a drill assumes.
type DrillOptions struct {
	Capacity simulate.Capacity
	// AsIfInstalled has replacements follow the rules even if no webhook is registered.
	AsIfInstalled bool
}

// Drill removes each outage's nodes and pods, and makes those pods again on the nodes that are left.
// An outage costs what its own pods do, whatever the size of the cluster.
func Drill(ctx context.Context, snapshot *simulate.Snapshot, policy *engine.Policy, outages []simulate.Outage, options DrillOptions) (*DrillReport, error) {
	d := &drill{snapshot: withBerth(snapshot), policy: policy, recogniser: newRecogniser(policy, snapshot.Facts)}
	d.simulation = newSimulation(d.snapshot, options.Capacity)
	nodes, atRisk := 0, sets.New[string]()
	for _, outage := range outages {
		nodes += len(outage.Nodes)
		atRisk.Insert(outage.Nodes...)
	}
	// Half of what a plan makes, which leaves the largest clusters only the orderly one.
	d.trials = simulate.Trials(len(snapshot.Pods)*nodes/max(len(snapshot.Nodes), 1)) / 2
	if err := d.takeCensus(ctx, atRisk, options.AsIfInstalled || snapshot.Webhook.State != simulate.Unregistered); err != nil {
		return nil, err
	}

	report := &DrillReport{Pods: d.inScope, Losses: make([]*Loss, len(outages))}
	for i := range outages {
		var err error
		if report.Losses[i], err = d.lose(ctx, &outages[i]); err != nil {
			return nil, err
		}
	}
	return report, nil
}

// withBerth adds the webhook's replicas where only one other namespace could be read.
func withBerth(snapshot *simulate.Snapshot) *simulate.Snapshot {
	if !snapshot.ScopeOnly {
		return snapshot
	}
	wider := *snapshot
	wider.Pods = slices.Concat(snapshot.Pods, slices.DeleteFunc(slices.Clone(snapshot.Webhook.Replicas), func(pod *simulate.Pod) bool {
		return pod.Object.Namespace == snapshot.Scope
	}))
	return &wider
}

type drill struct {
	*simulation
	snapshot   *simulate.Snapshot
	policy     *engine.Policy
	recogniser recogniser
	trials     int

	residents map[*simulate.Pod]*resident
	inScope   int
}

func (d *drill) lose(ctx context.Context, outage *simulate.Outage) (*Loss, error) {
	defer d.Checkpoint()()
	var casualties []*Casualty
	byWorkload, lost := map[*crew]*Casualty{}, toll{}
	for _, r := range d.residentsAmong(d.RemoveNodes(outage.Nodes...)) {
		c := byWorkload[r.crew]
		if c == nil {
			c = &Casualty{Workload: r.crew.Workload, Replicas: r.crew.pods, IsBerth: r.crew.isBerth}
			byWorkload[r.crew], casualties = c, append(casualties, c)
		}
		c.lost, c.Lost = append(c.lost, r), c.Lost+1
		c.PrimaryLost = c.PrimaryLost || r.primary
		lost.add(r)
	}
	if err := d.bringBack(ctx, outage, casualties); err != nil {
		return nil, err
	}
	casualties = slices.DeleteFunc(casualties, func(c *Casualty) bool { return !c.lost[0].crew.reported })
	for _, c := range casualties {
		worstOff := slices.MaxFunc(c.lost, func(a, b *resident) int { return cmp.Compare(lost.verdictOn(a), lost.verdictOn(b)) })
		if c.Verdict, c.lost = lost.verdictOn(worstOff), nil; c.Verdict == Degraded {
			continue
		}
		var err error
		if c.Prevention, err = d.prevention(ctx, worstOff, lost, outage.TopologyKey); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(casualties, func(a, b *Casualty) int {
		return cmp.Or(cmp.Compare(b.Verdict, a.Verdict), b.CannotReturn-a.CannotReturn, trueFirst(a.PrimaryLost, b.PrimaryLost), a.Compare(b.Workload))
	})
	return &Loss{Selector: outage.Selector, Nodes: len(outage.Nodes), Workloads: listed(casualties), TopologyKey: outage.TopologyKey}, nil
}

// residentsAmong returns them in the snapshot's order, which keeps replicas together.
func (d *drill) residentsAmong(pods []*simulate.Pod) (residents []*resident) {
	for _, pod := range pods {
		if r := d.residents[pod]; r != nil {
			residents = append(residents, r)
		}
	}
	slices.SortFunc(residents, func(a, b *resident) int { return a.order - b.order })
	return residents
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}
