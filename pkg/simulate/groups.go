package simulate

import (
	"crypto/sha256"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/kube"
)

// podSelector matches the pods that have some labels, in a namespace that is in every scope.
type podSelector struct {
	labels kube.Selector
	scopes []scope
}

// scope is the namespaces that are named or, if selects is set, selected.
type scope struct {
	names    []string
	selects  bool
	selector kube.Selector
}

// podTerm is a term of required pod affinity or anti-affinity.
type podTerm struct {
	podSelector
	topologyKey string
}

// podTermOf takes the namespace and the labels of the pod that has the term.
func podTermOf(from *corev1.PodAffinityTerm, namespace string, labels kube.Labels) podTerm {
	s := scope{names: from.Namespaces, selects: from.NamespaceSelector != nil}
	if s.selects {
		s.selector = selectorOf(from.NamespaceSelector, nil, nil, nil)
	} else if len(s.names) == 0 {
		s.names = []string{namespace}
	}
	return podTerm{podSelector{selectorOf(from.LabelSelector, labels, from.MatchLabelKeys, from.MismatchLabelKeys), []scope{s}}, from.TopologyKey}
}

// noPods matches none, since no label has an empty key.
var noPods = kube.Selector{{Op: kube.Equals, Value: "none"}}

// selectorOf compiles a selector, and adds what the API server would for its label keys.
func selectorOf(from *metav1.LabelSelector, labels kube.Labels, same, other []string) kube.Selector {
	selector, err := kube.SelectorOf(from)
	if from == nil || err != nil {
		return noPods
	}
	for _, key := range slices.Concat(same, other) {
		if r := kube.SameAs(labels, key); labels.Has(key) && slices.Contains(same, key) {
			selector = append(selector, r)
		} else if labels.Has(key) {
			selector = append(selector, r.Not())
		}
	}
	return selector
}

// onlyNamespace returns the one namespace that all the scopes name, or "".
func (s *podSelector) onlyNamespace() string {
	for _, other := range s.scopes {
		if other.selects || len(other.names) != 1 || other.names[0] != s.scopes[0].names[0] {
			return metav1.NamespaceAll
		}
	}
	return s.scopes[0].names[0]
}

// group is the pods that a selector matches.
type group struct {
	podSelector
	members []*podInfo
	// tallies count the members. repellers count the pods whose anti-affinity is against them.
	tallies, repellers []*tally
}

// podIndex finds the pods that a selector matches, and the selectors that match a pod.
type podIndex struct {
	namespaces map[string]kube.Labels
	all        []*podInfo
	// shelves has one for each namespace, and one
	// under NamespaceAll if a selector looks into several.
	shelves map[string]*shelf
}

// shelf files pods under each of their labels, and a group under one that all
// its pods must have. Under anyLabel are all pods, and the groups that need no one label.
type shelf struct {
	pods       map[kube.Label][]*podInfo
	groups     map[kube.Label][]*group
	bySelector map[selectorSum]*group
}

// selectorSum stands for a selector, whose text is ten times as long.
type selectorSum [sha256.Size]byte

var anyLabel kube.Label

func (x *podIndex) shelf(namespace string) *shelf {
	s := x.shelves[namespace]
	if s == nil {
		s = &shelf{map[kube.Label][]*podInfo{}, map[kube.Label][]*group{}, map[selectorSum]*group{}}
		x.shelves[namespace] = s
		if namespace == metav1.NamespaceAll {
			for _, pod := range x.all {
				x.file(s, pod)
			}
		}
	}
	return s
}

// add takes a pod that is on no node yet.
func (x *podIndex) add(pod *podInfo) {
	x.file(x.shelf(pod.Object.Namespace), pod)
	if wide := x.shelves[metav1.NamespaceAll]; wide != nil {
		x.file(wide, pod)
	}
	x.all = append(x.all, pod)
}

func (x *podIndex) file(s *shelf, pod *podInfo) {
	under := func(label kube.Label) {
		s.pods[label] = append(s.pods[label], pod)
		for _, g := range s.groups[label] {
			x.offer(g, pod)
		}
	}
	under(anyLabel)
	for _, label := range pod.labels {
		under(label)
	}
}

// group looks only at the pods with the selector's rarest label.
func (x *podIndex) group(selector podSelector) *group {
	namespace, key := selector.onlyNamespace(), selector.labels.AppendJSON(make([]byte, 0, 512))
	if namespace == metav1.NamespaceAll {
		key = fmt.Append(key, selector.scopes)
	}
	s, sum := x.shelf(namespace), selectorSum(sha256.Sum256(key))
	if g := s.bySelector[sum]; g != nil {
		return g
	}
	g, rarest := &group{podSelector: selector}, s.rarest(selector.labels)
	for _, pod := range s.pods[rarest] {
		x.offer(g, pod)
	}
	s.bySelector[sum], s.groups[rarest] = g, append(s.groups[rarest], g)
	return g
}

// rarest returns, of the labels that a selector needs, the one that the fewest pods have.
func (s *shelf) rarest(selector kube.Selector) kube.Label {
	rarest := anyLabel
	for _, r := range selector {
		if label := (kube.Label{Key: r.Key, Value: r.Value}); r.Op == kube.Equals && len(s.pods[label]) <= len(s.pods[rarest]) {
			rarest = label
		}
	}
	return rarest
}

// matching keeps no group for a selector with few candidates: an audit asks about every workload once.
func (x *podIndex) matching(namespace string, selector kube.Selector) []*podInfo {
	const few = 32
	s := x.shelf(namespace)
	if candidates := s.pods[s.rarest(selector)]; len(candidates) <= few {
		return slices.DeleteFunc(slices.Clone(candidates), func(pod *podInfo) bool { return !selector.Matches(pod.labels) })
	}
	return x.group(podSelector{selector, []scope{{names: []string{namespace}}}}).members
}

func (x *podIndex) offer(g *group, pod *podInfo) {
	namespace := pod.Object.Namespace
	outside := func(s scope) bool {
		return !slices.Contains(s.names, namespace) && (!s.selects || !s.selector.Matches(x.namespaces[namespace]))
	}
	if g.labels.Matches(pod.labels) && !slices.ContainsFunc(g.scopes, outside) {
		g.members, pod.groups = append(g.members, pod), append(pod.groups, g)
	}
}
