package ruleset

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/text/document"
)

var targets = []Target{TargetPods, TargetTemplate}

// kinds are what a match can name: the built-in ones.
var kinds = sync.OnceValue(func() (names []string) {
	for _, kind := range kube.Kinds {
		if !kind.Custom {
			names = append(names, kind.Name)
		}
	}
	return names
})

// validator checks a decoded ruleset. It goes back to the node tree only to
// find where an error is.
type validator struct {
	decoder
	root     *yaml.Node
	poolUses []poolUse
}

func (v *validator) invalid(at *path, format string, args ...any) {
	if v.gaveUp() || v.unread[""] {
		return
	}
	for p := at; p != nil; p = p.parent {
		if v.unread[p.String()] {
			return
		}
	}
	n := v.root
	if v.hasRoom() {
		n, _ = at.follow(v.root)
	}
	v.add(v.origin.at(n), at.String(), fmt.Sprintf(format, args...))
}

// checkChoice requires one of a few words.
func checkChoice[T ~string](v *validator, word T, choices []T, at *path) bool {
	switch {
	case slices.Contains(choices, word):
		return true
	case word == "":
		v.invalid(at, "is required; %s", choose("", choices))
	case !v.gaveUp():
		v.invalid(at, "%s is not supported; %s", document.Quote(string(word)), choose(string(word), choices))
	}
	return false
}

func (v *validator) ruleset(rs *Ruleset) {
	var root *path
	checkChoice(v, rs.APIVersion, []string{APIVersion}, root.field("apiVersion"))
	checkChoice(v, rs.Kind, []string{Kind}, root.field("kind"))
	for i := range rs.Pools {
		v.pool(&rs.Pools[i], root.field("pools").item(i))
	}
	for i := range rs.Rules {
		v.rule(&rs.Rules[i], root.field("rules").item(i))
	}
	for i := range rs.Profiles {
		v.profile(&rs.Profiles[i], root.field("profiles").item(i))
	}
	if rs.AppSettings != nil {
		v.labelKeys(rs.AppSettings.NodeSelectorKeys, root.field("appSettings").field("nodeSelectorKeys"))
	}
	for i := range rs.Applications {
		v.application(&rs.Applications[i], root.field("applications").item(i))
	}
}

func (v *validator) rule(rule *Rule, at *path) {
	v.dnsLabel(rule.Name, at.field("name"))
	if rule.Target != "" {
		checkChoice(v, rule.Target, targets, at.field("target"))
	}
	if rule.Target == TargetTemplate && rule.Shares != nil {
		v.invalid(at.field("target"), "one template cannot be split into shares; remove target, so that each pod gets its own")
	}
	v.match(&rule.Match, at.field("match"))
	v.placement(&rule.Placement, at)
}

func (v *validator) profile(profile *Profile, at *path) {
	v.dnsLabel(profile.Name, at.field("name"))
	v.allow(profile.Allow, at.field("allow"))
	v.placement(&profile.Placement, at)
}

func (v *validator) allow(allow *Allow, at *path) {
	if allow != nil {
		v.eachOf(allow.Namespaces, at.field("namespaces"), v.namespacePattern)
		v.selector(allow.NamespaceSelector, at.field("namespaceSelector"))
	}
}

func (v *validator) match(match *Match, at *path) {
	v.eachOf(match.Application, at.field("application"), v.word)
	v.eachOf(match.Role, at.field("role"), v.word)
	v.eachOf(match.Instance, at.field("instance"), v.word)
	v.eachOf(match.Kinds, at.field("kinds"), func(kind string, at *path) { checkChoice(v, kind, kinds(), at) })
	v.eachOf(match.Namespaces, at.field("namespaces"), v.namespacePattern)
	v.selector(match.Selector, at.field("selector"))
	v.selector(match.NamespaceSelector, at.field("namespaceSelector"))
	v.specConditions(match, at)
	v.exceptions(match.Except, at.field("except"))
}

// eachOf checks a condition that is a string or a non-empty list.
func (v *validator) eachOf(words OneOrMore[string], at *path, check func(string, *path)) {
	if words != nil && len(words) == 0 {
		v.invalid(at, "is empty; give a value, or remove the field to accept any")
	}
	for i, word := range words {
		check(word, at.oneOf(i, len(words)))
	}
}

func (v *validator) namespacePattern(pattern string, at *path) {
	prefix, wild := strings.CutSuffix(pattern, "*")
	switch {
	case strings.Contains(prefix, "*"):
		v.invalid(at, `%s may have "*" only at its end; for other patterns use namespaceSelector`, document.Quote(pattern))
	case !wild:
		v.dnsLabel(pattern, at)
	case !isDNSLabel(prefix) && !isDNSLabel(prefix+"a"):
		v.invalid(at, "no namespace can start with %s; %s", document.Quote(prefix), dnsLabelSyntax)
	}
}

func (v *validator) application(app *Application, at *path) {
	v.word(app.Application, at.field("application"))
	if isEmptySelector(app.Selector) {
		v.invalid(at.field("selector"), "must name a label, or it would claim every pod; add matchLabels")
	}
	v.selector(app.Selector, at.field("selector"))
	v.optionalLabelKey(app.InstanceLabel, at.field("instanceLabel"))
	v.optionalLabelKey(app.RoleLabel, at.field("roleLabel"))
	v.labelKeys(app.GroupLabels, at.field("groupLabels"))
	if app.RoleLabel != "" && len(app.Roles) > 0 {
		v.invalid(at.field("roleLabel"), "cannot be used with roles; keep one of the two")
	}
	for i, role := range app.Roles {
		at := at.field("roles").item(i)
		v.word(role.Name, at.field("name"))
		v.selector(role.Selector, at.field("selector"))
		if isEmptySelector(role.Selector) && i < len(app.Roles)-1 {
			v.invalid(at.field("selector"), "is missing, so this role hides those after it; add one, or move the role last")
		}
		if role.Primary != nil {
			v.primary(role.Primary, at.field("primary"))
		}
	}
}

// maxSwitchover is room for a long command.
const maxSwitchover = 512

func (v *validator) primary(primary *Primary, at *path) {
	if primary.Selector != nil && isEmptySelector(primary.Selector) {
		v.invalid(at.field("selector"), "must name a label, or every pod would be the primary; leave it out if no label tells")
	}
	v.selector(primary.Selector, at.field("selector"))
	if text := primary.Switchover; utf8.RuneCountInString(text) > maxSwitchover || strings.ContainsFunc(text, unicode.IsControl) {
		v.invalid(at.field("switchover"), "must be one line of at most 512 characters; fold a long one with >-")
	}
}
