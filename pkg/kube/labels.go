package kube

import (
	"slices"
	"strings"
)

// Label is one key and its value.
type Label struct {
	Key, Value string
}

// Labels is a set of labels, sorted by key, each key once. It stands in for a
// map because it takes one allocation to build and iterates in order.
type Labels []Label

// LabelsOf returns the labels in a map.
func LabelsOf(set map[string]string) Labels {
	if len(set) == 0 {
		return nil
	}
	labels := make(Labels, 0, len(set))
	for key, value := range set {
		labels = append(labels, Label{key, value})
	}
	return Sorted(labels)
}

// Sorted orders labels in place. Of those that share a key, the last stays.
func Sorted(labels []Label) Labels {
	slices.SortStableFunc(labels, func(a, b Label) int { return strings.Compare(a.Key, b.Key) })
	kept := labels[:0]
	for i, label := range labels {
		if i+1 == len(labels) || labels[i+1].Key != label.Key {
			kept = append(kept, label)
		}
	}
	return kept
}

// Lookup returns the value of a key, and whether the key is there.
func (l Labels) Lookup(key string) (string, bool) {
	if i, found := l.search(key); found {
		return l[i].Value, true
	}
	return "", false
}

// Get returns the value of a key, or "".
func (l Labels) Get(key string) string {
	value, _ := l.Lookup(key)
	return value
}

// Has reports whether the key is there.
func (l Labels) Has(key string) bool {
	_, found := l.search(key)
	return found
}

// Contains reports whether a key is there with that value.
func (l Labels) Contains(label Label) bool {
	value, found := l.Lookup(label.Key)
	return found && value == label.Value
}

// With returns a copy in which key has the value.
func (l Labels) With(key, value string) Labels {
	return slices.Clone(l).Set(Label{key, value})
}

// Set gives a key its value in place, and returns the labels as append does.
func (l Labels) Set(label Label) Labels {
	i, found := l.position(label.Key)
	if !found {
		return slices.Insert(l, i, label)
	}
	l[i] = label
	return l
}

// Without returns a copy that lacks the key.
func (l Labels) Without(key string) Labels {
	return slices.DeleteFunc(slices.Clone(l), func(label Label) bool { return label.Key == key })
}

// fewLabels is the size up to which a scan beats a binary search: keys of
// different lengths compare unequal without their bytes being read.
const fewLabels = 16

func (l Labels) search(key string) (int, bool) {
	if len(l) > fewLabels {
		return l.position(key)
	}
	for i := range l {
		if l[i].Key == key {
			return i, true
		}
	}
	return 0, false
}

func (l Labels) position(key string) (int, bool) {
	return slices.BinarySearchFunc(l, key, func(label Label, key string) int { return strings.Compare(label.Key, key) })
}
