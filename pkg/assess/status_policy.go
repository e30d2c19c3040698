package assess

import (
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/ruleset/reserve"
)

// StalePolicy is the reason of a check on the admission policy.
const StalePolicy engine.Reason = "StalePolicy"

// checkPolicies says nothing where none is applied, since the policy is optional.
func checkPolicies(in *Installation, pools reserve.Pools) (checks []Check) {
	const subject = "policy"
	if in.PoliciesUnread != nil && len(pools) > 0 {
		return []Check{{subject, Warning, NotChecked, in.PoliciesUnread.Error(), "get that right"}}
	}
	for _, applied := range in.Policies {
		// No policy is current for pools that are too large for one, and berth policy says why.
		current, _, err := pools.Policy(admissionv1.Deny, nil)
		if err == nil && slices.Equal(applied.Spec.Variables, current.Spec.Variables) {
			checks = append(checks, Check{Subject: subject, Message: applied.Name + " has the reserved pools that are in force"})
			continue
		}
		remedy := "apply it again, with the flags that you gave before: berth policy | kubectl apply -f -"
		if applied.Labels["app.kubernetes.io/managed-by"] == "Helm" {
			remedy = "the chart's policy has only the pools in its values: put every reserved pool there, or set policy.enabled=false and apply berth policy"
		}
		checks = append(checks, Check{subject, Problem, StalePolicy,
			fmt.Sprintf("the admission policy %s is not the one for the reserved pools in force, so it may refuse insiders or admit outsiders", applied.Name), remedy})
	}
	return checks
}
