package cluster

import (
	"slices"

	"github.com/berth-k8s/berth/pkg/ruleset"
)

// uniqueName is something that only one ConfigMap may define.
type uniqueName struct{ kind, name string }

func uniqueNames(rulesets []ruleset.Ruleset) []uniqueName {
	var names []uniqueName
	for _, rs := range rulesets {
		for i := range rs.Rules {
			names = append(names, uniqueName{"rule", rs.Rules[i].Name})
		}
		for i := range rs.Profiles {
			names = append(names, uniqueName{"profile", rs.Profiles[i].Name})
		}
		if rs.AppSettings != nil {
			names = append(names, uniqueName{kind: "appSettings"})
		}
	}
	return names
}

// settleClashes sets inForce and err on entries that are in order of name.
//
// It starts from everyone's current content, so that two ConfigMaps can swap
// names, and sends losers back to what they held, one at a time. That may free
// a name that another lost on, so all are then tried again.
func settleClashes(entries []*entry) {
	for _, e := range entries {
		e.inForce, e.err = e.current, e.current.err
		if e.err != nil {
			e.inForce = e.held
		}
	}
	for loser := findLoser(entries); loser != nil; loser = findLoser(entries) {
		if loser.inForce == loser.held {
			// Two replicas raced, and each stored a different winner.
			loser.inForce = nil
		} else {
			loser.inForce = loser.held
		}
	}
	for again := true; again; {
		again = false
		for _, e := range entries {
			if e.inForce == e.current || e.current.err != nil {
				continue
			}
			others := (&ruleState{entries: slices.DeleteFunc(slices.Clone(entries), func(other *entry) bool { return other == e })}).contents()
			if e.err = ruleset.CheckTogether(rulesetsOf(append(others, e.current))); e.err == nil {
				e.inForce, again = e.current, true
			}
		}
	}
}

// findLoser returns an entry that must give way. A name belongs to the entry
// that held it and still wants it, else to the first that wants it.
func findLoser(entries []*entry) *entry {
	owners := map[uniqueName]*entry{}
	for _, namesOf := range []func(*entry) []uniqueName{(*entry).keptNames, (*entry).wantedNames} {
		for _, e := range entries {
			for _, name := range namesOf(e) {
				if owner, taken := owners[name]; taken && owner != e {
					return e
				}
				owners[name] = e
			}
		}
	}
	return nil
}

func (e *entry) wantedNames() []uniqueName {
	if e.inForce == nil {
		return nil
	}
	return e.inForce.names
}

func (e *entry) keptNames() []uniqueName {
	if e.held == nil {
		return nil
	}
	if e.held == e.inForce {
		return e.held.names
	}
	held := make(map[uniqueName]bool, len(e.held.names))
	for _, name := range e.held.names {
		held[name] = true
	}
	return slices.DeleteFunc(slices.Clone(e.wantedNames()), func(name uniqueName) bool { return !held[name] })
}
