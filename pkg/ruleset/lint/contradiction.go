package lint

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

type requirement struct {
	key      string
	operator metav1.LabelSelectorOperator
	values   []string
}

func requirementsOf(selector *metav1.LabelSelector) []requirement {
	if selector == nil {
		return nil
	}
	var requirements []requirement
	for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
		requirements = append(requirements, requirement{key, metav1.LabelSelectorOpIn, []string{selector.MatchLabels[key]}})
	}
	for _, r := range selector.MatchExpressions {
		requirements = append(requirements, requirement{r.Key, r.Operator, r.Values})
	}
	return requirements
}

// demands sums up the requirements on one key.
type demands struct {
	present, absent bool
	// allowed is nil while any value will do.
	allowed, forbidden sets.Set[string]
}

// contradiction returns a key on which no set of labels meets all the
// requirements. Of Gt and Lt it knows only that they need the label.
func contradiction(requirements []requirement) (key string, found bool) {
	byKey := map[string]*demands{}
	for _, r := range requirements {
		if byKey[r.key] == nil {
			byKey[r.key] = &demands{forbidden: sets.New[string]()}
		}
		byKey[r.key].add(r)
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		if d := byKey[key]; d.present && d.absent || d.allowed != nil && d.forbidden.IsSuperset(d.allowed) {
			return key, true
		}
	}
	return "", false
}

func (d *demands) add(r requirement) {
	switch r.operator {
	case metav1.LabelSelectorOpDoesNotExist:
		d.absent = true
	case metav1.LabelSelectorOpNotIn:
		d.forbidden.Insert(r.values...)
	case metav1.LabelSelectorOpIn:
		values := sets.New(r.values...)
		if d.allowed != nil {
			values = values.Intersection(d.allowed)
		}
		d.present, d.allowed = true, values
	default:
		d.present = true
	}
}
