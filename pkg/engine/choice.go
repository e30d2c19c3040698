package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/text/suggest"
)

// The names of the sources that are settings.
const (
	fromNamespace   = "namespace"
	fromApplication = "application"
	fromWorkload    = "workload"
	fromPod         = "pod"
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

// choice is what one object's settings ask for. Its placement holds the presets
// and the node selector.
type choice struct {
	placement
	profiles []*profile
	group    string
	ignore   *bool
	// testsNamespace is set if it names a profile that only some namespaces may use.
	testsNamespace bool
}

// speaks reports whether the object says anything besides naming profiles.
func (c *choice) speaks() bool {
	return c.group != "" || c.zone != "" || c.node != "" || c.items != nil
}

// chooser collects the choices of the objects around a pod.
type chooser struct {
	parser
	notices *Notices
	choices []*choice
	// hasOriginal is set if the pod's application object could be read.
	hasOriginal bool
}

// readChoices returns the choices of every level, from the weakest up.
func readChoices(ctx context.Context, policy *Policy, facts Facts, pod *pod, notices *Notices) ([]*choice, error) {
	c := chooser{parser: parser{policy: policy, pod: pod}, notices: notices}
	c.choose(fromNamespace, holder{"Namespace", pod.object.Namespace}, pod.namespace.settings)
	if err := c.chooseForApplication(ctx, facts); err != nil {
		return nil, err
	}
	// An operator's copy outlives the setting that it was made from.
	if copied := c.hasOriginal && pod.app.CopiesAnnotations(); pod.top.Kind != kube.KindPod && !copied {
		c.choose(fromWorkload, holder{pod.top.Kind, pod.top.Name}, pod.top.Settings)
	}
	c.choose(fromPod, holder{kube.KindPod, pod.Name}, pod.Annotations)
	return c.choices, nil
}

func (c *chooser) chooseForApplication(ctx context.Context, facts Facts) error {
	namespace, instance := c.pod.object.Namespace, c.pod.app.Instance
	for resource := range c.pod.app.Objects() {
		settings, err := facts.ApplicationObject(ctx, resource, namespace, instance)
		if err != nil {
			return fmt.Errorf("reading %s: %w", resource, err)
		}
		c.hasOriginal = c.hasOriginal || settings != nil
		c.choose(fromApplication, holder{resource.Resource, instance}, settings)
	}
	lineage, found := LineageOf(c.pod.Labels)
	if !found {
		return nil
	}
	release, err := facts.Release(ctx, namespace, lineage)
	if err != nil {
		return fmt.Errorf("reading the Cozystack application: %w", err)
	}
	if release != nil {
		c.choose(fromApplication, holder{lineage.Kind, lineage.Name}, release.Values)
		c.choose(fromApplication, holder{lineage.Kind, lineage.Name}, release.Annotations)
	}
	return nil
}

// choose parses an object's settings for the pod's role. What is bad is skipped
// with a warning, since a typo must never stop a database from restarting.
func (c *chooser) choose(level string, from holder, settings Settings) {
	if !slices.ContainsFunc(settings, func(s kube.Label) bool { return isSetting(level, s.Key) }) {
		return
	}
	c.choice, c.problems = &choice{placement: placement{origin: origin{name: level, holder: from}}}, nil
	for _, setting := range settings {
		if isSetting(level, setting.Key) {
			c.checkKey(setting.Key)
		}
	}
	role := c.pod.app.Role
	for _, key := range settingKeys {
		if role != "" {
			if value, found := settings.Lookup(key + "." + role); found && c.parse(key+"."+role, value) {
				continue
			}
		}
		if value, found := settings.Lookup(key); found {
			c.parse(key, value)
		}
	}
	c.choices = append(c.choices, c.choice)
	// On a workload, a bad setting has been refused or is none of the writer's doing.
	if !c.pod.storedTemplate {
		warnOfMisspeltRoles(c.notices, level, role, settings)
		for _, found := range c.problems {
			reason := BadSetting
			if found.needsLabels {
				reason = UnknownNamespace
			}
			c.notices.add(reason, "%s settings: %s; skipped", level, found.brief())
		}
	}
}

// warnOfMisspeltRoles only warns, and only of near misses: a key for another
// role is normal where a chart or an operator gives all its roles one set.
func warnOfMisspeltRoles(notices *Notices, level, role string, settings Settings) {
	for _, setting := range settings[:min(len(settings), maxSettingItems)] {
		plain := withoutRole(setting.Key)
		named := strings.TrimPrefix(setting.Key[len(plain):], ".")
		const digits = "0123456789"
		if named == "" || level == fromNamespace || strings.TrimRight(named, digits) == strings.TrimRight(role, digits) {
			continue
		}
		if _, near := suggest.Closest(named, []string{role}); near && !settings.Has(plain+"."+role) {
			notices.add(BadSetting, "%s settings: %s does not apply: the pod's role is %.64q", level, printable(setting.Key), role)
		}
	}
}

// isSetting reports whether a "berth.dev/" key on an object is meant as a setting.
func isSetting(level, key string) bool {
	return !isBookkeeping(key) && (level != fromNamespace || key != EnabledLabel)
}

// withoutRole cuts the ".ROLE" off a setting's key.
func withoutRole(key string) string {
	name := strings.IndexByte(key, '/') + 1
	if dot := strings.IndexByte(key[name:], '.'); dot >= 0 {
		return key[:name+dot]
	}
	return key
}
