package assess

import (
	"slices"

	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// Value is one element of a scheduling field, as a line of text. Two elements
// with the same text mean the same.
type Value struct {
	// Field is as in engine.Entry.
	Field string `json:"field"`
	Text  string `json:"value"`
}

func (v Value) String() string { return v.Field + ": " + Abridged(v.Text) }

// Diff is the way from one placement to another.
type Diff struct {
	Removed []Value `json:"removed"`
	Added   []Value `json:"added"`
}

// diffOf goes by text, so it passes over a default that is spelt out, or a
// value that is there twice. So it does over a toleration that the other side covers for good.
func diffOf(from, to scheduling.Items) Diff {
	change := scheduling.Diff(from, to)
	changed := change.Items()
	// Text is costly, and only items with the same keys can have the same.
	near := func(items, others scheduling.Items) (values []Value) {
		for i := range items {
			it := &items[i]
			if slices.ContainsFunc(changed, func(c *scheduling.Item) bool { return c.List == it.List && c.Key() == it.Key() }) && !isCovered(it, others) {
				values = append(values, Value{it.List.String(), itemText(it)})
			}
		}
		return values
	}
	without := func(values, others []Value) []Value {
		return slices.DeleteFunc(listed(values), func(v Value) bool { return slices.Contains(others, v) })
	}
	before, after := near(from, to), near(to, from)
	return Diff{Removed: without(before, after), Added: without(after, before)}
}

func isCovered(it *scheduling.Item, by scheduling.Items) bool {
	return it.List == scheduling.Tolerations && it.Toleration.Seconds == scheduling.Forever &&
		slices.ContainsFunc(by.In(it.List), func(other scheduling.Item) bool {
			return other.Toleration.Seconds == scheduling.Forever && other.Toleration.Covers(&it.Toleration)
		})
}

// listed returns a copy for which JSON says [] if it is empty, and never null.
func listed[T any](items []T) []T { return append([]T{}, items...) }

func (d Diff) isEmpty() bool { return len(d.Removed)+len(d.Added) == 0 }

// Change is a difference that some of a workload's pods share.
type Change struct {
	// Pods is empty where the difference is in a template.
	Pods []string `json:"pods"`
	Diff
}

// addChange adds a pod to the change with its diff, or else to a new one.
func addChange(changes []Change, pod *simulate.Pod, diff Diff) []Change {
	// Replicas are listed together. A bounded search keeps the cost linear when
	// each of them differs in its own way.
	const searched = 8
	start := max(0, len(changes)-searched)
	i := slices.IndexFunc(changes[start:], func(c Change) bool { return slices.Equal(c.Removed, diff.Removed) && slices.Equal(c.Added, diff.Added) })
	if i < 0 {
		i, changes = len(changes)-start, append(changes, Change{Pods: []string{}, Diff: diff})
	}
	if !pod.IsTemplate() {
		changes[start+i].Pods = append(changes[start+i].Pods, pod.Name)
	}
	return changes
}
