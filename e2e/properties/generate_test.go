package properties

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/engine/guard"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// The vocabulary is small, so that sources collide often.
var (
	nodeKeys     = []string{"pool", "example.com/disk", corev1.LabelTopologyZone}
	podKeys      = []string{"app", "component", "release", "tier"}
	topologyKeys = []string{corev1.LabelTopologyZone, corev1.LabelHostname, "rack"}
	values       = []string{"1", "2", "3"}
	namespaces   = []string{"shop", "shop-eu", "lab"}
	fields       = []ruleset.Field{
		ruleset.FieldNodeSelector, ruleset.FieldTolerations, ruleset.FieldNodeAffinity,
		ruleset.FieldPodAffinity, ruleset.FieldPodAntiAffinity, ruleset.FieldTopologySpreadConstraints,
	}
)

// gen draws from a test's random source.
type gen struct{ *rapid.T }

func (g gen) oneIn(n int) bool { return rapid.IntRange(1, n).Draw(g.T, "roll") == n }

func pick[T any](g gen, from ...T) T { return rapid.SampledFrom(from).Draw(g.T, "pick") }

// some returns from one to most distinct choices.
func some[T comparable](g gen, most int, from ...T) []T {
	return rapid.SliceOfNDistinct(rapid.SampledFrom(from), 1, most, rapid.ID).Draw(g.T, "some")
}

func upTo[T any](g gen, most int, next func() T) []T {
	var list []T
	for range rapid.IntRange(0, most).Draw(g.T, "count") {
		list = append(list, next())
	}
	return list
}

// maybe returns the zero value, but for one time in n.
func maybe[T any](g gen, n int, next func() T) (value T) {
	if g.oneIn(n) {
		return next()
	}
	return value
}

func (g gen) labels(keys []string) map[string]string {
	set := map[string]string{}
	for _, key := range keys {
		if g.oneIn(2) {
			set[key] = pick(g, values...)
		}
	}
	return set
}

func (g gen) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{
		MatchLabels: maybe(g, 3, func() map[string]string { return g.labels(podKeys) }),
		MatchExpressions: upTo(g, 2, func() metav1.LabelSelectorRequirement {
			r := metav1.LabelSelectorRequirement{Key: pick(g, podKeys...), Operator: pick[metav1.LabelSelectorOperator](g, "In", "NotIn", "Exists", "DoesNotExist")}
			if r.Operator == "In" || r.Operator == "NotIn" {
				r.Values = some(g, 2, values...)
			}
			return r
		}),
	}
}

func (g gen) requirement() corev1.NodeSelectorRequirement {
	r := corev1.NodeSelectorRequirement{
		Key:      pick(g, nodeKeys...),
		Operator: pick[corev1.NodeSelectorOperator](g, "In", "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"),
	}
	switch r.Operator {
	case "In", "NotIn":
		r.Values = some(g, 2, values...)
	case "Gt", "Lt":
		r.Values = some(g, 1, values...)
	}
	return r
}

func (g gen) nodeTerm() corev1.NodeSelectorTerm {
	term := corev1.NodeSelectorTerm{MatchExpressions: append(upTo(g, 1, g.requirement), g.requirement())}
	if g.oneIn(6) {
		operator := pick(g, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn)
		term.MatchFields = []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: operator, Values: some(g, 1, "n1", "n2")}}
	}
	return term
}

func (g gen) requiredNodes() *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: append(upTo(g, 2, g.nodeTerm), g.nodeTerm())}
}

func (g gen) toleration() corev1.Toleration {
	if g.oneIn(3) {
		return corev1.Toleration{
			Key: pick(g, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable), Operator: corev1.TolerationOpExists,
			Effect: corev1.TaintEffectNoExecute, TolerationSeconds: pick(g, new(int64(300)), new(int64(30)), nil),
		}
	}
	return corev1.Toleration{
		Key: "dedicated", Operator: pick(g, "", corev1.TolerationOpEqual), Value: pick(g, values...), Effect: pick(g, "", corev1.TaintEffectNoSchedule),
	}
}

// peers returns a selector, or none and perhaps label keys, as only a rule may.
func (g gen) peers(inRule bool) (*metav1.LabelSelector, []string) {
	if inRule && g.oneIn(2) {
		return nil, maybe(g, 2, func() []string { return some(g, 2, "app", "tier", "pod-template-hash") })
	}
	return g.selector(), nil
}

func (g gen) podTerms(inRule bool) (required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
	term := func() corev1.PodAffinityTerm {
		selector, keys := g.peers(inRule)
		if g.oneIn(2) {
			return corev1.PodAffinityTerm{TopologyKey: pick(g, topologyKeys...), LabelSelector: selector, MismatchLabelKeys: keys}
		}
		return corev1.PodAffinityTerm{TopologyKey: pick(g, topologyKeys...), LabelSelector: selector, MatchLabelKeys: keys}
	}
	return upTo(g, 2, term), upTo(g, 1, func() corev1.WeightedPodAffinityTerm {
		return corev1.WeightedPodAffinityTerm{Weight: pick[int32](g, 1, 100), PodAffinityTerm: term()}
	})
}

func (g gen) affinity(inRule bool) *corev1.Affinity {
	return &corev1.Affinity{
		NodeAffinity: maybe(g, 2, func() *corev1.NodeAffinity {
			return &corev1.NodeAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: g.requiredNodes(),
				PreferredDuringSchedulingIgnoredDuringExecution: upTo(g, 1, func() corev1.PreferredSchedulingTerm {
					return corev1.PreferredSchedulingTerm{Weight: 1, Preference: g.nodeTerm()}
				}),
			}
		}),
		PodAffinity: maybe(g, 3, func() *corev1.PodAffinity {
			required, preferred := g.podTerms(inRule)
			return &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required, PreferredDuringSchedulingIgnoredDuringExecution: preferred}
		}),
		PodAntiAffinity: maybe(g, 3, func() *corev1.PodAntiAffinity {
			required, preferred := g.podTerms(inRule)
			return &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required, PreferredDuringSchedulingIgnoredDuringExecution: preferred}
		}),
	}
}

func (g gen) scheduling(inRule bool) scheduling.Typed {
	s := scheduling.Typed{
		NodeSelector: maybe(g, 2, func() map[string]string { return g.labels(nodeKeys) }),
		Tolerations:  upTo(g, 3, g.toleration),
		Affinity:     maybe(g, 2, func() *corev1.Affinity { return g.affinity(inRule) }),
	}
	for _, key := range maybe(g, 3, func() []string { return some(g, 2, topologyKeys...) }) {
		selector, keys := g.peers(inRule)
		s.TopologySpreadConstraints = append(s.TopologySpreadConstraints, corev1.TopologySpreadConstraint{
			TopologyKey: key, MaxSkew: pick[int32](g, 1, 2), WhenUnsatisfiable: pick(g, corev1.DoNotSchedule, corev1.ScheduleAnyway),
			LabelSelector: selector, MatchLabelKeys: keys,
		})
	}
	return s
}

func (g gen) placement() ruleset.Placement {
	s := g.scheduling(true)
	p := ruleset.Placement{
		NodeSelector: s.NodeSelector, Tolerations: s.Tolerations, Affinity: s.Affinity, TopologySpreadConstraints: s.TopologySpreadConstraints,
		Replace:    maybe(g, 3, func() []ruleset.Field { return some(g, 3, fields...) }),
		PeerLabels: maybe(g, 6, func() []string { return some(g, 2, "app", "tier", "pod-template-hash") }),
		TopologyOptions: maybe(g, 4, func() ruleset.TopologyOptions {
			return ruleset.TopologyOptions{ZoneKey: pick(g, "", "rack"), NodeKey: pick(g, "", "rack"), MaxSkew: pick[int32](g, 0, 2), MinZones: pick[int32](g, 0, 3)}
		}),
	}
	if g.oneIn(2) {
		first, second := pick(g, ruleset.Presets()...), pick(g, ruleset.Presets()...)
		p.TopologyPolicy = ruleset.OneOrMore[ruleset.Preset]{first}
		if !first.NodeLevel() && !second.ZoneLevel() {
			p.TopologyPolicy = append(p.TopologyPolicy, second)
		}
	}
	return p
}

func (g gen) match() ruleset.Match {
	among := func(from ...string) ruleset.OneOrMore[string] {
		return maybe(g, 4, func() []string { return some(g, 2, from...) })
	}
	return ruleset.Match{
		Application: among(values...), Role: among(values...), Instance: among(values...),
		Kinds:      among("Pod", "Deployment", "StatefulSet"),
		Namespaces: among("shop", "shop-eu", "lab", "shop*", "shop-*", "*"),
		Selector:   maybe(g, 3, g.selector), NamespaceSelector: maybe(g, 3, g.selector),
	}
}

func rulesetOf(rules ...ruleset.Rule) ruleset.Ruleset {
	for i := range rules {
		rules[i].Name = fmt.Sprint("rule-", i)
	}
	return ruleset.Ruleset{APIVersion: ruleset.APIVersion, Kind: ruleset.Kind, Rules: rules}
}

func (g gen) ruleset() ruleset.Ruleset {
	rule := func() ruleset.Rule {
		return ruleset.Rule{
			Match: maybe(g, 4, g.match), Priority: pick[int32](g, 0, -1, 1), Enforce: g.oneIn(4), DryRun: g.oneIn(10),
			Target: pick(g, "", ruleset.TargetTemplate), Placement: g.placement(),
		}
	}
	set := rulesetOf(append(upTo(g, 3, rule), rule())...)
	set.Profiles = []ruleset.Profile{{Name: "open", Allow: &ruleset.Allow{}, Placement: g.placement()}}
	if g.oneIn(3) {
		g.addPools(&set)
	}
	return set
}

func (g gen) settings() map[string]string {
	return maybe(g, 3, func() map[string]string {
		all := map[string]string{
			engine.TopologyPolicyKey: string(pick(g, ruleset.Presets()...)),
			engine.NodeSelectorKey:   pick(g, nodeKeys...) + "=" + pick(g, "1", "2", "not valid"),
			engine.ProfileKey:        pick(g, "open", "gone"),
			engine.GroupKey:          "together",
			engine.IgnoreKey:         pick(g, "false", "true"),
		}
		chosen := map[string]string{}
		for _, key := range some(g, 2, slices.Sorted(maps.Keys(all))...) {
			chosen[key] = all[key]
		}
		return chosen
	})
}

// pod returns a pod that the API server would accept.
func (g gen) pod() *corev1.Pod {
	s := g.scheduling(false)
	pod := &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Name: "generated", Namespace: pick(g, namespaces...), Labels: g.labels(podKeys), Annotations: g.settings()},
		Spec: corev1.PodSpec{
			Containers:   []corev1.Container{{Name: "main", Image: "pause"}},
			Volumes:      []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}},
			NodeSelector: s.NodeSelector, Tolerations: s.Tolerations, Affinity: s.Affinity, TopologySpreadConstraints: s.TopologySpreadConstraints,
		},
	}
	if kind := pick(g, "", "ReplicaSet", "StatefulSet"); kind != "" {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: "owner-1", UID: "1", Controller: new(true)}}
		pod.Labels["pod-template-hash"] = "1"
	}
	return pod
}

// operatorsPod returns a pod that may belong to an operator with rules of its own.
func (g gen) operatorsPod() *corev1.Pod {
	pod := g.pod()
	maps.Copy(pod.Labels, pick(g, nil, nil,
		map[string]string{"foundationdb.org/fdb-cluster-name": "1"},
		map[string]string{"kubevirt.io": "virt-launcher", "kubevirt.io/created-by": "1"},
		map[string]string{"cnpg.io/cluster": "1", "cnpg.io/jobRole": "join", "cnpg.io/instanceName": "1"},
	))
	if g.oneIn(10) {
		pod.Spec.NodeName = "n1"
	}
	return pod
}

// facts is a cluster with two nodes or none, and perhaps a bound volume.
type facts struct {
	engine.Offline
	// namespace and labels are those of its one namespace.
	namespace string
	labels    map[string]string
	nodes     *guard.Nodes
	volume    *engine.Volume
}

func (f facts) Nodes() *guard.Nodes { return f.nodes }

func (f facts) Claim(context.Context, string, string) (engine.Claim, error) {
	return engine.Claim{Exists: f.volume != nil, Volume: f.volume}, nil
}

func (g gen) facts(namespace string) facts {
	labels := g.labels(podKeys)
	return facts{
		Offline:   engine.Offline{Namespaces: map[string]*engine.Namespace{namespace: engine.NewNamespace(namespace, labels, g.settings())}},
		namespace: namespace, labels: labels,
		nodes: maybe(g, 2, func() *guard.Nodes {
			return guard.NewNodes([]kube.Node{{Name: "n1", Labels: kube.LabelsOf(g.labels(nodeKeys))}, {Name: "n2", Labels: kube.LabelsOf(g.labels(nodeKeys))}})
		}),
		volume: maybe(g, 4, func() *engine.Volume {
			return &engine.Volume{Name: "pv", Terms: []corev1.NodeSelectorTerm{g.nodeTerm()}}
		}),
	}
}
