package properties

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// elements flattens scheduling fields to sorted text, since neither order nor
// an empty parent means anything to the scheduler.
func (g gen) elements(s scheduling.Typed) []string {
	var all []string
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for name, member := range value {
				walk(path+"/"+name, member)
			}
		case []any:
			for _, element := range value {
				all = append(all, path+" "+string(g.encode(element)))
			}
		default:
			all = append(all, path+" "+string(g.encode(value)))
		}
	}
	walk("", *decode[any](g, g.encode(s)))
	slices.Sort(all)
	return all
}

func (g gen) elementsOf(pod []byte) []string {
	return g.elements(decode[struct{ Spec scheduling.Typed }](g, pod).Spec)
}

func TestThePatchAppliesAndGivesTheEnginesResult(t *testing.T) {
	check(t, func(g gen) {
		pod := g.operatorsPod()
		policy, facts := g.compile(g.ruleset()), g.facts(pod.Namespace)
		_, patched := g.admit(policy, facts, nil, g.encode(pod))

		previewed, err := policy.Decide(g.Context(), &engine.Input{Purpose: engine.Preview, Facts: facts, Object: g.read(g.encode(pod))})
		require.NoError(g, err)
		explained, err := previewed.Explain()
		require.NoError(g, err)
		require.Equal(g, g.elements(explained.After), g.elementsOf(patched))
	})
}

func TestASecondPassGivesNoPatch(t *testing.T) {
	check(t, func(g gen) {
		pod := g.operatorsPod()
		policy, facts := g.compile(g.ruleset()), g.facts(pod.Namespace)
		_, patched := g.admit(policy, facts, nil, g.encode(pod))

		// The API server decodes and encodes the pod between two calls.
		again, _ := g.admit(policy, facts, nil, g.encode(decode[corev1.Pod](g, patched)))
		require.Empty(g, string(again.Patch()))
	})
}

// A preview takes the record on trust, as admission does one that is vouched for.
func TestAnEarlierPassLeavesNoTrace(t *testing.T) {
	check(t, func(g gen) {
		pod := g.operatorsPod()
		// Two equal delays pass for the API server's only at the end of the list, and a record keeps no order.
		pod.Spec.Tolerations = slices.DeleteFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == corev1.TaintNodeNotReady })
		earlier, policy, facts := g.compile(g.ruleset()), g.compile(g.ruleset()), g.facts(pod.Namespace)
		_, want := g.admit(policy, facts, nil, g.encode(pod))

		_, got := g.admit(earlier, g.facts(pod.Namespace), nil, g.encode(pod))
		decision, err := policy.Decide(g.Context(), &engine.Input{Purpose: engine.Preview, Facts: facts, Object: g.read(got)})
		require.NoError(g, err)
		got = g.apply(got, decision.Patch())
		require.Equal(g, g.elementsOf(want), g.elementsOf(got))
		require.Equal(g, g.read(want).Labels.Get(engine.GroupKey), g.read(got).Labels.Get(engine.GroupKey))
		require.Equal(g, g.read(want).Annotations.Get(engine.AppliedAnnotation), g.read(got).Annotations.Get(engine.AppliedAnnotation))
	})
}

func TestRenderIsStableOnItsOwnOutput(t *testing.T) {
	check(t, func(g gen) {
		pod := g.operatorsPod()
		policy, facts := g.compile(g.ruleset()), g.facts(pod.Namespace).Offline
		first, err := policy.Decide(g.Context(), &engine.Input{Purpose: engine.Render, Facts: facts, Object: g.read(g.encode(pod))})
		require.NoError(g, err)
		second, err := policy.Decide(g.Context(), &engine.Input{Purpose: engine.Render, Facts: facts, Object: g.read(g.apply(g.encode(pod), first.Patch()))})
		require.NoError(g, err)

		// With no record, which side of a contradiction gave way is lost.
		contradicts := func(notice engine.Notice) bool {
			return notice.Reason == engine.NodeConflict || notice.Reason == engine.ReservedPool
		}
		if !slices.ContainsFunc(slices.Concat(first.Notices, second.Notices), contradicts) {
			require.Empty(g, string(second.Patch()))
		}
	})
}

func TestUnknownFieldsSurvive(t *testing.T) {
	check(t, func(g gen) {
		// No source may take anything away, or the marks would go with it.
		set := g.ruleset()
		set.Profiles = nil
		for i := range set.Rules {
			rule := &set.Rules[i]
			rule.Enforce, rule.Replace = false, nil
			// Nor may it cover a toleration.
			rule.Tolerations = slices.DeleteFunc(rule.Tolerations, func(t corev1.Toleration) bool { return t.Key == "dedicated" || t.Key == "" })
			if rule.Affinity != nil && rule.Affinity.NodeAffinity != nil {
				// Nor may it contradict a term.
				terms := rule.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
				for j := range terms {
					terms[j] = corev1.NodeSelectorTerm{
						MatchExpressions: []corev1.NodeSelectorRequirement{{Key: fmt.Sprint("other-", j), Operator: corev1.NodeSelectorOpExists}},
					}
				}
			}
		}
		pod := g.pod()
		pod.Spec.Tolerations = slices.DeleteFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key != "dedicated" })

		marked, marks := decode[map[string]any](g, g.encode(pod)), []string{}
		var mark func(name string, value any)
		mark = func(name string, value any) {
			switch value := value.(type) {
			case []any:
				for _, element := range value {
					mark("", element)
				}
			case map[string]any:
				if !slices.Contains([]string{"labels", "annotations", "nodeSelector", "matchLabels"}, name) {
					for name, member := range value {
						mark(name, member)
					}
					marks = append(marks, fmt.Sprintf("mark-%d.", len(marks)))
					value["future"] = map[string]any{"id": marks[len(marks)-1]}
				}
			}
		}
		mark("", *marked)

		_, patched := g.admit(g.compile(set), g.facts(pod.Namespace), nil, g.encode(marked))
		whole := decode[struct{ Metadata map[string]any }](g, patched)
		record := g.encode(whole.Metadata["annotations"])
		for _, id := range marks {
			require.Greater(g, bytes.Count(patched, []byte(id)), bytes.Count(record, []byte(id)), id)
		}
	})
}

func TestApplyingAManifestAgainChangesNoTemplate(t *testing.T) {
	check(t, func(g gen) {
		pod := g.pod()
		manifest := &appsv1.Deployment{
			TypeMeta:   metav1.TypeMeta{Kind: "Deployment"},
			ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace},
			Spec:       appsv1.DeploymentSpec{Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec}},
		}
		facts, set := g.facts(pod.Namespace), g.ruleset()
		set.Rules[0].Target = ruleset.TargetTemplate
		_, stored := g.admit(g.compile(set), facts, nil, g.encode(manifest))

		// An apply puts the manifest's atomic lists and maps back, and leaves the rest.
		applied := decode[appsv1.Deployment](g, stored)
		stored = g.encode(applied)
		if spec := &applied.Spec.Template.Spec; g.oneIn(2) {
			spec.Tolerations, spec.NodeSelector, spec.Affinity = pod.Spec.Tolerations, pod.Spec.NodeSelector, pod.Spec.Affinity
			spec.TopologySpreadConstraints = pod.Spec.TopologySpreadConstraints
		}
		_, got := g.admit(g.compile(g.ruleset()), facts, stored, g.encode(applied))
		require.JSONEq(g, string(stored), string(g.encode(decode[appsv1.Deployment](g, got))))
	})
}

func TestTheAPIServerAcceptsTheResult(t *testing.T) {
	cluster, err := controlplane.Start(t.Context(), controlplane.Options{APIServerOnly: true})
	require.NoError(t, err)
	defer cluster.Stop()
	for _, name := range namespaces {
		require.NoError(t, cluster.CreateNamespace(t.Context(), name, nil))
	}
	check(t, func(g gen) {
		pod := g.operatorsPod()
		_, patched := g.admit(g.compile(g.ruleset()), g.facts(pod.Namespace), nil, g.encode(pod))
		_, err := cluster.Client.CoreV1().Pods(pod.Namespace).Create(g.Context(), decode[corev1.Pod](g, patched), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		require.NoError(g, err)
	})
}
