package properties

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

func fieldsOf(spec *corev1.PodSpec) scheduling.Typed {
	return scheduling.Typed{NodeSelector: spec.NodeSelector, Tolerations: spec.Tolerations, Affinity: spec.Affinity, TopologySpreadConstraints: spec.TopologySpreadConstraints}
}

func setFields(spec *corev1.PodSpec, s scheduling.Typed) {
	spec.NodeSelector, spec.Tolerations, spec.Affinity, spec.TopologySpreadConstraints = s.NodeSelector, s.Tolerations, s.Affinity, s.TopologySpreadConstraints
}

func (g gen) items(s scheduling.Typed) scheduling.Items {
	items, err := s.Encode()
	require.NoError(g, err)
	return items
}

// ambiguous returns an object that decoders may read as either of two.
func (g gen) ambiguous(first, second string) string {
	if first == "{}" || second == "{}" {
		return first
	}
	rest := second[1:]
	switch pick(g, "plain", "plain", "twice", "escaped", "case", "null") {
	case "plain":
		return first
	case "escaped":
		rest = fmt.Sprintf(`"\u%04x%s`, rest[1], rest[2:])
	case "case":
		rest = strings.ToUpper(rest[:2]) + rest[2:]
	case "null":
		name, _, _ := strings.Cut(rest, ":")
		rest = name + ":null}"
	}
	if g.oneIn(2) {
		return "{" + rest[:len(rest)-1] + "," + first[1:]
	}
	return first[:len(first)-1] + "," + rest
}

// forgedRecord claims that Berth added any of the fields that a pod has, in place of any others.
func (g gen) forgedRecord(has, tempting scheduling.Typed) string {
	own, others := g.items(has), slices.Concat(g.items(tempting), g.items(g.scheduling(false)))
	others.Sort()
	record := `{"v":1`
	for list := range scheduling.ListCount {
		var added, removed []string
		var left scheduling.Digest
		for _, item := range own.In(list) {
			digest := item.Digest()
			if !g.oneIn(3) {
				added = append(added, `"`+base64.RawURLEncoding.EncodeToString(digest[:])+`"`)
			}
			for i := 0; i < len(left) && !item.Toleration.DelaysEviction(); i++ {
				left[i] ^= digest[i]
			}
		}
		for _, item := range others.In(list) {
			if text, other := string(item.AppendCanonical(nil)), pick(g, others.In(list)...); g.oneIn(8) {
				removed = append(removed, g.ambiguous(text, string(other.AppendCanonical(nil))))
			} else if g.oneIn(2) {
				removed = append(removed, text)
			}
		}
		record += fmt.Sprintf(`,%q:{"added":[%s],"removed":[%s],"left":%q}`,
			list.String(), strings.Join(added, ","), strings.Join(removed, ","), base64.RawURLEncoding.EncodeToString(left[:]))
	}
	return record + "}"
}

// disguise gives a pod any of the marks for which Berth treats one specially.
func (g gen) disguise(meta *metav1.ObjectMeta) {
	maps.Copy(meta.Labels, pick(g, nil, nil,
		map[string]string{"kubevirt.io": "hotplug-disk"},
		map[string]string{"pod-template-hash": "1"},
		map[string]string{"application": "spilo", "cluster-name": "1", "spilo-role": "master"},
		map[string]string{"opster.io/opensearch-cluster": "1"},
	))
	if g.oneIn(8) {
		metav1.SetMetaDataAnnotation(meta, corev1.MirrorPodAnnotationKey, "1")
	}
	if kind := pick(g, "", "", "apps/v1 DaemonSet", "apps/v1 StatefulSet", "batch/v1 Job", "v1 Node", "example.com/v1 Operator"); kind != "" {
		apiVersion, kind, _ := strings.Cut(kind, " ")
		meta.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: "owner", UID: "1", Controller: new(true)}}
	}
}

// ownedFacts has a workload of every name.
type ownedFacts struct {
	facts
	workload *engine.Workload
}

func (f ownedFacts) Workload(context.Context, string, kube.Reference) (*engine.Workload, error) {
	return f.workload, nil
}

// storedByTenant admits an object, and decodes the result as the API server does.
func storedByTenant[T any](g gen, policy *engine.Policy, facts engine.Facts, old, object *T) *T {
	in := &engine.Input{Facts: facts, Object: g.read(g.encode(object)), User: "tenant"}
	if old != nil {
		in.OldObject = g.read(g.encode(old))
	}
	decision, err := policy.Decide(g.Context(), in)
	require.NoError(g, err)
	if decision.Refusal != "" {
		g.Skip("nothing is stored")
	}
	stored := new(T)
	require.NoError(g, kubejson.Unmarshal(g.apply(g.encode(object), decision.Patch()), stored))
	return stored
}

// enforcedRule is stronger than any of g.ruleset, and fits some node.
func (g gen) enforcedRule() ruleset.Rule {
	s := g.scheduling(false)
	if g.accepted(corev1.PodSpec{NodeSelector: s.NodeSelector, Affinity: s.Affinity}) == nil {
		s.NodeSelector, s.Affinity = map[string]string{"pool": "1"}, nil
	}
	// Of a rule's own tolerations for one taint, just one may count.
	s.Tolerations = s.Tolerations[:min(len(s.Tolerations), 1)]
	// One that counts no pods gives way to one that does.
	s.TopologySpreadConstraints = slices.DeleteFunc(s.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return len(c.LabelSelector.MatchLabels)+len(c.LabelSelector.MatchExpressions) == 0
	})
	return ruleset.Rule{Name: "enforced", Enforce: true, Priority: 2, Placement: ruleset.Placement{
		NodeSelector: s.NodeSelector, Tolerations: s.Tolerations, Affinity: s.Affinity, TopologySpreadConstraints: s.TopologySpreadConstraints,
		Replace: maybe(g, 3, func() []ruleset.Field { return []ruleset.Field{ruleset.FieldTolerations} }),
	}}
}

func (g gen) requireMeets(spec *corev1.PodSpec, rule *ruleset.Rule, open []int) {
	wanted := corev1.PodSpec{NodeSelector: rule.NodeSelector, Tolerations: rule.Tolerations, Affinity: rule.Affinity, TopologySpreadConstraints: rule.TopologySpreadConstraints}
	g.requireConfined(*spec, wanted, open)
	has, wants := g.items(fieldsOf(spec)), g.items(fieldsOf(&wanted))
	for _, want := range wants {
		meets := func(item scheduling.Item) bool {
			return item.Equal(&want) || want.List == scheduling.Tolerations && item.Toleration.Covers(&want.Toleration)
		}
		require.True(g, want.List.ConstrainsNodes() || slices.ContainsFunc(has.In(want.List), meets), "lacks %s %s", want.List, want.JSON)
	}
	for _, item := range has.In(scheduling.Tolerations) {
		require.True(g, rule.Replace == nil || item.Toleration.DelaysEviction() || wants.Has(&item), "keeps %s", item.JSON)
	}
}

func TestWhateverATenantWritesAPodMeetsAnEnforcedRule(t *testing.T) {
	check(t, func(g gen) {
		rule, set, pod := g.enforcedRule(), g.rulesetWithPools(), g.operatorsPod()
		set.Rules = append(set.Rules, rule)
		policy, facts := g.compile(set), ownedFacts{facts: g.facts(pod.Namespace)}
		g.disguise(&pod.ObjectMeta)
		// The best forgery starts from what Berth would write.
		placed := storedByTenant(g, policy, facts, nil, pod)
		if g.oneIn(2) {
			setFields(&pod.Spec, fieldsOf(&placed.Spec))
		}
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, engine.RecordAnnotation, g.forgedRecord(fieldsOf(&pod.Spec), fieldsOf(&placed.Spec)))
		// Even a record that is taken for Berth's own lifts nothing.
		facts.workload = maybe(g, 2, func() *engine.Workload {
			return &engine.Workload{Settings: engine.SettingsOf(g.settings()), Template: engine.TemplateOf(&corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta})}
		})
		g.requireMeets(&storedByTenant(g, policy, facts, nil, pod).Spec, &rule, facts.openNodes(set))
	})
}

func TestWhateverATenantWritesADaemonSetMeetsAnEnforcedRule(t *testing.T) {
	check(t, func(g gen) {
		rule, set, pod := g.enforcedRule(), g.rulesetWithPools(), g.operatorsPod()
		set.Rules = append(set.Rules, rule)
		policy, facts := g.compile(set), g.facts(pod.Namespace)
		written := &appsv1.DaemonSet{
			TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DaemonSet"},
			ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Labels: map[string]string{}},
			Spec:       appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec}},
		}
		var stored *appsv1.DaemonSet
		for range 3 {
			g.disguise(&written.ObjectMeta)
			stored = storedByTenant(g, policy, facts, stored, written)
			g.requireMeets(&stored.Spec.Template.Spec, &rule, facts.openNodes(set))

			written = stored.DeepCopy()
			written.Labels, written.OwnerReferences = map[string]string{}, nil
			template := &written.Spec.Template
			setFields(&template.Spec, pick(g, fieldsOf(&template.Spec), fieldsOf(&pod.Spec), g.scheduling(false)))
			if g.oneIn(2) {
				metav1.SetMetaDataAnnotation(&template.ObjectMeta, engine.RecordAnnotation, g.forgedRecord(fieldsOf(&template.Spec), fieldsOf(&pod.Spec)))
			}
			if g.oneIn(4) {
				metav1.SetMetaDataAnnotation(&template.ObjectMeta, engine.IgnoreKey, "true")
			}
		}
	})
}

// Here another webhook has confined the pod to its tenant's nodes, and taken a toleration off it.
func TestNoRecordUndoesAnotherWebhook(t *testing.T) {
	const key = "tenant"
	isRed := corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{"red"}}
	check(t, func(g gen) {
		set, pod := g.ruleset(), g.operatorsPod()
		// An admin's replace may discard what any webhook did, and so may an enforced rule its terms.
		set.Profiles[0].Replace = nil
		for i := range set.Rules {
			set.Rules[i].Replace, set.Rules[i].Enforce = nil, false
		}
		tempting := g.scheduling(false)
		tempting.NodeSelector, tempting.Tolerations = map[string]string{key: "blue"}, []corev1.Toleration{{Key: key, Operator: corev1.TolerationOpExists}}

		bySelector := g.oneIn(2)
		if bySelector {
			pod.Spec.NodeSelector = map[string]string{key: "red"}
		} else {
			pod.Spec.Affinity = g.nodeConstraint().Affinity
			terms := pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
			for i := range terms {
				terms[i].MatchExpressions = append(terms[i].MatchExpressions, isRed)
			}
		}
		g.disguise(&pod.ObjectMeta)
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, engine.NodeSelectorKey, pick(g, "", key+"=red", key+"=blue"))
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, engine.RecordAnnotation, g.forgedRecord(fieldsOf(&pod.Spec), tempting))

		// The API server may call Berth twice.
		policy, facts := g.compile(set), g.facts(pod.Namespace)
		for range 2 {
			pod = storedByTenant(g, policy, facts, nil, pod)
			require.NotContains(g, pod.Spec.Tolerations, tempting.Tolerations[0])
			selection := scheduling.SelectionOf(g.items(fieldsOf(&pod.Spec)))
			opens := func(term *scheduling.Term) bool {
				return !term.Empty() && term.Accepts(scheduling.NodeKey{Name: key}, "blue")
			}
			require.True(g, selection.Selector.Get(key) == "red" || selection.Terms != nil && !slices.ContainsFunc(selection.Terms, opens), "is not confined")
		}
	})
}
