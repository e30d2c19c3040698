package cluster

import (
	"bytes"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// parsing lets one ConfigMap be parsed at a time: a dense one takes a hundred
// times its size in memory.
var parsing sync.Mutex

const largeConfigMap = 128 << 10

// parseContent reads a ConfigMap's data, or that of its last good copy, under
// the ConfigMap's name. It returns one of known if the data is the same.
func parseContent(name string, cm *corev1.ConfigMap, known ...*ruleset.Content) *ruleset.Content {
	for _, c := range known {
		if c != nil && holds(cm, c) {
			return c
		}
	}
	parsing.Lock()
	defer parsing.Unlock()
	c := ruleset.ParseConfigMap(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: cm.Data, BinaryData: cm.BinaryData})
	if c.Err == nil {
		// What does not compile must not hold back the other ConfigMaps.
		_, c.Err = engine.Compile(c.Rulesets)
	}
	if cm.Size() > largeConfigMap {
		runtime.GC() // Otherwise the next collection waits for a multiple of the parser's peak.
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
	// poolUsers are the other ConfigMaps that name its pools.
	poolUsers []metav1.OwnerReference
}

// ruleState says which content of each ruleset ConfigMap is in force. It never
// changes once settled.
type ruleState struct {
	// configMaps holds the rulesets and their copies, by name.
	configMaps map[string]*corev1.ConfigMap
	// entries and set are in order of name. The set ends in the pools of ConfigMaps that are gone.
	entries []*entry
	set     ruleset.Set
	// orphans are the copies that serve no ConfigMap, by name.
	orphans map[string]orphan
}

func isRuleset(cm *corev1.ConfigMap) bool { return cm.Labels[ruleset.ConfigMapLabel] == "true" }

func slimConfigMap(cm *corev1.ConfigMap) *corev1.ConfigMap {
	if !isRuleset(cm) && stemOfCopy(cm.Name) == "" {
		return nil
	}
	slim := *cm
	slim.ManagedFields = nil
	delete(slim.Annotations, corev1.LastAppliedConfigAnnotation)
	return &slim
}

// change is one step in the history of Berth's namespace: an event, or a list.
// It holds ConfigMaps by name, and nil for one that is gone.
type change map[string]*corev1.ConfigMap

// after returns the state once changes have happened. Their order decides only
// what a ConfigMap that is not in force falls back on, and who held a name
// first. So they are linked at once, unless one of them ends up not in force.
func (s *ruleState) after(changes ...change) *ruleState {
	written := change{}
	for _, c := range changes {
		maps.Copy(written, c)
	}
	configMaps := make(map[string]*corev1.ConfigMap, len(s.configMaps))
	maps.Copy(configMaps, s.configMaps)
	maps.Copy(configMaps, written)
	maps.DeleteFunc(configMaps, func(_ string, cm *corev1.ConfigMap) bool { return cm == nil })

	next := s.next(configMaps)
	if len(changes) > 1 && slices.ContainsFunc(next.entries, func(e *entry) bool { return e.Err != nil && written[e.Name] != nil }) {
		half := len(changes) / 2
		return s.after(changes[:half]...).after(changes[half:]...)
	}
	return next
}

// next returns the state for the ConfigMaps that Berth's namespace now holds.
// The receiver adds only what this replica knows and has yet to see stored, so
// every replica, and one that restarts, comes to the same state.
func (s *ruleState) next(configMaps map[string]*corev1.ConfigMap) *ruleState {
	next := &ruleState{configMaps: configMaps, orphans: s.orphansIn(configMaps)}
	restored := restoredCopies(next.orphans)
	for _, cm := range configMaps {
		if !isRuleset(cm) {
			continue
		}
		stored := configMaps[lastGoodName(cm.Name, cm.UID)]
		lastGood := stored
		if inherited := restored[stemOf(cm.Name)]; inherited != nil && stored == nil {
			lastGood = inherited
			delete(next.orphans, inherited.Name)
		} else if inherited != nil {
			next.orphans[inherited.Name] = orphan{ConfigMap: inherited, abandoned: true}
		}
		next.entries = append(next.entries, newEntry(cm, stored, lastGood, s.find(cm.Name)))
	}
	slices.SortFunc(next.entries, func(a, b *entry) int { return strings.Compare(a.Name, b.Name) })

	unlinked := make([]ruleset.ConfigMap, len(next.entries))
	for i, e := range next.entries {
		unlinked[i] = e.ConfigMap
	}
	next.set = ruleset.Link(unlinked)
	next.retainPools()
	for i, e := range next.entries {
		if e.Member = next.set[i]; e.InForce == e.Current {
			e.version = e.configMap.ResourceVersion
		}
	}
	return next
}

// newEntry takes lastGood to be stored, or else a copy restored from a backup.
func newEntry(cm, stored, lastGood *corev1.ConfigMap, before *entry) *entry {
	if before == nil || before.configMap.UID != cm.UID {
		before = &entry{}
	}
	e := &entry{configMap: cm, stored: stored, version: before.version}
	e.Name, e.Current, e.LastGood = cm.Name, parseContent(cm.Name, cm, before.Current, before.InForce), before.InForce
	if lastGood == nil {
		return e
	}
	if version := lastGoodVersion(lastGood, cm); e.LastGood == nil || isNewer(version, e.version) {
		if len(lastGood.Data)+len(lastGood.BinaryData) == 0 {
			// Format v1 holds a ConfigMap that had no keys, and so no rules, like this.
			e.LastGood, e.version = &ruleset.Content{}, version
		} else if content := parseContent(cm.Name, lastGood, e.Current, before.InForce, before.LastGood); content.Err == nil {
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
