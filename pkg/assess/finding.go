package assess

import (
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// Finding is what is wrong with one workload.
type Finding struct {
	Workload
	// Unchecked says why the object cannot be read.
	Unchecked string `json:"unchecked,omitempty"`
	// Pending holds the pods that Berth's fields keep off every node.
	Pending       *Shortfall `json:"pending,omitempty"`
	OnClosedNodes []Trespass `json:"onClosedNodes,omitempty"`
	// Missed holds the pods that Berth never placed: they were made while it was
	// down, or before any rule for them. Outdated holds those that it placed otherwise.
	Missed   []Change `json:"missed"`
	Outdated []Change `json:"outdated"`
	// Relabelled holds the pods whose nodes no longer pass their fields. Held
	// holds those that a volume keeps on a node which the rules do not want.
	Relabelled []Mismatch `json:"relabelled,omitempty"`
	Held       []Mismatch `json:"heldByVolume,omitempty"`
	// Unmet holds the pods that break a hard spread or pod affinity of a rule's own. A preset's is a breach.
	Unmet     []Mismatch  `json:"unmet,omitempty"`
	Overruled []Overruled `json:"overruled,omitempty"`
	Breaches  []Breach    `json:"breaches"`
	// Zones counts its pods in each zone that has one, or could.
	Zones  []Domain `json:"zones"`
	Remedy Remedy   `json:"remedy"`

	// pods holds all that it has, or a DaemonSet's template. misplaced holds
	// those that a replacement would mend, but for the breaches' own.
	pods, misplaced []*simulate.Pod
	// inPlace is no fault.
	inPlace []Change
	// shutout is set if a new pod would have only closed nodes.
	shutout *engine.Shutout
	// stranded counts the pods that would find no node if they were made again.
	stranded int
}

// Mismatch is a pod on a node that does not pass a constraint.
type Mismatch struct {
	Pod   string `json:"pod"`
	Node  string `json:"node"`
	Unmet Value  `json:"unmet"`
}

// Overruled is some pods whose own field, or tie, beats a rule or a profile.
type Overruled struct {
	engine.Overruling
	// Pods is empty for a template.
	Pods []string `json:"pods"`
}

func (f *Finding) hasFault() bool {
	return f.Unchecked != "" || f.Pending != nil || f.OnClosedNodes != nil || len(f.Missed)+len(f.Outdated)+len(f.Relabelled)+len(f.Held)+len(f.Unmet)+len(f.Overruled)+len(f.Breaches) > 0
}

// toReplace returns the pods whose replacement would mend something.
func (f *Finding) toReplace() []*simulate.Pod {
	pods := slices.Clone(f.misplaced)
	for i := range f.Breaches {
		if b := &f.Breaches[i]; !b.Tied && !slices.Contains(pods, b.move) {
			pods = append(pods, b.move)
		}
	}
	return pods
}

// addDrift takes mendable to mean that the pod should be replaced for it.
func (f *Finding) addDrift(p *auditedPod, mendable bool) {
	switch {
	case p.diff == nil:
		return
	case p.Template().Annotations.Has(engine.AppliedAnnotation):
		f.Outdated = addChange(f.Outdated, p.Pod, *p.diff)
	default:
		f.Missed = addChange(f.Missed, p.Pod, *p.diff)
	}
	if mendable {
		f.misplaced = append(f.misplaced, p.Pod)
	}
}

// addOverruled passes over plain settings: they have no replace, and a pod's own field is meant to beat them.
func (f *Finding) addOverruled(p *auditedPod) (found bool) {
	for _, o := range p.intended.overrulings {
		if !strings.HasPrefix(o.Source, "rule/") && !strings.HasPrefix(o.Source, "profile/") {
			continue
		}
		i := slices.IndexFunc(f.Overruled, func(known Overruled) bool { return known.Overruling == o })
		if i < 0 {
			i, f.Overruled = len(f.Overruled), append(f.Overruled, Overruled{o, []string{}})
		}
		if found = true; !p.IsTemplate() {
			f.Overruled[i].Pods = append(f.Overruled[i].Pods, p.Name)
		}
	}
	return found
}
