package engine

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
	"github.com/berth-k8s/berth/pkg/text/suggest"
)

// Settings are a tenant's input, so what they can cost is bounded.
const (
	maxSettingItems = 32
	maxProblems     = 8
	maxListed       = 20
	// maxCompared is how many choices are searched for the one that was meant.
	maxCompared = 100
)

// problem is a fault in one setting.
type problem struct {
	key, fault string
	// word is the part at fault, and choices are the words open in its place.
	// Nil choices are not a closed set.
	word    string
	choices []string
	// needsLabels says that the setting may be right, in a namespace whose labels are not known.
	needsLabels bool
}

func (p *problem) brief() string {
	text := fmt.Sprintf("%s: %s", printable(p.key), p.fault)
	// Of very many, those that start most like the word are tried.
	at, _ := slices.BinarySearch(p.choices, p.word)
	start := max(min(at-maxCompared/2, len(p.choices)-maxCompared), 0)
	if meant, found := suggest.Closest(p.word, p.choices[start:min(start+maxCompared, len(p.choices))]); found && meant != p.word {
		text += fmt.Sprintf(" (did you mean %q?)", meant)
	}
	return text
}

func (p *problem) withChoices() string {
	switch {
	case p.choices == nil:
		return p.brief()
	case len(p.choices) == 0:
		return p.brief() + "; there are no choices here"
	case len(p.choices) > maxListed:
		return fmt.Sprintf("%s; choose from %s and %d more", p.brief(), strings.Join(p.choices[:maxListed], ", "), len(p.choices)-maxListed)
	default:
		return p.brief() + "; choose from " + strings.Join(p.choices, ", ")
	}
}

// parser reads one object's settings into a choice.
type parser struct {
	policy   *Policy
	pod      *pod
	choice   *choice
	problems []problem
	// found counts the problems in all objects, shown or not.
	found int
	// offered is the result of openProfiles for an application, once it has been needed.
	offered []string
}

// report takes a function, so that only the problems shown cost anything.
func (p *parser) report(describe func() problem) {
	if p.found++; p.found <= maxProblems {
		p.problems = append(p.problems, describe())
	}
}

func (p *parser) reportf(key, format, word string) {
	p.report(func() problem { return problem{key: key, fault: fmt.Sprintf(format, word)} })
}

// checkKey reports whether a key is a setting's.
func (p *parser) checkKey(key string) bool {
	plain := withoutRole(key)
	if slices.Contains(settingKeys, plain) {
		return true
	}
	p.report(func() problem {
		if plain == EnabledLabel {
			return problem{key: key, fault: "this is a namespace's label; to opt out, set " + IgnoreKey + `: "true"`}
		}
		var names []string
		for _, known := range settingKeys {
			names = append(names, strings.TrimPrefix(known, kube.KeyPrefix))
		}
		return problem{key: key, fault: "unknown setting", word: strings.TrimPrefix(plain, kube.KeyPrefix), choices: names}
	})
	return false
}

// parse reads a setting, and reports false if none of it could be used. An
// empty value is usable, and asks for nothing.
func (p *parser) parse(key, value string) bool {
	value = strings.TrimSpace(value)
	if value == "" {
		return true
	}
	switch withoutRole(key) {
	case TopologyPolicyKey:
		return p.parsePresets(key, value)
	case ProfileKey:
		return p.parseList(key, value, p.parseProfile)
	case NodeSelectorKey:
		return p.parseList(key, value, p.parsePair)
	case GroupKey:
		if len(content.IsLabelValue(value)) > 0 {
			p.reportf(key, "%.64q is not a label value: use up to 63 letters, digits, '-', '_' or '.'", value)
			return false
		}
		p.choice.group = value
	default:
		if value != "true" && value != "false" {
			p.report(func() problem {
				return problem{key: key, fault: fmt.Sprintf("%.64q is not a boolean", value), word: value, choices: []string{"true", "false"}}
			})
			return false
		}
		p.choice.ignore = new(value == "true")
	}
	return true
}

func (p *parser) parseList(key, value string, parseItem func(key, item string) bool) (used bool) {
	if strings.Count(value, ",") >= maxSettingItems {
		p.report(func() problem { return problem{key: key, fault: fmt.Sprintf("more than %d items", maxSettingItems)} })
		return false
	}
	for item := range strings.SplitSeq(value, ",") {
		if item = strings.TrimSpace(item); item != "" {
			used = parseItem(key, item) || used
		}
	}
	return used
}

func (p *parser) parsePresets(key, value string) bool {
	var chosen placement
	clash := false
	used := p.parseList(key, value, func(_, item string) bool {
		next := ruleset.Preset(item)
		if !next.ZoneLevel() && !next.NodeLevel() {
			p.report(func() problem {
				return problem{key: key, fault: fmt.Sprintf("unknown preset %.64q", item), word: item, choices: presetNames()}
			})
			return false
		}
		clash = clash || next.ZoneLevel() && chosen.zone != "" && chosen.zone != next ||
			next.NodeLevel() && chosen.node != "" && chosen.node != next
		chosen.choose(next)
		return true
	})
	if clash {
		p.reportf(key, "%.64q clashes: give at most one zone preset and one node preset, or none alone", value)
		return false
	}
	p.choice.zone, p.choice.node = chosen.zone, chosen.node
	return used
}

func presetNames() []string {
	var names []string
	for _, known := range ruleset.Presets() {
		names = append(names, string(known))
	}
	return names
}

func (p *parser) parseProfile(key, name string) bool {
	found := p.policy.profiles[name]
	if found != nil && p.choice.origin.name != fromNamespace && len(found.allow) > 0 {
		p.choice.testsNamespace = true
	}
	if found != nil && p.mayChoose(found) {
		p.choice.profiles = append(p.choice.profiles, found)
		return true
	}
	p.report(func() problem {
		format := "unknown profile %.64q"
		needsLabels := found != nil && p.pod.namespace.lacksLabelsFor(found.allow)
		if needsLabels {
			format = "profile %q needs the namespace's labels, which are not known"
		} else if found != nil {
			format = "profile %q is not allowed in this namespace"
		}
		return problem{key: key, fault: fmt.Sprintf(format, name), word: name, choices: p.openProfiles(), needsLabels: needsLabels}
	})
	return false
}

// openProfiles returns the names of those that the object may choose, in order.
func (p *parser) openProfiles() []string {
	if p.choice.origin.name == fromNamespace {
		return p.policy.profileNames
	}
	if p.offered == nil {
		p.offered = []string{}
		for i, candidate := range p.policy.sortedProfiles {
			if p.mayChoose(candidate) {
				p.offered = append(p.offered, p.policy.profileNames[i])
			}
		}
	}
	return p.offered
}

func (p *parser) mayChoose(candidate *profile) bool {
	return p.choice.origin.name == fromNamespace ||
		candidate.offered && !p.pod.namespace.lacksLabelsFor(candidate.allow) && candidate.allow.Matches(&p.pod.subject)
}

func (p *parser) parsePair(key, pair string) bool {
	label, value, found := strings.Cut(pair, "=")
	label, value = strings.TrimSpace(label), strings.TrimSpace(value)
	allowed, items := p.policy.selectorKeys, p.choice.items
	earlier := slices.IndexFunc(items, func(it scheduling.Item) bool { return it.Pair.Key == label })
	switch {
	case !found:
		p.reportf(key, "%.64q is not KEY=VALUE", pair)
	case len(content.IsLabelKey(label)) > 0:
		p.reportf(key, "%.64q is not a label key", label)
	case len(content.IsLabelValue(value)) > 0:
		p.reportf(key, "%.64q is not a label value", value)
	case allowed != nil && p.choice.origin.name != fromNamespace && !slices.Contains(allowed, label):
		p.report(func() problem {
			return problem{key: key, fault: fmt.Sprintf("applications may not select on %.64q", label), word: label, choices: allowed}
		})
	case earlier >= 0 && items[earlier].Pair.Value != value:
		p.reportf(key, "%.64q is given two values", label)
	case earlier >= 0:
		return true
	default:
		p.choice.items = append(p.choice.items, scheduling.PairItem(kube.Label{Key: label, Value: value}))
		return true
	}
	return false
}
