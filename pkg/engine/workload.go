package engine

import (
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/engine/record"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// reviewWorkload checks a workload's settings, and reports whether its template
// is settled without being placed. old is nil on creation.
func (d *Decision) reviewWorkload(old *kube.Object) (settled bool, err error) {
	pod := &d.pod
	if !pod.managed {
		d.Refusal = checkSettings(d.policy, pod, old, &d.Notices)
	}
	// A Job's template is immutable, so a patched one could not be applied again.
	if d.Refusal != "" || pod.object.Kind == kube.KindJob {
		return true, nil
	}
	if old == nil {
		return false, nil
	}
	// A template that its owner has not changed keeps its old placement exactly.
	// Neither a rule's edit nor a manifest applied again then starts a rollout.
	was, _ := old.Pod()
	switch {
	case was == nil, old.Controller != (kube.Reference{}) && !pod.managed && was.Annotations.Has(RecordAnnotation):
		// While it was managed, nobody checked its record.
		return false, nil
	case pod.Identical(was):
		return true, nil
	}
	same, err := sameTemplate(d.policy, pod, was)
	if same && (pod.record != nil || was.Annotations.Has(RecordAnnotation)) {
		d.kept = was
	}
	return same, malformed(err)
}

// bringsRecord reports whether a write puts a new record in a workload that only
// its labels mark as managed. Stored, it could vouch for a pod that lacks them.
func bringsRecord(pod *pod, old *kube.Object) bool {
	return pod.record != nil && pod.object.Controller == (kube.Reference{}) && pod.object.Kind != kube.KindJob && !pod.recordIsOurs(old)
}

// checkSettings refuses the bad settings that this write brings. Those that
// were there already pass, so that a finalizer can always be removed.
func checkSettings(policy *Policy, pod *pod, old *kube.Object, notices *Notices) (refusal string) {
	var oldOwn, oldTemplate Settings
	if old != nil {
		oldOwn = old.Annotations
		if was, _ := old.Pod(); was != nil {
			oldTemplate = was.Annotations
		}
	}
	var faults []string
	p := parser{policy: policy, pod: pod}
	for _, found := range p.problemsIn(pod.object.Annotations, oldOwn, notices) {
		faults = append(faults, found.withChoices())
	}
	for _, found := range p.problemsIn(pod.Annotations, oldTemplate, notices) {
		faults = append(faults, "in the pod template, "+found.withChoices())
	}
	if slices.ContainsFunc(pod.object.JobAnnotations(), func(s kube.Label) bool { return !isBookkeeping(s.Key) }) {
		notices.add(BadSetting, "settings in jobTemplate.metadata have no effect: put them on the CronJob, or in its pod template")
	}
	return strings.Join(faults, ". ")
}

func (p *parser) problemsIn(settings, old Settings, notices *Notices) []problem {
	p.problems = nil
	warnOfMisspeltRoles(notices, fromWorkload, p.pod.app.Role, settings)
	for _, setting := range settings {
		if was, found := old.Lookup(setting.Key); found && was == setting.Value || isBookkeeping(setting.Key) {
			continue
		}
		if p.choice = new(choice); p.checkKey(setting.Key) {
			p.parse(setting.Key, setting.Value)
		}
		if p.found > maxProblems {
			break
		}
		if p.pod.object.Kind == kube.KindDaemonSet && withoutRole(setting.Key) != IgnoreKey {
			notices.add(NotForDaemonSet, "%s has no effect on a DaemonSet, which takes only rules", printable(setting.Key))
		}
	}
	return p.problems
}

// sameTemplate compares a template with an old one, both with our changes undone.
func sameTemplate(policy *Policy, pod *pod, old *kube.Object) (bool, error) {
	if same, err := pod.SameApartFromScheduling(old, isBookkeeping); !same || err != nil {
		return false, err
	}
	now, err := scheduling.Read(nil, &pod.Spec)
	if err != nil {
		return false, err
	}
	was, err := scheduling.Read(nil, &old.Spec)
	if err != nil {
		return false, err
	}
	oldRecord := record.Parse(old.Annotations.Get(RecordAnnotation))
	_, own, _ := undo(policy, pod, &sources{}, now.Items)
	return now.SameUnknown(&was) && own.Same(oldRecord.Undo(was.Items, nil)), nil
}
