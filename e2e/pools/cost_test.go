package pools_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/ruleset"
)

func TestThePolicyForTheMostPoolsFitsTheCostLimit(t *testing.T) {
	pools, fence := "pools:\n", ""
	for i := range ruleset.MaxReservedPools {
		// A label key for each makes the longest fence.
		key := fmt.Sprintf("example.com/pool-%d", i)
		pools += fmt.Sprintf("  - {name: p%d, nodeLabel: %s=on, taints: [%[2]s:NoSchedule], reserved: true, "+
			"allow: {namespaces: [a, b-*], namespaceSelector: {matchLabels: {team: t%[1]d}}}}\n", i, key)
		fence += "{key: " + key + ", operator: NotIn, values: ['on']},"
	}
	setRules(t, pools)
	applyPolicy(t)
	create := func(namespace string, terms int, fence string) error {
		term := "{matchExpressions: [" + strings.Repeat("{key: own, operator: Exists},", 16) + fence + "]}"
		pod := podWith(t, "large", "tolerations: [{operator: Exists}], "+required(slices.Repeat([]string{term}, terms)...))
		_, err := cluster.Client.CoreV1().Pods(namespace).Create(t.Context(), pod, dryRun)
		return err
	}
	assert.NoError(t, create(newNamespace(t, "costly", nil), 24, ""))
	assert.ErrorContains(t, create(metav1.NamespaceDefault, 32, fence), "cost limit exceeded")

	_, code := berthCommand(t, header+pools+"  - {name: more, nodeLabel: a=b, taints: [a:NoSchedule], reserved: true}", "policy", "--rules", "-")
	assert.Equal(t, 1, code)
}
