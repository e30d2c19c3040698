package engine

import (
	"strings"

	"github.com/berth-k8s/berth/pkg/engine/record"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// Patch returns the decision as a JSON Patch on the object, or nil if nothing
// changes. It is the decision's own memory.
func (d *Decision) Patch() []byte {
	d.patch = d.patch.Emptied()
	switch pod, r := &d.pod, &d.resolution; {
	case d.kept != nil:
		pod.PatchScheduling(&d.patch, pod.pointer, d.kept)
		annotations := d.kept.Annotations
		bookkeeping{annotations.Get(AppliedAnnotation), annotations.Get(DryRunAnnotation), annotations.Get(RecordAnnotation), annotations.Get(SlotAnnotation)}.patch(d, nil)
	case d.dropsRecord:
		pod.PatchMetadata(&d.patch, pod.pointer, nil, []kube.Label{{Key: RecordAnnotation}})
	case d.resolved:
		change := scheduling.Diff(r.fields.Items, r.after)
		r.fields.Patch(&d.patch, pod.pointer, &change)
		labels := make([]kube.Label, 0, 2)
		if d.sources.addedGroup != "" || pod.groupIsOurs() {
			labels = append(labels, kube.Label{Key: GroupKey, Value: d.sources.addedGroup})
		}
		if value := d.balanceLabel(); value != "" {
			labels = append(labels, kube.Label{Key: BalanceLabel, Value: value})
		}
		r.bookkeeping.patch(d, labels)
	}
	d.patchGate()
	return d.patch.Bytes()
}

// bookkeeping holds the values of the annotations that Berth writes.
type bookkeeping struct {
	applied, dryRun, record, slot string
}

func (b bookkeeping) annotations() [4]kube.Label {
	return [...]kube.Label{
		{Key: AppliedAnnotation, Value: b.applied}, {Key: DryRunAnnotation, Value: b.dryRun}, {Key: RecordAnnotation, Value: b.record}, {Key: SlotAnnotation, Value: b.slot},
	}
}

func (b bookkeeping) patch(d *Decision, labels []kube.Label) {
	annotations := b.annotations()
	d.pod.PatchMetadata(&d.patch, d.pod.pointer, labels, annotations[:])
}

// bookkeepingOf records the way from the pod's own fields, not from our last output.
func bookkeepingOf(pod *pod, s *sources, own, after scheduling.Items, notices *Notices) bookkeeping {
	// A fence that adds nothing leaves no mark, unless it is a rendered one that now counts as the pod's own.
	rendered := pod.purpose == Render && pod.Annotations.Has(AppliedAnnotation)
	if s.silent() || s.fenceAlone() && !rendered && own.Same(after) {
		return bookkeeping{}
	}
	b := bookkeeping{applied: s.applied(), dryRun: strings.Join(s.dryRuns, ","), slot: s.split.slotText()}
	// Room for the largest record, so that a second pass comes to the same answer.
	const keys = len(AppliedAnnotation + DryRunAnnotation + RecordAnnotation + SlotAnnotation)
	if !pod.HasRoomFor(keys+len(b.applied)+len(b.dryRun)+len(b.slot)+record.MaxSize, isBookkeeping) {
		notices.add(OverLimit, "the pod is placed, but its annotations leave no room for %s", AppliedAnnotation)
		return bookkeeping{}
	}
	if pod.purpose != Render {
		change := scheduling.Diff(own, after)
		text, whole := record.Append(make([]byte, 0, 1<<10), &change, pod.groupNote(s.addedGroup))
		if b.record = string(text); !whole {
			notices.add(OverLimit, "%s is limited to %d bytes: some changes now count as the pod's own", RecordAnnotation, record.MaxSize)
		}
	}
	return b
}
