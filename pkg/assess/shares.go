package assess

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// lacksSlot reports whether a pod has the first share where the controller would have given it a slot.
func (d *decision) lacksSlot(pod *simulate.Pod) bool {
	return d != nil && d.split != nil && d.split.Basis == engine.ByDefault && len(d.split.Shares) > 1 && pod.HasController() && pod.Object.Spec.NodeName == ""
}

// decideWith judges a pod that lacks a slot by the one that its replacement would get, if there is a controller to give it.
func (d *decider) decideWith(ctx context.Context, pod *simulate.Pod, facts engine.Facts) (*decision, error) {
	made, err := d.decideInSlot(ctx, pod, facts, nil)
	switch {
	case err != nil || !made.lacksSlot(pod) || pod.Terminating:
		return made, err
	case pod.Siblings == nil:
		if notice := needsBalance(made.split); !slices.Contains(made.notices, notice) {
			made.notices = append(made.notices, notice)
		}
		return made, nil
	}
	if _, dealt := d.slots[pod.Ref()]; !dealt {
		if err := d.dealSlots(ctx, *pod.Siblings); err != nil {
			return nil, err
		}
	}
	return d.decideInSlot(ctx, pod, facts, new(d.slots[pod.Ref()]))
}

func needsBalance(split *engine.Split) engine.Notice {
	return engine.Notice{Reason: engine.FirstShare, Message: fmt.Sprintf(
		"%s: every pod takes the first share, pool %s: to split them, turn on serve --balance", split.Source, split.Shares[0].Pool)}
}

// dealSlots gives out the lowest free slots of each role, as the controller does.
func (d *decider) dealSlots(ctx context.Context, siblings []*simulate.Pod) error {
	type seat struct {
		role string
		slot int
	}
	taken, waiting := map[seat]bool{}, map[string][]*simulate.Pod{}
	for _, pod := range siblings {
		switch made, err := d.decideInSlot(ctx, pod, d.facts, nil); {
		case err != nil && !errors.Is(err, kube.ErrMalformed):
			return err
		case made.lacksSlot(pod):
			waiting[made.app.Role] = append(waiting[made.app.Role], pod)
		case made != nil && made.split != nil && made.split.Slot != nil:
			taken[seat{made.app.Role, *made.split.Slot}] = true
		}
	}
	if d.slots == nil {
		d.slots = map[simulate.Ref]int{}
	}
	for role, pods := range waiting {
		next := 0
		for _, pod := range pods {
			for taken[seat{role, next}] {
				next++
			}
			d.slots[pod.Ref()] = next
			next++
		}
	}
	return nil
}

// inSlotOrder returns a finding's misplaced pods. A replacement takes the lowest free slot,
// so one that lacks a slot comes after all its siblings that are due a lower one.
func (d *decider) inSlotOrder(f *Finding) []*simulate.Pod {
	var pods, slotless []*simulate.Pod
	highest := map[*[]*simulate.Pod]int{}
	for _, pod := range f.misplaced {
		if slot, dealt := d.slots[pod.Ref()]; dealt {
			highest[pod.Siblings] = max(highest[pod.Siblings], slot)
		} else {
			pods = append(pods, pod)
		}
	}
	for _, pod := range f.pods {
		last, due := highest[pod.Siblings]
		if slot, dealt := d.slots[pod.Ref()]; dealt && due && slot <= last {
			slotless = append(slotless, pod)
		}
	}
	// Slots were dealt in the order of the pods.
	return append(pods, slotless...)
}

// Split is how shares bear on a pod or a workload.
type Split struct {
	engine.Split
	// Replicas is how many of a stored workload's each share is due.
	Replicas []int `json:"replicas,omitempty"`
	// OfReplacement is set if the pod has no slot, and Slot is the one that its replacement would get.
	OfReplacement bool `json:"ofReplacement,omitempty"`
}

func splitOf(from *engine.Split, ofReplacement bool) *Split {
	if from == nil {
		return nil
	}
	return &Split{Split: *from, OfReplacement: ofReplacement}
}

// count takes no more replicas than a cluster can hold. The split may be nil.
func (s *Split) count(replicas int32) {
	const maxPods = 150_000
	if s != nil && replicas > 0 && replicas <= maxPods {
		s.Replicas = s.Shares.Counts(int(replicas))
	}
}

// Verdict says which share a pod gets, and why.
func (s *Split) Verdict(kind string) string {
	const shown = " The first share's fields are shown."
	switch {
	case kind == kube.KindStatefulSet:
		return "Each pod gets its share by its ordinal." + shown
	case kind == kube.KindJob || kind == kube.KindCronJob:
		return "Each pod gets its share by its index if it has one, or else by a slot, which takes serve --balance." + shown
	case kind == kube.KindDaemonSet:
		return "One template cannot be split, so it takes the first share."
	case kind != kube.KindPod:
		return "Each pod gets its share by a slot, which takes serve --balance." + shown
	case s.Basis == engine.Gated:
		return "It waits behind the gate " + engine.ShareGate + " for a slot, and has no pool yet."
	case s.Slot == nil:
		return "It has no slot, which gives pool " + s.Pool + "."
	}
	text := "Its " + string(s.Basis) + " is"
	if s.OfReplacement {
		text = "It has no slot. Its replacement's would be"
	}
	text += fmt.Sprintf(" %d, which gives pool %s", *s.Slot, s.Shares[s.Shares.Of(*s.Slot)].Pool)
	if !strings.HasSuffix(text, " "+s.Pool) {
		text += ", but it is tied to pool " + s.Pool
	}
	return text + "."
}
