package reserve

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/pkg/kube"
)

const (
	// PolicyName names the admission policy and its binding.
	PolicyName   = "berth" + policySuffix
	policySuffix = "-reserved-pools"
)

// maxExpression is the length of the longest expression that CEL parses.
const maxExpression = 100_000

// policySpec holds all the policy's logic. The pools enter it only as JSON,
// which CEL reads as constants, so no text of a user's is ever an expression.
//
//go:embed policy.yaml
var policySpec []byte

// Policy returns the admission policy that refuses what could reach closed
// nodes, in all namespaces but the exempt, and its binding.
func (pools Pools) Policy(action admissionv1.ValidationAction, exempt []string) (
	*admissionv1.ValidatingAdmissionPolicy, *admissionv1.ValidatingAdmissionPolicyBinding, error,
) {
	apiVersion, metadata := admissionv1.SchemeGroupVersion.String(), metav1.ObjectMeta{Name: PolicyName}
	policy := &admissionv1.ValidatingAdmissionPolicy{TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: "ValidatingAdmissionPolicy"}, ObjectMeta: metadata}
	if err := yaml.UnmarshalStrict(policySpec, &policy.Spec); err != nil {
		return nil, nil, err
	}
	constants, err := pools.constants()
	if err != nil {
		return nil, nil, err
	}
	policy.Spec.Variables = append(constants, policy.Spec.Variables...)
	policy.Spec.MatchConstraints.NamespaceSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: slices.Compact(slices.Sorted(slices.Values(exempt)))},
	}}
	return policy, &admissionv1.ValidatingAdmissionPolicyBinding{
		TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: "ValidatingAdmissionPolicyBinding"}, ObjectMeta: metadata,
		Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{PolicyName: PolicyName, ValidationActions: []admissionv1.ValidationAction{action}},
	}, nil
}

// The API server wants all values in a CEL constant to have one type, which
// shapes the three below. Their fields are in the order that Helm writes them.
type (
	celPool struct {
		Key            string  `json:"key"`
		Name           string  `json:"name"`
		NamespaceLabel string  `json:"namespaceLabel,omitempty"`
		Value          *string `json:"value,omitempty"`
	}
	celTaint struct {
		Effect corev1.TaintEffect `json:"effect"`
		Key    string             `json:"key"`
		Value  *string            `json:"value,omitempty"`
	}
	// celCondition is {namespaces}, {key, In}, {key, NotIn}, {Exists} or {DoesNotExist}.
	celCondition map[string][]string
)

func (pools Pools) constants() ([]admissionv1.Variable, error) {
	list, taints, allow := []celPool{}, map[string][]celTaint{}, map[string][]celCondition{}
	for _, p := range pools {
		label := p.Label()
		list = append(list, celPool{Key: label.Key, Name: p.Name, NamespaceLabel: p.NamespaceLabel, Value: p.fixed(label.Value)})
		for _, taint := range p.TaintsFor("") {
			if taint.Effect != corev1.TaintEffectPreferNoSchedule {
				taints[p.Name] = append(taints[p.Name], celTaint{taint.Effect, taint.Key, p.fixed(taint.Value)})
			}
		}
		if p.Allow != nil {
			allow[p.Name] = p.conditions()
		}
	}
	variables := []admissionv1.Variable{{Name: "pools"}, {Name: "taints"}, {Name: "allow"}}
	for i, value := range []any{list, taints, allow} {
		text, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		if len(text) > maxExpression {
			return nil, fmt.Errorf("the reserved pools' %q comes to %d characters, and the API server takes %d; select namespaces by a label, or shorten the keys",
				variables[i].Name, len(text), maxExpression)
		}
		variables[i].Expression = string(text)
	}
	return variables, nil
}

// fixed returns nil for a value that is each namespace's own.
func (p *Pool) fixed(value string) *string {
	if p.PerNamespace() && value == "" {
		return nil
	}
	return &value
}

func (p *Pool) conditions() (conditions []celCondition) {
	if len(p.Allow.Namespaces) > 0 {
		conditions = append(conditions, celCondition{"namespaces": p.Allow.Namespaces})
	}
	for _, r := range p.allowed {
		key := []string{r.Key}
		conditions = append(conditions, [...]celCondition{
			kube.Equals: {"key": key, "In": {r.Value}}, kube.In: {"key": key, "In": r.Values},
			kube.NotEquals: {"key": key, "NotIn": {r.Value}}, kube.NotIn: {"key": key, "NotIn": r.Values},
			kube.Exists: {"Exists": key}, kube.DoesNotExist: {"DoesNotExist": key},
		}[r.Op])
	}
	return conditions
}

// IsPolicyOf reports whether an admission policy is one that Policy, or the
// chart, made for the Berth in a namespace. A release's name may change its own.
func IsPolicyOf(policy *admissionv1.ValidatingAdmissionPolicy, berthNamespace string) bool {
	match := policy.Spec.MatchConstraints
	return strings.HasSuffix(policy.Name, policySuffix) && match != nil && match.NamespaceSelector != nil &&
		slices.ContainsFunc(match.NamespaceSelector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool { return slices.Contains(r.Values, berthNamespace) })
}
