package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// Scheduling is the four fields of a pod's spec that Berth writes.
type Scheduling = merge.Scheduling

// Explanation is a decision, and how it came about.
type Explanation struct {
	Decision
	// Skipped, if set, says why Berth leaves the object alone; Restricted, why
	// only enforced rules apply.
	Skipped, Restricted string
	// Peers is nil if the pod has no label that identifies them.
	Peers *metav1.LabelSelector
	// Sources runs from weakest to strongest, and includes the pod itself.
	Sources []Source
	// DryRuns names the rules that matched and changed nothing.
	DryRuns []string
	// Before is the fields as they came; After, as they are once patched.
	Before, After Scheduling
	// Changed is set if the two differ in more than order. If not, they share memory.
	Changed bool
	Entries []Entry
	Presets []PresetInForce

	// run is cut down to what Misses needs, once the rest is described.
	run *run
}

// Source is a rule, a profile, an object's settings, or the pod's own spec.
type Source struct {
	// Name is as in AppliedAnnotation, or OwnSource.
	Name string `json:"name"`
	// Position is where a rule or a profile is written.
	Position ruleset.Position `json:"position,omitzero"`
	// Object is the KIND/NAME that carries settings.
	Object   string `json:"object,omitempty"`
	Enforced bool   `json:"enforced,omitempty"`
}

func (s *source) describe() Source {
	return Source{Name: s.label, Position: s.position, Object: printable(s.holder.String()), Enforced: s.enforced}
}

// OwnSource names the fields that the pod came with.
const OwnSource = "the pod's own spec"

// Entry is one value that a source put forward.
type Entry struct {
	// Field is nodeSelector, tolerations, topologySpreadConstraints, or one of
	// nodeAffinity, podAffinity and podAntiAffinity with .required or .preferred.
	Field string `json:"field"`
	// Value is an element of the field; of a node selector, an object of one pair.
	Value  json.RawMessage `json:"value"`
	Source Source          `json:"source"`
	// Fate is kept, relaxed (a term that lost a key), duplicate, overridden,
	// replaced or dropped. By names the source that decided it, if one did.
	Fate string `json:"fate"`
	By   string `json:"by,omitempty"`
}

// Miss is a rule that did not apply.
type Miss struct {
	Rule     string           `json:"rule"`
	Position ruleset.Position `json:"position"`
	// Failed describes each condition that does not hold, and Held counts the others.
	Failed []string `json:"failed"`
	Held   int      `json:"held"`
}

// Explain decides for a pod as admission would, or for a workload as its pods
// would be placed. A mirror, DaemonSet or hotplug pod is taken to be genuine.
func (p *Policy) Explain(ctx context.Context, facts Facts, obj *kube.Object) (*Explanation, error) {
	r := p.newRun(facts, obj)
	defer r.release()
	r.keepsRecord = true
	if err := r.placeUnlessExempt(ctx, nil); err != nil {
		return nil, err
	}
	e := &Explanation{Skipped: r.skipped, Restricted: r.restriction, DryRuns: r.dryRuns, run: r}
	if r.pod != nil {
		if err := e.describe(ctx); err != nil {
			return nil, err
		}
	}
	e.Decision = r.result(nil)
	e.run = &run{policy: p, object: obj, namespace: r.namespace, subject: r.subject, restriction: r.restriction, skipped: r.skipped}
	return e, nil
}

func (e *Explanation) describe(ctx context.Context) (err error) {
	r := e.run
	if err := r.combineAnyway(ctx); err != nil {
		return err
	}
	e.Sources = make([]Source, 0, len(r.sources))
	for _, s := range r.sources {
		e.Sources = append(e.Sources, s.describe())
	}
	peers, _ := r.withoutLateKeys(r.peers(false))
	e.Peers, e.Presets = peers.Normalize().LabelSelector(), r.presetsInForce()
	for i, p := range e.Presets {
		// A template's peers may all be in its matchLabelKeys.
		e.Presets[i].Selector = cmp.Or(p.Peers.LabelSelector(), &metav1.LabelSelector{})
	}
	e.describeEntries()
	e.Changed = !r.fields.Items.Same(r.after)
	if e.Before, err = r.fields.Items.Decode(r.patch.Scratch()); err != nil {
		return malformed(err)
	}
	if e.After = e.Before; e.Changed {
		e.After, err = r.after.Decode(r.patch.Scratch())
	}
	return err
}

// describeEntries reorders the merge's entries, so it comes after all that refers to them.
func (e *Explanation) describeEntries() {
	entries := e.run.merge.Entries
	slices.SortStableFunc(entries, func(a, b merge.Entry) int { return cmp.Or(int(a.List)-int(b.List), a.Source-b.Source) })
	e.Entries = make([]Entry, 0, len(entries))
	for i := range entries {
		from := &entries[i]
		entry := Entry{Field: from.List.String(), Value: from.AppendCanonical(nil), Source: e.Sources[from.Source], Fate: from.Fate.String()}
		if from.By != merge.NoSource {
			entry.By = e.Sources[from.By].Name
		}
		e.Entries = append(e.Entries, entry)
	}
}

// Misses says why each other rule did not apply, near misses first. It tests
// every rule, which a decision never does.
func (e *Explanation) Misses() []Miss {
	r := e.run
	if r.skipped != "" {
		return nil
	}
	var misses []Miss
	for _, candidate := range r.policy.rules {
		miss := Miss{Rule: candidate.name, Position: candidate.position}
		for _, condition := range candidate.matcher {
			switch {
			case r.namespace.unknown && testsNamespaceLabel(condition):
				miss.Failed = append(miss.Failed, "namespaceSelector: wants "+condition.String()+", and the namespace's labels are not known")
			case condition.Holds(&r.subject):
				miss.Held++
			default:
				miss.Failed = append(miss.Failed, condition.Describe(&r.subject))
			}
		}
		if reason := r.exclusion(candidate); reason != "" {
			miss.Failed = append(miss.Failed, reason)
		}
		if miss.Failed != nil {
			misses = append(misses, miss)
		}
	}
	slices.SortStableFunc(misses, func(a, b Miss) int { return cmp.Or(len(a.Failed)-len(b.Failed), b.Held-a.Held) })
	return misses
}
