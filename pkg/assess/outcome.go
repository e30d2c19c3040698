package assess

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
)

// Snapshot is a cluster, or one namespace of it, at one moment.
type Snapshot struct {
	Facts engine.Facts
	// Nodes are in order of name.
	Nodes    []kube.Node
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

// outcome is what rules make of a subject. Replicas share one.
type outcome struct {
	// after is stored itself if the rules change nothing.
	stored, after *placement
	presets       []engine.PresetInForce
	notices       []engine.Notice
	owner         kube.Reference
}

// verdict is an outcome for one subject. It has none if Berth leaves that alone.
type verdict struct {
	*outcome
	workload Workload
}

func subjectError(object *kube.Object, err error) error {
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
