package engine

import (
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube"
)

// writePatch sets the patch that takes the pod, as it came, to r.after.
func (r *run) writePatch() {
	change := merge.Diff(r.fields.Items, r.after)
	r.fields.Patch(&r.patch, r.pointer, &change)

	var labels []kube.Label
	if r.addedGroup != "" || r.groupIsOurs() {
		labels = []kube.Label{{Key: GroupKey, Value: r.addedGroup}}
	}
	if r.record != nil {
		// The record holds the way from the pod's own fields, not from our last output.
		change = merge.Diff(r.before, r.after)
	}
	annotations := r.bookkeeping(&change)
	r.pod.PatchMetadata(&r.patch, r.pointer, labels, annotations[:])
}

// bookkeeping returns the annotations that Berth writes. An empty one is removed.
func (r *run) bookkeeping(change *merge.Change) [3]kube.Label {
	var applied, dryRun, record string
	if !r.silent() {
		applied, dryRun = r.applied(), strings.Join(r.dryRuns, ",")
		// Room for the largest record, so that a second pass comes to the same answer.
		const keys = len(AppliedAnnotation + DryRunAnnotation + RecordAnnotation)
		if !r.pod.HasRoomFor(keys+len(applied)+len(dryRun)+merge.MaxRecordSize, isBookkeeping) {
			r.warn(reasonOverLimit, "the pod is placed, but its annotations leave no room for %s", AppliedAnnotation)
			applied, dryRun = "", ""
		} else if r.keepsRecord {
			record = r.encodeRecord(change)
		}
	}
	return [...]kube.Label{{Key: AppliedAnnotation, Value: applied}, {Key: DryRunAnnotation, Value: dryRun}, {Key: RecordAnnotation, Value: record}}
}

func (r *run) encodeRecord(change *merge.Change) string {
	record, whole := change.AppendRecord(r.patch.Scratch(), r.groupNote(r.addedGroup))
	if !whole {
		r.warn(reasonOverLimit, "%s is limited to %d bytes: some changes now count as the pod's own", RecordAnnotation, merge.MaxRecordSize)
	}
	return string(record)
}

// applied lists the sources, weakest first.
func (r *run) applied() string {
	labels := make([]string, 0, 8)
	for i, s := range r.sources {
		// An application has up to three sets of settings, under one label.
		repeated := s.label == fromApplication && slices.ContainsFunc(r.sources[i+1:], func(later *source) bool { return later.label == s.label })
		if i != r.own && !repeated {
			labels = append(labels, s.label)
		}
	}
	return strings.Join(labels, ",")
}
