package engine

import (
	"cmp"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/engine/catalog"
	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// Explanation is how a decision came about.
type Explanation struct {
	// Peers is nil if the pod has no label that identifies them.
	Peers   *metav1.LabelSelector
	Sources []Source
	// Before is the fields as they came; After, as they are once patched.
	Before, After scheduling.Typed
	// Changed is set if the two differ in more than order. If not, they share memory.
	Changed bool
	Entries []Entry
}

// Source is a rule, a profile, an object's settings, or the pod's own spec.
type Source struct {
	// Name is as in AppliedAnnotation, or OwnSource.
	Name string `json:"name"`
	// Position is where a rule or a profile is written.
	Position ruleset.Position `json:"position,omitzero"`
	// Object is the KIND/NAME that carries settings.
	Object string `json:"object,omitempty"`
	// Pool is the one that it names.
	Pool     string `json:"pool,omitempty"`
	Enforced bool   `json:"enforced,omitempty"`
}

func (s source) describe() Source {
	described := Source{Name: s.origin.name, Position: s.origin.position, Pool: s.pool, Enforced: s.enforced()}
	if s.origin.holder != (holder{}) {
		described.Object = printable(s.origin.holder.String())
	}
	return described
}

// Entry is one value that a source put forward.
type Entry struct {
	Field scheduling.List `json:"field"`
	// Value is an element of the field; of a node selector, an object of one pair.
	Value  json.RawMessage `json:"value"`
	Source Source          `json:"source"`
	Fate   merge.Fate      `json:"fate"`
	// By names the source that decided the fate, if one did.
	By string `json:"by,omitempty"`
	// Tie names the one that it gave way to, such as "volume pv-1".
	Tie string `json:"tie,omitempty"`
}

// Miss is a rule that did not apply.
type Miss struct {
	Rule     string           `json:"rule"`
	Position ruleset.Position `json:"position"`
	// Failed describes each condition that does not hold, and Held counts the others.
	Failed []string `json:"failed"`
	Held   int      `json:"held"`
}

// Explain describes the decision.
func (d *Decision) Explain() (*Explanation, error) {
	e := &Explanation{}
	if d.pod.Object == nil {
		return e, nil
	}
	before, after, err := d.Fields()
	if err != nil {
		return nil, err
	}
	entries := slices.Clone(d.resolution.merge.Entries)
	if d.resolved {
		entries = slices.Concat(entries, d.sources.displacedPools(), d.resolution.merge.FenceEntries())
	} else {
		for _, item := range before {
			entries = append(entries, merge.Entry{Item: item, By: merge.NoSource})
		}
	}
	e.Sources = d.Sources()
	slices.SortStableFunc(entries, func(a, b merge.Entry) int { return cmp.Or(int(a.List)-int(b.List), a.Source-b.Source) })
	e.Entries = make([]Entry, len(entries))
	for i, from := range entries {
		e.Entries[i] = Entry{Field: from.List, Value: from.AppendCanonical(nil), Source: e.Sources[from.Source], Fate: from.Fate}
		if from.By != merge.NoSource {
			e.Entries[i].By = e.Sources[from.By].Name
		} else if from.Tie != nil {
			e.Entries[i].Tie = tieText(from.Tie)
		}
	}
	e.Peers, e.Changed = d.Peers().LabelSelector(), !before.Same(after)
	if e.Before, err = before.Decode(); err != nil {
		return nil, malformed(err)
	}
	if e.After = e.Before; e.Changed {
		e.After, err = after.Decode()
	}
	return e, err
}

// Overridden returns the entries of Explain that lost to another source's value for the same key.
func (d *Decision) Overridden() (entries []Entry) {
	for i := range d.resolution.merge.Entries {
		if e := &d.resolution.merge.Entries[i]; e.Fate == merge.Overridden && e.By != merge.NoSource {
			entries = append(entries, Entry{
				Field: e.List, Value: e.AppendCanonical(nil), Source: d.sources.ranked[e.Source].describe(), Fate: e.Fate, By: d.sources.ranked[e.By].origin.name,
			})
		}
	}
	return entries
}

// Sources runs from weakest to strongest, and includes the pod itself.
func (d *Decision) Sources() []Source {
	if !d.resolved {
		return []Source{ownSource.describe()}
	}
	sources := make([]Source, len(d.sources.ranked))
	for i, s := range d.sources.ranked {
		sources[i] = s.describe()
	}
	return sources
}

// Recognised returns what the catalogue knows of the pod, such as whether it votes. It outlives Release.
func (d *Decision) Recognised() catalog.Pod { return d.pod.app }

// Peers selects the pod's fellow replicas, of every revision. It is empty if
// the pod has no label that identifies them.
func (d *Decision) Peers() kube.Selector {
	if d.Skipped != NotExempt {
		return nil
	}
	peers := peersOf(&d.pod, &d.sources, false)
	selector, _ := peers.withoutLateKeys(peers.selector())
	return selector.Normalize()
}

// Misses says why each other rule did not apply, near misses first. It tests
// every rule, which a decision never does.
func (d *Decision) Misses() []Miss {
	if d.Skipped != NotExempt {
		return nil
	}
	var misses []Miss
	spec := specReader{policy: d.policy, pod: &d.pod, subject: &d.sources.subject}
	for _, candidate := range d.policy.rules {
		miss := Miss{Rule: candidate.name, Position: candidate.origin.position}
		for _, condition := range candidate.matcher {
			switch {
			case d.pod.namespace.unknown && testsNamespaceLabel(condition):
				miss.Failed = append(miss.Failed, "namespaceSelector: wants "+condition.String()+", and the namespace's labels are not known")
			case condition.Holds(&d.sources.subject):
				miss.Held++
			default:
				miss.Failed = append(miss.Failed, condition.Describe(&d.sources.subject))
			}
		}
		spec.describe(candidate, &miss)
		if reason := d.sources.exclusion(candidate, &d.pod); reason != "" {
			miss.Failed = append(miss.Failed, reason)
		}
		if miss.Failed != nil {
			misses = append(misses, miss)
		}
	}
	slices.SortStableFunc(misses, func(a, b Miss) int { return cmp.Or(len(a.Failed)-len(b.Failed), b.Held-a.Held) })
	return misses
}
