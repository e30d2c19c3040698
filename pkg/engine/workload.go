package engine

import (
	"context"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/engine/catalog"
	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube"
)

// reviewWorkload checks a workload's settings, and writes the rules that belong
// in its template. old is nil on creation.
func (r *run) reviewWorkload(ctx context.Context, old *kube.Object) error {
	if r.pod == nil {
		return nil
	}
	app := r.policy.catalog.Recognise(r.pod.Labels)
	managed := r.isManaged(&app)
	if managed && r.object.Kind != kindDaemonSet {
		return nil
	}
	r.keepsRecord, r.templateOnly = true, true
	if takesPart, err := r.recognise(ctx); !takesPart {
		return err
	}
	if !managed {
		r.checkSettings(old)
	}
	// A Job's template is immutable, so a patched one could not be applied again.
	if r.decision.Refusal != "" || r.object.Kind == kindJob {
		return nil
	}
	if old != nil {
		if kept, err := r.keepPlacement(old); kept || err != nil {
			return err
		}
	}
	return r.place(ctx)
}

// isManaged reports whether the workload is something else's to write. A
// refusal would wedge that, and a patch would start a fight.
func (r *run) isManaged(app *catalog.Pod) bool {
	return r.object.Controller != kube.Reference{} || app.Reconciled()
}

// checkSettings refuses the bad settings that this write brings. Those that
// were there already pass, so that a finalizer can always be removed.
func (r *run) checkSettings(old *kube.Object) {
	var oldOwn, oldTemplate Settings
	if old != nil {
		oldOwn = old.Annotations
		if pod, _ := old.Pod(); pod != nil {
			oldTemplate = pod.Annotations
		}
	}
	var faults []string
	for _, found := range r.problemsIn(r.object.Annotations, oldOwn) {
		faults = append(faults, found.withChoices())
	}
	for _, found := range r.problemsIn(r.pod.Annotations, oldTemplate) {
		faults = append(faults, "in the pod template, "+found.withChoices())
	}
	if slices.ContainsFunc(r.object.JobAnnotations(), func(s kube.Label) bool { return !isBookkeeping(s.Key) }) {
		r.warn(reasonBadSetting, "settings in jobTemplate.metadata have no effect: put them on the CronJob, or in its pod template")
	}
	r.decision.Refusal = strings.Join(faults, ". ")
}

func (r *run) problemsIn(settings, old Settings) []problem {
	p := parser{run: r}
	r.warnOfMisspeltRoles(fromWorkload, settings)
	for _, setting := range settings {
		if was, found := old.Lookup(setting.Key); found && was == setting.Value || isBookkeeping(setting.Key) {
			continue
		}
		if p.choice = newChoice(fromWorkload, holder{}); p.checkKey(setting.Key) {
			p.parse(setting.Key, setting.Value)
		}
		if r.problems > maxProblems {
			break
		}
		if r.object.Kind == kindDaemonSet && withoutRole(setting.Key) != IgnoreKey {
			r.warn(reasonDaemonSet, "%s has no effect on a DaemonSet, which takes only rules", printable(setting.Key))
		}
	}
	return p.problems
}

// keepPlacement gives the template its old placement exactly, if its owner has
// changed nothing in it. Neither a rule's edit nor a manifest applied again
// then starts a rollout.
func (r *run) keepPlacement(oldWorkload *kube.Object) (kept bool, err error) {
	old, _ := oldWorkload.Pod()
	if old == nil {
		return false, nil
	}
	if r.pod.Identical(old) {
		return true, nil
	}
	if same, err := r.sameTemplate(old); err != nil {
		return false, malformed(err)
	} else if !same {
		return false, nil
	}
	if r.record == nil && !old.Annotations.Has(RecordAnnotation) {
		return true, nil
	}
	r.pod.PatchScheduling(&r.patch, r.pointer, old)
	var annotations []kube.Label
	for _, key := range []string{AppliedAnnotation, DryRunAnnotation, RecordAnnotation} {
		annotations = append(annotations, kube.Label{Key: key, Value: old.Annotations.Get(key)})
	}
	r.pod.PatchMetadata(&r.patch, r.pointer, nil, annotations)
	return true, nil
}

// sameTemplate compares the template with an old one, both with our changes undone.
func (r *run) sameTemplate(old *kube.Object) (bool, error) {
	if same, err := r.pod.SameApartFromScheduling(old, isBookkeeping); !same || err != nil {
		return false, err
	}
	now, err := merge.Read(nil, &r.pod.Spec)
	if err != nil {
		return false, err
	}
	was, err := merge.Read(nil, &old.Spec)
	if err != nil {
		return false, err
	}
	oldRecord := merge.ParseRecord(old.Annotations.Get(RecordAnnotation))
	return now.SameUnknown(&was) && r.record.Undo(now.Items).Same(oldRecord.Undo(was.Items)), nil
}
