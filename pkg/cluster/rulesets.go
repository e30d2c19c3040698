package cluster

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// parseContent reads a ConfigMap's data, or that of its last good copy, under
// the ConfigMap's name. It returns one of known if the data is the same.
func parseContent(name string, cm *corev1.ConfigMap, known ...*ruleset.Content) *ruleset.Content {
	for _, c := range known {
		if c != nil && holds(cm, c) {
			return c
		}
	}
	c := ruleset.ParseConfigMap(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: cm.Data, BinaryData: cm.BinaryData})
	if c.Err == nil {
		// What does not compile must not hold back the other ConfigMaps.
		_, c.Err = engine.Compile(c.Rulesets)
	}
	return c
}

func holds(cm *corev1.ConfigMap, c *ruleset.Content) bool {
	return maps.Equal(c.Data, cm.Data) && maps.EqualFunc(c.BinaryData, cm.BinaryData, bytes.Equal)
}

// entry is the state of one ruleset ConfigMap.
type entry struct {
	ruleset.Member
	configMap *corev1.ConfigMap
	// stored is its last good copy, or nil.
	stored *corev1.ConfigMap
	// version is the ConfigMap's resource version when it held InForce.
	version string
}

// ruleState says which content of each ruleset ConfigMap is in force. It never
// changes once settled.
type ruleState struct {
	// entries and set are in order of name.
	entries []*entry
	set     ruleset.Set
	// orphans are copies whose ConfigMap is gone or unlabelled.
	orphans []*corev1.ConfigMap
}

func isRuleset(cm *corev1.ConfigMap) bool { return cm.Labels[ruleset.ConfigMapLabel] == "true" }

func slimConfigMap(cm *corev1.ConfigMap) *corev1.ConfigMap {
	if !isRuleset(cm) && !isLastGood(cm) {
		return nil
	}
	slim := *cm
	slim.ManagedFields = nil
	delete(slim.Annotations, corev1.LastAppliedConfigAnnotation)
	return &slim
}

// next returns the state for the ConfigMaps that Berth's namespace now holds.
// The receiver adds only what this replica knows and has yet to see stored, so
// every replica, and one that restarts, comes to the same state.
func (s *ruleState) next(configMaps []*corev1.ConfigMap) *ruleState {
	copies := map[string]*corev1.ConfigMap{}
	for _, cm := range configMaps {
		if isLastGood(cm) && !isRuleset(cm) {
			copies[cm.Name] = cm
		}
	}
	var next ruleState
	for _, cm := range configMaps {
		if isRuleset(cm) {
			name := lastGoodName(cm)
			next.entries = append(next.entries, newEntry(cm, copies[name], s.find(cm.Name)))
			delete(copies, name)
		}
	}
	next.orphans = slices.Collect(maps.Values(copies))
	slices.SortFunc(next.entries, func(a, b *entry) int { return strings.Compare(a.Name, b.Name) })

	unlinked := make([]ruleset.ConfigMap, len(next.entries))
	for i, e := range next.entries {
		unlinked[i] = e.ConfigMap
	}
	next.set = ruleset.Link(unlinked)
	for i, e := range next.entries {
		if e.Member = next.set[i]; e.InForce == e.Current {
			e.version = e.configMap.ResourceVersion
		}
	}
	return &next
}

func newEntry(cm, stored *corev1.ConfigMap, before *entry) *entry {
	if before == nil || before.configMap.UID != cm.UID {
		before = &entry{}
	}
	e := &entry{configMap: cm, stored: stored, version: before.version}
	e.Name, e.Current, e.LastGood = cm.Name, parseContent(cm.Name, cm, before.Current, before.InForce), before.InForce
	if version, ok := lastGoodVersion(stored, cm); ok && (e.LastGood == nil || isNewer(version, e.version)) {
		if content := parseContent(cm.Name, stored, e.Current, before.InForce, before.LastGood); content.Err == nil {
			e.LastGood, e.version = content, version
		}
	}
	return e
}

func isNewer(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order > 0
}

func (s *ruleState) find(name string) *entry {
	i, found := slices.BinarySearchFunc(s.entries, name, func(e *entry, name string) int { return strings.Compare(e.Name, name) })
	if !found {
		return nil
	}
	return s.entries[i]
}

// contents returns what is in force, weakest first.
func (s *ruleState) contents() []*ruleset.Content {
	var contents []*ruleset.Content
	for _, e := range s.entries {
		if e.InForce != nil {
			contents = append(contents, e.InForce)
		}
	}
	return contents
}
