package merge

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// Zones is how a cluster's zone and region labels relate. It holds for the nodes to come too,
// so two selections that it sets at odds would keep a pod Pending for good.
type Zones struct {
	// Keys maps each such key to the standard one whose value it repeats, as a storage driver's does, or else to itself.
	Keys map[string]string
	// Within gives a zone's region, and the zone and the region of a zone's ID, under the standard keys.
	Within map[kube.Label]kube.Labels
}

// family returns one key for all that name a zone or a region.
func (z Zones) family(key scheduling.NodeKey) scheduling.NodeKey {
	if z.Keys[key.Name] != "" {
		key.Name = corev1.LabelTopologyZone
	}
	return key
}

// conflictingKeys is scheduling.ConflictingKeys, whichever way each side names a place. The keys are weak's.
func (z Zones) conflictingKeys(strong, weak *scheduling.Selection) []scheduling.NodeKey {
	if strong.None() || !z.usedBy(weak) || !z.usedBy(strong) {
		return scheduling.ConflictingKeys(strong, weak)
	}
	strongInFull, _ := z.spelledOut(strong)
	weakInFull, impliedBy := z.spelledOut(weak)
	atFault := sets.New[scheduling.NodeKey]()
	for _, key := range scheduling.ConflictingKeys(&strongInFull, &weakInFull) {
		atFault.Insert(key).Insert(impliedBy[key]...)
	}
	return slices.DeleteFunc(weak.AppendKeys(nil), func(key scheduling.NodeKey) bool { return !atFault.Has(key) })
}

func (z Zones) usedBy(selection *scheduling.Selection) bool {
	return len(z.Keys) > 1 && slices.ContainsFunc(selection.AppendKeys(make([]scheduling.NodeKey, 0, 8)), func(key scheduling.NodeKey) bool { return z.Keys[key.Name] != "" })
}

// spelledOut adds what a selection implies for the standard keys, and says which of its keys do so.
func (z Zones) spelledOut(selection *scheduling.Selection) (_ scheduling.Selection, impliedBy map[scheduling.NodeKey][]scheduling.NodeKey) {
	impliedBy = map[scheduling.NodeKey][]scheduling.NodeKey{}
	appendImplied := func(to []scheduling.Requirement, r scheduling.Requirement) []scheduling.Requirement {
		for _, implied := range z.implied(&r) {
			to, impliedBy[implied.Key] = append(to, implied), append(impliedBy[implied.Key], r.Key)
		}
		return to
	}
	var terms scheduling.Terms
	for _, term := range selection.Terms {
		requirements := slices.Clone(term.Requirements)
		for _, r := range term.Requirements {
			requirements = appendImplied(requirements, r)
		}
		terms = append(terms, &scheduling.Term{Requirements: requirements})
	}
	var pinned []scheduling.Requirement
	for _, pair := range selection.Selector {
		pinned = appendImplied(pinned, scheduling.EqualTo(pair))
	}
	return scheduling.Selection{Selector: selection.Selector, Terms: terms.With(pinned)}, impliedBy
}

// implied returns what follows for the standard keys. That a node has a label, or lacks it, implies nothing.
func (z Zones) implied(r *scheduling.Requirement) (implied []scheduling.Requirement) {
	repeated := z.Keys[r.Key.Name]
	if repeated == "" || len(r.Values) == 0 {
		return nil
	}
	if repeated != r.Key.Name {
		implied = append(implied, scheduling.NewRequirement(repeated, r.Operator, r.Values...))
	}
	if r.Operator != corev1.NodeSelectorOpIn {
		return implied
	}
	for _, wider := range []string{corev1.LabelTopologyZone, corev1.LabelTopologyRegion} {
		var places []string
		for _, value := range r.Values {
			places = append(places, z.Within[kube.Label{Key: repeated, Value: value}].Get(wider))
		}
		// A zone that has no node yet may lie anywhere.
		if !slices.Contains(places, "") {
			implied = append(implied, scheduling.NewRequirement(wider, r.Operator, places...))
		}
	}
	return implied
}

// conflictOn names the strongest source with a say on a key, or on one that repeats it.
// If that is the weaker source itself, it is the strongest with a say on any zone or region.
func (m *Merge) conflictOn(key scheduling.NodeKey, weaker int) Conflict {
	conflict, standard := Conflict{Stronger: m.strongestOn(key)}, m.Zones.Keys[key.Name]
	if standard == "" {
		return conflict
	}
	for _, anyPlace := range []bool{false, true} {
		for other, repeated := range m.Zones.Keys {
			if repeated != standard && !anyPlace {
				continue
			}
			source := m.strongestOn(scheduling.NodeKey{Name: other})
			if cmp.Or(source-conflict.Stronger, cmp.Compare(conflict.StrongerKey, other)) > 0 {
				conflict = Conflict{Stronger: source, StrongerKey: other}
			}
		}
		if conflict.Stronger > weaker {
			break
		}
	}
	return conflict
}
