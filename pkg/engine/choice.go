package engine

import (
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/text/suggest"
)

// holder is an object that carries settings.
type holder struct {
	kind, name string
}

func (h holder) String() string {
	if h.name == "" {
		return h.kind
	}
	return h.kind + "/" + h.name
}

// choice is what one object's settings ask for. Its source holds the presets
// and the node selector.
type choice struct {
	source
	profiles []*profile
	group    string
	ignore   *bool
}

func newChoice(label string, from holder) choice {
	return choice{source: source{label: label, holder: from, placement: &placement{}}}
}

// speaks reports whether the object says anything besides naming profiles.
func (c *choice) speaks() bool {
	return c.group != "" || c.placement.zone != "" || c.placement.node != "" || c.placement.items != nil
}

// choose parses an object's settings for the pod's role. What is bad is skipped
// with a warning, since a typo must never stop a database from restarting.
func (r *run) choose(label string, from holder, settings Settings) {
	if !slices.ContainsFunc(settings, func(s kube.Label) bool { return isSetting(label, s.Key) }) {
		return
	}
	p := parser{run: r, choice: newChoice(label, from)}
	for _, setting := range settings {
		if isSetting(label, setting.Key) {
			p.checkKey(setting.Key)
		}
	}
	for _, key := range settingKeys {
		if r.app.Role != "" {
			if value, found := settings.Lookup(key + "." + r.app.Role); found && p.parse(key+"."+r.app.Role, value) {
				continue
			}
		}
		if value, found := settings.Lookup(key); found {
			p.parse(key, value)
		}
	}
	r.choices = append(r.choices, p.choice)
	// On a workload, a bad setting has been refused or is none of the writer's doing.
	if !r.templateOnly {
		r.warnOfMisspeltRoles(label, settings)
		for _, found := range p.problems {
			r.warn(reasonBadSetting, "%s settings: %s; skipped", label, found.brief())
		}
	}
}

// warnOfMisspeltRoles only warns, and only of near misses: a key for another
// role is normal where a chart or an operator gives all its roles one set.
func (r *run) warnOfMisspeltRoles(label string, settings Settings) {
	role := r.app.Role
	for _, setting := range settings[:min(len(settings), maxSettingItems)] {
		plain := withoutRole(setting.Key)
		named := strings.TrimPrefix(setting.Key[len(plain):], ".")
		const digits = "0123456789"
		if named == "" || label == fromNamespace || strings.TrimRight(named, digits) == strings.TrimRight(role, digits) {
			continue
		}
		if _, near := suggest.Closest(named, []string{role}); near && !settings.Has(plain+"."+role) {
			r.warn(reasonBadSetting, "%s settings: %s does not apply: the pod's role is %.64q", label, printable(setting.Key), role)
		}
	}
}

// isSetting reports whether a "berth.dev/" key on an object is meant as a setting.
func isSetting(label, key string) bool {
	return !isBookkeeping(key) && (label != fromNamespace || key != EnabledLabel)
}

// withoutRole cuts the ".ROLE" off a setting's key.
func withoutRole(key string) string {
	name := strings.IndexByte(key, '/') + 1
	if dot := strings.IndexByte(key[name:], '.'); dot >= 0 {
		return key[:name+dot]
	}
	return key
}
