package engine

import (
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	klabels "k8s.io/apimachinery/pkg/labels"

	"github.com/berth-k8s/berth/pkg/engine/match"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// Namespace is a namespace that takes part.
type Namespace struct {
	labels   kube.Labels
	settings Settings
	// nodeSelector is for PodNodeSelector, and allowed for PodTolerationRestriction. Nil allows all.
	nodeSelector, allowed scheduling.Items
	// unknown is set when only the name is known.
	unknown bool
	// access is what accessOf last worked out.
	access atomic.Pointer[access]
}

// NewNamespace returns the facts about a namespace.
func NewNamespace(name string, labels, annotations map[string]string) *Namespace {
	// With either annotation unreadable, its plugin refuses every pod.
	selector, _ := klabels.ConvertSelectorToLabelsMap(annotations["scheduler.alpha.kubernetes.io/node-selector"])
	allowed, _ := rawjson.Decode[[]corev1.Toleration]([]byte(annotations["scheduler.alpha.kubernetes.io/tolerationsWhitelist"]))
	n := &Namespace{labels: kube.LabelsOf(labels).With(corev1.LabelMetadataName, name), settings: SettingsOf(labels, annotations)}
	for _, pair := range kube.LabelsOf(selector) {
		n.nodeSelector = append(n.nodeSelector, scheduling.PairItem(pair))
	}
	for _, toleration := range allowed {
		n.allowed = append(n.allowed, scheduling.ItemOf(scheduling.Tolerations, toleration))
	}
	return n
}

func (n *Namespace) allows(t *scheduling.Toleration) bool {
	return n.allowed == nil || slices.ContainsFunc(n.allowed, func(it scheduling.Item) bool { return it.Toleration.Covers(t) })
}

// lacksLabelsFor reports whether a matcher cannot be tested, for want of the
// namespace's labels. Taking them as absent would let NotIn match anywhere.
func (n *Namespace) lacksLabelsFor(matcher match.Matcher) bool {
	return n.unknown && slices.ContainsFunc(matcher, testsNamespaceLabel)
}

func (n *Namespace) lacksLabelsForRule(r *rule) bool {
	return n.lacksLabelsFor(r.matcher) || n.unknown && r.spec.exceptsBy(testsNamespaceLabel)
}

// testsNamespaceLabel reports whether a condition needs more of a namespace
// than its name.
func testsNamespaceLabel(c match.Condition) bool {
	return c.On == match.NamespaceLabel && c.Key != corev1.LabelMetadataName
}

func testsNamespace(c match.Condition) bool {
	return c.On == match.Namespace || c.On == match.NamespaceLabel
}

// appliesBut reports whether a rule applies if some of its conditions are let off.
func (s *sources) appliesBut(policy *Policy, candidate *rule, pod *pod, letOff func(match.Condition) bool) bool {
	fails := func(c match.Condition) bool { return !letOff(c) && !c.Holds(&s.subject) }
	// An exception that is let off might not hold.
	spec, reader := candidate.spec, specReader{policy: policy, pod: pod, subject: &s.subject}
	spec.except = slices.DeleteFunc(slices.Clone(spec.except), func(e exception) bool { return slices.ContainsFunc(e.matcher, letOff) })
	return s.exclusion(candidate, pod) == "" && !slices.ContainsFunc(candidate.matcher, fails) && reader.holds(&spec, &reader.claimed)
}

func (s *sources) warnOfUnknownLabels(policy *Policy, pod *pod, notices *Notices) {
	for _, candidate := range policy.namespaceRules {
		if pod.namespace.lacksLabelsForRule(candidate) && s.appliesBut(policy, candidate, pod, testsNamespaceLabel) {
			notices.add(UnknownNamespace, "%s is skipped: it needs the labels of namespace %.63q, which are not known",
				candidate.origin.name, pod.object.Namespace)
		}
	}
}

// DependsOnNamespace reports whether another namespace could place the object
// otherwise: by a pool, by a rule or a profile that tests it, or by the settings of a known one.
func (d *Decision) DependsOnNamespace(known Offline) bool {
	if d.Skipped != NotExempt {
		return false
	}
	perNamespace := func(s source) bool { pool := d.policy.pools.byName[s.pool]; return pool != nil && pool.PerNamespace() }
	if d.sources.choiceTestsNamespace || len(d.policy.pools.reserved) > 0 || slices.ContainsFunc(d.sources.ranked, perNamespace) {
		return true
	}
	for _, namespace := range known.Namespaces {
		if len(namespace.settings.Without(EnabledLabel)) > 0 {
			return true
		}
	}
	return slices.ContainsFunc(d.policy.namespaceRules, func(r *rule) bool { return d.sources.appliesBut(d.policy, r, &d.pod, testsNamespace) })
}
