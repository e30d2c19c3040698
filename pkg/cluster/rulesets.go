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

// content is the parsed data of a ruleset ConfigMap. It never changes.
type content struct {
	data       map[string]string
	binaryData map[string][]byte
	rulesets   []ruleset.Ruleset
	names      []uniqueName
	// err says why the data is invalid on its own.
	err error
}

// parseContent reads a ConfigMap's data, or that of its last good copy, under
// the ConfigMap's name. It returns one of known if the data is the same.
func parseContent(name string, cm *corev1.ConfigMap, known ...*content) *content {
	for _, c := range known {
		if c != nil && c.isIn(cm) {
			return c
		}
	}
	c := &content{data: cm.Data, binaryData: cm.BinaryData}
	c.rulesets, c.err = ruleset.ParseConfigMap(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: cm.Data, BinaryData: cm.BinaryData})
	if c.err == nil {
		// What does not compile must not hold back the other ConfigMaps.
		_, c.err = engine.Compile(c.rulesets)
	}
	c.names = uniqueNames(c.rulesets)
	return c
}

func (c *content) isIn(cm *corev1.ConfigMap) bool {
	return maps.Equal(c.data, cm.Data) && maps.EqualFunc(c.binaryData, cm.BinaryData, bytes.Equal)
}

// entry is the state of one ruleset ConfigMap.
type entry struct {
	configMap *corev1.ConfigMap
	// lastGood is its stored copy, or nil.
	lastGood *corev1.ConfigMap

	// current is what it holds, and held what was last in force, or nil.
	current, held *content
	// inForce is current, held or nil.
	inForce *content
	// version is the ConfigMap's resource version when it held inForce.
	version string
	// err says why current is not in force.
	err error
}

// ruleState says which content of each ruleset ConfigMap is in force. It never
// changes once settled.
type ruleState struct {
	// entries are in order of name.
	entries []*entry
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
	slices.SortFunc(next.entries, func(a, b *entry) int { return strings.Compare(a.configMap.Name, b.configMap.Name) })

	settleClashes(next.entries)
	for _, e := range next.entries {
		if e.inForce == e.current {
			e.version = e.configMap.ResourceVersion
		}
	}
	return &next
}

func newEntry(cm, lastGood *corev1.ConfigMap, before *entry) *entry {
	e := &entry{configMap: cm, lastGood: lastGood}
	if before == nil || before.configMap.UID != cm.UID {
		before = &entry{}
	}
	e.current = parseContent(cm.Name, cm, before.current, before.inForce)
	e.held, e.version = before.inForce, before.version
	if version, ok := lastGoodVersion(lastGood, cm); ok && (e.held == nil || isNewer(version, e.version)) {
		if stored := parseContent(cm.Name, lastGood, e.current, before.inForce, before.held); stored.err == nil {
			e.held, e.version = stored, version
		}
	}
	return e
}

func isNewer(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order > 0
}

func (s *ruleState) find(name string) *entry {
	i, found := slices.BinarySearchFunc(s.entries, name, func(e *entry, name string) int { return strings.Compare(e.configMap.Name, name) })
	if !found {
		return nil
	}
	return s.entries[i]
}

// contents returns what is in force, weakest first.
func (s *ruleState) contents() []*content {
	var contents []*content
	for _, e := range s.entries {
		if e.inForce != nil {
			contents = append(contents, e.inForce)
		}
	}
	return contents
}

func rulesetsOf(contents []*content) []ruleset.Ruleset {
	var rulesets []ruleset.Ruleset
	for _, c := range contents {
		rulesets = append(rulesets, c.rulesets...)
	}
	return rulesets
}
