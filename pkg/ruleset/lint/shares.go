package lint

import (
	"fmt"
	"slices"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// shares checks each share as a use of its pool, and finds those that get no replica.
func (all pools) shares(placement ruleset.Placement) (findings []finding) {
	for i, share := range placement.Shares {
		at := fmt.Sprintf(".shares[%d]", i)
		placement.Pool = share.Pool
		for _, f := range all.use(placement) {
			if f.field == ".pool" {
				findings = append(findings, finding{at + f.field, f.detail})
			} else if !share.Prefer {
				findings = append(findings, f)
			}
		}
		if why := starved(placement.Shares, i); why != "" {
			findings = append(findings, finding{at, "never gets a replica: " + why})
		}
	}
	return findings
}

func starved(shares ruleset.Shares, i int) (why string) {
	switch {
	case shares[i].Weight > 0 || shares[i].Min > 0:
		return ""
	case slices.ContainsFunc(shares, func(s ruleset.Share) bool { return s.Weight > 0 && s.Max == 0 }):
		return "the shares that have a weight take them all; give it a weight or a min"
	case slices.ContainsFunc(shares[:i], func(s ruleset.Share) bool { return s.Max == 0 }):
		return "with no weights, shares fill in order, and an earlier one has no max; add a max or weights"
	default:
		return ""
	}
}

// splitsNothing finds a rule that can match only what has no replicas to split.
func splitsNothing(rule ruleset.Rule) []finding {
	if len(rule.Shares) > 1 && onlyKinds(rule.Match, kube.KindDaemonSet, kube.KindPod) {
		return []finding{{".shares", "a DaemonSet or a bare pod always takes the first share; use pool"}}
	}
	return nil
}

func onlyKinds(match ruleset.Match, kinds ...string) bool {
	return len(match.Kinds) > 0 && !slices.ContainsFunc(match.Kinds, func(kind string) bool { return !slices.Contains(kinds, kind) })
}

// NeedBalance returns the shares that may meet a pod with no ordinal, which only the controller can give a slot.
func NeedBalance(rulesets []ruleset.Ruleset) []ruleset.Error {
	var found []ruleset.Error
	add := func(at ruleset.Position, list string, i int) {
		found = append(found, ruleset.Error{Position: at, Field: fmt.Sprintf("%s[%d].shares", list, i),
			Detail: "without serve --balance (chart value balance.enabled), only StatefulSets and Indexed Jobs are split, and other pods take the first share"})
	}
	for _, rs := range rulesets {
		for i, rule := range rs.Rules {
			if len(rule.Shares) > 1 && !onlyKinds(rule.Match, kube.KindStatefulSet, kube.KindDaemonSet, kube.KindPod) {
				add(rule.Position, "rules", i)
			}
		}
		for i, profile := range rs.Profiles {
			if len(profile.Shares) > 1 {
				add(profile.Position, "profiles", i)
			}
		}
	}
	return found
}
