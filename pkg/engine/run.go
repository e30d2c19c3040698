package engine

import (
	"context"
	"fmt"
	"sync"

	"github.com/berth-k8s/berth/pkg/engine/catalog"
	"github.com/berth-k8s/berth/pkg/engine/match"
	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// run is the state of one decision.
type run struct {
	policy *Policy
	facts  Facts
	// pod is object itself or its template, and pointer leads to it.
	object, pod *kube.Object
	pointer     string

	// keepsRecord is set at admission. templateOnly is set there for a
	// workload: only the rules that belong in a template apply.
	keepsRecord, templateOnly bool
	// patchless is set where only the resulting fields are wanted.
	patchless bool
	// trustsTwin is set if KubeVirt's labels on the pod are KubeVirt's own.
	trustsTwin bool
	// restriction, if set, says why only enforced rules apply; skipped, why
	// nothing does.
	restriction, skipped string

	// What the pod is.
	namespace *Namespace
	record    *merge.Record
	app       catalog.Pod
	// subject's labels are the pod's own, and the group that a setting adds.
	subject match.Subject
	top     owner

	// Who speaks for it. sources runs from weakest to strongest, and the pod
	// itself is at position own.
	choices    []choice
	addedGroup string
	sources    []*source
	own        int
	dryRuns    []string
	problems   int

	// What they say.
	fields        merge.Fields
	fieldsRead    bool
	before, after merge.Items
	merge         merge.Merge
	presets       []presetInForce
	volumes       []merge.Volume
	volumesRead   bool

	patch    rawjson.Patch
	decision Decision
}

var runs = sync.Pool{New: func() any { return new(run) }}

// maxPooledEntries keeps one huge pod from pinning its memory in the pool.
const maxPooledEntries = 64

func (p *Policy) newRun(facts Facts, obj *kube.Object) *run {
	r, _ := runs.Get().(*run)
	r.policy, r.facts, r.object = p, facts, obj
	r.pod, r.pointer = obj.Pod()
	return r
}

// release recycles the run, keeping its slices' memory but not their content.
func (r *run) release() {
	if max(cap(r.merge.Entries), cap(r.fields.Items)) > maxPooledEntries {
		return
	}
	*r = run{
		sources: emptied(r.sources),
		fields:  merge.Fields{Items: emptied(r.fields.Items)},
		after:   emptied(r.after),
		presets: emptied(r.presets),
		patch:   r.patch.Emptied(),
		merge:   merge.Merge{Entries: emptied(r.merge.Entries)},
	}
	runs.Put(r)
}

func emptied[S ~[]E, E any](s S) S {
	clear(s)
	return s[:0]
}

// result writes the patch into a buffer, which may be nil.
func (r *run) result(buffer []byte) Decision {
	r.decision.Patch = r.patch.AppendTo(buffer[:0])
	return r.decision
}

// placeUnlessExempt places a pod or a template. user is nil where there is no
// request, and the pod's marks are taken at their word.
func (r *run) placeUnlessExempt(ctx context.Context, user *string) error {
	if r.pod == nil {
		r.skipped = "it has no pod template"
		return nil
	}
	if mark := markOn(r.object); mark != nil {
		if user == nil || mark.madeBy(*user) {
			r.skipped = "it is " + mark.description
			return nil
		}
		r.restriction = "it claims to be " + mark.description
	}
	r.trustsTwin = user == nil || isKubeVirtController(*user)
	if takesPart, err := r.recognise(ctx); !takesPart {
		return err
	}
	return r.place(ctx)
}

// recognise finds out what the pod is, if its namespace takes part.
func (r *run) recognise(ctx context.Context) (takesPart bool, err error) {
	if r.namespace, err = r.facts.Namespace(ctx, r.object.Namespace); err != nil {
		return false, fmt.Errorf("reading the namespace: %w", err)
	}
	if r.namespace == nil {
		r.skipped = "its namespace takes no part"
		return false, nil
	}
	labels := r.pod.Labels
	r.record = merge.ParseRecord(r.pod.Annotations.Get(RecordAnnotation))
	if r.groupIsOurs() {
		labels = labels.Without(GroupKey)
	}
	if err := r.findTop(ctx); err != nil {
		return false, err
	}
	r.app = r.policy.catalog.Recognise(labels)
	if r.object.Kind == kindDaemonSet && r.isManaged(&r.app) {
		r.restriction = "an operator manages it"
	}
	r.subject = match.Subject{
		Application: r.app.Application, Instance: r.app.Instance, Role: r.app.Role, Kind: r.top.builtInKind(),
		Namespace: r.object.Namespace, Labels: labels, NamespaceLabels: r.namespace.labels,
	}
	r.decision.Identity = Identity{Application: r.app.Application, Instance: r.app.Instance, Role: r.app.Role, Kind: r.subject.Kind}
	return true, nil
}

// groupIsOurs reports whether an earlier pass added the group label. In a
// template it never did.
func (r *run) groupIsOurs() bool {
	return r.record != nil && r.record.Group != "" && r.pod == r.object && r.record.Group == r.groupNote(r.pod.Labels.Get(GroupKey))
}

// groupNote is the record of an added group. It names the pod's controller, so
// that a record copied into a template never takes away a label that a
// ReplicaSet selects on: it would create pods without end.
func (r *run) groupNote(group string) string {
	if group == "" {
		return ""
	}
	return group + "@" + r.pod.Controller.UID
}

// place decides for a recognised pod.
func (r *run) place(ctx context.Context) error {
	if err := r.readSettings(ctx); err != nil {
		return err
	}
	r.gatherSources()
	if r.silent() && r.record == nil {
		return nil
	}
	if err := r.readFields(); err != nil {
		return err
	}
	if err := r.combine(ctx); err != nil || r.patchless {
		return err
	}
	r.writePatch()
	return nil
}

// silent reports whether no source but the pod itself has anything to say.
func (r *run) silent() bool {
	return len(r.sources) == 1 && r.dryRuns == nil
}

// readFields reads the pod's scheduling fields, and undoes our earlier changes.
func (r *run) readFields() (err error) {
	if r.fields, err = merge.Read(r.fields.Items, &r.pod.Spec); err != nil {
		return malformed(err)
	}
	r.fieldsRead = true
	if r.record != nil {
		r.fields.Items.Canonicalize()
	}
	r.before = r.record.Undo(r.fields.Items)
	return nil
}

// combine merges what all the sources say into r.after.
func (r *run) combine(ctx context.Context) error {
	sources := make([]merge.Source, 0, 8)
	for i := range r.sources {
		sources = append(sources, merge.Source{Own: i == r.own, Replace: r.placementOf(i).replace})
	}
	r.merge.Reset(sources)
	r.merge.SelectorAsAffinity = r.app.SelectorAsAffinity()
	for i := range r.sources {
		if i == r.own {
			r.merge.Add(i, r.before...)
			continue
		}
		placed := r.placementOf(i)
		r.merge.Add(i, placed.items...)
		r.addOpenItems(i, placed.open)
	}
	if err := r.addPresets(ctx); err != nil {
		return err
	}
	if r.merge.InjectsNodeConstraint(r.own) {
		if err := r.readVolumes(ctx); err != nil {
			return err
		}
	}
	var err error
	if r.after, err = r.merge.Resolve(r.after, r.volumes); err != nil {
		return malformed(err)
	}
	r.reportConflicts()
	r.checkUsableNode()
	return nil
}

// placementOf returns what a source may say of this pod. One that is tied to a
// node is past scheduling, and its kubelet would reject it over a selector.
func (r *run) placementOf(position int) *placement {
	s := r.sources[position]
	if r.pod.Spec.NodeName != "" && !s.enforced {
		return s.placement.tolerationsOnly()
	}
	return s.placement
}
