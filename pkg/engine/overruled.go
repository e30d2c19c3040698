package engine

import (
	"cmp"
	"slices"

	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// Overruling is a source's constraint on a node label, which gave way to a field of the pod's own or to a tie.
type Overruling struct {
	Source string `json:"source"`
	Key    string `json:"key"`
	// One of these two is set.
	By  ruleset.Field `json:"by,omitempty"`
	Tie string        `json:"tie,omitempty"`
}

// chosenTies are those that someone chose for the pod, and could choose otherwise.
var chosenTies = []merge.TieKind{merge.StorageClass, merge.RuntimeClass, merge.NamespaceSelector}

// Overrulings leaves out a source that would have lost the key to a stronger one anyway.
func (d *Decision) Overrulings() (found []Overruling) {
	m := &d.resolution.merge
	isOwn := func(source int) bool { return source != merge.NoSource && d.sources.ranked[source].tier == merge.Own }
	var losses []merge.Conflict
	for i := range m.Entries {
		if e := &m.Entries[i]; e.List == scheduling.NodeSelector && e.Fate == merge.Overridden {
			losses = append(losses, merge.Conflict{Weaker: e.Source, Stronger: e.By, Key: e.Pair.Key})
		}
	}
	losses = append(losses, m.Conflicts...)
	for _, loss := range losses {
		tied := loss.Tie != nil && slices.Contains(chosenTies, loss.Tie.Kind)
		if !tied && !isOwn(loss.Stronger) || isOwn(loss.Weaker) ||
			slices.ContainsFunc(losses, func(other merge.Conflict) bool { return other.Key == loss.Key && other.Weaker > loss.Weaker }) ||
			slices.ContainsFunc(m.Entries, func(e merge.Entry) bool {
				return e.Source > loss.Weaker && e.Tier != merge.Own && namesKey(&e.Item, loss.Key)
			}) {
			continue
		}
		o := Overruling{Source: d.sources.ranked[loss.Weaker].origin.name, Key: loss.Key}
		if tied {
			o.Tie = tieText(loss.Tie)
		} else {
			o.By = fieldOn(d.resolution.own, cmp.Or(loss.Lacked, loss.StrongerKey, loss.Key))
		}
		found = append(found, o)
	}
	return found
}

// fieldOn returns the first of a pod's own fields that has a say on a node label.
func fieldOn(own scheduling.Items, key string) ruleset.Field {
	for i := range own {
		switch it := &own[i]; {
		case it.List == scheduling.NodeSelector && it.Pair.Key == key:
			return ruleset.FieldNodeSelector
		case namesKey(it, key):
			return ruleset.FieldNodeAffinity
		case it.List == scheduling.PodRequired && it.TopologyKey == key:
			return ruleset.FieldPodAffinity
		case it.List == scheduling.AntiRequired && it.TopologyKey == key:
			return ruleset.FieldPodAntiAffinity
		case it.Hard && it.TopologyKey == key:
			return ruleset.FieldTopologySpreadConstraints
		}
	}
	return ruleset.FieldNodeAffinity
}

func namesKey(it *scheduling.Item, key string) bool {
	return it.List == scheduling.NodeSelector && it.Pair.Key == key || it.List == scheduling.NodeRequired && it.Term.Mentions(scheduling.NodeKey{Name: key})
}

// OwnFields returns the scheduling fields as they would be without Berth. They are the decision's own memory.
func (d *Decision) OwnFields() (scheduling.Items, error) {
	if d.resolved {
		return d.resolution.own, nil
	}
	own, _, err := d.Fields()
	return own, err
}
