package simulate

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func TestWhichBudgetsCoverAPod(t *testing.T) {
	pod, err := PodOf(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Labels: map[string]string{"app": "db", "role": "replica"}}})
	require.NoError(t, err)
	for spec, want := range map[string][]int{
		"spec: {selector: {matchLabels: {app: db, role: replica}}}":             {2},
		"spec: {selector: {matchLabels: {app: db, role: master}}}":              nil,
		"spec: {selector: {matchExpressions: [{key: role, operator: Exists}]}}": {2},
		"spec: {selector: {}}": {2},
		"spec: {}":             nil,
		"spec: {selector: {}}, metadata: {namespace: other}":                             nil,
		"spec: {selector: {}}, metadata: {generation: 2, name: its-status-is-not-fresh}": {0},
	} {
		budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "shop"}, Status: policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: 2}}
		require.NoError(t, yaml.UnmarshalStrict([]byte("{"+spec+"}"), budget))
		var s Snapshot
		require.NoError(t, s.Add(budget))
		var allowed []int
		for _, covering := range s.BudgetsOf(pod) {
			allowed = append(allowed, covering.Allowed)
		}
		assert.Equal(t, want, allowed, spec)
	}
}
