package assess

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/engine"
)

// Snapshot is a cluster, or one namespace of it, at one moment.
type Snapshot struct {
	Facts engine.Facts
	// Nodes are in order of name.
	Nodes    []engine.Node
	Subjects []*Subject
}

// namespaces returns each namespace's subjects, pods first, without the pods
// that have ended. Namespaces share no peers, so each is assessed on its own.
func (s *Snapshot) namespaces() [][]*Subject {
	byName := map[string][]*Subject{}
	for _, pods := range []bool{true, false} {
		for _, subject := range s.Subjects {
			if subject.isPod() == pods && !subject.Ended {
				byName[subject.Object.Namespace] = append(byName[subject.Object.Namespace], subject)
			}
		}
	}
	var namespaces [][]*Subject
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		namespaces = append(namespaces, byName[name])
	}
	return namespaces
}

// outcome is the placement that rules give. Replicas share one.
type outcome struct {
	after engine.Scheduling
	// diff leads from the stored fields to after.
	diff    Diff
	presets []engine.PresetInForce
	// fit is worked out by the first that needs it.
	fit *nodeFit
}

// verdict is an outcome for one subject. It has none if Berth leaves that alone.
type verdict struct {
	*outcome
	workload Workload
	notices  []engine.Notice
}

// judge decides for the subjects of one namespace. A decision is quick and an
// explanation is not, so subjects that come with the same fields and get the
// same patch are explained once, under whichever policy comes first.
type judge map[[sha256.Size]byte]*outcome

func (j judge) decide(ctx context.Context, policy *engine.Policy, facts engine.Facts, object *engine.Object) (verdict, error) {
	decision, err := policy.Render(ctx, facts, object)
	if err != nil {
		return verdict{}, subjectError(object, err)
	}
	if decision.Identity.Kind == "" {
		return verdict{}, nil
	}
	v := verdict{workload: Workload{object.Namespace, decision.Owner.Kind, decision.Owner.Name}, notices: decision.Notices}
	key := fingerprint(object, &decision)
	if v.outcome = j[key]; v.outcome != nil {
		return v, nil
	}
	explanation, err := policy.Explain(ctx, facts, object)
	if err != nil {
		return verdict{}, subjectError(object, err)
	}
	v.outcome = &outcome{after: explanation.After, presets: explanation.Presets}
	if explanation.Changed {
		v.diff = diffOf(valuesOf(&explanation.Before), valuesOf(&explanation.After))
	}
	j[key] = v.outcome
	return v, nil
}

func fingerprint(object *engine.Object, decision *engine.Decision) [sha256.Size]byte {
	pod, _ := object.Pod()
	spec := &pod.Spec
	data := make([]byte, 0, 4096)
	for _, part := range [][]byte{spec.NodeSelector, spec.Tolerations, spec.Affinity, spec.TopologySpreadConstraints, decision.Patch} {
		data = append(append(data, part...), 0)
	}
	if object.Kind == kindDaemonSet {
		data = append(data, object.Name...) // Who manages it matters too.
	}
	// With no patch, these tell a preset's output from the same fields written by hand.
	data = append(data, pod.Annotations.Get(engine.AppliedAnnotation)...)
	return sha256.Sum256(append(data, pod.Annotations.Get(engine.RecordAnnotation)...))
}

func subjectError(object *engine.Object, err error) error {
	return fmt.Errorf("%s %s/%s: %w", strings.ToLower(object.Kind), object.Namespace, object.Name, err)
}

// Change is a difference that some of a workload's pods share.
type Change struct {
	// Pods is empty where the difference is in a template.
	Pods []string `json:"pods"`
	Diff
}

// addChange adds a subject to the change with its diff, or else to a new one.
func addChange(changes []Change, subject *Subject, diff Diff) []Change {
	// Replicas are listed together. A bounded search keeps the cost linear when
	// each of them differs in its own way.
	const recent = 8
	start := max(0, len(changes)-recent)
	i := slices.IndexFunc(changes[start:], func(c Change) bool { return c.equal(diff) })
	if i < 0 {
		i, changes = len(changes)-start, append(changes, Change{Pods: []string{}, Diff: diff})
	}
	if subject.isPod() {
		changes[start+i].Pods = append(changes[start+i].Pods, subject.Object.Name)
	}
	return changes
}
