// Package engine decides where a pod may run. It does no I/O: what an object
// does not carry comes through Facts. The webhook and every command call it.
//
// One Input passes three stages and becomes one Decision:
//
//	recognise  what is this pod?
//	gather     which sources speak for it?
//	resolve    what do they add up to?
//
// The patch, an explanation and every report are views of that Decision.
package engine

import (
	"context"
	"fmt"
	"sync"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// Decision is the outcome for one object.
type Decision struct {
	// Object is the pod or the workload.
	Object   *kube.Object
	Identity Identity
	// Owner is where Events belong: the topmost owner, or else the object.
	Owner kube.Reference
	// Managed is set if an operator compares the template of the pod's workload.
	Managed bool
	// Skipped, if set, says why Berth leaves the object alone; Restricted, why
	// only enforced rules apply.
	Skipped    Exemption
	Restricted Restriction
	// Rules names those that matched, and DryRuns those of them that changed nothing.
	Rules, DryRuns []string
	Presets        []PresetInForce
	// Split is set if the pod's pool is a matter of shares.
	Split   *Split
	Notices Notices
	// Refusal, if set, says why the object must not be written.
	Refusal string
	// Shutout is set if the pod could run only on nodes that are closed to it.
	Shutout *Shutout

	policy  *Policy
	pod     pod
	sources sources
	// resolved is set unless the pod stays as it came.
	resolved   bool
	resolution resolution
	// kept is the old template of an update that must not start a rollout.
	kept *kube.Object
	// dropsRecord is set for a template that gets nothing, and must keep no forged record.
	dropsRecord bool
	patch       rawjson.Patch
}

// Identity is what a pod is recognised as. All but Kind may be empty.
type Identity struct {
	Application string `json:"application,omitempty"`
	Instance    string `json:"instance,omitempty"`
	Role        string `json:"role,omitempty"`
	// Kind is that of the topmost built-in owner, or Pod.
	Kind string `json:"kind"`
}

var decisions = sync.Pool{New: func() any { return new(Decision) }}

// Decide places a pod or a workload's template. The decision may point into the
// input's objects. An error wraps kube.ErrMalformed if the object is its cause.
func (p *Policy) Decide(ctx context.Context, in *Input) (*Decision, error) {
	d, _ := decisions.Get().(*Decision)
	d.Object, d.policy = in.Object, p
	if err := d.decide(ctx, in); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *Decision) decide(ctx context.Context, in *Input) (err error) {
	pod := &d.pod
	if *pod, err = recognise(ctx, d.policy, in); err != nil {
		return err
	}
	d.Identity, d.Owner, d.Managed, d.Skipped = pod.identity(), pod.owner(), pod.managed, pod.exemption
	if d.Skipped != NotExempt {
		d.dropsRecord = d.Skipped == ManagedWorkload && bringsRecord(pod, in.OldObject)
		return nil
	}
	if pod.storedTemplate {
		settled, err := d.reviewWorkload(in.OldObject)
		// A new Job is settled, though nobody has looked at its template.
		if err == nil && (!settled || in.OldObject == nil) {
			err = d.refuseAsItsPods(ctx, in)
		}
		if settled || d.Refusal != "" || err != nil {
			return err
		}
	}

	if err := d.sources.gather(ctx, d.policy, in.Facts, pod, &d.Notices); err != nil {
		return err
	}
	d.Restricted, d.Rules, d.DryRuns = d.sources.restriction, d.sources.matched, d.sources.dryRuns
	if d.sources.silent() && (pod.record == nil || pod.orphaned()) {
		return nil
	}

	if d.resolved = true; d.sources.split != nil {
		d.Split = &d.sources.split.Split
	}
	err = d.resolution.resolve(ctx, d.policy, in.Facts, pod, &d.sources, &d.Notices)
	d.Presets, d.Shutout, d.Refusal = d.resolution.presets, d.resolution.shutout, d.resolution.refusal(pod)
	return err
}

// Labels returns the pod's, or the template's, as they are once patched.
func (d *Decision) Labels() kube.Labels {
	if d.resolved {
		return d.sources.subject.Labels
	}
	if d.pod.Object == nil {
		return nil
	}
	return d.pod.Labels
}

// Fields returns the scheduling fields as they came, and as they are once
// patched. They are the decision's own memory.
func (d *Decision) Fields() (before, after scheduling.Items, err error) {
	if d.resolved || d.pod.Object == nil {
		return d.resolution.fields.Items, d.resolution.after, nil
	}
	fields, err := scheduling.Read(nil, &d.pod.Spec)
	return fields.Items, fields.Items, malformed(err)
}

// maxPooledItems keeps one huge pod from pinning its memory in the pool.
const maxPooledItems = 64

// Release lets a later decision reuse this one's memory. It is optional. Nothing
// that the decision holds or has returned may be used afterwards, but for its
// notices and strings.
func (d *Decision) Release() {
	if max(cap(d.resolution.merge.Entries), cap(d.resolution.fields.Items)) > maxPooledItems {
		return
	}
	*d = Decision{sources: d.sources.emptied(), resolution: d.resolution.emptied(), patch: d.patch.Emptied()}
	decisions.Put(d)
}

func emptied[S ~[]E, E any](s S) S {
	clear(s)
	return s[:0]
}

func malformed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", kube.ErrMalformed, err)
}
