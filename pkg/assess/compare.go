package assess

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// comparison is how two sets of rules differ over a snapshot.
type comparison struct {
	today, proposed *decider
	*simulation
	workloads
	effects map[Workload]*Effect
	// pods and placed count the pods and the workloads in scope that Berth places.
	pods, placed int
	matched      map[string]bool
	differences  recent[[2]*decision, *difference]
}

// difference is the way from one decision to another.
type difference struct {
	Diff
	notices []engine.Notice
}

func compare(ctx context.Context, snapshot *simulate.Snapshot, s *simulation, today, proposed *decider) (*comparison, error) {
	c := &comparison{simulation: s, today: today, proposed: proposed, effects: map[Workload]*Effect{}, matched: map[string]bool{}}
	compared := map[*simulate.Pod]bool{}
	for _, pod := range snapshot.InScope() {
		placed, err := c.compare(ctx, pod)
		if errors.Is(err, kube.ErrMalformed) {
			// One tenant's object must not hide the others.
			c.effect(pod.Ref()).warn(engine.Notice{Reason: engine.OverLimit, Message: "not checked: " + err.Error()})
		} else if err != nil {
			return nil, err
		}
		if pod.HasAffinity {
			compared[pod] = placed
		}
	}
	c.placed = len(c.all)
	// A pod that Berth leaves alone, or that is out of scope, may have to follow one that moves.
	for _, pod := range snapshot.Pods {
		if !pod.HasAffinity || compared[pod] || pod.Node == "" || pod.Terminating {
			continue
		}
		made, err := proposed.decideAnywhere(ctx, pod)
		if err != nil && !errors.Is(err, kube.ErrMalformed) {
			return nil, err
		} else if made != nil {
			w, err := c.add(ctx, s, pod, made)
			if err != nil {
				return nil, err
			}
			w.replicas[len(w.replicas)-1].remade, w.bystander = false, true
			c.effect(w.Workload).Pods++
		}
	}
	return c, nil
}

func (c *comparison) effect(workload Workload) *Effect {
	if c.effects[workload] == nil {
		c.effects[workload] = &Effect{Workload: workload, Changes: []Change{}}
	}
	return c.effects[workload]
}

// compare reports whether Berth places the pod.
func (c *comparison) compare(ctx context.Context, pod *simulate.Pod) (bool, error) {
	if pod.IsTemplate() && c.byName[pod.Ref()] != nil {
		return true, nil // Its pods speak for it.
	}
	is, err := c.proposed.decide(ctx, pod)
	if is == nil {
		return false, err
	}
	was, err := c.today.decide(ctx, pod)
	if was == nil {
		return false, err
	}
	w, err := c.add(ctx, c.simulation, pod, is)
	if err != nil {
		return false, err
	}
	effect := c.effect(w.Workload)
	if !pod.IsTemplate() {
		effect.Pods++
		c.pods++
	}
	d := c.differences[[2]*decision{was, is}]
	if d == nil {
		d = differenceOf(was, is)
		c.differences.put([2]*decision{was, is}, d)
		for _, name := range is.rules {
			c.matched[name] = true
		}
	}
	if !d.isEmpty() {
		effect.Changes = addChange(effect.Changes, pod, d.Diff)
	}
	if was.refusal == "" && effect.Refused == "" {
		effect.Refused = is.refusal
	}
	effect.warn(d.notices...)
	return true, nil
}

// maxNotices bounds a workload's notices, which may name each pod's volume.
const maxNotices = 5

func (e *Effect) warn(notices ...engine.Notice) {
	// Each replica's would differ only in the volume's name, and crowd out the others.
	told := slices.ContainsFunc(e.Notices, isBoundVolume)
	for _, notice := range notices {
		if len(e.Notices) < maxNotices && (!told || !isBoundVolume(notice)) && !slices.Contains(e.Notices, notice) {
			e.Notices = append(e.Notices, notice)
		}
	}
}

func isBoundVolume(n engine.Notice) bool { return n.Reason == engine.BoundVolume }

func differenceOf(was, is *decision) *difference {
	d := &difference{Diff: diffOf(was.after, is.after)}
	// A rule that only has a new name is not lost.
	if renamed := len(d.Removed) == 0 && len(is.enforced) >= len(was.enforced); !renamed {
		for _, name := range was.enforced {
			if name == engine.FenceSource && !slices.Contains(is.enforced, name) {
				d.notices = append(d.notices, engine.Notice{Reason: EnforcedRuleLost, Message: "reserved pools are closed to it today, and none would be"})
			} else if !slices.Contains(is.enforced, name) {
				d.notices = append(d.notices, engine.Notice{Reason: EnforcedRuleLost, Message: name + " is enforced on it today, and would not be"})
			}
		}
	}
	for _, notice := range is.notices {
		if !slices.Contains(was.notices, notice) {
			d.notices = append(d.notices, notice)
		}
	}
	for _, lost := range is.overridden {
		if strings.HasPrefix(lost.Source.Name, "rule/") && !was.offers(&lost) {
			d.notices = append(d.notices, engine.Notice{Reason: RuleOverridden, Message: fmt.Sprintf(
				"%s: %s has no effect: %s overrides it", lost.Source.Name, Value{lost.Field.String(), FieldText(lost.Field, lost.Value)}, lost.By)})
		}
	}
	return d
}

// offers reports whether some source put the same value forward. If that one
// reached the pod, its loss shows as a change; if not, the loss is not new.
func (d *decision) offers(entry *engine.Entry) bool {
	for _, item := range d.after.In(entry.Field) {
		if bytes.Equal(item.AppendCanonical(nil), entry.Value) {
			return true
		}
	}
	return slices.ContainsFunc(d.overridden, func(other engine.Entry) bool {
		return other.Field == entry.Field && bytes.Equal(other.Value, entry.Value)
	})
}
