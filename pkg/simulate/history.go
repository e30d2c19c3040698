package simulate

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/pkg/kube"
)

// What happens to a pod after admission, and how to take it back.

// unmergeLabelKeys takes out of each selector what the API server added for its
// matchLabelKeys and mismatchLabelKeys, after the webhooks had run.
func unmergeLabelKeys(pod *corev1.Pod) {
	unmerge := func(selector *metav1.LabelSelector, keys []string, operator metav1.LabelSelectorOperator) {
		if selector == nil || len(keys) == 0 {
			return
		}
		selector.MatchExpressions = slices.DeleteFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool {
			return r.Operator == operator && len(r.Values) == 1 && slices.Contains(keys, r.Key) &&
				// Beside mismatchLabelKeys a user may write the same key.
				(operator == metav1.LabelSelectorOpIn || r.Values[0] == pod.Labels[r.Key])
		})
	}
	unmergeTerms := func(required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
		terms := slices.Clone(required)
		for _, weighted := range preferred {
			terms = append(terms, weighted.PodAffinityTerm)
		}
		for _, term := range terms {
			unmerge(term.LabelSelector, term.MatchLabelKeys, metav1.LabelSelectorOpIn)
			unmerge(term.LabelSelector, term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
		}
	}
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		unmerge(constraint.LabelSelector, constraint.MatchLabelKeys, metav1.LabelSelectorOpIn)
	}
	if pod.Spec.Affinity == nil {
		return
	}
	if a := pod.Spec.Affinity.PodAffinity; a != nil {
		unmergeTerms(a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if a := pod.Spec.Affinity.PodAntiAffinity; a != nil {
		unmergeTerms(a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
}

// history is what a pod's managed fields tell of its creation.
type history struct {
	// bornOnNode is set if its creator named its node. Binding owns no field.
	bornOnNode bool
	// laterLabels are those that someone other than its creator wrote, as
	// Patroni does spilo-role. A webhook's labels have no owner.
	laterLabels []string
}

func historyOf(pod *corev1.Pod) history {
	var h history
	var byCreator [][]byte
	var later []string
	for _, entry := range pod.ManagedFields {
		if entry.FieldsV1 == nil {
			continue
		}
		switch fields := entry.FieldsV1.GetRawBytes(); {
		case bytes.Contains(fields, []byte(`"f:containers"`)):
			byCreator = append(byCreator, fields)
			h.bornOnNode = h.bornOnNode || bytes.Contains(fields, []byte(`"f:nodeName"`)) && ownsNodeName(fields)
		case bytes.Contains(fields, []byte(`"f:labels"`)):
			later = append(later, ownedLabels(fields)...)
		}
	}
	if len(later) == 0 || len(byCreator) == 0 {
		return h
	}
	for _, fields := range byCreator {
		original := ownedLabels(fields)
		later = slices.DeleteFunc(later, func(key string) bool { return slices.Contains(original, key) })
	}
	slices.Sort(later)
	h.laterLabels = slices.Compact(later)
	return h
}

// RestoreLabels gives pods back the labels that were overwritten after their
// creation, as a role is at a failover. Managed fields cannot tell those from
// added ones, so it takes them from the controllers' templates. each is called
// only for the kinds that this needs.
func RestoreLabels(pods []*Pod, each func(kind string, visit func(runtime.Object) error) error) error {
	relabelled, kinds := map[Ref][]*Pod{}, sets.New[string]()
	for _, pod := range pods {
		owner := pod.Object.Controller
		if len(pod.LaterLabels) > 0 && slices.Contains([]string{kube.KindReplicaSet, kube.KindStatefulSet, kube.KindJob}, owner.Kind) {
			controller := Ref{pod.Object.Namespace, owner.Kind, owner.Name}
			relabelled[controller] = append(relabelled[controller], pod)
			kinds.Insert(owner.Kind)
		}
	}
	for _, kind := range sets.List(kinds) {
		err := each(kind, func(stored runtime.Object) error {
			controller, err := PodOf(stored)
			if err != nil {
				return err
			}
			for _, pod := range relabelled[controller.Ref()] {
				for _, key := range pod.LaterLabels {
					if value, found := controller.Labels.Lookup(key); found {
						*pod = *pod.WithLabels(pod.Object.Labels.With(key, value))
					}
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// ownedFields is the part of a field set that history reads. The API server
// wrote it, so it decodes.
type ownedFields struct {
	Metadata struct {
		Labels map[string]struct{} `json:"f:labels"`
	} `json:"f:metadata"`
	Spec struct {
		NodeName *struct{} `json:"f:nodeName"`
	} `json:"f:spec"`
}

func ownsNodeName(fields []byte) bool {
	var owned ownedFields
	return json.Unmarshal(fields, &owned) == nil && owned.Spec.NodeName != nil
}

func ownedLabels(fields []byte) []string {
	var owned ownedFields
	if json.Unmarshal(fields, &owned) != nil {
		return nil
	}
	var keys []string
	for field := range owned.Metadata.Labels {
		if key, isLabel := strings.CutPrefix(field, "f:"); isLabel {
			keys = append(keys, key)
		}
	}
	return keys
}
